#pragma once

#include "tests/support/end_to_end.h"

namespace trainer::test {

/// base.toml, with a model from tests/oracle/modules.py.
class FromPython : public WithPython {
 protected:
  static Words model(const std::string& name, const std::string& more_args = "") {
    return set({"model={ path = 'pytorch.Model', args = { file = '" + name + ".pt2'" + more_args +
                " } }"});
  }
};

}  // namespace trainer::test

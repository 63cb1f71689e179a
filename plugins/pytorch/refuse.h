#pragma once

#include <c10/util/StringUtil.h>
#include <trainer/component.h>

namespace pytorch {

/// For a file that cannot be used, or that does not fit the config or the data.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw trainer::SetupError(c10::str(parts...));
}

}  // namespace pytorch

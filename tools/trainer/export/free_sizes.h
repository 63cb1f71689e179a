#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <functional>
#include <memory>

#include "tools/trainer/export/examples.h"

namespace trainer::cli {

using GraphHandle = std::shared_ptr<torch::jit::Graph>;

/// C++ reads a size as a plain integer, which a trace keeps as a constant. This traces at two sizes
/// of each free dimension, and replaces each constant that differs with the formula that fits all
/// traces, such as `4 * batch * length + 1`. Whether that holds at other sizes is yet to be
/// checked.
GraphHandle free_sizes(const Examples& examples,
                       const std::function<GraphHandle(const Sizes&)>& trace);

}  // namespace trainer::cli

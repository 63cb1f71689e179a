#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <optional>

namespace pytorch {

/// The argument through which an operator such as dropout or batch_norm is told the mode.
struct ModeFlag {
  std::size_t index;
  c10::IValue in_evaluation;
};

/// `constant` gives the value of an argument by its index, if that is known beforehand. There is no
/// flag where it makes no difference, as in a dropout of 0 or a norm without running statistics.
inline std::optional<ModeFlag> find_mode_flag(
    const c10::FunctionSchema& schema,
    const std::function<std::optional<c10::IValue>(std::size_t)>& constant) {
  const auto index_of =
      [&](std::initializer_list<const char*> names) -> std::optional<std::size_t> {
    for (const char* name : names) {
      if (const auto index = schema.argumentIndexWithName(name)) {
        return static_cast<std::size_t>(*index);
      }
    }
    return std::nullopt;
  };
  const auto statistics = index_of({"running_mean"});
  const auto mean = statistics ? constant(*statistics) : std::nullopt;
  const auto share = index_of({"p", "dropout", "dropout_p"});
  const auto dropout = share ? constant(*share) : std::nullopt;
  if ((mean && mean->isNone()) || (dropout && dropout->isDouble() && dropout->toDouble() == 0)) {
    return std::nullopt;
  }
  if (const auto flag = index_of({"train", "training", "use_input_stats"});
      flag && (statistics || schema.name().find("_norm") == std::string::npos)) {
    return ModeFlag{.index = *flag, .in_evaluation = false};
  }
  if (const auto attention = index_of({"dropout_p"})) {
    return ModeFlag{.index = *attention, .in_evaluation = 0.0};
  }
  return std::nullopt;
}

}  // namespace pytorch

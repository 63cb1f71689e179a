#pragma once

// What every file of the program, and of the code that it shares with the library, needs.

#include "core/base/error.h"

namespace trainer::cli {

// This is a thin layer over the core, and uses its names throughout.
using namespace core;

constexpr int kExitDone = 0;
constexpr int kExitFailure = 1;
constexpr int kExitMistake = 2;
constexpr int kExitSignalBase = 128;

}  // namespace trainer::cli

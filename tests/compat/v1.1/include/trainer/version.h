#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): the preprocessor writes them into each plugin's stamp
/// Changes only if plugins built earlier can no longer work. The core takes one ABI.
#define TRAINER_SDK_ABI 1
/// Grows when the SDK gains something. The core takes its own level and every older one.
#define TRAINER_SDK_LEVEL 2
// NOLINTEND(modernize-macro-to-enum)

#define TRAINER_API __attribute__((visibility("default")))

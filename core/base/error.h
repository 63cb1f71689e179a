#pragma once

#include "sdk/host/error.h"

namespace trainer::core {

using host::Error;
using host::fail;
using host::last_system_error;

/// An Error that all ranks throw together, so that it is no single rank's fault.
class SharedError : public Error {
 public:
  using Error::Error;
};

/// An Error that shows, before the first update, that the config cannot work.
class ConfigMistake : public Error {
 public:
  using Error::Error;
};

}  // namespace trainer::core

#pragma once

#include <optional>
#include <string>

#include "sdk/host/hub.h"

namespace trainer::core {

/// The hub name that a path of a config stands for, if any. That is a text that starts with
/// "hf://", or one like "owner/model@revision" that cannot be meant as a local path.
std::optional<host::HubName> parse_hub_name(const std::string& text);

/// With "hf://", so that no local folder can change what it means.
std::string to_string(const host::HubName& name);

}  // namespace trainer::core

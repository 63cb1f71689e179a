#pragma once

// The small values in a .pt2 file's JSON. torch/_export/serde/schema.py is the specification.

#include <ATen/core/ivalue.h>

#include <nlohmann/json.hpp>
#include <string>

namespace pytorch {

using Json = nlohmann::json;

/// The schema that torch 2.10 to 2.16 write. A higher minor version only adds to it.
inline constexpr int64_t kSchemaMajor = 8;
inline constexpr int64_t kSchemaMinor = 20;

/// One of several alternatives, which JSON has as an object with one key: {"as_int": 3}.
struct Union {
  explicit Union(const Json& json);

  const std::string& kind;
  const Json& value;
};

const std::string& text_of(const Json& json);
int64_t integer_of(const Json& json);
const Json::array_t& list_of(const Json& json);
at::ScalarType scalar_type_of(const Json& json);

/// An argument that is no list and names no value. Every device becomes `device`.
c10::IValue constant_of(const std::string& kind, const Json& value, at::Device device);

}  // namespace pytorch

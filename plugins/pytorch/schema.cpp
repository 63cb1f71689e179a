#include "schema.h"

#include <map>

#include "refuse.h"

namespace pytorch {
namespace {

const Json::object_t::value_type& only_entry(const Json& json) {
  const auto& object = json.get_ref<const Json::object_t&>();
  if (object.size() != 1) {
    refuse("it is damaged: a value is of ", object.size(), " kinds at once");
  }
  return *object.begin();
}

template <class T>
T numbered(const std::map<int64_t, T>& known, const Json& json, const char* what) {
  const auto found = known.find(integer_of(json));
  if (found == known.end()) {
    refuse("it uses ", what, " that is not supported, with the number ", integer_of(json));
  }
  return found->second;
}

double real_of(const Json& json) {
  static const std::map<std::string, double> named = {
      {"Infinity", INFINITY}, {"-Infinity", -INFINITY}, {"NaN", NAN}};
  const auto found = json.is_string() ? named.find(text_of(json)) : named.end();
  return found == named.end() ? json.get<double>() : found->second;
}

}  // namespace

Union::Union(const Json& json) : kind(only_entry(json).first), value(only_entry(json).second) {}

const std::string& text_of(const Json& json) { return json.get_ref<const std::string&>(); }

int64_t integer_of(const Json& json) {
  if (!json.is_number_integer()) {
    refuse("it is damaged: it has a ", json.type_name(), " in place of a whole number");
  }
  return json.get<int64_t>();
}

const Json::array_t& list_of(const Json& json) { return json.get_ref<const Json::array_t&>(); }

at::ScalarType scalar_type_of(const Json& json) {
  static const std::map<int64_t, at::ScalarType> types = {{1, at::kByte},
                                                          {2, at::kChar},
                                                          {3, at::kShort},
                                                          {4, at::kInt},
                                                          {5, at::kLong},
                                                          {6, at::kHalf},
                                                          {7, at::kFloat},
                                                          {8, at::kDouble},
                                                          {9, at::kComplexHalf},
                                                          {10, at::kComplexFloat},
                                                          {11, at::kComplexDouble},
                                                          {12, at::kBool},
                                                          {13, at::kBFloat16},
                                                          {28, at::kUInt16},
                                                          {29, at::kFloat8_e4m3fn},
                                                          {30, at::kFloat8_e5m2},
                                                          {31, at::kFloat8_e4m3fnuz},
                                                          {32, at::kFloat8_e5m2fnuz},
                                                          {33, at::kFloat8_e8m0fnu},
                                                          {34, at::kUInt32},
                                                          {35, at::kUInt64}};
  return numbered(types, json, "a dtype");
}

c10::IValue constant_of(const std::string& kind, const Json& value, at::Device device) {
  using Format = at::MemoryFormat;
  if (kind == "as_none") {
    return {};
  }
  if (kind == "as_int") {
    return integer_of(value);
  }
  if (kind == "as_float") {
    return real_of(value);
  }
  if (kind == "as_bool") {
    return value.get<bool>();
  }
  if (kind == "as_string") {
    return text_of(value);
  }
  if (kind == "as_complex") {
    return c10::complex<double>(real_of(value.at("real")), real_of(value.at("imag")));
  }
  if (kind == "as_scalar_type") {
    return scalar_type_of(value);
  }
  if (kind == "as_memory_format") {
    return numbered<Format>({{1, Format::Contiguous},
                             {2, Format::ChannelsLast},
                             {3, Format::ChannelsLast3d},
                             {4, Format::Preserve}},
                            value, "a memory format");
  }
  if (kind == "as_layout") {
    return numbered<at::Layout>({{1, at::kSparse}, {2, at::kSparseCsr}, {7, at::kStrided}}, value,
                                "a layout");
  }
  if (kind == "as_device") {
    return device;
  }
  refuse("it has an argument of the kind \"", kind, "\", which is not supported");
}

}  // namespace pytorch

#include "fields.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "../arrays/layout.h"
#include "../refuse.h"

namespace data {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

std::span<const std::string_view> extensions_of(MemberType type) {
  static constexpr auto kImages =
      std::to_array<std::string_view>({"jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff"});
  static constexpr auto kAudio =
      std::to_array<std::string_view>({"wav", "flac", "ogg", "opus", "mp3", "aiff"});
  if (type == MemberType::kImage) {
    return kImages;
  }
  return type == MemberType::kAudio ? kAudio : std::span<const std::string_view>();
}

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// A number, or lists of them.
at::Tensor tensor_in(const Json& value) {
  if (value.is_number_float()) {
    return at::scalar_tensor(value.get<double>(), at::kDouble);
  }
  if (value.is_number() || value.is_boolean()) {
    return at::scalar_tensor(
        value.is_number() ? value.get<int64_t>() : int64_t{value == true ? 1 : 0}, at::kLong);
  }
  if (!value.is_array()) {
    refuse("it has a JSON ", value.type_name(), " where a number is needed",
           value.is_object() ? "; name one of its values with key" : "");
  }
  std::vector<at::Tensor> items;
  for (const Json& item : value) {
    items.push_back(tensor_in(item));
    if (items.back().sizes() != items.front().sizes()) {
      refuse("its lists are of unequal lengths");
    }
  }
  return items.empty() ? at::empty({0}, at::kLong) : at::stack(items);
}

void set_text_or_class(const Field& field, std::string_view text, trainer::Batch& sample) {
  if (field.classes.empty()) {
    sample.set_text(field.name, {std::string(text)});
    return;
  }
  const auto found = std::ranges::find(field.classes, without_spaces(text));
  if (found == field.classes.end()) {
    refuse(in_quotes(text), " is not among the classes");
  }
  sample.set(field.name, at::scalar_tensor(found - field.classes.begin(), at::kLong));
}

void parse_json(const Field& field, std::string_view bytes, trainer::Batch& sample) {
  const Json whole = Json::parse(
      bytes,
      [](int depth, auto /*event*/, auto& /*value*/) {
        constexpr int kMaxDepth = 32;
        if (depth > kMaxDepth) {
          refuse("its JSON is nested more than ", kMaxDepth, " deep");
        }
        return true;
      },
      /*allow_exceptions=*/false);
  if (whole.is_discarded()) {
    refuse("it is not JSON");
  }
  const Json* value = &whole;
  for (std::string rest = field.key; !rest.empty();) {
    // A key may itself have a dot in it.
    const std::string step = value->contains(rest) ? rest : rest.substr(0, rest.find('.'));
    if (!value->contains(step)) {
      refuse("its JSON has no ", in_quotes(field.key));
    }
    value = &value->at(step);
    rest.erase(0, step.size() + 1);
  }
  if (value->is_string()) {
    set_text_or_class(field, value->get<std::string>(), sample);
  } else {
    sample.set(field.name, field.convert(tensor_in(*value)));
  }
}

}  // namespace

MemberType type_of(std::string_view extension) {
  const std::string_view last = extension.substr(extension.rfind('.') + 1);
  for (const MemberType type : {MemberType::kImage, MemberType::kAudio}) {
    if (std::ranges::count(extensions_of(type), last) > 0) {
      return type;
    }
  }
  static const std::map<std::string_view, MemberType> others = {
      {"npy", MemberType::kNpy},  {"json", MemberType::kJson}, {"jsn", MemberType::kJson},
      {"txt", MemberType::kText}, {"text", MemberType::kText}, {"transcript", MemberType::kText}};
  if (others.contains(last)) {
    return others.at(last);
  }
  return is_label(last) ? MemberType::kLabel : MemberType::kUnknown;
}

std::vector<Field> guess_fields(const TarSample& sample) {
  Names all;
  Names inputs;
  Names targets;
  for (const Member& member : sample.members) {
    const std::string& extension = all.emplace_back(member.extension);
    const MemberType type = type_of(extension);
    if (extension == "cls" || extension.starts_with("target.") || extension.starts_with("label.") ||
        extension.starts_with("output.")) {
      targets.push_back(extension);
    } else if (type == MemberType::kImage || type == MemberType::kAudio ||
               type == MemberType::kNpy) {
      inputs.push_back(extension);
    }
  }
  if (inputs.size() != 1 || targets.size() > 1) {
    refuse(
        "its first sample, ", in_quotes(sample.key), ", has the members ", listed(all),
        ", and it is not clear which is the input and which the target\nlist them in args.fields; "
        "and if a sample's files are apart in the tar file, pack it with tar --sort=name");
  }
  std::vector<Field> fields(1 + targets.size());
  fields.front().name = "input";
  fields.front().extension = inputs;
  for (const std::string_view extension : extensions_of(type_of(inputs.front()))) {
    fields.front().extension.emplace_back(extension);
  }
  if (!targets.empty()) {
    fields.back().name = "target";
    fields.back().extension = targets;
  }
  return fields;
}

int64_t parse_label(std::string_view bytes) {
  const std::string_view text = without_spaces(bytes);
  int64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    refuse(in_quotes(text), " is not a whole number");
  }
  return number;
}

void parse_member(const Field& field, MemberType type, std::string_view bytes,
                  trainer::Batch& sample) {
  if (type == MemberType::kJson) {
    parse_json(field, bytes, sample);
  } else if (type == MemberType::kText) {
    set_text_or_class(field, bytes, sample);
  } else {
    sample.set(field.name, field.convert(type == MemberType::kNpy
                                             ? parse_npy(bytes)
                                             : at::scalar_tensor(parse_label(bytes), at::kLong)));
  }
}

trainer::Batch pad_and_stack(const std::vector<Field>& fields,
                             std::span<const trainer::Batch> samples) {
  trainer::Batch batch;
  for (const auto& entry : samples.front().tensors()) {
    std::vector<at::Tensor> parts(samples.size());
    std::ranges::transform(samples, parts.begin(),
                           [&](const trainer::Batch& sample) { return sample[entry.first]; });
    const auto field = std::ranges::find(fields, entry.first, &Field::name);
    if (const auto dim = field == fields.end() ? std::nullopt : field->pad_dim) {
      std::vector<int64_t> lengths;
      for (at::Tensor& part : parts) {
        lengths.push_back(part.size(*dim));
        part = part.movedim(*dim, 0);
      }
      const at::Tensor padded = at::pad_sequence(parts, /*batch_first=*/true, field->pad_value);
      batch.set(entry.first, padded.movedim(1, *dim < 0 ? *dim : *dim + 1).contiguous());
      batch.set(entry.first + "_length", at::tensor(lengths));
    } else {
      batch.set(entry.first, at::stack(parts));
    }
  }
  for (const auto& entry : samples.front().texts()) {
    Names joined;
    for (const trainer::Batch& sample : samples) {
      std::ranges::copy(sample.text(entry.first), std::back_inserter(joined));
    }
    batch.set_text(entry.first, std::move(joined));
  }
  return batch;
}

}  // namespace data

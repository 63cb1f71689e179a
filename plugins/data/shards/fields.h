#pragma once

#include <trainer/transform.h>

#include <span>

#include "../arrays/conversion.h"
#include "tar_index.h"

namespace data {

/// One tensor or text of a sample, and the member of the shard that it comes from.
struct Field : Conversion {
  std::string name;
  std::vector<std::string> extension;
  std::string key;
  std::vector<std::string> classes;
  std::optional<trainer::Nested<trainer::Transform>> decoder;
  std::optional<int64_t> pad_dim;
  double pad_value = 0;

  static void describe(trainer::Args<Field>& args) {
    args.field("name", &Field::name,
               R"(The name of the batch's tensor, such as "input" or "target".)")
        .required();
    args.field("extension", &Field::extension,
               "What follows the first dot in the member's name, such as \"jpg\" or \"mask.npy\". "
               "Of several, the first that a sample has is taken.")
        .required();
    args.field("key", &Field::key,
               R"(The value to take from a JSON object, such as "label" or "meta.score".)");
    args.field("classes", &Field::classes,
               "The names of the classes, in the order of their numbers. A text is then turned "
               "into its class's number.");
    args.field("decoder", &Field::decoder,
               "The transform that turns this member's bytes into a tensor. By default the "
               "extension decides.");
    args.field("pad_dim", &Field::pad_dim,
               "The dimension in which samples may differ. A batch is padded to its longest, and "
               "gets the true lengths as the tensor NAME_length.");
    args.field("pad_value", &Field::pad_value, "The value with which a batch is padded.");
    Conversion::describe(args);
  }
};

enum class MemberType : std::uint8_t { kImage, kAudio, kNpy, kLabel, kJson, kText, kUnknown };

MemberType type_of(std::string_view extension);

/// The "input" and any "target" of shards whose samples are like this one. Throws if that is not
/// clear.
std::vector<Field> guess_fields(const TarSample& sample);

/// The number in a label's file. Throws BadData.
int64_t parse_label(std::string_view bytes);

/// Sets the field in `sample` from a member that needs no decoder. Throws BadData.
void parse_member(const Field& field, MemberType type, std::string_view bytes,
                  trainer::Batch& sample);

/// Stacks the samples, with padding for the fields that ask for it.
trainer::Batch pad_and_stack(const std::vector<Field>& fields,
                             std::span<const trainer::Batch> samples);

}  // namespace data

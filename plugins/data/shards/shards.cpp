#include <torch/torch.h>

#include "../../common/files.h"
#include "../../common/fingerprint.h"
#include "../../common/ignored_class.h"
#include "../../common/table_texts.h"
#include "../../common/warnings.h"
#include "../components.h"
#include "../refuse.h"
#include "../run_shuffle.h"
#include "fields.h"
#include "open_files.h"
#include "shard_list.h"

namespace data {
namespace {

using trainer::Batch;
using trainer::Random;

struct ShardsOptions {
  std::vector<fs::path> files;
  std::vector<Field> fields;
  trainer::Nested<trainer::Transform> image_decoder;
  trainer::Nested<trainer::Transform> audio_decoder;
  int64_t mixed_shards = 16;
  int64_t shuffle_window = 1000;
  std::string on_bad_sample = "skip";
  fs::path cache_dir = "${XDG_CACHE_HOME:-~/.cache}/trainer/shards";

  static void describe(trainer::Args<ShardsOptions>& args) {
    using O = ShardsOptions;
    args.field("files", &O::files,
               "WebDataset's tar files, folders of them, or patterns such as "
               "\"train-{000..099}.tar\" and \"train-*.tar\".")
        .required();
    args.field("fields", &O::fields,
               "The members of a sample that are read. By default its image, audio or npy file is "
               "\"input\", and its cls file is \"target\".");
    args.field("image_decoder", &O::image_decoder,
               "The transform that turns an image's bytes into a tensor. vision.TransformImage "
               "also resizes and augments it.")
        .default_path("vision.DecodeImage");
    args.field("audio_decoder", &O::audio_decoder,
               "The transform that turns an audio file's bytes into a tensor.")
        .default_path("speech.DecodeAudio");
    args.field("mixed_shards", &O::mixed_shards,
               "The number of shards that a shuffled epoch reads at the same time.")
        .min(1)
        .max(1e9);
    args.field("shuffle_window", &O::shuffle_window,
               "Each shard is read from start to end, in windows of this many samples, which are "
               "shuffled.")
        .min(1)
        .max(1e9);
    args.field("on_bad_sample", &O::on_bad_sample,
               "Whether a sample that cannot be decoded is left out with a warning, or stops the "
               "run.")
        .choices({"skip", "stop"});
    args.field("cache_dir", &O::cache_dir, "The folder in which the shards' indices are kept.");
  }
};

std::vector<TarSample> samples_in(const fs::path& file, const fs::path& cache) {
  return at_place(file, [&] {
    std::vector<TarSample> samples = index_shard(file, cache);
    if (samples.empty()) {
      refuse("it has no samples");
    }
    return samples;
  });
}

class Shards : public trainer::Dataset,
               public trainer::HasClasses,
               public trainer::HasFingerprint,
               public trainer::ServesColumns,
               public trainer::ShufflesItself,
               public trainer::Collates {
 public:
  static void prepare(const ShardsOptions& options, const trainer::Context& /*context*/) {
    const std::vector<fs::path> files = list_shards(options.files);
    at::parallel_for(0, std::ssize(files), 1, [&](int64_t first, int64_t end) {
      for (const fs::path& file : std::span(files.begin() + first, files.begin() + end)) {
        samples_in(file, options.cache_dir);
      }
    });
  }

  Shards(const ShardsOptions& options, const trainer::Context& context)
      : options_(options), files_(list_shards(options.files)), warnings_(context) {
    for (const fs::path& file : files_) {
      add_shard(file, samples_in(file, options.cache_dir), context);
    }
    // A wrong key or decoder fails on every sample, and should do so before the first step.
    Random random{0};
    first_ = read_or_replace(0, random, /*warns=*/false);
  }

  /// For --predict: the samples of a shard, or a file by itself as the only sample.
  Shards(ShardsOptions options, const trainer::Context& context, const fs::path& file,
         const std::vector<TarSample>& samples)
      : options_(std::move(options)), files_{file}, warnings_(context) {
    options_.on_bad_sample = "stop";
    keys_.resize(samples.size());
    std::ranges::transform(samples, keys_.begin(), &TarSample::key);
    add_shard(file, samples, context);
  }

  static std::unique_ptr<Dataset> open(const ShardsOptions& options, const fs::path& file,
                                       const trainer::Context& context) {
    const std::string dotted = common::lower_extension(file.native());
    if (dotted == ".tar") {
      return std::make_unique<Shards>(options, context, file, samples_in(file, {}));
    }
    const std::string extension = dotted.empty() ? "" : dotted.substr(1);
    const MemberType type = type_of(extension);
    if (type != MemberType::kImage && type != MemberType::kAudio && type != MemberType::kNpy) {
      return nullptr;
    }
    ShardsOptions plain = options;
    for (Field& field : plain.fields) {
      if (field.name == "input" && !field.extension.empty() &&
          type_of(field.extension.front()) == type) {
        field.extension = {extension};
      }
    }
    const TarSample one{.key = file.stem(),
                        .members = {{.extension = extension, .size = InputFile(file).size()}}};
    return std::make_unique<Shards>(plain, context, file, std::vector{one});
  }

  int64_t size() const override { return starts_.back(); }

  Batch get(int64_t index, Random& random) const override {
    return read_or_replace(index, random, /*warns=*/true);
  }

  Batch collate(std::span<const Batch> samples) const override {
    return std::ranges::any_of(fields_,
                               [](const Field& field) { return field.pad_dim.has_value(); })
               ? pad_and_stack(fields_, samples)
               : Batch();
  }

  Indices shuffled(Random& random) const override {
    Indices sizes(files_.size());
    std::transform(starts_.begin() + 1, starts_.end(), starts_.begin(), sizes.begin(),
                   std::minus());
    return shuffle_runs(sizes, options_.mixed_shards, options_.shuffle_window, random);
  }

  /// It reads only the one member of each sample.
  at::Tensor column(std::string_view name) const override {
    const auto field = std::ranges::find(fields_, name, &Field::name);
    if (name == "target" && std::ssize(labels_) == size()) {
      return at::tensor(labels_);
    }
    std::vector<double> values;
    for (int64_t index = 0; field != fields_.end() && index < size(); ++index) {
      try {
        Batch sample;
        Random random{0};
        read_field(index, static_cast<std::size_t>(field - fields_.begin()), random, sample);
        if (!sample.contains(name) || sample[name].dim() > 0) {
          return {};
        }
        values.push_back(sample[name].item<double>());
      } catch (const BadData&) {
        return {};  // Reading whole samples then tells which ones are skipped.
      }
    }
    return values.empty() ? at::Tensor() : at::tensor(values, at::kDouble);
  }

  int64_t num_classes() const override {
    return labels_.empty() ? std::ssize(class_names()) : std::ranges::max(labels_) + 1;
  }

  std::vector<std::string> class_names() const override {
    const auto target = std::ranges::find(fields_, "target", &Field::name);
    return target == fields_.end() ? std::vector<std::string>() : target->classes;
  }

  std::string fingerprint() const override {
    return common::Fingerprint(names_)
        .add_files(files_.size(), [&](std::size_t at) { return files_[at]; })
        .text();
  }

 private:
  /// Where one field of one sample is.
  struct Place {
    int64_t offset = 0;
    uint32_t size = 0;
    MemberType type = MemberType::kUnknown;
  };

  void choose_fields(const TarSample& first, const trainer::Context& context) {
    fields_ = options_.fields.empty() ? guess_fields(first) : options_.fields;
    if (!keys_.empty()) {
      std::erase_if(fields_, [](const Field& field) { return field.name == "target"; });
    }
    image_decoder_ = &context.create(options_.image_decoder);
    audio_decoder_ = &context.create(options_.audio_decoder);
    for (const Field& field : fields_) {
      TORCH_CHECK(std::ranges::count(fields_, field.name, &Field::name) == 1,
                  "two fields have the name ", in_quotes(field.name));
      own_decoders_.push_back(field.decoder ? &context.create(*field.decoder) : nullptr);
    }
  }

  void add_shard(const fs::path& file, const std::vector<TarSample>& samples,
                 const trainer::Context& context) {
    at_place(file, [&] {
      if (fields_.empty()) {
        choose_fields(samples.front(), context);
      }
      for (const TarSample& sample : samples) {
        names_.add(sample.key);
        for (const Field& field : fields_) {
          add_place(field, sample);
        }
      }
    });
    starts_.push_back(starts_.back() + std::ssize(samples));
  }

  void add_place(const Field& field, const TarSample& sample) {
    const Member& member = find_member(field, sample);
    const MemberType type = type_of(member.extension);
    if (type == MemberType::kUnknown && !field.decoder) {
      refuse("nothing decodes ", in_quotes(sample.key + "." + member.extension),
             "; a pickle is never read, and for other types, give the field a decoder");
    }
    if (member.size > INT32_MAX) {
      refuse(in_quotes(sample.key + "." + member.extension), " is past the limit of 2 GiB");
    }
    places_.push_back(
        {.offset = member.offset, .size = static_cast<uint32_t>(member.size), .type = type});
    if (field.name == "target" && type == MemberType::kLabel && !field.decoder &&
        field.dtype == "auto" && field.scale == 1) {
      labels_.push_back(at_place("the label of " + in_quotes(sample.key),
                                 [&] { return parse_label(member.content); }));
    }
  }

  static const Member& find_member(const Field& field, const TarSample& sample) {
    for (const std::string& extension : field.extension) {
      const auto found = std::ranges::find(sample.members, extension, &Member::extension);
      if (found != sample.members.end()) {
        return *found;
      }
    }
    std::vector<std::string> present(sample.members.size());
    std::ranges::transform(sample.members, present.begin(), &Member::extension);
    refuse("the sample ", in_quotes(sample.key), " has no member for ", in_quotes(field.name),
           ", which ends in ", listed(field.extension), "; it has ", listed(present),
           "\na sample's files must follow each other, as tar --sort=name packs them");
  }

  std::size_t shard_of(int64_t index) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin() - 1);
  }

  void read_field(int64_t index, std::size_t number, Random& random, Batch& sample) const {
    const Field& field = fields_[number];
    if (field.name == "target" && std::ssize(labels_) == size()) {
      sample.set(field.name, at::scalar_tensor(labels_.begin()[index], at::kLong));
      return;
    }
    const Place& place = places_[(static_cast<std::size_t>(index) * fields_.size()) + number];
    const at::Tensor bytes = at::empty({place.size}, at::kByte);
    open_.get(files_[shard_of(index)])->read(place.offset, place.size, bytes.data_ptr());
    const trainer::Transform* decoder = own_decoders_[number];
    if (decoder == nullptr &&
        (place.type == MemberType::kImage || place.type == MemberType::kAudio)) {
      decoder = place.type == MemberType::kImage ? image_decoder_ : audio_decoder_;
    }
    if (decoder == nullptr) {
      parse_member(field, place.type, {static_cast<const char*>(bytes.data_ptr()), place.size},
                   sample);
      return;
    }
    try {
      const Batch file{{"input", bytes}};
      const Batch decoded =
          keys_.empty() ? decoder->apply(file, random) : decoder->apply_without_augmentation(file);
      sample.set(field.name, field.convert(decoded["input"]));
    } catch (const trainer::SetupError&) {
      throw;
    } catch (const std::runtime_error& problem) {
      refuse(problem.what());
    }
  }

  Batch read(int64_t index, Random& random) const {
    Batch sample;
    for (std::size_t number = 0; number < fields_.size(); ++number) {
      try {
        read_field(index, number, random, sample);
      } catch (const BadData& problem) {
        refuse(name_of(index), ", ", in_quotes(fields_[number].name), ": ", problem.what());
      }
    }
    match_types(sample, index);
    if (!keys_.empty()) {
      sample.set_text(c10::str(common::kCopiedColumn, "key"), {keys_.begin()[index]});
    }
    return sample;
  }

  /// JSON writes the real number 3.0 as 3, too.
  void match_types(Batch& sample, int64_t index) const {
    for (const auto& [name, model] : first_.tensors()) {
      if (!sample.contains(name) || sample[name].scalar_type() == model.scalar_type()) {
        continue;
      }
      if (!model.is_floating_point()) {
        throw trainer::SetupError(c10::str(name_of(index), ": ", in_quotes(name),
                                           " is of the type ", sample[name].scalar_type(),
                                           ", and in the first sample of ", model.scalar_type(),
                                           "\nset that field's dtype, such as to \"float32\""));
      }
      sample.set(name, sample[name].to(model.scalar_type()));
    }
  }

  /// The keys of a large set would fill the memory, so the index is read again for one.
  std::string name_of(int64_t index) const {
    const std::size_t shard = shard_of(index);
    const auto number = static_cast<std::size_t>(index - starts_[shard]);
    try {
      const auto samples = index_shard(files_[shard], keys_.empty() ? options_.cache_dir : "");
      return c10::str(files_[shard].string(), ", sample ", in_quotes(samples.at(number).key));
    } catch (const std::exception&) {
      return c10::str(files_[shard].string(), ", sample ", number);
    }
  }

  /// A sample from elsewhere stands in for a bad one, with a class that is not counted.
  Batch read_or_replace(int64_t index, Random& random, bool warns) const {
    constexpr int64_t kTries = 20;
    for (int64_t tried = 0;; ++tried) {
      try {
        Batch sample = read(tried == 0 ? index : random.integer_inclusive(0, size() - 1), random);
        if (tried > 0) {
          sample.mark_skipped();
          if (sample.contains("target") && sample["target"].scalar_type() == at::kLong) {
            sample.set("target", at::full_like(sample["target"], common::kIgnoredClass));
          }
        }
        return sample;
      } catch (const BadData& problem) {
        if (options_.on_bad_sample == "stop" || tried == kTries) {
          refuse(problem.what(), tried == 0 ? "" : "\nnor could 20 other samples be read");
        }
        if (warns && tried == 0) {
          warnings_.warn(c10::str(problem.what(), "; it is skipped"));
        }
      }
    }
  }

  ShardsOptions options_;
  std::vector<fs::path> files_;
  /// The index of each shard's first sample, and then the number of all.
  Indices starts_ = {0};
  std::vector<Field> fields_;
  /// Sample by sample, and in each field by field.
  std::vector<Place> places_;
  /// The targets, if they are in the index.
  Indices labels_;
  /// Only for --predict.
  std::vector<std::string> keys_;
  Batch first_;
  common::Fingerprint names_;
  const trainer::Transform* image_decoder_ = nullptr;
  const trainer::Transform* audio_decoder_ = nullptr;
  std::vector<const trainer::Transform*> own_decoders_;
  OpenFiles open_;
  common::FileWarnings warnings_;
};

}  // namespace

void add_shards(trainer::Registry& registry) {
  registry.add<Shards, ShardsOptions>(
      "Shards", "WebDataset's tar files, with images, audio, npy, JSON and labels inside.");
}

}  // namespace data

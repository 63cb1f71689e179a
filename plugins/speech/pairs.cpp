#include <torch/torch.h>

#include <map>
#include <set>

#include "clip.h"
#include "clip_list.h"
#include "components.h"
#include "speech_set.h"

namespace speech {
namespace {

using trainer::Batch;

struct PairOptions {
  std::vector<fs::path> dataset_dir_list;
  int64_t sr = 16000;
  std::optional<double> sub_sample_length;
  std::string on_bad_clip = "skip";

  static void describe(trainer::Args<PairOptions>& args) {
    using O = PairOptions;
    args.field("dataset_dir_list", &O::dataset_dir_list,
               "The folders of the dataset, each with the subfolders noisy/ and clean/.")
        .required()
        .existing();
    args.field("sr", &O::sr, "All audio is resampled to this rate, in Hz.").min(1000).max(1e6);
    args.field("sub_sample_length", &O::sub_sample_length,
               "Crop or pad each pair to this many seconds, which training needs.")
        .min(0.001)
        .max(3600);
    BadClips::describe(args);
  }
};

std::string stem_in(const fs::path& folder, const fs::path& file) {
  return file.lexically_relative(folder).replace_extension();
}

/// The clean files of a folder, by the names that their noisy versions can have.
class CleanFiles {
 public:
  CleanFiles(const fs::path& folder, const trainer::Context& context) {
    for (const std::string& file : audio_files_in(folder, context)) {
      by_stem_.emplace(stem_in(folder, file), file);
      unused_.insert(file);
    }
  }

  /// Those that no call of `partner_of` has given.
  std::vector<std::string> unused() const { return {unused_.begin(), unused_.end()}; }

  /// The one of the same name; else for "A_B_fileid_7", "A_clean_fileid_7" or "clean_fileid_7".
  std::optional<std::string> partner_of(const std::string& stem) {
    std::vector candidates = {stem};
    const std::size_t name_start = stem.rfind('/') + 1;
    if (const std::size_t id = stem.rfind("fileid_"); id != std::string::npos && id >= name_start) {
      for (std::size_t cut = id + 1; cut-- > name_start;) {
        if (cut == name_start || stem[cut - 1] == '_') {
          candidates.push_back(stem.substr(0, cut) + "clean_" + stem.substr(id));
        }
      }
    }
    for (const std::string& candidate : candidates) {
      if (const auto found = by_stem_.find(candidate); found != by_stem_.end()) {
        unused_.erase(found->second);
        return found->second;
      }
    }
    return std::nullopt;
  }

 private:
  std::map<std::string, std::string> by_stem_;
  std::set<std::string> unused_;
};

class Pairs : public SpeechSet {
 public:
  Pairs(const PairOptions& options, const trainer::Context& context)
      : SpeechSet(options.sr),
        trains_(context.table().starts_with("train_dataset")),
        crop_seconds_(options.sub_sample_length),
        bad_clips_(options.on_bad_clip, context) {
    std::vector<Clip> clips;
    std::vector<Label> labels;
    std::vector<std::string> unpaired;
    for (const fs::path& root : options.dataset_dir_list) {
      for (const char* part : {"noisy", "clean"}) {
        TORCH_CHECK(fs::is_directory(root / part), root.string(), " has no folder called ", part);
      }
      const std::string folder = name_folder(root);
      CleanFiles clean(root / "clean", context);
      const std::vector<std::string> files = audio_files_in(root / "noisy", context);
      TORCH_CHECK(!files.empty(), (root / "noisy").string(), " has no audio files");
      for (const std::string& file : files) {
        const std::string stem = stem_in(root / "noisy", file);
        if (const auto partner = clean.partner_of(stem)) {
          clips.insert(clips.end(), {Clip(file, rate()), Clip(*partner, rate())});
          labels.push_back({.name = c10::str(folder, "/", stem), .folder = folder});
        } else {
          unpaired.push_back(file);
        }
      }
      if (const auto unused = clean.unused(); !unused.empty() && unpaired.empty()) {
        common::warn_once(context,
                          "these files are the partner of no file in noisy/, and are left out:" +
                              common::as_lines(unused));
      }
    }
    TORCH_CHECK(unpaired.empty(),
                "these files have no partner in clean/:", common::as_lines(unpaired),
                "\na partner has the same name, or for ..._fileid_7.wav, is clean_fileid_7.wav");
    keep_usable(clips, labels, context);
  }

  int64_t size() const override { return std::ssize(pairs_); }
  std::string first_folder() const override {
    return pairs_.empty() ? "" : pairs_.front().label.folder;
  }

  std::string fingerprint() const override {
    common::Fingerprint result;
    for (const Pair& pair : pairs_) {
      pair.noisy.describe(result);
      pair.clean.describe(result);
    }
    for (const Clip Pair::* side : {&Pair::noisy, &Pair::clean}) {
      result.add_files(pairs_.size(), [&](std::size_t at) { return (pairs_[at].*side).path(); });
    }
    return result.text();
  }

  std::vector<Count> skipped_files() const override {
    return {{.what = "pairs", .skipped = listed_ - size(), .total = listed_}};
  }

  /// In training, the next pair stands in for a bad one. Validation needs no stand-in.
  Batch get(int64_t index, trainer::Random& random) const override {
    for (int64_t tried = 0; tried < size(); ++tried) {
      Batch sample = read(pairs_.begin()[(index + tried) % size()], random);
      const bool is_bad = sample["noisy"].numel() == 0;
      if (is_bad || tried > 0) {
        sample.mark_skipped();
      }
      if (!trains_ || !is_bad) {
        return sample;
      }
    }
    throw std::runtime_error("no pair can be read");
  }

 private:
  struct Pair {
    Clip noisy;
    Clip clean;
    Label label;
  };

  Batch read(const Pair& pair, trainer::Random& random) const {
    const int64_t whole = std::min(pair.noisy.length(), pair.clean.length());
    const int64_t length = crop_seconds_ ? samples_in(*crop_seconds_) : whole;
    const int64_t start = random.integer_inclusive(0, std::max<int64_t>(0, whole - length));
    std::vector<at::Tensor> both;
    for (const Clip* clip : {&pair.noisy, &pair.clean}) {
      try {
        both.push_back(fit_length(
            clip->read(start, std::min(length, whole), bad_clips_, /*exactly=*/true).mean(0),
            length));
      } catch (const BadAudio& problem) {
        bad_clips_.report(*clip, problem);
        return make_sample(torch::zeros({0}), torch::zeros({0}), pair.label);
      }
    }
    return make_sample(both[0], both[1], pair.label);
  }

  /// The folder's own name, with a number if an earlier folder has it too.
  std::string name_folder(const fs::path& root) {
    const std::string name = (root / "").lexically_normal().parent_path().filename();
    const int64_t uses = ++folder_names_[name];
    return uses == 1 ? name : c10::str(name, "-", uses);
  }

  void keep_usable(std::vector<Clip>& clips, std::vector<Label>& labels,
                   const trainer::Context& context) {
    constexpr int64_t kThreads = 4;
    bad_clips_.open_all(clips, /*preload=*/false, kThreads);
    std::map<std::string, int64_t> counts;
    std::vector<std::string> uneven;
    listed_ = std::ssize(labels);
    for (auto clip = clips.begin(); Label& label : labels) {
      const Clip& noisy = *clip++;
      const Clip& clean = *clip++;
      if (noisy.length() > 0 && clean.length() > 0) {
        label.position = counts[label.folder]++;
        pairs_.push_back({.noisy = noisy, .clean = clean, .label = label});
        if (std::abs(noisy.length() - clean.length()) > rate() / 4) {
          uneven.push_back(c10::str(noisy.path(), " has ", noisy.length(),
                                    " samples, and its partner ", clean.length()));
        }
      }
    }
    if (!uneven.empty()) {
      common::warn_once(context,
                        "these pairs are cut to their shorter clip:" + common::as_lines(uneven));
    }
  }

  bool trains_;
  int64_t listed_ = 0;
  std::optional<double> crop_seconds_;
  BadClips bad_clips_;
  std::map<std::string, int64_t> folder_names_;
  std::vector<Pair> pairs_;
};

}  // namespace

void add_pairs(trainer::Registry& registry) {
  add_with_alias<Pairs, PairOptions>(registry, "Pairs", "dataset_validation.Dataset",
                                     "Noisy recordings and their clean versions, from folders.");
}

}  // namespace speech

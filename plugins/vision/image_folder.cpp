#include <torch/torch.h>

#include "../common/files.h"
#include "../common/fingerprint.h"
#include "class_folders.h"
#include "components.h"
#include "one_image.h"

namespace vision {
namespace {

using trainer::Batch;
using trainer::Random;

/// A target that counts for nothing, as in std.cross_entropy and std.Accuracy.
constexpr int64_t kIgnored = -100;

/// Gives "input", and "target" if there are classes.
class ImageFolder : public trainer::Dataset,
                    public trainer::HasClasses,
                    public trainer::HasFingerprint,
                    public trainer::ServesColumns {
 public:
  ImageFolder(ImageFolderOptions options, const trainer::Context& context)
      : options_(std::move(options)), bad_images_(options_.on_bad_image, context) {
    options_.check();
    ImageList found = list_images(options_, context);
    options_.classes = std::move(found.classes);
    files_ = std::move(found.files);
    if (context.class_names().empty() && !options_.classes.empty()) {
      std::vector<std::string> numbered;
      numbered.reserve(options_.classes.size());
      for (const std::string& name : options_.classes) {
        numbered.push_back(c10::str(numbered.size(), " ", name));
      }
      context.info("the classes are:" + common::as_lines(numbered));
    }
  }

  int64_t num_classes() const override {
    return options_.classes.empty() || files_.empty() ? 0 : files_.back().second + 1;
  }
  std::vector<std::string> class_names() const override { return options_.classes; }

  at::Tensor column(std::string_view name) const override {
    if (name != "target" || options_.classes.empty()) {
      return {};
    }
    std::vector<int64_t> labels(files_.size());
    std::ranges::transform(files_, labels.begin(), [](const auto& file) { return file.second; });
    return torch::tensor(labels);
  }

  std::string fingerprint() const override {
    common::Fingerprint result;
    for (const auto& [file, number] : files_) {
      result.add(std::string_view(file).substr(file.rfind('/'))).add(&number, sizeof number);
    }
    return result.add_files(files_.size(), [&](std::size_t at) { return files_[at].first; }).text();
  }

  static std::unique_ptr<Dataset> open(const ImageFolderOptions& options, const fs::path& file) {
    Random unused{0};
    return has_image_extension(file.native())
               ? std::make_unique<OneImage>(options.plain().apply(read_image(file), unused))
               : nullptr;
  }

  int64_t size() const override { return std::ssize(files_); }

  /// The next image stands in for a bad one, with a target that is not counted.
  Batch get(int64_t index, Random& random) const override {
    for (int64_t tried = 0; tried < size(); ++tried) {
      const auto& entry = files_.begin()[(index + tried) % size()];
      const int64_t number = entry.second;
      try {
        const auto read = [&](const Crop* crop) {
          return read_image(entry.first, /*keeps_indices=*/false, crop);
        };
        Batch sample{{"input", options_.read_and_apply(read, random)}};
        if (!options_.classes.empty()) {
          sample.set("target", torch::scalar_tensor(tried == 0 ? number : kIgnored, torch::kLong));
        }
        if (tried > 0) {
          sample.mark_skipped();
        }
        return sample;
      } catch (const BadImage& problem) {
        bad_images_.report(problem);
      }
    }
    throw std::runtime_error("no image of " + options_.root.string() + " can be read");
  }

 private:
  ImageFolderOptions options_;
  BadImages bad_images_;
  std::vector<std::pair<std::string, int64_t>> files_;
};

}  // namespace

void add_image_folder(trainer::Registry& registry) {
  registry.add<ImageFolder, ImageFolderOptions>("ImageFolder",
                                                "Image files, in a folder for each class.");
}

}  // namespace vision

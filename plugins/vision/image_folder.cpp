#include <torch/torch.h>

#include <mutex>
#include <set>

#include "components.h"
#include "transform.h"

namespace vision {
namespace {

using trainer::Batch;
using trainer::Random;

/// A target that counts for nothing, as in std.cross_entropy and std.Accuracy.
constexpr int64_t kIgnored = -100;

struct ImageFolderOptions : Transform {
  fs::path root;
  std::vector<std::string> classes;
  std::string on_bad_image = "skip";

  static void describe(trainer::Args<ImageFolderOptions>& args) {
    using O = ImageFolderOptions;
    args.field("root", &O::root, "Has a folder for each class, or just images.")
        .required()
        .existing();
    args.field("classes", &O::classes,
               "The folders, in the order of their numbers; by default all, sorted.");
    args.field("on_bad_image", &O::on_bad_image, "What an unreadable image leads to.")
        .choices({"skip", "stop"});
    Transform::describe(args);
  }
};

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

std::vector<std::string> images_in(const fs::path& folder) {
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (is_hidden(*entry)) {
      entry.disable_recursion_pending();
    } else if (has_image_extension(*entry) && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

class OneImage : public trainer::Dataset {
 public:
  explicit OneImage(torch::Tensor input) : input_(std::move(input)) {}
  int64_t size() const override { return 1; }
  Batch get(int64_t /*index*/, Random& /*random*/) const override { return {{"input", input_}}; }

 private:
  torch::Tensor input_;
};

/// Gives "input", and "target" if there are classes.
class ImageFolder : public trainer::Dataset {
 public:
  ImageFolder(ImageFolderOptions options, const trainer::Context& context)
      : options_(std::move(options)), context_(context) {
    options_.check();
    std::vector<std::string>& classes = options_.classes;
    if (classes.empty()) {
      for (const auto& entry : fs::directory_iterator(options_.root)) {
        if (entry.is_directory() && !is_hidden(entry)) {
          classes.push_back(entry.path().filename());
        }
      }
      std::ranges::sort(classes);
    }
    // A folder that is missing here would shift the numbers of all classes after it.
    const auto* training = dynamic_cast<const ImageFolder*>(context.train_dataset());
    TORCH_CHECK(training == nullptr || training->options_.classes == classes, "it has ",
                classes.size(),
                " classes that are not the training set's; list those in args.classes");
    for (int64_t number = 0;
         const std::string& name : classes.empty() ? std::vector<std::string>{""} : classes) {
      if (const fs::path folder = options_.root / name; fs::is_directory(folder)) {
        for (std::string& file : images_in(folder)) {
          files_.emplace_back(std::move(file), number);
        }
      }
      ++number;
    }
  }

  static std::unique_ptr<Dataset> open(const ImageFolderOptions& options, const fs::path& file) {
    Random unused{0};
    return has_image_extension(file)
               ? std::make_unique<OneImage>(options.plain().apply(read_image(file), unused))
               : nullptr;
  }

  int64_t size() const override { return std::ssize(files_); }

  /// The next image stands in for a bad one, with a target that is not counted.
  Batch get(int64_t index, Random& random) const override {
    for (int64_t tried = 0; tried < size(); ++tried) {
      const auto& [file, number] = files_.begin()[(index + tried) % size()];
      try {
        Batch sample{{"input", options_.apply(read_image(file), random)}};
        if (!options_.classes.empty()) {
          sample.set("target", torch::scalar_tensor(tried == 0 ? number : kIgnored, torch::kLong));
        }
        return sample;
      } catch (const BadImage& problem) {
        TORCH_CHECK(options_.on_bad_image == "skip", problem.what(),
                    "\nremove it, or set on_bad_image = \"skip\"");
        if (const std::scoped_lock lock(mutex_); reported_.insert(file).second) {
          context_.warn(c10::str(problem.what(), "; it is skipped"));
        }
      }
    }
    throw std::runtime_error("no image of " + options_.root.string() + " can be read");
  }

 private:
  ImageFolderOptions options_;
  trainer::Context context_;
  std::vector<std::pair<std::string, int64_t>> files_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> reported_;
};

}  // namespace

void add_image_folder(trainer::Registry& registry) {
  registry.add<ImageFolder, ImageFolderOptions>("ImageFolder",
                                                "JPEG and PNG files, in a folder for each class.");
}

}  // namespace vision

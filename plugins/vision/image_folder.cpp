#include <torch/torch.h>

#include "../common/files.h"
#include "bad_images.h"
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
    args.field("root", &O::root,
               "The folder that holds a subfolder of images for each class, or images without "
               "classes.")
        .required()
        .existing();
    args.field("classes", &O::classes,
               "The names of the class folders, in the order of their numbers. By default it is "
               "all, sorted.");
    BadImages::describe(args);
    Transform::describe(args);
  }
};

std::vector<std::string> folders_in(const fs::path& root) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(root)) {
    if (entry.is_directory() && !common::is_hidden(entry)) {
      names.push_back(entry.path().filename());
    }
  }
  std::ranges::sort(names);
  return names;
}

/// A folder that only one set has would shift the numbers of all classes after it.
void require_same_classes(const std::vector<std::string>& own,
                          const std::vector<std::string>& training) {
  const auto [here, there] = std::ranges::mismatch(own, training);
  TORCH_CHECK(own == training, "its class ", here - own.begin(), " is ",
              here == own.end() ? "absent" : *here, ", and the training set's is ",
              there == training.end() ? "absent" : *there,
              "\nlist the training set's classes in args.classes");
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
class ImageFolder : public trainer::Dataset, public HasClasses {
 public:
  ImageFolder(ImageFolderOptions options, const trainer::Context& context)
      : options_(std::move(options)), bad_images_(options_.on_bad_image, context) {
    options_.check();
    std::vector<std::string>& classes = options_.classes;
    if (classes.empty()) {
      classes = folders_in(options_.root);
    }
    std::vector<std::string> numbered;
    std::map<std::string, int64_t> others;
    for (const std::string& name : classes.empty() ? std::vector<std::string>{""} : classes) {
      const fs::path folder = options_.root / name;
      for (const fs::path& file :
           fs::is_directory(folder) ? common::files_below(folder) : std::vector<fs::path>{}) {
        if (has_image_extension(file)) {
          files_.emplace_back(file, std::ssize(numbered));
        } else {
          ++others[common::lower_extension(file)];
        }
      }
      numbered.push_back(c10::str(numbered.size(), " ", name));
    }
    for (const auto& [extension, count] : context.rank() == 0 ? others : decltype(others){}) {
      context.warn(c10::str("only JPEG and PNG are read; files that end in \"", extension,
                            "\" and are passed over: ", count));
    }
    if (const auto* training = dynamic_cast<const ImageFolder*>(context.train_dataset())) {
      require_same_classes(classes, training->options_.classes);
    } else if (!classes.empty()) {
      context.info("the classes are:" + common::as_lines(numbered));
    }
  }

  int64_t classes() const override { return std::ssize(options_.classes); }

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
                                                "JPEG and PNG files, in a folder for each class.");
}

}  // namespace vision

#pragma once

#include "bad_images.h"
#include "transform.h"

namespace vision {

struct ImageFolderOptions : Transform {
  fs::path root;
  std::vector<std::string> classes;
  bool list_as_in_1_0 = false;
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
               "all, sorted, or for validation those of training.");
    args.field("list_as_in_1_0", &O::list_as_in_1_0,
               "Read only JPEG and PNG files, and take folders such as __MACOSX for classes, as "
               "release 1.0 did. -R sets this for a run of that release.");
    BadImages::describe(args);
    Transform::describe(args);
  }
};

/// What a folder of images holds.
struct ImageList {
  /// In the order of their numbers. It is empty for images without classes.
  std::vector<std::string> classes;
  /// Each with the number of its class.
  std::vector<std::pair<std::string, int64_t>> files;
};

/// It warns of all that it leaves out.
ImageList list_images(const ImageFolderOptions& options, const trainer::Context& context);

}  // namespace vision

#include "class_folders.h"

#include <nlohmann/json.hpp>
#include <set>

#include "../common/files.h"

namespace vision {
namespace {

using Names = std::vector<std::string>;

/// Saved names have been through JSON, which replaces bytes that are not UTF-8.
bool are_same_names(const Names& first, const Names& second) {
  const auto as_saved = [](const Names& names) {
    return nlohmann::json(names).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  return as_saved(first) == as_saved(second);
}

class ClassFolders : public ImageList {
 public:
  ClassFolders(const ImageFolderOptions& options, const trainer::Context& context)
      : options_(&options), context_(&context), listing_([&](std::string_view file) {
          constexpr std::array kFirstExtensions = {".jpg", ".jpeg", ".png"};
          return options.list_as_in_1_0
                     ? std::ranges::count(kFirstExtensions, common::lower_extension(file)) > 0
                     : has_image_extension(file);
        }) {
    read_root();
    choose_classes();
    if (classes.empty()) {
      add_files(options.root, 0);
    } else {
      add_classes();
    }
    listing_.report(context, options.list_as_in_1_0
                                 ? "with list_as_in_1_0, only JPEG and PNG files are read"
                                 : "only JPEG, PNG, BMP, WebP and TIFF files are read");
  }

 private:
  void warn(const std::string& message) const { common::warn_once(*context_, message); }

  void read_root() {
    for (const auto& entry : fs::directory_iterator(options_->root)) {
      const std::string name = entry.path().filename();
      std::error_code ignored;
      const bool is_folder = entry.is_directory(ignored);
      if (name.starts_with('.')) {
        if (!trainer::detail::is_litter(name)) {
          loose_.hidden.push_back(entry.path());
        }
      } else if (trainer::detail::is_litter(name) && !options_->list_as_in_1_0) {
        if (is_folder && options_->classes.empty()) {
          context_->info(entry.path().string() + " is not taken for a class");
        }
      } else {
        (is_folder ? folders_ : loose_.files).push_back(is_folder ? name : entry.path().string());
      }
    }
    std::ranges::sort(folders_);
    std::ranges::sort(loose_.files);
  }

  /// A folder that only one set has would shift the numbers of all classes after it.
  void choose_classes() {
    const Names& trained = context_->class_names();
    classes = options_->classes.empty() ? folders_ : options_->classes;
    if (!options_->classes.empty() || trained.empty() || are_same_names(folders_, trained)) {
      return;
    }
    TORCH_CHECK(!folders_.empty(), options_->root.string(),
                " has no folders of classes, and the model has classes, such as ", trained.front());
    const std::set<std::string> known(trained.begin(), trained.end());
    Names unknown;
    std::ranges::copy_if(folders_, std::back_inserter(unknown),
                         [&](const std::string& name) { return !known.contains(name); });
    TORCH_CHECK(unknown.empty(), options_->root.string(),
                " has classes that the model is not trained for:", common::as_lines(unknown),
                "\nremove them, or list the folders to use in args.classes, in the order of the "
                "model's classes:",
                common::as_lines(trained));
    classes = trained;
  }

  void add_files(const fs::path& folder, int64_t number) {
    const bool is_old = options_->list_as_in_1_0;
    const fs::path parent =
        is_old || classes.empty() || !options_->classes.empty() ? "" : options_->root;
    for (std::string& file : listing_.data_in(common::FolderWalk(folder, is_old, parent))) {
      files.emplace_back(std::move(file), number);
    }
  }

  void add_classes() {
    Names empty;
    for (int64_t number = 0; const std::string& name : classes) {
      const std::size_t before = files.size();
      if (fs::is_directory(options_->root / name)) {
        add_files(options_->root / name, number);
      }
      ++number;
      if (files.size() == before) {
        empty.push_back(name);
      }
    }
    if (!empty.empty() && !files.empty()) {
      warn(c10::str("these classes have no image in ", options_->root.string(), ":",
                    common::as_lines(empty)));
    }
    const std::set<std::string> listed(classes.begin(), classes.end());
    std::erase_if(folders_, [&](const std::string& name) { return listed.contains(name); });
    if (!folders_.empty()) {
      warn("these folders are not in args.classes, and are left out:" + common::as_lines(folders_));
    }
    report_loose_files();
  }

  void report_loose_files() {
    Names broken;
    std::erase_if(loose_.files, [&](const std::string& file) {
      const bool is_broken = !has_image_extension(file) && !fs::exists(file);
      if (is_broken) {
        broken.push_back(file);
      }
      return is_broken;
    });
    if (!broken.empty()) {
      warn(
          "these links lead nowhere; if they were classes, the later ones now have other numbers:" +
          common::as_lines(broken));
    }
    if (const Names images = listing_.data_in(std::move(loose_)); !images.empty()) {
      warn(c10::str("images that lie beside the class folders are in no class, and are left out: ",
                    images.size(), ", such as ", images.front()));
    }
  }

  const ImageFolderOptions* options_;
  const trainer::Context* context_;
  common::Listing listing_;
  Names folders_;
  /// What else the root holds.
  common::FolderWalk loose_;
};

}  // namespace

ImageList list_images(const ImageFolderOptions& options, const trainer::Context& context) {
  ClassFolders found(options, context);
  return {.classes = std::move(found.classes), .files = std::move(found.files)};
}

}  // namespace vision

#include "tools/trainer/commands/scaffold.h"

#include <fcntl.h>

#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <map>

#include "core/base/install.h"
#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "core/plugin/catalog.h"
#include "tools/trainer/scripts.h"
#include "tools/trainer/tables.h"

namespace trainer::cli {
namespace {

constexpr std::size_t kMaxPluginNameBytes = 64;
constexpr std::size_t kMaxTemplateBytes = std::size_t{1} << 20U;

/// One word for a shell.
std::string shell_word(const std::string& text) {
  const bool is_plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '/' || letter == '.' || letter == '_' ||
           letter == '-';
  });
  return is_plain ? text : "'" + boost::replace_all_copy(text, "'", R"('\'')") + "'";
}

void check_name(const std::string& name) {
  if (!is_module_name(name) || name.find('.') != std::string::npos ||
      name.size() > kMaxPluginNameBytes ||
      std::isalpha(static_cast<unsigned char>(name.front())) == 0) {
    fail(
        "--new-plugin {}: a name starts with a letter, and has up to {} letters, digits, _ and -\n"
        "to choose the folder, add -o DIR",
        name, kMaxPluginNameBytes);
  }
  if (name == "inherit") {
    fail("--new-plugin inherit: configs reserve that word; choose another name");
  }
  for (const Library& library :
       find_libraries({}, {installed_libraries("plugins")}, host_stamp())) {
    if (library.serves(name)) {
      fail("--new-plugin {}: it would hide that module of {}; choose another name", name,
           library.file.string());
    }
  }
}

void check_kind(const std::string& kind) {
  std::vector<std::string> kinds;
  kinds.reserve(kAllKinds.size());
  for (const Kind known : kAllKinds) {
    kinds.emplace_back(to_string(known));
  }
  if (std::ranges::count(kinds, kind) == 0) {
    fail("--kind cannot be \"{}\"{}", kind, suggest(kind, kinds));
  }
}

/// The project's files, by name.
std::map<std::string, std::string> render(const std::string& name, const std::string& kind) {
  const auto read = [](const std::string& file) {
    return read_file(shipped("template") / file, kMaxTemplateBytes);
  };
  std::map<std::string, std::string> files = {
      {kind + ".cpp", read("kinds/" + kind + ".cpp")},
      {"train.toml", read("train.toml") + "\n" + read("kinds/" + kind + ".toml")},
      {"CMakeLists.txt", read("CMakeLists.txt")},
      {"build.sh", read("build.sh")},
      {"test.sh", read("test.sh")},
      {".gitignore", "/build/\n/runs/\n"}};
  for (auto& entry : files) {
    boost::replace_all(entry.second, "@KIND@", kind);
    boost::replace_all(entry.second, "my_module", name);
    // Last, so that nothing in the path is taken for a placeholder.
    boost::replace_all(entry.second, "@TRAINER@", shell_word(own_program()));
  }
  return files;
}

/// How the user's shell reaches this program.
std::string own_command() {
  const fs::path program = own_program();
  for (const std::string& folder : split(environment_variable("PATH").value_or(""), ':')) {
    if (std::error_code ignored; fs::exists(fs::path(folder) / "trainer", ignored)) {
      return fs::equivalent(fs::path(folder) / "trainer", program, ignored) ? "trainer"
                                                                            : shell_word(program);
    }
  }
  return shell_word(program);
}

}  // namespace

std::string scaffold(const std::string& name, const std::string& kind, fs::path folder) {
  check_name(name);
  check_kind(kind);
  folder = folder.empty() ? fs::path(name) : folder;
  const auto files = render(name, kind);
  std::vector<std::string> taken;
  for (const auto& entry : files) {
    if (std::error_code ignored; fs::exists(fs::symlink_status(folder / entry.first, ignored))) {
      taken.push_back(entry.first);
    }
  }
  if (!taken.empty()) {
    fail("{} already has {}; choose another folder with -o", folder.string(), some_of(taken));
  }
  create_folder(folder);
  for (const auto& [file, text] : files) {
    File(folder / file, O_WRONLY | O_CREAT | O_EXCL).write(text);
    if (file.ends_with(".sh")) {
      fs::permissions(folder / file,
                      fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                      fs::perm_options::add);
    }
  }
  return fmt::format(
      "wrote the plugin {}; its {} is in {}\n\n{}", name, kind, (folder / (kind + ".cpp")).string(),
      as_table({{"build it", shell_word(folder / "build.sh")},
                {"train with it", own_command() + " -C " + shell_word(folder / "train.toml")},
                {"test it", shell_word(folder / "test.sh")}},
               "  "));
}

}  // namespace trainer::cli

#include "core/plugin/stamp.h"

#include <elf.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cstring>
#include <istream>
#include <map>
#include <optional>

#include "core/base/error.h"
#include "core/base/text.h"

namespace trainer::core {
namespace {

#ifdef __aarch64__
constexpr Elf64_Half kMachine = EM_AARCH64;
#else
constexpr Elf64_Half kMachine = EM_X86_64;
#endif

class ElfFile {
 public:
  explicit ElfFile(std::istream& stream) : stream_(&stream) {
    size_ = static_cast<std::uint64_t>(
        std::max<std::streamoff>(stream.seekg(0, std::ios::end).tellg(), 0));
  }

  std::uint64_t size() const { return size_; }

  /// dlopen dies of SIGBUS on a file that is shorter than its headers say.
  void require(std::uint64_t offset, std::uint64_t length) const {
    if (offset > size_ || length > size_ - offset) {
      fail("it is truncated, at {} bytes; copy or build it again", size_);
    }
  }

  std::string bytes(std::uint64_t offset, std::uint64_t length) {
    require(offset, length);
    std::string result(length, '\0');
    stream_->seekg(static_cast<std::streamoff>(offset));
    if (!stream_->read(result.data(), static_cast<std::streamsize>(length))) {
      fail("it cannot be read");
    }
    return result;
  }

  template <class T>
  T read(std::uint64_t offset) {
    T value{};
    std::memcpy(&value, bytes(offset, sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::istream* stream_;
  std::uint64_t size_;
};

Elf64_Ehdr read_header(ElfFile& file) {
  if (file.size() == 0) {
    fail("the file is empty; copy or build it again");
  }
  if (file.size() < SELFMAG || file.bytes(0, SELFMAG) != ELFMAG) {
    fail("it is not a shared library for Linux (no ELF header)");
  }
  const auto header = file.read<Elf64_Ehdr>(0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kMachine) {
    fail("it was built for another processor (ELF machine {}; this one is {})", header.e_machine,
         kMachine);
  }
  if (header.e_type != ET_DYN || header.e_phentsize != sizeof(Elf64_Phdr) ||
      header.e_phnum > kMaxSegments) {
    fail("it is not a shared library; link it with trainer_add_plugin()");
  }
  file.require(header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize);
  file.require(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  return header;
}

std::optional<std::string> find_note(std::string_view notes, std::uint64_t alignment) {
  const auto aligned = [&](std::uint64_t size) {
    return (size + alignment - 1) / alignment * alignment;
  };
  Elf64_Nhdr note{};
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::uint64_t text_at = aligned(sizeof note + note.n_namesz);
    if (text_at + note.n_descsz > notes.size()) {
      break;
    }
    if (notes.substr(sizeof note, note.n_namesz) == std::string_view("trainer\0", 8)) {
      return std::string(notes.substr(text_at, note.n_descsz));
    }
    notes.remove_prefix(std::min<std::uint64_t>(aligned(text_at + note.n_descsz), notes.size()));
  }
  return std::nullopt;
}

std::optional<int> to_number(std::string_view text) {
  int number = 0;
  const auto result = std::from_chars(text.begin(), text.end(), number);
  return result.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

}  // namespace

Stamp parse_stamp(std::string_view text) {
  std::map<std::string, std::string> facts;
  for (const std::string& line : split(text, '\n')) {
    if (const std::size_t equals = line.find('='); equals != std::string::npos) {
      facts[line.substr(0, equals)] = line.substr(equals + 1);
    }
  }
  return {.modules = split(facts["modules"], ' '),
          .version = facts["version"],
          .sdk_abi = facts["sdk_abi"],
          .sdk_level = facts["sdk_level"],
          .libtorch = facts["libtorch"],
          .stdlib = facts["stdlib"]};
}

Stamp read_stamp(std::istream& file) {
  ElfFile elf(file);
  const Elf64_Ehdr header = read_header(elf);
  std::optional<std::string> text;
  for (std::uint64_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = elf.read<Elf64_Phdr>(header.e_phoff + (index * sizeof(Elf64_Phdr)));
    if (segment.p_type == PT_LOAD) {
      elf.require(segment.p_offset, segment.p_filesz);
    } else if (segment.p_type == PT_NOTE && !text && segment.p_filesz <= kMaxNoteBytes) {
      text = find_note(elf.bytes(segment.p_offset, segment.p_filesz), segment.p_align == 8 ? 8 : 4);
    }
  }
  if (!text) {
    fail("it is not a trainer plugin: it has no TRAINER_PLUGIN stamp");
  }
  Stamp stamp = parse_stamp(*text);
  if (stamp.modules.empty()) {
    fail("its TRAINER_PLUGIN names no module");
  }
  return stamp;
}

std::string incompatibility(const Stamp& plugin, const Stamp& host) {
  std::vector<std::string> differences;
  const auto compare = [&](const char* what, const std::string& theirs, const std::string& ours,
                           bool fits) {
    if (!fits) {
      differences.push_back(fmt::format("{0}{1}, and this trainer has {0}{2}", what,
                                        theirs.empty() ? "?" : theirs, ours));
    }
  };
  const auto level = to_number(plugin.sdk_level);
  compare("SDK ABI ", plugin.sdk_abi, host.sdk_abi, plugin.sdk_abi == host.sdk_abi);
  compare("SDK level ", plugin.sdk_level, host.sdk_level,
          level && level <= to_number(host.sdk_level));
  compare("LibTorch ", plugin.libtorch, host.libtorch, plugin.libtorch == host.libtorch);
  compare("", plugin.stdlib, host.stdlib, plugin.stdlib == host.stdlib);
  if (differences.empty()) {
    return "";
  }
  return fmt::format("it was built for {}; rebuild it against this trainer",
                     fmt::join(differences, "; for "));
}

}  // namespace trainer::core

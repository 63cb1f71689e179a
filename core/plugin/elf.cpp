#include "core/plugin/elf.h"

#include <algorithm>
#include <istream>

#include "core/base/error.h"

namespace trainer::core {
namespace {

#ifdef __aarch64__
constexpr Elf64_Half kMachine = EM_AARCH64;
#else
constexpr Elf64_Half kMachine = EM_X86_64;
#endif
constexpr std::size_t kMaxSymbolBytes = 1024;

std::optional<std::string> find_note(std::string_view notes, std::uint64_t alignment,
                                     const std::string& owner) {
  const auto aligned = [&](std::uint64_t size) {
    return (size + alignment - 1) / alignment * alignment;
  };
  Elf64_Nhdr note{};
  while (notes.size() >= sizeof note) {
    notes.copy(reinterpret_cast<char*>(&note), sizeof note);
    const std::uint64_t text_at = aligned(sizeof note + note.n_namesz);
    if (text_at + note.n_descsz > notes.size()) {
      break;
    }
    if (notes.substr(sizeof note, note.n_namesz) == owner + '\0') {
      return std::string(notes.substr(text_at, note.n_descsz));
    }
    notes.remove_prefix(std::min<std::uint64_t>(aligned(text_at + note.n_descsz), notes.size()));
  }
  return std::nullopt;
}

}  // namespace

/// dlopen dies of SIGBUS on a file that is shorter than its headers say.
void ElfFile::require(std::uint64_t offset, std::uint64_t length) const {
  if (offset > size_ || length > size_ - offset) {
    fail("it is truncated, at {} bytes; copy or build it again", size_);
  }
}

std::string ElfFile::bytes(std::uint64_t offset, std::uint64_t length) const {
  require(offset, length);
  std::string result(length, '\0');
  stream_->seekg(static_cast<std::streamoff>(offset));
  if (!stream_->read(result.data(), static_cast<std::streamsize>(length))) {
    fail("it cannot be read");
  }
  return result;
}

template <class T>
std::vector<T> ElfFile::array(std::uint64_t offset, std::uint64_t count) const {
  const std::string content = bytes(offset, count * sizeof(T));
  std::vector<T> entries(count);
  std::ranges::copy(content, reinterpret_cast<char*>(entries.data()));
  return entries;
}

ElfFile::ElfFile(std::istream& stream)
    : stream_(&stream),
      size_(static_cast<std::uint64_t>(
          std::max<std::streamoff>(stream.seekg(0, std::ios::end).tellg(), 0))) {
  if (size_ == 0) {
    fail("the file is empty; copy or build it again");
  }
  if (size_ < SELFMAG || bytes(0, SELFMAG) != ELFMAG) {
    fail("it is not a shared library for Linux (no ELF header)");
  }
  header_ = array<Elf64_Ehdr>(0, 1).front();
  if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_machine != kMachine) {
    fail("it was built for another processor (ELF machine {}; this one is {})", header_.e_machine,
         kMachine);
  }
  if (header_.e_type != ET_DYN || header_.e_phentsize != sizeof(Elf64_Phdr) ||
      header_.e_phnum > kMaxSegments) {
    fail("it is not a shared library; link it with trainer_add_plugin()");
  }
  require(header_.e_shoff, std::uint64_t{header_.e_shnum} * header_.e_shentsize);
  segments_ = array<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD) {
      require(segment.p_offset, segment.p_filesz);
    }
  }
}

std::optional<std::string> ElfFile::note(const std::string& owner) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_NOTE && segment.p_filesz <= kMaxNoteBytes) {
      if (auto text = find_note(bytes(segment.p_offset, segment.p_filesz),
                                segment.p_align == 8 ? 8 : 4, owner)) {
        return text;
      }
    }
  }
  return std::nullopt;
}

template <class Entry, class NameOf>
std::vector<std::string> ElfFile::names_in(Elf64_Word type, NameOf name_of) const {
  const auto sections = array<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
  const auto table = std::ranges::find(sections, type, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) {
    fail("its section headers have been stripped");
  }
  const Elf64_Shdr& strings = sections[table->sh_link];
  const std::string text = bytes(strings.sh_offset, strings.sh_size);
  std::vector<std::string> names;
  for (const Entry& entry : array<Entry>(table->sh_offset, table->sh_size / sizeof(Entry))) {
    // Offset 0 is the empty name.
    if (const std::uint64_t at = name_of(entry); at > 0 && at < text.size()) {
      const std::string_view rest = std::string_view(text).substr(at, kMaxSymbolBytes);
      names.emplace_back(rest.substr(0, rest.find('\0')));
    }
  }
  return names;
}

std::vector<std::string> ElfFile::needed() const {
  return names_in<Elf64_Dyn>(SHT_DYNAMIC, [](const Elf64_Dyn& entry) {
    return entry.d_tag == DT_NEEDED ? entry.d_un.d_val : 0;
  });
}

std::vector<std::string> ElfFile::exports() const {
  return names_in<Elf64_Sym>(SHT_DYNSYM, [](const Elf64_Sym& symbol) {
    const bool is_exported = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
                             ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
    return is_exported ? symbol.st_name : 0;
  });
}

}  // namespace trainer::core

#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::core {

constexpr std::size_t kMaxNoteBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxSegments = 256;

/// Reads a shared library without running any of it. Each function throws an Error with the reason
/// if the file is not a whole library for this processor.
class ElfFile {
 public:
  explicit ElfFile(std::istream& stream);

  std::optional<std::string> note(const std::string& owner) const;
  /// The names of the libraries that it links. This and `exports` need its section headers.
  std::vector<std::string> needed() const;
  /// The symbols that it defines for others, as the linker spells them.
  std::vector<std::string> exports() const;

 private:
  void require(std::uint64_t offset, std::uint64_t length) const;
  std::string bytes(std::uint64_t offset, std::uint64_t length) const;
  template <class T>
  std::vector<T> array(std::uint64_t offset, std::uint64_t count) const;
  /// For each entry of the first section of `type`, the string at the offset that `name_of` gives.
  template <class Entry, class NameOf>
  std::vector<std::string> names_in(Elf64_Word type, NameOf name_of) const;

  std::istream* stream_;
  std::uint64_t size_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
};

}  // namespace trainer::core

#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace trainer::core {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// An open file, on which every failure is an Error that names it.
class File {
 public:
  /// `flags` are those of open(2).
  File(fs::path path, int flags);

  /// Fewer than `size` bytes only at the end of the file.
  std::size_t read(char* buffer, std::size_t size);
  void write(std::string_view bytes);
  /// Returns once the disk has everything. A full disk may only show here.
  void sync();
  int descriptor() const { return descriptor_.get(); }

 private:
  fs::path path_;
  Descriptor descriptor_;
};

/// A whole file, mapped for reading.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

/// Refuses a file of more than `limit` bytes.
std::string read_file(const fs::path& path, std::size_t limit);

/// After a crash at any moment, `path` holds either its old content or all of `bytes`.
void replace_file(const fs::path& path, std::string_view bytes);
void replace_file(const fs::path& path, const std::function<void(File&)>& write);

/// Makes the creations and renames inside a folder survive a power cut.
void sync_folder(const fs::path& folder);

void create_folder(const fs::path& folder);

}  // namespace trainer::core

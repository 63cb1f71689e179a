#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace data {

namespace fs = std::filesystem;

/// An open file that any thread may read. Errors leave naming it to the caller.
class InputFile {
 public:
  explicit InputFile(const fs::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  /// Throws if the file ends before `count` bytes.
  void read(int64_t offset, int64_t count, void* target) const;
  /// Fewer bytes at the file's end.
  std::string text(int64_t offset, int64_t count) const;
  /// The whole file. Reading a part that has since been cut off is a crash.
  std::shared_ptr<const char> map(bool reads_ahead = true) const;
  /// Throws if the file has shrunk since it was opened.
  void require_whole() const;

 private:
  int descriptor_;
  int64_t size_ = 0;
};

/// Throws if `bytes`, which are about to be held, are more than half of the machine's memory.
void require_memory(int64_t bytes, const char* remedy);

}  // namespace data

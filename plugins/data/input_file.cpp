#include "input_file.h"

#include <c10/util/error.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "refuse.h"

namespace data {

// Without O_NONBLOCK, opening a named pipe would wait for ever.
InputFile::InputFile(const fs::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    refuse("it cannot be opened: ", c10::utils::str_error(errno));
  }
  struct stat facts{};
  if (::fstat(descriptor_, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0) {
    ::close(descriptor_);
    refuse(S_ISREG(facts.st_mode) ? "it is empty" : "it is not a file");
  }
  size_ = facts.st_size;
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(int64_t offset, int64_t count, void* target) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, static_cast<char*>(target) + done,
                                static_cast<std::size_t>(count - done), offset + done);
    if (got == 0 || (got < 0 && errno != EINTR)) {
      refuse(got == 0 ? "it is truncated" : "it cannot be read: " + c10::utils::str_error(errno));
    }
    done += std::max<ssize_t>(got, 0);
  }
}

std::string InputFile::text(int64_t offset, int64_t count) const {
  std::string bytes(static_cast<std::size_t>(std::max<int64_t>(std::min(count, size_ - offset), 0)),
                    '\0');
  read(offset, std::ssize(bytes), bytes.data());
  return bytes;
}

std::shared_ptr<const char> InputFile::map(bool reads_ahead) const {
  const auto size = static_cast<std::size_t>(size_);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (start == MAP_FAILED) {
    refuse("it cannot be mapped into memory: ", c10::utils::str_error(errno));
  }
  ::madvise(start, size, reads_ahead ? MADV_NORMAL : MADV_RANDOM);
  return {static_cast<char*>(start), [size](char* bytes) { ::munmap(bytes, size); }};
}

void InputFile::require_whole() const {
  if (struct stat facts{}; ::fstat(descriptor_, &facts) != 0 || facts.st_size < size_) {
    refuse("it has been truncated or removed while the run went on");
  }
}

void require_memory(int64_t bytes, const char* remedy) {
  constexpr int64_t kMiB = 1 << 20U;
  const int64_t limit = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 2;
  if (bytes > limit) {
    refuse("reading it takes about ", bytes / kMiB,
           " MiB, and the limit is half of this machine's memory, ", limit / kMiB, " MiB\n",
           remedy);
  }
}

}  // namespace data

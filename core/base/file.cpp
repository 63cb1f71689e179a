#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/base/error.h"
#include "core/base/text.h"

namespace trainer::core {

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    ::close(number_);
  }
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_.get() < 0) {
    fail("cannot {} {}: {}", (flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path_.string(),
         last_system_error());
  }
}

std::size_t File::read(char* buffer, std::size_t size) {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::read(descriptor(), buffer + done, size - done);
    if (count == 0) {
      break;
    }
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      fail("cannot read {}: {}", path_.string(), last_system_error());
    }
  }
  return done;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      fail("cannot write {}: {}", path_.string(), last_system_error());
    }
  }
}

void File::sync() {
  // EINVAL: this file system, or this kind of file, has nothing to sync.
  if (::fsync(descriptor()) != 0 && errno != EINVAL) {
    fail("cannot write {}: {}", path_.string(), last_system_error());
  }
}

MappedFile::MappedFile(const fs::path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  struct stat facts{};
  if (::fstat(file.descriptor(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    fail("cannot read {}: it is not a plain file", path.string());
  }
  size_ = static_cast<std::size_t>(facts.st_size);
  if (size_ > 0) {
    address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    if (address_ == MAP_FAILED) {
      fail("cannot read {}: {}", path.string(), last_system_error());
    }
  }
}

MappedFile::~MappedFile() {
  if (size_ > 0) {
    ::munmap(address_, size_);
  }
}

std::string read_file(const fs::path& path, std::size_t limit) {
  File file(path, O_RDONLY);
  std::string content;
  std::array<char, 65536> buffer{};
  while (const std::size_t count = file.read(buffer.data(), buffer.size())) {
    content.append(buffer.data(), count);
    if (content.size() > limit) {
      fail("{} is larger than the limit of {} bytes", path.string(),
           with_commas(static_cast<std::int64_t>(limit)));
    }
  }
  return content;
}

void replace_file(const fs::path& path, std::string_view bytes) {
  replace_file(path, [&](File& file) { file.write(bytes); });
}

void replace_file(const fs::path& path, const std::function<void(File&)>& write) {
  const fs::path draft = path.parent_path() / ("." + path.filename().string() + ".part");
  try {
    File file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    write(file);
    file.sync();
    fs::rename(draft, path);
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
  sync_folder(fs::absolute(path).parent_path());
}

void sync_folder(const fs::path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

void create_folder(const fs::path& folder) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem) {
    fail("cannot make the folder {}: {}", folder.string(), problem.message());
  }
}

}  // namespace trainer::core

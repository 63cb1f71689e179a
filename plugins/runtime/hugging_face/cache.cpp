#include "plugins/runtime/hugging_face/cache.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <regex>

namespace trainer::hugging_face {
namespace {

/// The lock that huggingface_hub takes for a blob.
class BlobLock {
 public:
  explicit BlobLock(const fs::path& file) {
    fs::create_directories(file.parent_path());
    descriptor_ = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    int status = -1;
    while (descriptor_ >= 0 && (status = ::flock(descriptor_, LOCK_EX)) != 0 && errno == EINTR) {
    }
    // On a file system without locks, the checksum still finds a file that two have written.
    if (status != 0 && errno != ENOSYS && errno != ENOLCK && errno != EOPNOTSUPP) {
      host::fail("cannot lock {}: {}", file.string(), host::last_system_error());
    }
  }
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock() { ::close(descriptor_); }

 private:
  int descriptor_;
};

std::string digest_of(const fs::path& file, const EVP_MD* kind, const std::string& start) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), kind);
  EVP_DigestUpdate(context.get(), start.data(), start.size());
  std::string piece(std::size_t{1} << 20U, '\0');
  for (std::ifstream stream(file, std::ios::binary); stream;) {
    stream.read(piece.data(), std::ssize(piece));
    EVP_DigestUpdate(context.get(), piece.data(), static_cast<std::size_t>(stream.gcount()));
  }
  std::vector<unsigned char> digest(static_cast<std::size_t>(EVP_MD_get_size(kind)));
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

/// There is no answer for an ETag that is neither of the hub's two checksums.
std::optional<bool> matches_checksum(const fs::path& file, const std::string& etag) {
  if (is_hex(etag, 64)) {
    return digest_of(file, EVP_sha256(), "") == etag;
  }
  if (is_hex(etag, 40)) {
    return digest_of(file, EVP_sha1(), fmt::format("blob {}", fs::file_size(file)) + '\0') == etag;
  }
  return std::nullopt;
}

void sync_file(const fs::path& file) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(std::fopen(file.c_str(), "re"),
                                                               std::fclose);
  if (!opened || ::fsync(::fileno(opened.get())) != 0) {
    host::fail("cannot write {}: {}", file.string(), host::last_system_error());
  }
}

/// Another process sees all of the text or none.
void write_text(const fs::path& file, const std::string& text) {
  fs::create_directories(file.parent_path());
  const fs::path draft = fmt::format("{}.{}.incomplete", file.string(), std::random_device()());
  if (!(std::ofstream(draft) << text << std::flush)) {
    host::fail("cannot write {}: {}", file.string(), host::last_system_error());
  }
  fs::rename(draft, file);
}

}  // namespace

Snapshot::Snapshot(const host::HubName& name, const host::HubListener& listener)
    : listener_(&listener),
      client_(name.repository),
      repository_(fs::absolute(variable("HF_HUB_CACHE").value_or(home_folder() / "hub")) /
                  ("models--" + std::regex_replace(name.repository, std::regex("/"), "--"))),
      revision_(name.revision.empty() ? "main" : name.revision),
      commit_(revision_) {
  if (!is_commit(commit_)) {
    std::ifstream(repository_ / "refs" / revision_) >> commit_;
  }
  if (!is_commit(commit_)) {
    commit_.clear();
  }
}

bool Snapshot::is_cached(const std::string& file) const {
  return !commit_.empty() && fs::exists(folder() / file);
}

bool Snapshot::get(const std::string& file) {
  const auto marker = [&] { return repository_ / ".no_exist" / commit_ / file; };
  if (is_cached(file) || (!commit_.empty() && fs::exists(marker()))) {
    return is_cached(file);
  }
  const RemoteFile remote = client_.look_up(commit_.empty() ? revision_ : commit_, file);
  set_commit(remote.commit);
  if (!remote.exists) {
    // The marker is believed for ever, by Python too, so it needs a server that knows the commit.
    // It only spares the next run a request, so a cache that cannot be written will do.
    if (std::error_code ignored; !remote.commit.empty()) {
      fs::create_directories(marker().parent_path(), ignored);
      const std::ofstream empty(marker());
    }
    return false;
  }
  const fs::path blob = repository_ / "blobs" / remote.etag;
  const BlobLock lock(repository_.parent_path() / ".locks" / repository_.filename() /
                      (remote.etag + ".lock"));
  if (!fs::exists(blob)) {
    download(remote, file, blob);
  }
  if (!is_cached(file)) {
    fs::create_directories(folder());
    fs::remove(folder() / file);
    fs::create_symlink(blob.lexically_relative(folder()), folder() / file);
  }
  return true;
}

void Snapshot::set_commit(const std::string& commit) {
  if (commit_.empty() && !commit.empty()) {
    commit_ = commit;
    write_text(repository_ / "refs" / revision_, commit);
  } else if (!commit.empty() && commit != commit_) {
    host::fail("the hub was asked for the commit {}, and gave {}", commit_, commit);
  }
}

void Snapshot::download(const RemoteFile& remote, const std::string& file,
                        const fs::path& blob) const {
  fs::create_directories(blob.parent_path());
  const fs::path partial = blob.string() + ".incomplete";
  // What an earlier run has left may be the cause of a mismatch, so then there is a second try.
  for (bool resumes = fs::exists(partial);; resumes = false) {
    client_.download(remote, file, partial, [&](std::int64_t bytes) {
      listener_->on_progress(file, bytes, remote.size.value_or(bytes));
    });
    const std::optional<bool> matches = matches_checksum(partial, remote.etag);
    if (!matches) {
      listener_->on_warning("the server gives no checksum for " + file + ", so it is not verified");
    }
    if (matches.value_or(true)) {
      break;
    }
    fs::remove(partial);
    if (!resumes) {
      host::fail(
          "the download of {} does not match its checksum, and was deleted\nrun the command again",
          file);
    }
  }
  sync_file(partial);
  fs::rename(partial, blob);
}

}  // namespace trainer::hugging_face

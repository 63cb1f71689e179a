#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "plugins/common/curl_support.h"
#include "sdk/host/error.h"
#include "sdk/host/hub.h"

namespace trainer::hugging_face {

namespace fs = std::filesystem;

using common::variable;

/// $HF_HOME, or its default.
fs::path home_folder();
bool is_hex(std::string_view text, std::size_t length);
inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

/// The hub may not be asked about a file, or does not tell. What is in the cache may still do.
class Unreachable : public host::Error {
 public:
  using Error::Error;
};

/// What the hub says of a file.
struct RemoteFile {
  bool exists = false;
  /// It may be empty for a file that does not exist.
  std::string commit = {};
  /// SHA-256 for a large file, and Git's hash for a small one.
  std::string etag = {};
  std::optional<std::int64_t> size = {};
};

/// Asks the hub of $HF_ENDPOINT about one repository. Its token goes to no other host.
class Client {
 public:
  explicit Client(std::string repository);

  RemoteFile look_up(const std::string& revision, const std::string& file) const;
  /// Adds the rest of the file to `partial`, and tries again while that gets further.
  void download(const RemoteFile& remote, const std::string& file, const fs::path& partial,
                const std::function<void(std::int64_t bytes)>& on_progress) const;

 private:
  class Request;
  std::string url_of(const std::string& revision, const std::string& file) const;
  std::string explain(const Request& request, const std::string& revision) const;

  std::string repository_;
  std::string endpoint_;
  /// The endpoint without any password, for messages.
  std::string host_;
  std::string token_;
};

}  // namespace trainer::hugging_face

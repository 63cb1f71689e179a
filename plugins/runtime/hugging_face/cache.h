#pragma once

#include "plugins/runtime/hugging_face/client.h"

namespace trainer::hugging_face {

/// One revision of a model in the cache that Python's huggingface_hub uses too:
///
///     models--OWNER--NAME/refs/BRANCH              the branch's commit
///     models--OWNER--NAME/blobs/CHECKSUM           a file's content
///     models--OWNER--NAME/snapshots/COMMIT/FILE    a link to its blob
///     models--OWNER--NAME/.no_exist/COMMIT/FILE    says that the commit has no such file
class Snapshot {
 public:
  Snapshot(const host::HubName& name, const host::HubListener& listener);

  /// It is known once a file has been found.
  fs::path folder() const { return repository_ / "snapshots" / commit_; }
  bool is_cached(const std::string& file) const;
  /// Downloads the file, unless it is in the cache. Returns false if the model has no such file.
  bool get(const std::string& file);

 private:
  void set_commit(const std::string& commit);
  void download(const RemoteFile& remote, const std::string& file, const fs::path& blob) const;

  const host::HubListener* listener_;
  Client client_;
  fs::path repository_;
  std::string revision_;
  std::string commit_;
};

}  // namespace trainer::hugging_face

#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "input_file.h"
#include "refuse.h"

namespace data {

/// The members of a tar or zip file, one after the other.
class Archive {
 public:
  /// `support` is one of libarchive's archive_read_support_format functions.
  Archive(const fs::path& file, int (*support)(archive*)) {
    support(reader_.get());
    // Tar files that were joined with cat would otherwise end early, in silence.
    archive_read_set_format_option(reader_.get(), "tar", "read_concatenated_archives", "1");
    constexpr std::size_t kBlockBytes = 65536;
    require(archive_read_open_filename(reader_.get(), file.c_str(), kBlockBytes) == ARCHIVE_OK);
  }

  /// Moves to the next plain file, if there is one.
  bool next() {
    while (true) {
      const int status = archive_read_next_header(reader_.get(), &entry_);
      if (status == ARCHIVE_EOF) {
        return false;
      }
      // It warns of a name that the C locale cannot spell, and gives its bytes.
      require(status == ARCHIVE_OK || status == ARCHIVE_WARN);
      if (archive_entry_filetype(entry_) == AE_IFREG && archive_entry_hardlink(entry_) == nullptr) {
        return true;
      }
    }
  }

  std::string name() const {
    const char* text = archive_entry_pathname(entry_);
    return text == nullptr ? "" : text;
  }
  int64_t size() const { return archive_entry_size(entry_); }
  bool is_sparse() const { return archive_entry_sparse_count(entry_) > 0; }
  /// Where the member's content starts in the file, as long as none of it has been read.
  int64_t offset() const { return archive_filter_bytes(reader_.get(), 0); }

  /// Unpacks the whole member, and checks its checksum if it has one.
  void read(char* target) const {
    int64_t done = 0;
    for (la_ssize_t got = 1; got > 0 && done < size(); done += got) {
      got =
          archive_read_data(reader_.get(), target + done,
                            static_cast<std::size_t>(std::min<int64_t>(size() - done, INT32_MAX)));
    }
    char more = 0;
    require(done == size() && archive_read_data(reader_.get(), &more, 1) == 0);
  }

 private:
  void require(bool holds) const {
    if (!holds) {
      const char* reason = archive_error_string(reader_.get());
      refuse("it is truncated or damaged", reason == nullptr ? "" : c10::str(" (", reason, ")"));
    }
  }

  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
  archive_entry* entry_ = nullptr;
};

}  // namespace data

#include "core/dist/rendezvous.h"

#include <fstream>

#include "core/base/error.h"

namespace trainer::core {
namespace {

std::optional<Address> read_address(const fs::path& file) {
  std::string mark;
  std::string address;
  std::ifstream stream(file);
  stream.width(256);
  return stream >> mark && mark == "trainer-rendezvous" && stream >> address
             ? Address::parse(address)
             : std::nullopt;
}

}  // namespace

Meeting Meeting::parse(const std::string& url) {
  constexpr std::string_view kTcp = "tcp://";
  constexpr std::string_view kFileScheme = "file://";
  if (url.starts_with(kFileScheme) && url.size() > kFileScheme.size()) {
    return {.via = Via::kFile, .file = fs::absolute(url.substr(kFileScheme.size()))};
  }
  if (const auto address =
          url.starts_with(kTcp) ? Address::parse(url.substr(kTcp.size())) : std::nullopt) {
    return {.address = *address};
  }
  fail(
      "--dist-url {}: it must be tcp://HOST:PORT, with the host of node 0, or "
      "file:///a/shared/file",
      url);
}

Rendezvous::Rendezvous(Meeting meeting, bool has_rank_zero) : meeting_(std::move(meeting)) {
  using Via = Meeting::Via;
  if (!has_rank_zero || meeting_.via == Via::kTorchrun) {
    return;
  }
  if (meeting_.via != Via::kAddress) {
    meeting_.address = {.host = outward_host()};
  }
  listener_ = listen_on(meeting_.address);
  if (meeting_.via == Via::kFile) {
    const auto earlier = read_address(meeting_.file);
    if (!earlier && fs::exists(meeting_.file) &&
        !(fs::is_regular_file(meeting_.file) && fs::is_empty(meeting_.file))) {
      fail("--dist-url: {} would be overwritten; name a file that does not exist",
           meeting_.file.string());
    }
    replace_file(meeting_.file,
                 fmt::format("trainer-rendezvous {}\n", meeting_.address.to_string()));
    wrote_file_ = true;
  }
}

Rendezvous::~Rendezvous() {
  if (std::error_code ignored; wrote_file_) {
    fs::remove(meeting_.file, ignored);
  }
}

std::optional<Address> Rendezvous::address() const {
  return meeting_.via == Meeting::Via::kFile && !wrote_file_ ? read_address(meeting_.file)
                                                             : meeting_.address;
}

}  // namespace trainer::core

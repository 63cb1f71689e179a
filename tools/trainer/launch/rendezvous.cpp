#include "tools/trainer/launch/rendezvous.h"

#include <fstream>

namespace trainer::cli {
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

RendezvousConfig RendezvousConfig::parse(const std::string& url) {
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

Rendezvous::Rendezvous(RendezvousConfig config, bool listens, bool follows_a_job)
    : config_(std::move(config)) {
  using Via = RendezvousConfig::Via;
  if (!listens || config_.via == Via::kTorchrun) {
    return;
  }
  if (config_.via != Via::kAddress) {
    config_.address = {.host = outward_host()};
  }
  listener_ = listen_on(config_.address, std::chrono::seconds(follows_a_job ? 60 : 1));
  if (config_.via == Via::kFile) {
    const auto earlier = read_address(config_.file);
    if (!earlier && fs::exists(config_.file) &&
        !(fs::is_regular_file(config_.file) && fs::is_empty(config_.file))) {
      fail("--dist-url: {} would be overwritten; name a file that does not exist",
           config_.file.string());
    }
    replace_file(config_.file, fmt::format("trainer-rendezvous {}\n", config_.address.to_string()));
    wrote_file_ = true;
  }
}

Rendezvous::~Rendezvous() {
  // A job that has started since may have put its own address there.
  if (std::error_code ignored;
      wrote_file_ &&
      read_address(config_.file).value_or(Address{}).to_string() == config_.address.to_string()) {
    fs::remove(config_.file, ignored);
  }
}

std::optional<Address> Rendezvous::address() const {
  return config_.via == RendezvousConfig::Via::kFile && !wrote_file_ ? read_address(config_.file)
                                                                     : config_.address;
}

}  // namespace trainer::cli

#include "plugins/runtime/hugging_face/client.h"

#include <curl/curl.h>

#include <charconv>
#include <fstream>
#include <regex>
#include <thread>

namespace trainer::hugging_face {
namespace {

using host::fail;

std::optional<std::int64_t> number_in(const std::string& text) {
  std::int64_t number = 0;
  const auto problem = std::from_chars(text.data(), text.data() + text.size(), number).ec;
  return problem == std::errc() && number >= 0 ? std::optional(number) : std::nullopt;
}

bool is_offline() {
  return std::regex_match(variable("HF_HUB_OFFLINE").value_or(""),
                          std::regex("1|on|yes|true", std::regex::icase));
}

/// From the variable, or else from the file that `hf auth login` writes.
std::string find_token() {
  std::string token;
  if (const auto given = variable("HF_TOKEN")) {
    std::istringstream(*given) >> token;
  } else {
    std::ifstream(variable("HF_TOKEN_PATH").value_or(home_folder() / "token")) >> token;
  }
  return token;
}

}  // namespace

fs::path home_folder() {
  const std::string home = variable("HOME").value_or(".");
  const std::string folder = variable("HF_HOME").value_or(
      variable("XDG_CACHE_HOME").value_or(home + "/.cache") + "/huggingface");
  return fs::absolute(folder.starts_with("~/") ? home + folder.substr(1) : folder);
}

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

class Client::Request {
 public:
  Request(const Client& client, const std::string& url) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "trainer-cpp");
    set(CURLOPT_NOSIGNAL, 1L);
    const long patience = number_in(variable("HF_HUB_DOWNLOAD_TIMEOUT").value_or("")).value_or(30);
    set(CURLOPT_CONNECTTIMEOUT, patience);
    set(CURLOPT_LOW_SPEED_TIME, patience);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    if (const auto certificates = common::find_certificates()) {
      set(CURLOPT_CAINFO, certificates->c_str());
    }
    // After a redirect, libcurl sends this only to the same scheme, host and port.
    if (!client.token_.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, client.token_.c_str());
    }
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(handle_.get(), option, value); code != CURLE_OK) {
      fail("libcurl refuses an option: {}", curl_easy_strerror(code));
    }
  }
  CURLcode perform() { return curl_easy_perform(handle_.get()); }

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }
  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK
               ? found->value
               : "";
  }
  std::string redirect() const {
    const char* url = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &url);
    return url == nullptr ? "" : url;
  }

 private:
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

Client::Client(std::string repository)
    : repository_(std::move(repository)),
      endpoint_(variable("HF_ENDPOINT").value_or("https://huggingface.co")),
      token_(find_token()) {
  endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
  host_ = endpoint_.substr(endpoint_.rfind('@') + 1);
}

std::string Client::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, common::escaped(revision),
                     common::escaped(file));
}

/// It repeats none of the server's words, which could hold the token.
std::string Client::explain(const Request& request, const std::string& revision) const {
  const std::string cause = request.header("X-Error-Code");
  const char* remedy = token_.empty() ? "set HF_TOKEN to a token of an account that may read it"
                                      : "check that your token is valid, and may read it";
  if (cause == "GatedRepo") {
    return fmt::format("the model is gated\naccept its terms on its page at {}, and {}", host_,
                       remedy);
  }
  if (cause == "RevisionNotFound") {
    return fmt::format("the model has no revision \"{}\"", revision);
  }
  // To a stranger, the hub does not say whether a private model exists.
  if (cause == "RepoNotFound" || request.status() == 401 || request.status() == 403) {
    return fmt::format(
        "{} has no such model, or does not let you read it (HTTP {})\ncheck the name; for a "
        "private or gated model, {}",
        host_, request.status(), remedy);
  }
  return fmt::format("{} answered with HTTP {}; try again later", host_, request.status());
}

RemoteFile Client::look_up(const std::string& revision, const std::string& file) const {
  if (is_offline()) {
    throw Unreachable(fmt::format(
        "HF_HUB_OFFLINE is set, and {} is not in the cache\nunset it for one run, on a machine "
        "that reaches the hub",
        file));
  }
  std::string url = url_of(revision, file);
  for (int redirects = 0;; ++redirects) {
    Request request(*this, url);
    request.set(CURLOPT_NOBODY, 1L);
    if (const CURLcode code = request.perform(); code != CURLE_OK) {
      throw Unreachable(fmt::format(
          "{} cannot be reached: {}\ncheck the network and HF_ENDPOINT, or name a local folder",
          host_, curl_easy_strerror(code)));
    }
    const std::string cause = request.header("X-Error-Code");
    RemoteFile remote{.exists = request.status() < 400, .commit = request.header("X-Repo-Commit")};
    if (request.status() == 404 && (cause.empty() || cause == "EntryNotFound")) {
      return {.commit = is_commit(remote.commit) ? remote.commit : ""};
    }
    if (!remote.exists) {
      throw Unreachable(explain(request, revision));
    }
    // A renamed model redirects within the hub. A large file's redirect has the facts itself.
    const std::string linked = request.header("X-Linked-Etag");
    url = request.redirect();
    if (linked.empty() && url.starts_with(endpoint_ + "/") && redirects < 10) {
      continue;
    }
    remote.etag = std::regex_replace(linked.empty() ? request.header("ETag") : linked,
                                     std::regex("^W/|\""), "");
    remote.size = number_in(request.header("X-Linked-Size"));
    if (!remote.size && url.empty()) {
      remote.size = number_in(request.header("Content-Length"));
    }
    // Both become names of files.
    if (!is_commit(remote.commit) ||
        !std::regex_match(remote.etag, std::regex(R"([\w-]{1,128})"))) {
      fail("{} does not answer as the hub does, with a commit and a checksum; check HF_ENDPOINT",
           host_);
    }
    return remote;
  }
}

void Client::download(const RemoteFile& remote, const std::string& file, const fs::path& partial,
                      const std::function<void(std::int64_t)>& on_progress) const {
  struct Sink {
    std::ofstream stream;
    std::int64_t bytes;
    const std::function<void(std::int64_t)>* on_progress;
  };
  const curl_write_callback write = [](char* data, std::size_t /*one*/, std::size_t size,
                                       void* opaque) -> std::size_t {
    Sink& sink = *static_cast<Sink*>(opaque);
    sink.stream.write(data, static_cast<std::streamsize>(size));
    (*sink.on_progress)(sink.bytes += static_cast<std::int64_t>(size));
    return sink.stream ? size : 0;
  };
  constexpr int kFruitlessTries = 3;
  std::int64_t furthest = 0;
  for (int fruitless = 0;;) {
    Sink sink{.stream = std::ofstream(partial, std::ios::binary | std::ios::app),
              .bytes = 0,
              .on_progress = &on_progress};
    if (!sink.stream) {
      fail("cannot write {}: {}", partial.string(), host::last_system_error());
    }
    sink.bytes = static_cast<std::int64_t>(fs::file_size(partial));
    on_progress(sink.bytes);
    if (remote.size && sink.bytes >= *remote.size) {
      return;
    }
    Request request(*this, url_of(remote.commit, file));
    request.set(CURLOPT_FOLLOWLOCATION, 1L);
    request.set(CURLOPT_FAILONERROR, 1L);
    request.set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(sink.bytes));
    request.set(CURLOPT_WRITEFUNCTION, write);
    request.set(CURLOPT_WRITEDATA, &sink);
    const CURLcode code = request.perform();
    if (!sink.stream.flush()) {
      fail("cannot write {}: {}", partial.string(), host::last_system_error());
    }
    if (code == CURLE_OK && sink.bytes >= remote.size.value_or(0)) {
      return;
    }
    if (code == CURLE_RANGE_ERROR || request.status() == 416) {
      fs::resize_file(partial, 0);  // This server sends only whole files.
    } else if (request.status() >= 400 && request.status() < 429) {
      fail("{}", explain(request, remote.commit));
    }
    fruitless = sink.bytes > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, sink.bytes);
    if (fruitless == kFruitlessTries) {
      fail("the download of {} broke off after {} bytes: {}\nrun the command again to resume it",
           file, furthest, curl_easy_strerror(code == CURLE_OK ? CURLE_PARTIAL_FILE : code));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(500 * fruitless));
  }
}

}  // namespace trainer::hugging_face

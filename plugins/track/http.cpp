#include "http.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/StringUtil.h>

#include <cstdio>

namespace track {
namespace {

constexpr long kConnectSeconds = 10;
/// That of MLflow's own client.
constexpr long kSilentSeconds = 120;
constexpr std::size_t kMaxAnswerBytes = std::size_t{64} << 20U;

std::size_t keep_answer(char* bytes, std::size_t /*one*/, std::size_t count, void* answer) {
  return static_cast<std::string*>(answer)->append(bytes, count).size() > kMaxAnswerBytes ? 0
                                                                                          : count;
}

std::string text_in(const Json& answer, const char* key) {
  return answer.contains(key) && answer[key].is_string() ? answer[key].get<std::string>() : "";
}

}  // namespace

Address::Address(const std::string& uri) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which, unsigned flags = CURLU_URLDECODE) {
    char* text = nullptr;
    curl_url_get(parts.get(), which, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text == nullptr ? std::nullopt : std::optional<std::string>(text);
  };
  if (curl_url_set(parts.get(), CURLUPART_URL, uri.c_str(), 0) != CURLUE_OK ||
      (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https") ||
      part(CURLUPART_QUERY) || part(CURLUPART_FRAGMENT)) {
    throw std::invalid_argument(
        "the tracking URI must be a server's address, such as http://localhost:5000, with no ? or "
        "# in it\nfor a folder or a database, start `mlflow server` on that");
  }
  user = part(CURLUPART_USER);
  password = part(CURLUPART_PASSWORD);
  curl_url_set(parts.get(), CURLUPART_USER, nullptr, 0);
  curl_url_set(parts.get(), CURLUPART_PASSWORD, nullptr, 0);
  url = part(CURLUPART_URL, 0).value();
  url.erase(url.find_last_not_of('/') + 1);
  if (url.find('@') != std::string::npos) {
    throw std::invalid_argument(
        "the tracking URI seems to have a password with a / or an @ in it; put that into "
        "MLFLOW_TRACKING_PASSWORD");
  }
}

Http::Http(Address address, KeepGoing keep_going)
    : address_(std::move(address)), keep_going_(std::move(keep_going)) {
  if (!address_.user) {
    address_.user = variable("MLFLOW_TRACKING_USERNAME");
    address_.password = variable("MLFLOW_TRACKING_PASSWORD");
  }
  token_.erase(token_.find_last_not_of(" \r\n") + 1);
}

void Http::prepare() {
  curl_easy_reset(easy_.get());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "trainer");
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  // The end of a run must not wait for a name server.
  set(CURLOPT_QUICK_EXIT, 1L);
  // As in MLflow's client, a user and a password come before a token.
  if (address_.user && address_.password) {
    set(CURLOPT_USERNAME, address_.user->c_str());
    set(CURLOPT_PASSWORD, address_.password->c_str());
  } else if (!token_.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  if (insecure_ == "true" || insecure_ == "True" || insecure_ == "TRUE" || insecure_ == "1") {
    set(CURLOPT_SSL_VERIFYPEER, 0L);
    set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (const auto bundle = server_certificate_ ? server_certificate_ : common::find_certificates()) {
    set(CURLOPT_CAINFO, bundle->c_str());
  }
  if (client_certificate_) {
    set(CURLOPT_SSLCERT, client_certificate_->c_str());
  }
}

CURLcode Http::transfer(bool uploads) {
  curl_multi_add_handle(multi_.get(), easy_.get());
  const auto leave =
      c10::make_scope_exit([&] { curl_multi_remove_handle(multi_.get(), easy_.get()); });
  for (curl_off_t sent = 0;;) {
    int count = 0;
    curl_multi_perform(multi_.get(), &count);
    if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
      return done->data.result;
    }
    const curl_off_t before = sent;
    curl_easy_getinfo(easy_.get(), CURLINFO_SIZE_UPLOAD_T, &sent);
    if (!keep_going_(uploads && sent > before)) {
      return CURLE_OPERATION_TIMEDOUT;
    }
    curl_multi_poll(multi_.get(), nullptr, 0, 250, nullptr);
  }
}

Json Http::perform(const std::string& path, const char* content_type, bool uploads) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(curl_slist_append(nullptr, content_type), "Expect:"), curl_slist_free_all);
  std::string text;
  set(CURLOPT_URL, c10::str(address_.url, "/api/2.0/", path).c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_WRITEFUNCTION, keep_answer);
  set(CURLOPT_WRITEDATA, &text);
  if (const CURLcode result = transfer(uploads); result != CURLE_OK) {
    throw RequestError(curl_easy_strerror(result), 0);
  }
  long status = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
  Json answer = Json::parse(text, nullptr, false);
  if (status == 200 && (answer.is_object() || uploads)) {
    return answer;
  }
  // Of an answer, only MLflow's own refusals are shown: a proxy's page may quote the request.
  const std::string code = text_in(answer, "error_code");
  std::string problem = c10::str("HTTP status ", status);
  if (status == 401 || status == 403) {
    problem +=
        "; see MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN";
  } else if (status < 400) {
    problem += ", and no answer of MLflow's; the address may lead to a login page or a redirect";
  } else if (status < 500 && !code.empty()) {
    problem += ": " + text_in(answer, "message").substr(0, 300);
  }
  throw RequestError(problem, status, code);
}

Json Http::get(const std::string& path) {
  prepare();
  return perform(path, "Accept: application/json");
}

Json Http::post(const std::string& path, const Json& body) {
  prepare();
  const std::string text = body.dump(-1, ' ', false, Json::error_handler_t::replace);
  set(CURLOPT_POSTFIELDS, text.c_str());
  return perform(path, "Content-Type: application/json");
}

void Http::put(const std::string& path, const std::filesystem::path& file) {
  prepare();
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> input(std::fopen(file.c_str(), "rbe"),
                                                              std::fclose);
  if (!input) {
    throw std::runtime_error("cannot read " + file.string());
  }
  set(CURLOPT_UPLOAD, 1L);
  set(CURLOPT_READDATA, input.get());
  set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(std::filesystem::file_size(file)));
  perform(path, "Content-Type: application/octet-stream", /*uploads=*/true);
}

}  // namespace track

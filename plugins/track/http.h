#pragma once

#include <curl/curl.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>

#include "../common/curl_support.h"

namespace track {

using common::variable;
using Json = nlohmann::json;

/// Its text never has credentials.
class RequestError : public std::runtime_error {
 public:
  RequestError(const std::string& text, long status, std::string code = {})
      : std::runtime_error(text), status(status), code(std::move(code)) {}

  /// The HTTP status; 0 without an answer.
  long status;
  /// MLflow's name for the error, such as RESOURCE_DOES_NOT_EXIST.
  std::string code;
};

/// An address, taken apart so that its credentials are never shown.
struct Address {
  /// Throws, without repeating `uri`, unless it is that of an HTTP or HTTPS server.
  explicit Address(const std::string& uri);

  /// It has no credentials, and no slash at its end.
  std::string url;
  std::optional<std::string> user;
  std::optional<std::string> password;
};

/// Talks to one MLflow server, with the credentials and certificates of MLflow's variables. One
/// thread at a time may use it.
class Http {
 public:
  /// Runs several times a second during a request, which it ends by returning false.
  /// `file_has_moved` says that more of an upload has left since the last call.
  using KeepGoing = std::function<bool(bool file_has_moved)>;

  Http(Address address, KeepGoing keep_going);

  const std::string& url() const { return address_.url; }

  // `path` follows /api/2.0/. These throw a RequestError.
  Json get(const std::string& path);
  Json post(const std::string& path, const Json& body);
  void put(const std::string& path, const std::filesystem::path& file);

 private:
  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(easy_.get(), option, value);
  }
  void prepare();
  CURLcode transfer(bool uploads);
  Json perform(const std::string& path, const char* content_type, bool uploads = false);

  Address address_;
  KeepGoing keep_going_;
  std::string token_ = variable("MLFLOW_TRACKING_TOKEN").value_or("");
  std::optional<std::string> insecure_ = variable("MLFLOW_TRACKING_INSECURE_TLS");
  std::optional<std::string> server_certificate_ = variable("MLFLOW_TRACKING_SERVER_CERT_PATH");
  std::optional<std::string> client_certificate_ = variable("MLFLOW_TRACKING_CLIENT_CERT_PATH");
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace track

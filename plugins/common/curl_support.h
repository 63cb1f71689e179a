#pragma once

// What the clients of web services share.

#include <curl/curl.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace common {

/// An environment variable, unless it is unset or empty.
inline std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::nullopt : std::optional<std::string>(value);
}

/// A libcurl that was built elsewhere does not know where this system has its certificates.
inline std::optional<std::string> find_certificates() {
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    if (auto file = variable(name)) {
      return file;
    }
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (std::filesystem::exists(file)) {
      return file;
    }
  }
  return std::nullopt;
}

/// `text` as one part of a URL.
inline std::string escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> result(curl_easy_escape(nullptr, text.c_str(), 0),
                                                      curl_free);
  return result.get();
}

}  // namespace common

#pragma once

// LibTorch contains Gloo but does not ship its headers, five of which ProcessGroupGloo.hpp
// includes. These declarations let that header parse. No object of these types is made or called
// outside LibTorch, so their layout does not matter.

#include <chrono>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): Gloo's names
namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer {
 public:
  virtual ~UnboundBuffer();
};
}  // namespace transport

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
// NOLINTEND(readability-identifier-naming)

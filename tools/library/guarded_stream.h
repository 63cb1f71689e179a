#pragma once

#include <trainer/stream.h>

#include <functional>

namespace trainer::library {

/// A trainer's stream, as the program gets it. The Session owns the stream itself, which uses its
/// model, and so a stream that outlives the Session gives an error and no crash.
class GuardedStream : public SignalStream {
 public:
  using Streams = std::vector<std::unique_ptr<SignalStream>>;
  /// Runs its argument in the modes that the model needs.
  using Call = std::function<at::Tensor(const std::function<at::Tensor()>&)>;

  GuardedStream(const std::shared_ptr<Streams>& owner, std::unique_ptr<SignalStream> stream,
                Call call)
      : owner_(owner), stream_(stream.get()), call_(std::move(call)) {
    owner->push_back(std::move(stream));
  }
  GuardedStream(const GuardedStream&) = delete;
  GuardedStream& operator=(const GuardedStream&) = delete;
  ~GuardedStream() override {
    if (const auto owner = owner_.lock()) {
      std::erase_if(*owner, [this](const auto& each) { return each.get() == stream_; });
    }
  }

  at::Tensor push(const at::Tensor& samples) override {
    SignalStream& own = stream();
    return call_([&] { return own.push(samples); });
  }
  at::Tensor finish() override {
    SignalStream& own = stream();
    return call_([&] { return own.finish(); });
  }
  std::int64_t sample_rate() const override { return stream().sample_rate(); }
  std::int64_t delay() const override { return stream().delay(); }
  double real_time_factor() const override { return stream().real_time_factor(); }

 private:
  SignalStream& stream() const {
    if (owner_.expired()) {
      throw std::runtime_error("the Session that opened this stream has been destroyed");
    }
    return *stream_;
  }

  std::weak_ptr<Streams> owner_;
  SignalStream* stream_;
  Call call_;
};

}  // namespace trainer::library

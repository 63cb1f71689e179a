#pragma once

#include <ATen/core/Tensor.h>
#include <trainer/version.h>

#include <cstdint>
#include <memory>

namespace trainer {

/// One signal, such as a microphone's, that a model processes while it arrives. The results of all
/// calls, joined, are the result for the whole signal, however that was cut into chunks.
class TRAINER_API SignalStream {
 public:
  virtual ~SignalStream();

  /// Takes the next samples, as [T] or as [channels, T], in the same form each time. T can be any
  /// number. Returns the samples of the result that are ready, in that form and on the CPU. There
  /// may be none yet.
  virtual at::Tensor push(const at::Tensor& samples) = 0;
  /// Ends the signal, and returns the rest of the result.
  virtual at::Tensor finish() = 0;

  /// The samples a second that the signal must have.
  virtual std::int64_t sample_rate() const = 0;
  /// The result is never more than this many samples behind the signal.
  virtual std::int64_t delay() const = 0;
  /// The time that the calls have taken, divided by the signal's duration so far. Under 1, the
  /// stream keeps up with a live source.
  virtual double real_time_factor() const = 0;
};

/// Opt-in for trainers: serve Session::open_stream. The host calls a stream with the models in
/// evaluation mode, under autocast, with gradients off. Several streams can be open at once.
class TRAINER_API OpensStreams {
 public:
  virtual ~OpensStreams();
  /// Throws, with the reason, if the model needs the whole signal at once.
  virtual std::unique_ptr<SignalStream> open_stream() = 0;
};

}  // namespace trainer

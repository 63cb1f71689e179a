#pragma once

// Training inside a program of your own. Link the CMake target Trainer::session.

#include <trainer/metric.h>
#include <trainer/model.h>
#include <trainer/registry.h>
#include <trainer/stream.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

namespace detail {
struct SessionPlan;
class SessionHost;
}  // namespace detail

/// What a Session is made from. Nothing is read or checked until then.
class TRAINER_API SessionOptions {
 public:
  /// A TOML config, with all that it inherits.
  static SessionOptions from_file(const std::filesystem::path& config);
  /// The text of a config, as if it were a file in the working directory.
  static SessionOptions from_text(std::string_view toml);
  /// The config and the weights of a run or of one checkpoint. Such a Session only predicts: it
  /// reads no dataset, and changes no file.
  static SessionOptions from_run(const std::filesystem::path& run);

  SessionOptions(SessionOptions&& other) noexcept;
  SessionOptions& operator=(SessionOptions&& other) noexcept;
  ~SessionOptions();

  /// Overrides one key, as --set does: "optimizer.args.lr=0.01".
  SessionOptions& set(std::string_view assignment);
  /// `add` registers components of this program, as a plugin's TRAINER_PLUGIN does. The config
  /// names them "MODULE.NAME", and they take precedence over any plugin's.
  SessionOptions& add_components(std::string_view module, std::function<void(Registry&)> add);
  /// Where checkpoints and logs go. Without it, nothing is written. A folder that holds a run is
  /// refused, unless `resume_if_exists` is called too.
  SessionOptions& run_folder(const std::filesystem::path& folder);
  SessionOptions& resume_if_exists();
  /// Makes this process one rank of the job that mpirun, srun or torchrun has started. All ranks
  /// must then make the same calls in the same order, except for `predict` and the const ones.
  /// `url` says where they meet, if the launcher does not: "tcp://HOST:PORT" or "file:///PATH".
  SessionOptions& join_job(std::string_view url = {});
  /// Lets the Session set the process up for speed, as the trainer program does: the number of
  /// threads, LibTorch's allocator and some of its kernels, and denormals. This is not undone.
  SessionOptions& tune_process();
  /// Gets each message, from any thread. Without it, warnings go to standard error.
  SessionOptions& on_message(std::function<void(bool is_warning, std::string_view text)> handler);

 private:
  friend class Session;
  SessionOptions();

  std::unique_ptr<detail::SessionPlan> plan_;
};

/// A run inside the calling process. It installs no signal handler, never exits, and leaves
/// LibTorch's threads, allocator and random numbers as they were. Any failure is thrown as a
/// std::runtime_error. After one inside `fit` or a step, the Session neither trains nor saves any
/// more, and a new one can resume. Call it from one thread at a time.
class TRAINER_API Session {
 public:
  /// Checks the config, makes its components, and loads any checkpoint or weights.
  explicit Session(const SessionOptions& options);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  /// Steps since the last save are lost, with a warning, unless `finish` was called.
  ~Session();

  /// Trains on the config's [train_dataset] to its end, or until `interrupt`, and then finishes.
  void fit();
  /// For a config without a [train_dataset]: takes one update on `batch`, whose tensors have the
  /// samples as their first dimension. Returns the loss over all ranks, or NaN for a step
  /// that `on_non_finite` has skipped. It also logs, validates and
  /// saves when the config says so. It throws once `should_stop` is true.
  double step(const Batch& batch);
  /// Whether `max_steps` or `max_seconds` is reached, or a component or `interrupt` has asked to
  /// stop.
  bool should_stop() const;
  /// Asks to save and stop. Any thread or signal handler may call this, and one rank is enough.
  void interrupt() noexcept;
  /// Scores the [validation_dataset].
  Scores validate();
  /// Writes a checkpoint, and returns once it is on the disk.
  void save();
  /// Saves if there is a run folder, and marks the run as ended. No step can follow.
  void finish();

  /// The outputs of `[models.NAME]`, or of the only model, in evaluation mode and without
  /// gradients. They are on the model's device.
  Batch predict(const Batch& batch, std::string_view model = {});
  /// Starts to process one signal while it arrives, if the trainer and the model can, as
  /// speech.MaskTrainer does with a causal model. A call to the stream counts as one to the
  /// Session, and throws once that is destroyed.
  std::unique_ptr<SignalStream> open_stream();
  /// The model itself. It lives as long as the Session. A mode that you set holds for later steps.
  Model& model(std::string_view name = {});
  /// What the outputs stand for, if that is known.
  const std::vector<std::string>& class_names() const;

  /// The updates so far, with those before a resume.
  std::int64_t steps() const;
  std::int64_t rank() const;
  std::int64_t world_size() const;

 private:
  std::unique_ptr<detail::SessionHost> host_;
};

}  // namespace trainer

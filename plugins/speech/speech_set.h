#pragma once

#include <trainer/dataset.h>

#include <string>
#include <vector>

namespace speech {

/// A dataset of noisy and clean speech. A batch has "noisy" and "clean", [B, T] and padded with
/// zeros; each clip's "length", and its "position" in its folder; and the texts "name" and
/// "folder".
class SpeechSet : public trainer::Dataset,
                  public trainer::Collates,
                  public trainer::HasFingerprint,
                  public trainer::SkipsFiles {
 public:
  explicit SpeechSet(int64_t rate) : rate_(rate) {}

  int64_t rate() const { return rate_; }
  /// The folder that chooses the best checkpoint; empty if the set has none.
  virtual std::string first_folder() const { return {}; }

  trainer::Batch collate(std::span<const trainer::Batch> samples) const override;

 protected:
  struct Label {
    std::string name;
    std::string folder;
    int64_t position = 0;
  };

  static trainer::Batch make_sample(const at::Tensor& noisy, const at::Tensor& clean,
                                    const Label& label);
  /// The samples in so many seconds, rounded down as Python's int() does.
  int64_t samples_in(double seconds) const {
    return static_cast<int64_t>(seconds * static_cast<double>(rate_));
  }

 private:
  int64_t rate_;
};

}  // namespace speech

#pragma once

#include <trainer/dataset.h>

namespace vision {

/// An input file of --predict.
class OneImage : public trainer::Dataset {
 public:
  explicit OneImage(at::Tensor input) : input_(std::move(input)) {}
  int64_t size() const override { return 1; }
  trainer::Batch get(int64_t /*index*/, trainer::Random& /*random*/) const override {
    return {{"input", input_}};
  }

 private:
  at::Tensor input_;
};

}  // namespace vision

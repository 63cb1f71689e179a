#pragma once

#include <fstream>

#include "tests/support/end_to_end.h"

namespace trainer::test {

/// base.toml has no dataset. Its model takes any batch, and writes down the order of the samples.
class OwnData : public WithPython {
 protected:
  OwnData() {
    write("base.toml", R"([model]
path = "probe.Relay"

[loss_function]
path = "std.model_loss"

[train_dataset.dataloader]
global_batch_size = 6

[optimizer]
lr = 0.1
)");
  }

  /// An npy file of this tensor, which has floats or 64-bit integers.
  static std::string npy(const at::Tensor& values) {
    std::string header =
        c10::str("{'descr': '", values.is_floating_point() ? "<f4" : "<i8",
                 "', 'fortran_order': False, 'shape': (", c10::Join(",", values.sizes()), ",), }");
    header.resize(118, ' ');
    return std::string("\x93NUMPY\1\0\x76\0", 10) + header +
           std::string(host::bytes_of(values.contiguous()));
  }

  /// The first value of each input that a run has trained on, step by step and rank by rank.
  static std::vector<int64_t> seen(const fs::path& run, int world_size = 1) {
    std::vector<std::ifstream> files;
    files.reserve(static_cast<std::size_t>(world_size));
    for (int rank = 0; rank < world_size; ++rank) {
      files.emplace_back(run / c10::str("seen-", rank, ".txt"));
    }
    std::vector<int64_t> order;
    while (files.front()) {
      for (std::ifstream& file : files) {
        std::string line;
        std::getline(file, line);
        std::istringstream numbers(line);
        std::copy(std::istream_iterator<int64_t>(numbers), {}, std::back_inserter(order));
      }
    }
    for (int rank = 0; rank < world_size; ++rank) {
      fs::remove(run / c10::str("seen-", rank, ".txt"));
    }
    return order;
  }
};

/// The same, for tests that write their own files.
class OwnFiles : public OwnData {
 protected:
  void SetUp() override {}
};

}  // namespace trainer::test

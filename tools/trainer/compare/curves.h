#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// One number of metrics.jsonl over the steps, in bounded memory: neighbouring lines are averaged
/// into one point as the curve grows.
class Curve {
 public:
  struct Point {
    double step = 0;
    /// A NaN if one of its lines has no finite number.
    double value = 0;
  };

  static constexpr std::size_t kMaxPoints = 2048;

  void add(double step, double value);
  /// Leaves at most `count` points, which must be 4 or more.
  void reduce_to(std::size_t count);

  /// The last one also has the lines that are too few for a point of their own.
  std::vector<Point> points() const;
  std::size_t lines_per_point() const { return lines_per_point_; }

 private:
  struct Sums {
    Point total;
    std::size_t lines = 0;

    void add(const Sums& other);
  };

  std::vector<Sums> sums_;
  std::size_t lines_per_point_ = 1;
};

struct Curves {
  static constexpr std::size_t kMaxCurves = 200;

  /// By phase and name: "train/loss".
  std::map<std::string, Curve> by_name;
  /// Whether the run logs more than kMaxCurves numbers.
  bool has_more = false;
  std::int64_t damaged_lines = 0;
};

/// Reads a metrics.jsonl, which a run may still be writing to.
Curves read_curves(const fs::path& file);

}  // namespace trainer::cli

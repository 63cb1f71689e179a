#pragma once

#include <ATen/ATen.h>
#include <trainer/args.h>

#include <map>

#include "../refuse.h"

namespace data {

/// From a file's numbers to the tensor that the model gets.
struct Conversion {
  std::string dtype = "auto";
  double scale = 1;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("dtype", &Conversion::dtype,
               "The type that the model gets. With auto, reals become float32, and integers and "
               "booleans int64. With same, they keep the file's type.")
        .choices({"auto", "same", "float32", "float64", "int64", "uint8", "bool"});
    args.field("scale", &Conversion::scale,
               "The values are multiplied by this, which makes them reals. Pixels of one byte go "
               "from 0 to 1 with 0.00392156862745098, which is 1 / 255.");
  }

  at::Tensor convert(const at::Tensor& values) const {
    static const std::map<std::string, at::ScalarType> named = {{"float32", at::kFloat},
                                                                {"float64", at::kDouble},
                                                                {"int64", at::kLong},
                                                                {"uint8", at::kByte},
                                                                {"bool", at::kBool}};
    const at::ScalarType real = values.is_complex() ? at::kComplexFloat : at::kFloat;
    const bool is_real = values.is_complex() || values.is_floating_point();
    const at::Tensor reals = is_real || scale == 1 ? values : values.to(real);
    const at::Tensor scaled = scale == 1 ? values : reals * scale;
    if (dtype == "auto") {
      return scaled.to(is_real || scale != 1 ? real : at::kLong);
    }
    if (dtype == "int64" && scaled.is_floating_point() && !scaled.equal(scaled.round())) {
      refuse("dtype is \"int64\", and not all of its values are whole numbers");
    }
    return dtype == "same" ? scaled : scaled.to(named.at(dtype));
  }
};

}  // namespace data

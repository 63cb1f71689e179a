#pragma once

#include "table_file.h"

namespace data {

struct TableOptions : Dialect {
  fs::path file;
  std::vector<std::string> target;
  std::string target_type = "auto";
  std::vector<std::string> features;
  std::vector<std::string> ignore;
  std::vector<std::string> categorical;
  std::vector<std::string> extra;
  std::string scale = "standard";
  std::string on_missing = "fill";
  int64_t max_categories = 1000;

  static void describe(trainer::Args<TableOptions>& args) {
    using O = TableOptions;
    args.field("file", &O::file,
               "A CSV, TSV or Parquet file, with a header. For the demos', run tools/get-data "
               "sklearn-demo, or trainer --get-data sklearn-demo")
        .required()
        .existing();
    args.field("target", &O::target, "The column that is predicted, or a list of them.");
    args.field("target_type", &O::target_type,
               "Whether the targets are classes or real numbers. With auto, whole numbers and text "
               "are classes.")
        .choices({"auto", "class", "real"});
    args.field("features", &O::features,
               "The columns that the model gets, in this order. By default they are all others.");
    args.field("ignore", &O::ignore, "Columns that are not features, such as an ID.");
    args.field("categorical", &O::categorical,
               "Columns whose numbers are taken as text, such as a postal code.");
    args.field("extra", &O::extra,
               "Columns of numbers that are not features. Each becomes a tensor of its own name, "
               "such as a weight for std.Weighted.");
    args.field("scale", &O::scale,
               "With standard, each feature of numbers gets the mean 0 and the deviation 1 on the "
               "training set. Targets are never scaled.")
        .choices({"standard", "none"});
    args.field("on_missing", &O::on_missing,
               "With fill, a missing number is the training set's mean, a missing or unknown text "
               "is no category, and a row without a target is left out. With stop, each is an "
               "error.")
        .choices({"fill", "stop"});
    args.field("max_categories", &O::max_categories,
               "The most different texts that a feature may have. Each becomes an input of the "
               "model.")
        .min(1)
        .max(1e6);
    Dialect::describe(args);
  }
};

}  // namespace data

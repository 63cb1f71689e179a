#include "encoding.h"

#include <ATen/ATen.h>
#include <trainer/component.h>

#include <nlohmann/json.hpp>

#include "../refuse.h"

namespace data {
namespace {

using OrderedJson = nlohmann::ordered_json;

ColumnEncoding column_from(const OrderedJson& json) {
  return {.name = json.at("name"),
          .is_text = json.contains("categories"),
          .categories = json.value("categories", std::vector<std::string>()),
          .count = json.value("count", 0.0),
          .mean = json.value("mean", 0.0),
          .variance = json.value("variance", 0.0)};
}

OrderedJson columns_as_json(const std::vector<ColumnEncoding>& columns, bool with_statistics) {
  OrderedJson list = OrderedJson::array();
  for (const ColumnEncoding& column : columns) {
    OrderedJson& entry = list.emplace_back(OrderedJson{{"name", column.name}});
    if (column.is_text) {
      entry["categories"] = column.categories;
    } else if (with_statistics) {
      entry.update({{"count", column.count}, {"mean", column.mean}, {"variance", column.variance}});
    }
  }
  return list;
}

}  // namespace

void ColumnEncoding::add_numbers(const std::vector<double>& values, std::span<const int64_t> rows) {
  // Measured from one of the values, a constant column has no variance at all.
  double origin = NAN;
  double added = 0;
  double sum = 0;
  for (const int64_t row : rows) {
    if (const double value = values.begin()[row]; !std::isnan(value)) {
      origin = added++ == 0 ? value : origin;
      sum += value - origin;
    }
  }
  if (added == 0) {
    return;
  }
  const double own_mean = origin + (sum / added);
  double squares = 0;
  for (const int64_t row : rows) {
    if (const double value = values.begin()[row]; !std::isnan(value)) {
      squares += (value - own_mean) * (value - own_mean);
    }
  }
  const double gap = own_mean - mean;
  const double share = added / (count + added);
  variance = ((variance * count) + squares + (gap * count * share * gap)) / (count + added);
  mean += gap * share;
  count += added;
  if (!std::isfinite(variance) || std::abs(mean) > std::numeric_limits<float>::max()) {
    refuse("the numbers of the column ", in_quotes(name), " are too large for float32");
  }
}

void ColumnEncoding::add_categories(const std::vector<std::string>& values) {
  std::vector<std::string> all;
  std::ranges::set_union(categories, values, std::back_inserter(all));
  categories = std::move(all);
}

Encoding Encoding::parse(const std::string& json) {
  try {
    const OrderedJson whole = OrderedJson::parse(json);
    if (whole.at("table_format") != 1) {
      refuse("the weights' scaling and categories are from a later release of trainer");
    }
    Encoding encoding{.standardizes = whole.at("scale") == "standard",
                      .has_real_targets = whole.at("target_type") == "real"};
    std::ranges::transform(whole.at("features"), std::back_inserter(encoding.features),
                           column_from);
    std::ranges::transform(whole.at("targets"), std::back_inserter(encoding.targets), column_from);
    return encoding;
  } catch (const OrderedJson::exception&) {
    refuse("the training set's preprocessing is not that of a data.Table");
  }
}

std::string Encoding::to_json() const {
  return OrderedJson{{"table_format", 1},
                     {"scale", standardizes ? "standard" : "none"},
                     {"features", columns_as_json(features, /*with_statistics=*/true)},
                     {"target_type", has_real_targets ? "real" : "class"},
                     {"targets", columns_as_json(targets, /*with_statistics=*/false)}}
      .dump();
}

std::pair<double, double> Encoding::scaling_of(const ColumnEncoding& feature) const {
  if (!standardizes || feature.is_text) {
    return {0, 1};
  }
  return {feature.mean, feature.variance > 0 ? std::sqrt(feature.variance) : 1};
}

Encoder::Encoder(const Encoding& encoding) {
  std::vector<double> shift;
  std::vector<double> divisor;
  std::vector<double> filling;
  std::vector<int64_t> source;
  std::vector<double> category;
  for (const ColumnEncoding& feature : encoding.features) {
    source.insert(source.end(), feature.is_text ? feature.categories.size() : 1, std::ssize(shift));
    for (int number = 0; category.size() < source.size(); ++number) {
      category.push_back(feature.is_text ? number : -1);
    }
    std::tie(shift.emplace_back(), divisor.emplace_back()) = encoding.scaling_of(feature);
    constexpr double kFarFromZero = 1e4;
    if (std::abs(shift.back()) > kFarFromZero * divisor.back()) {
      raw_type_ = at::kDouble;
    }
    filling.push_back(feature.is_text ? -1 : feature.mean);
  }
  shift_ = at::tensor(shift, raw_type_);
  divisor_ = at::tensor(divisor, raw_type_);
  filling_ = at::tensor(filling, raw_type_);
  if (std::ranges::any_of(encoding.features, &ColumnEncoding::is_text)) {
    source_ = at::tensor(source);
    category_ = at::tensor(category, at::kFloat);
  }
}

at::Tensor Encoder::spread(const at::Tensor& scaled) const {
  if (!source_.defined()) {
    return scaled;
  }
  const at::Tensor wide = scaled.index_select(1, source_);
  return at::where(category_ < 0, wide, (wide == category_).to(at::kFloat));
}

trainer::Batch Encoder::encode(trainer::Batch raw) const {
  const at::Tensor input = raw["input"].to(raw_type_);
  if (input.dim() != 2 || input.size(1) != shift_.numel()) {
    throw trainer::SetupError(c10::str("the training set is a table of ", shift_.numel(),
                                       " features, and a sample has the shape ",
                                       input.sizes().slice(1)));
  }
  raw.set("input",
          spread(((at::where(input.isnan(), filling_, input) - shift_) / divisor_).to(at::kFloat)));
  return raw;
}

trainer::Batch Encoder::decode(trainer::Batch encoded) const {
  at::Tensor input = encoded["input"];
  if (source_.defined()) {
    const at::Tensor parts = at::where(category_ < 0, input, input * category_);
    input = at::zeros({input.size(0), shift_.numel()}).index_add_(1, source_, parts);
  }
  encoded.set("input", (input * divisor_) + shift_);
  return encoded;
}

}  // namespace data

#include "row_encoder.h"

#include <ATen/ATen.h>

#include "../../common/files.h"
#include "../refuse.h"
#include "fit.h"
#include "number_text.h"

namespace data {

std::vector<float> RowEncoder::categories(const ColumnEncoding& column, Gaps& missing,
                                          Gaps& unknown) const {
  const TableFile::Texts& texts = file_->texts(file_->find(column.name));
  std::vector<float> numbers;
  for (const std::string& value : texts.values) {
    const auto found = std::ranges::equal_range(column.categories, value);
    numbers.push_back(
        found.empty() ? -1 : static_cast<float>(found.begin() - column.categories.begin()));
  }
  std::vector<float> result;
  result.reserve(rows_.size());
  for (const int64_t row : rows_) {
    const int32_t code = texts.codes.begin()[row];
    if (result.emplace_back(code < 0 ? -1 : numbers.begin()[code]) < 0) {
      (code < 0 ? missing : unknown).add(row);
    }
  }
  return result;
}

std::string RowEncoder::text_at(const ColumnEncoding& column, int64_t row) const {
  const TableFile::Texts& texts = file_->texts(file_->find(column.name));
  return in_quotes(texts.values.begin()[texts.codes.begin()[row]]);
}

at::Tensor RowEncoder::features(const Encoding& encoding,
                                std::vector<std::string>& warnings) const {
  const std::size_t width = encoding.features.size();
  std::vector<Gaps> missing(width);
  std::vector<Gaps> unknown(width);
  std::vector<std::vector<float>> codes(width);
  std::vector<const std::vector<double>*> numbers(width);
  in_parallel(width, [&](std::size_t at) {
    const ColumnEncoding& feature = encoding.features[at];
    if (feature.is_text) {
      codes[at] = categories(feature, missing[at], unknown[at]);
    } else {
      numbers[at] = &file_->numbers(file_->find(feature.name));
      missing[at] = check_numbers(encoding, feature, *numbers[at]);
    }
  });
  report(encoding, missing, unknown, warnings);

  const at::Tensor result = at::empty({std::ssize(rows_), std::ssize(codes)}, at::kFloat);
  auto* cells = result.data_ptr<float>();
  // A few rows at a time, which stay in the cache while their columns are filled.
  constexpr std::size_t kRows = 256;
  in_parallel((rows_.size() + kRows - 1) / kRows, [&](std::size_t block) {
    for (std::size_t at = 0; at < width; ++at) {
      const ColumnEncoding& feature = encoding.features[at];
      const auto [shift, divisor] = encoding.scaling_of(feature);
      for (std::size_t row = block * kRows; row < std::min((block + 1) * kRows, rows_.size());
           ++row) {
        const double value = feature.is_text ? codes[at][row] : numbers[at]->begin()[rows_[row]];
        cells[(row * width) + at] =
            static_cast<float>(((std::isnan(value) ? feature.mean : value) - shift) / divisor);
      }
    }
  });
  return result;
}

RowEncoder::Gaps RowEncoder::check_numbers(const Encoding& encoding, const ColumnEncoding& feature,
                                           const std::vector<double>& values) const {
  const auto [shift, divisor] = encoding.scaling_of(feature);
  const double reach = divisor * std::numeric_limits<float>::max();
  Gaps missing;
  for (const int64_t row : rows_) {
    const double value = values.begin()[row];
    if (std::isnan(value)) {
      missing.add(row);
    } else if (std::abs(value - shift) > reach) {
      refuse(file_->where(row), ": ", value, " in the column ", in_quotes(feature.name),
             " is too large for float32");
    }
  }
  return missing;
}

void RowEncoder::report(const Encoding& encoding, const std::vector<Gaps>& missing,
                        const std::vector<Gaps>& unknown,
                        std::vector<std::string>& warnings) const {
  std::vector<std::string> lines;
  for (std::size_t at = 0; const ColumnEncoding& feature : encoding.features) {
    const std::string name = in_quotes(feature.name);
    if (const Gaps& gaps = missing[at]; gaps.count > 0) {
      if (!fills_) {
        refuse(file_->where(gaps.first_row), ": the column ", name,
               " has no value, and on_missing is \"stop\"");
      }
      lines.push_back(c10::str(name, " is missing in ", gaps.count, " of ", rows_.size(), " rows"));
    }
    if (const Gaps& gaps = unknown[at++]; gaps.count > 0) {
      const std::string text = text_at(feature, gaps.first_row);
      if (!fills_) {
        refuse(file_->where(gaps.first_row), ": the training set has no ", text, " in the column ",
               name, ", and on_missing is \"stop\"");
      }
      lines.push_back(c10::str(name, " has a text that the training set lacks in ", gaps.count,
                               " of ", rows_.size(), " rows, such as ", text));
    }
  }
  if (!lines.empty()) {
    warnings.push_back(c10::str(file_->path().string(),
                                ": a missing number counts as the training set's mean, and a "
                                "missing or unknown text as no category:",
                                common::as_lines(lines)));
  }
}

at::Tensor RowEncoder::numbers(const std::string& name) const {
  const std::vector<double>& values = file_->numbers(file_->find(name));
  const at::Tensor result = at::empty({std::ssize(rows_)}, at::kDouble);
  auto* target = result.data_ptr<double>();
  for (const int64_t row : rows_) {
    *target = values.begin()[row];
    if (!std::isfinite(static_cast<float>(*target++))) {
      refuse(file_->where(row), ": the column ", in_quotes(name),
             " has no value, or one too large for float32");
    }
  }
  return result;
}

at::Tensor RowEncoder::targets(const Encoding& encoding) const {
  std::vector<at::Tensor> columns;
  for (const ColumnEncoding& target : encoding.targets) {
    if (target.is_text) {
      Gaps gaps;
      columns.push_back(at::tensor(categories(target, gaps, gaps)).to(at::kDouble));
      if (gaps.count > 0) {
        refuse(file_->where(gaps.first_row), ": the training set has no class ",
               text_at(target, gaps.first_row), "; it has ", listed(target.categories));
      }
      continue;
    }
    const at::Tensor& values = columns.emplace_back(numbers(target.name));
    const at::Tensor wrong = (values < 0) | (values > INT32_MAX) | (values != values.round());
    if (!encoding.has_real_targets && wrong.any().item<bool>()) {
      const auto at = wrong.nonzero()[0].item<int64_t>();
      refuse(
          file_->where(rows_.begin()[at]), ": ", number_text(values[at].item<double>()),
          " in the column ", in_quotes(target.name),
          " cannot be the number of a class\nfor a quantity, set target_type = \"real\"; to have "
          "the classes numbered from 0, list the column in categorical");
    }
  }
  const at::Tensor all = at::stack(columns, 1);
  return encoding.has_real_targets ? all.to(at::kFloat) : all.to(at::kLong).squeeze(1);
}

}  // namespace data

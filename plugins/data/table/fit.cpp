#include "fit.h"

#include <ATen/Parallel.h>

#include <set>

#include "../refuse.h"

namespace data {
namespace {

std::set<int> columns_named(const TableFile& file, const std::vector<std::string>& names) {
  std::set<int> columns;
  for (const std::string& name : names) {
    columns.insert(file.find(name));
  }
  return columns;
}

std::vector<int> feature_columns(const TableFile& file, const TableOptions& options,
                                 std::vector<std::string>& warnings) {
  const std::set<int> targets = columns_named(file, options.target);
  std::set<int> taken = columns_named(file, options.ignore);
  taken.merge(columns_named(file, options.extra));
  std::vector<int> columns;
  for (const std::string& name : options.features) {
    if (targets.contains(file.find(name))) {
      refuse(in_quotes(name), " is both a feature and a target");
    }
    if (taken.insert(file.find(name)).second) {
      columns.push_back(file.find(name));
    }
  }
  for (int column = 0; options.features.empty() && column < std::ssize(file.names()); ++column) {
    if (taken.contains(column) || targets.contains(column)) {
      continue;
    }
    if (!file.is_index(column)) {
      columns.push_back(column);
    } else if (std::ranges::count(file.missing(column), false) > 0) {
      warnings.push_back(
          c10::str(file.path().string(), ": column ", column + 1,
                   " has no name, or is the index of a pandas frame, so it is not a feature"));
    }
  }
  if (columns.empty()) {
    refuse(file.path().string(), ": no column is left to be a feature; its header has ",
           listed(file.names()));
  }
  return columns;
}

std::vector<ColumnEncoding> typed(const TableFile& file, const TableOptions& options,
                                  const std::vector<int>& columns) {
  const std::set<int> categorical = columns_named(file, options.categorical);
  std::vector<ColumnEncoding> encodings(columns.size());
  in_parallel(columns.size(), [&](std::size_t at) {
    const std::string& name = file.names().begin()[columns[at]];
    file.find(name);  // Another file could not tell two columns of one name apart.
    encodings[at] = {.name = name,
                     .is_text = categorical.contains(columns[at]) || file.holds_text(columns[at])};
  });
  return encodings;
}

bool has_fractions(const std::vector<double>& values) {
  return std::ranges::any_of(
      values, [](double value) { return !std::isnan(value) && value != std::round(value); });
}

void fit_categories(const TableFile& file, const TableOptions& options,
                    std::span<const int64_t> rows, ColumnEncoding& feature) {
  const TableFile::Texts& texts = file.texts(file.find(feature.name));
  std::vector<bool> is_used(texts.values.size());
  for (const int64_t row : rows) {
    if (const int32_t code = texts.codes.begin()[row]; code >= 0) {
      is_used.begin()[code] = true;
    }
  }
  std::vector<std::string> used;
  std::ranges::copy_if(texts.values, std::back_inserter(used), [&](const std::string& value) {
    return is_used.begin()[&value - texts.values.data()];
  });
  feature.add_categories(used);
  if (std::ssize(feature.categories) > options.max_categories) {
    refuse(file.path().string(), ": the column ", in_quotes(feature.name), " has ",
           feature.categories.size(), " different texts, such as ", in_quotes(used.front()),
           ", and max_categories is ", options.max_categories,
           "\nif it is an ID or free text, list it in ignore");
  }
}

}  // namespace

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::exception_ptr> errors(count);
  at::parallel_for(0, static_cast<int64_t>(count), 1, [&](int64_t first, int64_t end) {
    try {
      for (int64_t at = first; at < end; ++at) {
        work(static_cast<std::size_t>(at));
      }
    } catch (...) {
      errors.begin()[first] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) {
      std::rethrow_exception(error);
    }
  }
}

std::vector<ColumnEncoding> choose_targets(const TableFile& file, const TableOptions& options) {
  std::vector<int> columns(options.target.size());
  std::ranges::transform(options.target, columns.begin(),
                         [&](const std::string& name) { return file.find(name); });
  if (columns_named(file, options.target).size() != columns.size()) {
    refuse("args.target names a column twice");
  }
  std::vector<ColumnEncoding> targets = typed(file, options, columns);
  for (ColumnEncoding& target : targets) {
    target.is_text = target.is_text && options.target_type != "real";
  }
  return targets;
}

Encoding choose_columns(const TableFile& file, const TableOptions& options,
                        std::vector<std::string>& warnings) {
  return {.standardizes = options.scale == "standard",
          .has_real_targets = options.target_type == "real",
          .features = typed(file, options, feature_columns(file, options, warnings)),
          .targets = choose_targets(file, options)};
}

std::vector<std::string> unused_features(const TableFile& file, const TableOptions& options,
                                         const Encoding& encoding) {
  std::set<int> used;
  for (const ColumnEncoding& feature : encoding.features) {
    used.insert(file.find(feature.name));
  }
  std::vector<std::string> unused;
  std::vector<std::string> warnings;
  for (const int column : feature_columns(file, options, warnings)) {
    if (!used.contains(column)) {
      unused.push_back(file.names().begin()[column]);
    }
  }
  return unused;
}

void fit_rows(const TableFile& file, const TableOptions& options, std::span<const int64_t> rows,
              Encoding& encoding) {
  in_parallel(encoding.features.size(), [&](std::size_t at) {
    ColumnEncoding& feature = encoding.features[at];
    if (feature.is_text) {
      fit_categories(file, options, rows, feature);
    } else {
      feature.add_numbers(file.numbers(file.find(feature.name)), rows);
    }
  });
  for (ColumnEncoding& target : encoding.targets) {
    const int column = file.find(target.name);
    if (target.is_text) {
      target.add_categories(file.texts(column).values);
    } else if (options.target_type == "auto" && has_fractions(file.numbers(column))) {
      encoding.has_real_targets = true;
    }
  }
  if (encoding.has_real_targets &&
      std::ranges::any_of(encoding.targets, &ColumnEncoding::is_text)) {
    refuse(file.path().string(),
           ": some targets are text and others are real numbers; they must be of one kind");
  }
}

}  // namespace data

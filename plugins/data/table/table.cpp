#include <arrow/memory_pool.h>

#include "../../common/batched_dataset.h"
#include "../../common/files.h"
#include "../../common/shuffle.h"
#include "../../common/table_texts.h"
#include "../arrays/arrays.h"
#include "../components.h"
#include "../input_fingerprint.h"
#include "../refuse.h"
#include "../whole_batches.h"
#include "fit.h"
#include "row_encoder.h"

namespace data {
namespace {

using trainer::Batch;
using Names = std::vector<std::string>;

Names names_of(const std::vector<ColumnEncoding>& columns) {
  Names names(columns.size());
  std::ranges::transform(columns, names.begin(), &ColumnEncoding::name);
  return names;
}

void require_same(const char* argument, const Names& given, const Names& trained) {
  if (!given.empty() && !std::ranges::equal(given, trained, {}, folded, folded)) {
    refuse("args.", argument, " is ", listed(given), ", and the model is trained with ",
           listed(trained));
  }
}

/// It holds the file until `set_preprocessing`, and from then on only tensors.
class Table : public common::BatchedDataset,
              public trainer::HasClasses,
              public trainer::HasFingerprint,
              public trainer::ServesColumns,
              public trainer::SkipsFiles,
              public trainer::Preprocesses {
 public:
  Table(TableOptions options, const trainer::Context& context, bool predicts = false)
      : options_(std::move(options)), context_(context), predicts_(predicts) {
    for (const std::string& name : options_.extra) {
      TORCH_CHECK(name != "input" && name != "target", "args.extra cannot name a column ", name);
    }
    // For --predict, the header is known only by the features, which come with the weights.
    if (!predicts) {
      Names wanted = options_.target;
      std::ranges::copy(options_.features, std::back_inserter(wanted));
      read_file(wanted);
      drop_rows_without_target();
    }
  }

  static std::unique_ptr<Dataset> open(TableOptions options, const fs::path& file,
                                       const trainer::Context& context) {
    constexpr std::array kExtensions = {".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq"};
    if (std::ranges::count(kExtensions, common::lower_extension(file.native())) == 0 &&
        file.extension() != options.file.extension()) {
      return open_input_array(file);
    }
    options.file = file;
    return std::make_unique<Table>(options, context, /*predicts=*/true);
  }

  int64_t size() const override { return std::ssize(rows_); }

  Batch get_batch(std::span<const int64_t> indices,
                  std::span<trainer::Random> /*randoms*/) const override {
    const at::Tensor rows = as_tensor(indices);
    Batch batch;
    for (const auto& [name, tensor] : tensors_.tensors()) {
      batch.set(name, tensor.index_select(0, rows));
    }
    batch.set("input", encoder_.value().spread(batch["input"]));
    for (const auto& [name, cells] : tensors_.texts()) {
      Names picked(indices.size());
      for (std::size_t at = 0; at < indices.size() && !cells.empty(); ++at) {
        picked[at] = cells.begin()[rows_.begin()[indices[at]]];
      }
      batch.set_text(name, std::move(picked));
    }
    return batch;
  }

  at::Tensor column(std::string_view name) const override {
    if (!file_) {
      const at::Tensor values = tensors_.contains(name) ? tensors_[name] : at::Tensor();
      return values.defined() && values.numel() == size() ? values.flatten() : at::Tensor();
    }
    // A split asks before the training set is known, so the classes are numbered for this file.
    TORCH_CHECK(name == "target" && options_.target.size() == 1,
                "it can be stratified only by a single target");
    Encoding own{.targets = choose_targets(*file_, options_)};
    fit_rows(*file_, options_, {}, own);
    return RowEncoder(*file_, rows_, /*fills=*/false).targets(own).flatten();
  }

  int64_t num_classes() const override {
    return tensors_.contains("target") && tensors_["target"].dim() == 1
               ? tensors_["target"].max().item<int64_t>() + 1
               : 0;
  }
  Names class_names() const override { return class_names_; }

  std::string fingerprint() const override {
    InputFingerprint result;
    for (const auto& entry : tensors_.tensors()) {
      result.add(entry.first, entry.second);
    }
    return result.text();
  }

  std::vector<Count> skipped_files() const override {
    return {{.what = "rows", .skipped = dropped_, .total = size() + dropped_}};
  }

  std::string fit(std::span<const int64_t> indices, const std::string& earlier) const override {
    Names warnings;
    Encoding encoding = earlier.empty() ? choose_columns(file_.value(), options_, warnings)
                                        : Encoding::parse(earlier);
    if (!earlier.empty()) {
      if (const Names unused = unused_features(file_.value(), options_, encoding);
          !unused.empty()) {
        warnings.push_back(c10::str(options_.file.string(),
                                    ": the first table decides the features, so the model does not "
                                    "get these columns: ",
                                    listed(unused)));
      }
    }
    std::vector<int64_t> rows(indices.size());
    std::ranges::transform(indices, rows.begin(),
                           [&](int64_t index) { return rows_.begin()[index]; });
    fit_rows(file_.value(), options_, rows, encoding);
    for (const ColumnEncoding& feature : encoding.features) {
      constexpr std::size_t kFewRows = 20;
      if (rows.size() > kFewRows && feature.categories.size() == rows.size()) {
        warnings.push_back(
            c10::str("the column ", in_quotes(feature.name),
                     " has another text in every row; if it is an ID, list it in ignore"));
      }
    }
    warn(warnings);
    return encoding.to_json();
  }

  void set_preprocessing(const std::string& fitted) override {
    const Encoding encoding =
        fitted.empty() ? encoding_without_training() : Encoding::parse(fitted);
    if (!file_) {
      read_file(names_of(encoding.features));
    }
    check_against(encoding);
    const RowEncoder rows(file_.value(), rows_, options_.on_missing == "fill");
    Names warnings;
    tensors_.set("input", rows.features(encoding, warnings));
    warn(warnings);
    if (predicts_) {
      keep_other_columns(encoding);
    } else {
      add_targets(encoding, rows);
    }
    encoder_.emplace(encoding);
    file_.reset();
    arrow::default_memory_pool()->ReleaseUnused();
  }

  Batch preprocess(Batch raw) const override { return encoder_.value().encode(raw); }
  Batch restore(Batch batch) const override { return encoder_.value().decode(batch); }

 private:
  void warn(const Names& warnings) const {
    for (const std::string& warning : warnings) {
      common::warn_once(context_, warning);
    }
  }

  void read_file(const Names& wanted) {
    const TableFile& file = file_.emplace(options_.file, options_, wanted);
    for (int64_t row = 0; const bool is_blank : file.blank_rows()) {
      if (!is_blank) {
        rows_.push_back(row);
      }
      ++row;
    }
    if (file.rows_above() > 0) {
      warn({c10::str(options_.file.string(), ": ", file.rows_above(),
                     " full row(s) above the header are passed over")});
    }
  }

  void drop_rows_without_target() {
    const TableFile& file = file_.value();
    for (const std::string& name : options_.target) {
      const std::vector<bool> missing = file.missing(file.find(name));
      const auto lacks = [&](int64_t row) { return missing.begin()[row]; };
      if (const auto first = std::ranges::find_if(rows_, lacks); first != rows_.end()) {
        const std::string problem =
            c10::str(file.where(*first), ": the target ", in_quotes(name), " is missing");
        if (options_.on_missing == "stop") {
          refuse(problem, ", and on_missing is \"stop\"");
        }
        const auto count = static_cast<int64_t>(std::erase_if(rows_, lacks));
        dropped_ += count;
        warn({c10::str(problem, "; ", count, " row(s) without it are left out")});
      }
    }
  }

  /// For weights from elsewhere, which can take only numbers as they are.
  Encoding encoding_without_training() {
    if (options_.scale != "none") {
      refuse(
          "the weights were saved without a table's scaling and categories\nif the model takes the "
          "numbers as they are, set scale = \"none\"");
    }
    if (!file_) {
      read_file(options_.features);
      // A file to predict need not have the columns that are no features.
      for (Names* names : {&options_.target, &options_.ignore, &options_.extra}) {
        std::erase_if(*names, [&](const std::string& name) {
          return std::ranges::count(file_.value().names(), folded(name), folded) == 0;
        });
      }
    }
    options_.on_missing = "stop";
    const std::string fitted = fit(common::count_up(size()), "");
    Encoding encoding = Encoding::parse(fitted);
    for (const ColumnEncoding& feature : encoding.features) {
      if (feature.is_text) {
        refuse("the column ", in_quotes(feature.name),
               " holds text, and the weights were saved without its categories");
      }
    }
    return encoding;
  }

  /// The training set decides, so other arguments would have no effect.
  void check_against(const Encoding& encoding) const {
    require_same("target", options_.target, names_of(encoding.targets));
    if (options_.ignore.empty() && options_.extra.empty()) {
      require_same("features", options_.features, names_of(encoding.features));
    }
    if (!context_.table().starts_with("train_dataset") || predicts_) {
      return;
    }
    if (encoding.standardizes != (options_.scale == "standard")) {
      refuse("args.scale is ", in_quotes(options_.scale),
             ", and the model is trained with another");
    }
    for (const std::string& name : options_.ignore) {
      if (std::ranges::count(names_of(encoding.features), folded(name), folded) > 0) {
        refuse("args.ignore has ", in_quotes(name), ", and the model is trained with that column");
      }
    }
    const auto check_categorical = [&](const ColumnEncoding& column) {
      if (!column.is_text &&
          std::ranges::count(options_.categorical, folded(column.name), folded) > 0) {
        refuse("args.categorical has ", in_quotes(column.name),
               ", and the model is trained with that column as numbers");
      }
    };
    std::ranges::for_each(encoding.features, check_categorical);
    if (options_.target_type != "real") {
      std::ranges::for_each(encoding.targets, check_categorical);
    }
  }

  void add_targets(const Encoding& encoding, const RowEncoder& rows) {
    if (!options_.target.empty()) {
      tensors_.set("target", rows.targets(encoding));
    }
    if (options_.target.size() == 1) {
      class_names_ = encoding.targets.front().categories;
    }
    if (num_classes() > 0 && context_.table().starts_with("train_dataset") &&
        tensors_["target"].min().item<int64_t>() > 0 && class_names_.empty()) {
      warn({c10::str(
          "the target ", in_quotes(options_.target.front()),
          " is taken for the number of a class, and no row has class 0\nto number the "
          "classes from 0, list it in categorical; for a quantity, set target_type = \"real\"")});
    }
    for (const std::string& name : options_.extra) {
      tensors_.set(name, rows.numbers(name).to(at::kFloat));
    }
  }

  /// An ID, or a true value, goes into the table of results beside its prediction.
  void keep_other_columns(const Encoding& encoding) {
    const TableFile& file = file_.value();
    std::vector<bool> is_feature(file.names().size());
    for (const ColumnEncoding& feature : encoding.features) {
      is_feature.begin()[file.find(feature.name)] = true;
    }
    for (int column = 0; column < std::ssize(is_feature); ++column) {
      const std::string& name = file.names().begin()[column];
      if (!is_feature.begin()[column] && !name.empty()) {
        if (Names cells = file.cells(column); std::ssize(cells) == file.rows()) {
          tensors_.set_text(c10::str(common::kCopiedColumn, name), std::move(cells));
        }
      }
    }
    for (const std::string& name :
         encoding.targets.empty() ? Names{"output"} : names_of(encoding.targets)) {
      tensors_.set_text(c10::str(common::kTargetColumn, name), {});
    }
  }

  TableOptions options_;
  trainer::Context context_;
  bool predicts_;
  std::optional<TableFile> file_;
  /// The file's row for each sample.
  std::vector<int64_t> rows_;
  int64_t dropped_ = 0;
  /// Each tensor has a row for each sample, and each text one for each row of the file, or none.
  Batch tensors_;
  std::optional<Encoder> encoder_;
  Names class_names_;
};

}  // namespace

void add_table(trainer::Registry& registry) {
  registry.add<Table, TableOptions>("Table", "The rows of a CSV, TSV or Parquet file.");
}

}  // namespace data

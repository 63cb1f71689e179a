#include "read_table.h"

#include <arrow/api.h>
#include <arrow/csv/api.h>
#include <arrow/io/api.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>

#include <nlohmann/json.hpp>

#include "../../common/file_type.h"
#include "../refuse.h"

namespace data {
namespace {

constexpr std::size_t kMaxColumns = 100'000;
constexpr const char* kTooLarge = "save its numbers as an npy or HDF5 file, for data.Arrays";

void check_size(std::size_t columns, int64_t bytes) {
  if (columns > kMaxColumns) {
    refuse("it has ", columns, " columns, and the limit is ", kMaxColumns, "\n", kTooLarge);
  }
  require_memory(bytes, kTooLarge);
}

std::vector<std::string> index_names_in(const arrow::Schema& schema) {
  std::vector<std::string> names;
  const std::string text = schema.HasMetadata() ? schema.metadata()->Get("pandas").ValueOr("") : "";
  if (const auto facts = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
      facts.contains("index_columns")) {
    for (const auto& entry : facts["index_columns"]) {
      if (entry.is_string()) {
        names.push_back(entry);
      }
    }
  }
  return names;
}

RawTable read_parquet(const fs::path& file) {
  const auto whole = []<class T>(arrow::Result<T> result) {
    if (!result.ok()) {
      refuse("it is truncated or damaged (", result.status().message(), ")");
    }
    return std::move(result).ValueUnsafe();
  };
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  const arrow::Status opened = builder.OpenFile(file, /*memory_map=*/false, properties);
  const auto reader = whole(opened.ok() ? builder.Build() : opened);
  const auto facts = reader->parquet_reader()->metadata();
  constexpr int64_t kBytesPerCell = 20;
  check_size(static_cast<std::size_t>(facts->num_columns()),
             std::min<int64_t>(facts->num_rows(), int64_t{1} << 40U) * kBytesPerCell *
                 std::min<int64_t>(facts->num_columns(), kMaxColumns));
  reader->set_use_threads(true);
  const std::shared_ptr<arrow::Table> table = whole(reader->ReadTable());
  return {.names = table->ColumnNames(),
          .table = table,
          .index_names = index_names_in(*table->schema())};
}

std::shared_ptr<arrow::Table> read_cells(const CsvLayout& layout) {
  arrow::csv::ReadOptions read;
  arrow::csv::ParseOptions parse;
  arrow::csv::ConvertOptions convert;
  // A row must fit into a block, and each block makes an array for each column.
  read.block_size =
      static_cast<int32_t>(std::max<std::size_t>(4 << 20U, layout.names().size() * 1024));
  for (std::size_t column = 0; column < layout.names().size(); ++column) {
    convert.column_types[read.column_names.emplace_back(std::to_string(column))] = arrow::binary();
  }
  parse.delimiter = layout.delimiter();
  parse.newlines_in_values = layout.has_quoted_line_breaks();
  parse.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    return layout.is_blank(row.text) ? arrow::csv::InvalidRowResult::Skip
                                     : arrow::csv::InvalidRowResult::Error;
  };
  const auto input =
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(layout.body()));
  const auto reader =
      arrow::csv::TableReader::Make(arrow::io::default_io_context(), input, read, parse, convert);
  const auto table = reader.ok() ? (*reader)->Read() : reader.status();
  if (!table.ok()) {
    layout.require_even_rows();
    refuse(": it cannot be read as CSV, or has a row of more than ", read.block_size >> 20U,
           " MiB (", table.status().message().substr(0, 200), ")");
  }
  return *table;
}

}  // namespace

RawTable read_table(const fs::path& file, const std::vector<std::string>& wanted,
                    const std::string& delimiter) {
  RawTable raw;
  std::string_view text;
  at_place(file, [&] {
    const InputFile input(file);
    const std::string start = input.text(0, 512);
    if (start.starts_with("PAR1\x15")) {
      raw = read_parquet(file);
      return;
    }
    if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0")) {
      refuse("it is a spreadsheet's own file, or a zip archive; save the table as \"CSV UTF-8\"");
    }
    if (const std::string type = common::real_type_in(start); !type.empty()) {
      refuse("it is not a CSV or Parquet file", type);
    }
    constexpr int64_t kBytesPerByte = 4;
    require_memory(input.size() * kBytesPerByte, kTooLarge);
    raw.text = input.map();
    text = {raw.text.get(), static_cast<std::size_t>(input.size())};
  });
  if (raw.table) {
    return raw;
  }
  try {
    const CsvLayout& layout = raw.csv.emplace(text, wanted, delimiter);
    raw.names = layout.names();
    at_place("", [&] { check_size(raw.names.size(), 0); });
    if (layout.is_blank(layout.body())) {
      refuse(": it has no rows below its header");
    }
    raw.table = read_cells(layout);
  } catch (const BadData& problem) {
    refuse(file.string(), problem.what());
  }
  return raw;
}

}  // namespace data

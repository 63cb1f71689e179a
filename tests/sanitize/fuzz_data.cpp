// A libFuzzer target for the parsers of the data plugin. FUZZ_PARSER names the one to try.
// Refusing an input with BadData is right; any other exception, and any report, is a finding.

#include <ATen/ATen.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/data/arrays/layout.h"
#include "plugins/data/refuse.h"
#include "plugins/data/shards/fields.h"
#include "plugins/data/table/table_file.h"

namespace data {
namespace {

/// The path of a file in memory with these bytes.
std::string as_file(std::string_view bytes) {
  static const int file = ::memfd_create("input", 0);
  if (::ftruncate(file, 0) != 0 || ::pwrite(file, bytes.data(), bytes.size(), 0) < 0) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(file);
}

void try_array(std::string_view bytes) {
  if (safetensors_header_size(bytes) == 0) {
    parse_npy(bytes);
    return;
  }
  for (const auto& entry : safetensors_entries(bytes)) {
    const Layout layout = safetensors_layout(bytes, entry.second);
    layout.require_within(std::ssize(bytes));
    layout.values_of(layout.view_bytes(&bytes.front()).clone());
  }
}

void try_csv(std::string_view bytes) {
  const TableFile file(as_file(bytes), {}, {"y"});
  file.blank_rows();
  file.where(file.rows() - 1);
  for (int column = 0; column < std::ssize(file.names()); ++column) {
    if (std::ssize(file.texts(column).codes) != file.rows() ||
        (!file.holds_text(column) && std::ssize(file.numbers(column)) != file.rows())) {
      std::abort();
    }
  }
}

void try_shard(std::string_view bytes) {
  for (const TarSample& sample : index_shard(as_file(bytes), {})) {
    for (const Member& member : sample.members) {
      const MemberType type = type_of(member.extension);
      Field field;
      field.key = "a.b";
      trainer::Batch parsed;
      parse_member(field, type,
                   bytes.substr(static_cast<std::size_t>(member.offset),
                                static_cast<std::size_t>(member.size)),
                   parsed);
    }
  }
}

}  // namespace
}  // namespace data

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  static const std::map<std::string, void (*)(std::string_view)> parsers = {
      {"array", data::try_array}, {"csv", data::try_csv}, {"shard", data::try_shard}};
  static const auto parser = parsers.at(std::getenv("FUZZ_PARSER"));
  try {
    parser({bytes, size});
  } catch (const data::BadData&) {
    return 0;
  }
  return 0;
}

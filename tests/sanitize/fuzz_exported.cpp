// A libFuzzer target for the reader of .pt2 files. It opens each input, and does not run its graph.
// Refusing an input with a SetupError is right; any other exception, and any report, is a finding.
//
// With FUZZ_PARSER=pt2, an input is a whole file. With "graph", it is a JSON list of the file's
// three JSON records, and a change replaces one value in them, so that most inputs get past the
// syntax.

#include <caffe2/serialize/inline_container.h>
#include <sys/mman.h>
#include <trainer/component.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "plugins/pytorch/imported.h"
#include "plugins/pytorch/schema.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t limit);

namespace {

using pytorch::Json;

bool fuzzes_graphs() {
  static const bool graphs = std::string_view(std::getenv("FUZZ_PARSER")) == "graph";
  return graphs;
}

void collect(Json& json, std::vector<Json*>& all) {
  all.push_back(&json);
  if (json.is_structured()) {
    for (Json& item : json) {
      collect(item, all);
    }
  }
}

void change_one_value(Json& records, std::mt19937& random) {
  std::vector<Json*> all;
  for (Json& record : records) {
    collect(record, all);
  }
  Json& target = *all[random() % all.size()];
  // A value of the same type from elsewhere is the likeliest to be accepted.
  const Json* other = all[random() % all.size()];
  for (int tries = 0; tries < 20 && other->type() != target.type(); ++tries) {
    other = all[random() % all.size()];
  }
  constexpr std::array<int64_t, 8> kEdges = {0, 1, -1, 2, 13, INT32_MAX, INT64_MAX, INT64_MIN};
  if (random() % 2 == 0) {
    target = Json(*other);
  } else if (target.is_structured() && !target.empty()) {
    target.erase(std::next(target.begin(), static_cast<std::ptrdiff_t>(random() % target.size())));
  } else if (target.is_string()) {
    std::string text = target;
    const std::size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(text.data(), size, text.size()));
    target = text;
  } else {
    target = kEdges.at(random() % kEdges.size());
  }
}

void write_archive(const std::string& file, const Json& records) {
  std::ofstream out(file, std::ios::binary);
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* data, std::size_t size) {
    out.write(static_cast<const char*>(data), static_cast<std::streamsize>(size));
    return size;
  });
  std::size_t index = 0;
  for (const char* name : {"models/model.json", "data/weights/model_weights_config.json",
                           "data/constants/model_constants_config.json"}) {
    const std::string text = records.at(index++).dump();
    zip.writeRecord(name, text.data(), text.size());
  }
  const std::string zeros(1024, '\0');
  for (int number = 0; number < 16; ++number) {
    zip.writeRecord(c10::str("data/weights/weight_", number), zeros.data(), zeros.size());
    zip.writeRecord(c10::str("data/constants/tensor_", number), zeros.data(), zeros.size());
  }
  zip.writeEndOfFile();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t limit,
                                               unsigned seed) {
  Json records = fuzzes_graphs() ? Json::parse(data, data + size, nullptr, false) : Json();
  if (!records.is_array() || records.size() != 3) {
    return LLVMFuzzerMutate(data, size, limit);
  }
  std::mt19937 random(seed);
  change_one_value(records, random);
  const std::string text = records.dump(-1, ' ', false, Json::error_handler_t::replace);
  return text.size() > limit ? size : text.copy(data, limit);
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::string file = c10::str("/proc/self/fd/", ::memfd_create("pt2", 0));
  if (!fuzzes_graphs()) {
    std::ofstream(file, std::ios::binary) << std::string_view(data, size);
  } else if (const Json records = Json::parse(data, data + size, nullptr, false);
             records.is_array() && records.size() == 3) {
    write_archive(file, records);
  } else {
    return -1;
  }
  try {
    pytorch::Imported::open({.file = file,
                             .eval_file = {},
                             .device = at::kCPU,
                             .warn = [](const std::string& /*text*/) {}});
  } catch (const trainer::SetupError&) {
    return 0;
  }
  return 0;
}

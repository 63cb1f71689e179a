// Malformed and oversized input for each parser. tests/sanitize has the fuzzer for the same ones.

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "core/checkpoint/safetensors.h"
#include "core/checkpoint/store.h"
#include "plugins/runtime/torch_files/torch_file.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using namespace std::string_literals;

/// Lets the process grow by at most 1 GiB, so that a missing limit fails as bad_alloc.
class CappedMemory : public Sandbox {
 protected:
  CappedMemory() {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    ::getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{
        .rlim_cur = (pages * static_cast<rlim_t>(::getpagesize())) + (rlim_t{1} << 30U),
        .rlim_max = before_.rlim_max};
    ::setrlimit(RLIMIT_AS, &capped);
  }
  ~CappedMemory() override { ::setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

std::string repeated(const std::string& piece, std::size_t count) {
  std::string text;
  while (count-- > 0) {
    text += piece;
  }
  return text;
}

using Safetensors = CappedMemory;

std::string safetensors_error(const std::string& header, const std::string& data = "") {
  const std::uint64_t size = header.size();
  return error_of([&] {
    core::parse_safetensors(std::string(reinterpret_cast<const char*>(&size), 8) + header + data);
  });
}

TEST_F(Safetensors, KeepsEveryTypeShapeAndLayout) {
  const TensorMap tensors = {
      {"scalar", at::scalar_tensor(7, at::kLong)},
      {"empty", at::empty({0, 3})},
      {"\"имя\"", at::arange(3).to(at::kBFloat16)},
      {"flags", at::arange(3) > 0},
      {"channels_last",
       at::arange(24.0).view({1, 2, 3, 4}).contiguous(at::MemoryFormat::ChannelsLast)}};
  std::string bytes;
  core::write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
  const TensorMap back = core::parse_safetensors(bytes);
  ASSERT_EQ(back.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_TRUE(back.at(name).dtype() == tensor.dtype() && back.at(name).equal(tensor)) << name;
  }
}

TEST_F(Safetensors, RefusesWhatIsMalformedOrPastItsLimits) {
  const std::string one = R"({"dtype": "U8", "shape": [4], "data_offsets": [0, 4]})";
  EXPECT_THAT(safetensors_error("{\"a\": " + one + "}", "abc"), has("truncated"));
  EXPECT_THAT(safetensors_error("{\"a\": " + one + "}", "abcde"), has("after its last"));
  EXPECT_THAT(safetensors_error("{\"a\": " + one + ", \"b\": " + one + "}", "abcd"),
              has("overlap"));
  EXPECT_THAT(
      safetensors_error(
          R"({"a": {"dtype": "U8", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})"),
      has("impossible shape"));
  EXPECT_THAT(safetensors_error(R"({"a": 1})"), has("not a list"));
  EXPECT_THAT(safetensors_error("{\"a\":" + repeated("[", 1'000'000)), has("past the limits"));
  EXPECT_THAT(safetensors_error("{\"a\":[" + repeated("[],", 10'000'000)), has("past the limits"));
  EXPECT_THAT(safetensors_error("{" + repeated(" ", 40'000'000)), has("past the limit of 32 MiB"));
}

using Pickles = CappedMemory;

std::string pickle_error(const std::string& text) {
  return error_of([&] {
    std::string_view bytes = text;
    const torch_files::Pickle pickle(bytes);
    torch_files::find_state_dicts(
        pickle.root(), [](const std::string& /*key*/) { return at::zeros({16}, at::kByte); });
  });
}

/// {"w": a float tensor with this offset, size and stride}, over a storage of 4 floats.
std::string pickled_tensor(char offset, char size, char stride) {
  return "}U\x01wctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x01ktQK"s +
         offset + "K" + size + "\x85K" + stride + "\x85tRs.";
}

TEST_F(Pickles, TensorsMustLieInsideTheirStorage) {
  EXPECT_EQ(pickle_error(pickled_tensor(1, 2, 2)), "nothing was thrown");
  EXPECT_THAT(pickle_error(pickled_tensor(2, 2, 2)), has("outside its storage"));
  EXPECT_THAT(pickle_error(pickled_tensor(4, 1, 0)), has("outside its storage"));
}

TEST_F(Pickles, AreRefusedWhenMalformedOrPastTheirLimits) {
  EXPECT_THAT(pickle_error("."), has("malformed"));
  EXPECT_THAT(pickle_error("h\x05."), has("malformed"));
  EXPECT_THAT(pickle_error("X\xff\xff\xff\x7f."), has("truncated"));
  EXPECT_THAT(pickle_error(repeated("]", 5'000'000)), has("past the limit of 4000000 operations"));
  EXPECT_THAT(pickle_error(repeated("}U\x01k", 100'000) + "N" + repeated("s", 100'000) + "."),
              has("nested more than 32"));
  // Each of 30 dicts holds the one before it twice: a billion paths in 500 bytes.
  EXPECT_THAT(pickle_error("}q\x01" + repeated("}(U\x01xh\x01U\x01yh\x01uq\x01", 30) + "."),
              has("past the limit of 64 MiB"));
}

using Manifests = CappedMemory;

core::Snapshot snapshot_at(std::int64_t step) {
  core::Snapshot snapshot;
  snapshot.manifest.state.step = step;
  snapshot.manifest.scores = {{"loss", 0.1}, {"broken", NAN}};
  snapshot.tensor_files[core::kWeightsFile] = {{"w", at::full({2}, step)}};
  snapshot.tensor_files["state/optimizer.safetensors"] = {};
  snapshot.plain_files[core::kConfigFile] = "";
  return snapshot;
}

TEST_F(Manifests, NoticeAChangeInAnyByte) {
  const std::string text = core::to_text(snapshot_at(5).manifest);
  EXPECT_EQ(core::to_text(core::parse_manifest(text)), text);
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::string changed = text;
    changed[at] ^= 1;
    EXPECT_THROW(core::parse_manifest(changed), core::Error) << at;
  }
}

TEST_F(Manifests, NameNoFileOutsideTheRunAndHaveALimit) {
  core::Manifest manifest;
  manifest.log_sizes["../other/metrics.jsonl"] = 0;
  EXPECT_THAT(error_of([&] { core::parse_manifest(core::to_text(manifest)); }), has("outside"));
  fs::create_directory("endless");
  fs::create_symlink("/dev/zero", "endless/manifest.json");
  EXPECT_THAT(error_of([] { core::Checkpoint("endless").verify(); }), has("larger than the limit"));
}

using Store = Sandbox;

TEST_F(Store, RecoversFromAKillWhileACheckpointWasBeingReplaced) {
  const core::CheckpointStore store("run/checkpoints");
  store.add(snapshot_at(1), 2);
  store.add(snapshot_at(2), 2);
  fs::rename("run/checkpoints/step-2", "run/checkpoints/step-2.replaced");
  write("run/checkpoints/.part/model.safetensors", "half");
  const auto newest = store.newest([](const std::string& problem) { ADD_FAILURE() << problem; });
  store.rewind_to(newest.value());
  EXPECT_THAT(checkpoints("run"), ElementsAre("latest", "step-1", "step-2"));
  EXPECT_TRUE(weights("run").at("w").equal(at::full({2}, 2)));
}

TEST_F(Store, PrunesOnlyItsOwnCheckpoints) {
  const core::CheckpointStore store("run/checkpoints");
  write("run/checkpoints/step-1-keep-this/model.safetensors", "mine");
  for (const std::int64_t step : {8, 9, 10, 11}) {
    store.add(snapshot_at(step), 2);
  }
  EXPECT_THAT(checkpoints("run"), ElementsAre("latest", "step-1-keep-this", "step-10", "step-11"));
}

}  // namespace
}  // namespace trainer::test

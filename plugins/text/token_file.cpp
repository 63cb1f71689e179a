#include "token_file.h"

#include <c10/util/error.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <torch/torch.h>
#include <unistd.h>

#include "../common/file_type.h"
#include "token_header.h"

namespace text {
namespace {

namespace fs = std::filesystem;

/// More than any header takes, and enough tokens to tell their width.
constexpr std::size_t kStartBytes = 16384;

std::optional<TokenHeader> header_of(const fs::path& file, std::string_view start) {
  try {
    return read_token_header(start);
  } catch (const std::runtime_error& problem) {
    throw std::runtime_error(c10::str(file.string(), " ", problem.what()));
  }
}

at::Tensor map_bytes(const fs::path& file) {
  const std::size_t size = fs::file_size(file);
  if (size == 0) {
    return torch::empty({0}, torch::kByte);
  }
  // Not torch::from_file, whose private mapping counts against memory and fails for a large corpus.
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  TORCH_CHECK(descriptor >= 0, "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  ::close(descriptor);
  TORCH_CHECK(bytes != MAP_FAILED, "cannot map ", file.string(), ": ",
              c10::utils::str_error(errno));
  return torch::from_blob(
      bytes, {static_cast<int64_t>(size)}, [size](void* mapped) { ::munmap(mapped, size); },
      torch::kByte);
}

at::Tensor tokens_after(const TokenHeader& header, const at::Tensor& bytes, const fs::path& file) {
  const auto width = static_cast<int64_t>(c10::elementSize(header.type));
  const auto first = static_cast<int64_t>(header.bytes);
  const int64_t left = bytes.numel() - first;
  TORCH_CHECK(first % width == 0, file.string(), " has a header of ", first,
              " bytes, which leaves its tokens unaligned");
  TORCH_CHECK(left >= 0 && left / width == header.count && left % width == 0, file.string(),
              " has a header for ", header.count, " tokens, and holds ",
              std::max<int64_t>(left, 0) / width,
              left / width < header.count ? "; it is cut short, so fetch it again"
                                          : "; if files were joined, name them one by one");
  return bytes.slice(0, first).view(header.type);
}

/// The upper parts of wider tokens are zero or tiny, which real tokens never are at every second
/// place.
void refuse_wider_tokens(const at::Tensor& tokens, const fs::path& file) {
  const at::Tensor start = tokens.slice(0, 0, 4096).to(torch::kLong);
  const auto highest_at = [&](int64_t first, int64_t step) {
    return start.slice(0, first, {}, step).max().item<int64_t>();
  };
  const bool is_narrow = tokens.element_size() == 2;
  if (start.numel() < 16) {
    return;
  }
  const bool has_gaps = highest_at(1, 2) == 0 && highest_at(0, 2) > 1;
  const bool has_tiny_halves =
      is_narrow && start.numel() >= 64 && highest_at(1, 2) <= 3 && highest_at(0, 2) >= 256;
  if (!has_gaps && !has_tiny_halves) {
    return;
  }
  TORCH_CHECK(is_narrow && highest_at(2, 4) > 0, file.string(),
              " seems to hold tokens of 64 bits, which is NumPy's default; write them with "
              "numpy.save, whose header gives their type");
  TORCH_CHECK(false, file.string(),
              " seems to hold tokens of 32 bits; if so, end its name in .u32");
}

at::Tensor bare_tokens(const at::Tensor& bytes, const fs::path& file) {
  const auto type = file.extension() == ".u32" ? torch::kUInt32 : torch::kUInt16;
  TORCH_CHECK(bytes.nbytes() % c10::elementSize(type) == 0, file.string(),
              " does not hold whole tokens: it has ", bytes.numel(), " bytes");
  return bytes.numel() == 0 ? torch::empty({0}, type) : bytes.view(type);
}

/// Common tokens have low numbers, and so an upper byte that is no letter.
bool is_plain_text(std::string_view start) {
  return start.size() >= 64 && std::ranges::all_of(start, [](unsigned char byte) {
           return byte >= ' ' || byte == '\n' || byte == '\r' || byte == '\t';
         });
}

}  // namespace

bool holds_tokens(const fs::path& file) {
  return file.extension() == ".bin" || file.extension() == ".u32" ||
         header_of(file, common::start_of(file, kStartBytes));
}

at::Tensor map_tokens(const fs::path& file) {
  const at::Tensor bytes = map_bytes(file);
  const std::string start = common::start_of(file, kStartBytes);
  if (const auto header = header_of(file, start)) {
    return tokens_after(*header, bytes, file);
  }
  const std::string type = common::real_type_of(file);
  TORCH_CHECK(type.empty(), file.string(), " does not hold tokens", type);
  TORCH_CHECK(!is_plain_text(start), file.string(),
              " holds text, and not tokens; to train on that text, end its name in .txt");
  at::Tensor tokens = bare_tokens(bytes, file);
  refuse_wider_tokens(tokens, file);
  return tokens;
}

at::Tensor map_cached_tokens(const fs::path& file) { return bare_tokens(map_bytes(file), file); }

}  // namespace text

#include "token_file.h"

#include <c10/util/error.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <torch/torch.h>
#include <unistd.h>

namespace text {

at::Tensor map_tokens(const std::filesystem::path& file) {
  const auto type = file.extension() == ".u32" ? torch::kUInt32 : torch::kUInt16;
  const std::size_t size = std::filesystem::file_size(file);
  TORCH_CHECK(size % c10::elementSize(type) == 0, file.string(),
              " does not hold whole tokens: it has ", size, " bytes");
  if (size == 0) {
    return torch::empty({0}, type);
  }
  // Not torch::from_file, whose private mapping counts against memory and fails for a large corpus.
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  TORCH_CHECK(descriptor >= 0, "cannot read ", file.string(), ": ", c10::utils::str_error(errno));
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  ::close(descriptor);
  TORCH_CHECK(bytes != MAP_FAILED, "cannot map ", file.string(), ": ",
              c10::utils::str_error(errno));
  const at::Tensor tokens = torch::from_blob(
      bytes, {static_cast<int64_t>(size / c10::elementSize(type))},
      [size](void* mapped) { ::munmap(mapped, size); }, type);

  constexpr std::size_t kHeaderBytes = 1024;
  constexpr int32_t kHeaderMark = 20240520;
  const bool has_header = type == torch::kUInt16 && size >= kHeaderBytes &&
                          *static_cast<const int32_t*>(bytes) == kHeaderMark &&
                          static_cast<const int32_t*>(bytes)[1] == 1;
  at::Tensor body = tokens.slice(0, has_header ? kHeaderBytes / 2 : 0);
  // The upper halves of uint32 tokens are all tiny, which no real text is at every second place.
  constexpr int64_t kFewestToTell = 64;
  const at::Tensor start = body.slice(0, 0, 4096).to(torch::kInt);
  TORCH_CHECK(file.extension() != ".bin" || start.numel() < kFewestToTell ||
                  start.slice(0, 1, {}, 2).max().item<int>() > 3 || start.max().item<int>() < 256,
              file.string(),
              " seems to hold tokens of 32 bits or more; for uint32, end its name in .u32");
  return body;
}

}  // namespace text

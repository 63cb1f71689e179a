#pragma once

// The ELF note in which a plugin says how it was built. The core reads it before loading the file.

#include <torch/version.h>
#include <trainer/version.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#define TRAINER_DETAIL_QUOTE(text) #text
#define TRAINER_DETAIL_TEXT(macro) TRAINER_DETAIL_QUOTE(macro)

#ifdef _LIBCPP_VERSION
#define TRAINER_DETAIL_STDLIB "libc++"
#elif defined(_GLIBCXX_DEBUG)
#define TRAINER_DETAIL_STDLIB "libstdc++ with _GLIBCXX_DEBUG"
#else
#define TRAINER_DETAIL_STDLIB \
  "libstdc++ with _GLIBCXX_USE_CXX11_ABI=" TRAINER_DETAIL_TEXT(_GLIBCXX_USE_CXX11_ABI)
#endif

// clang-format off
#define TRAINER_DETAIL_BUILD_FACTS                            \
  "sdk_abi=" TRAINER_DETAIL_TEXT(TRAINER_SDK_ABI) "\n"        \
  "sdk_level=" TRAINER_DETAIL_TEXT(TRAINER_SDK_LEVEL) "\n"    \
  "libtorch=" TRAINER_DETAIL_TEXT(TORCH_VERSION_MAJOR) "."    \
              TRAINER_DETAIL_TEXT(TORCH_VERSION_MINOR) "."    \
              TRAINER_DETAIL_TEXT(TORCH_VERSION_PATCH) "\n"   \
  "stdlib=" TRAINER_DETAIL_STDLIB "\n"
// clang-format on

namespace trainer::detail {

template <std::size_t kSize>
struct Note {
  std::uint32_t owner_size = 8;
  std::uint32_t text_size = kSize;
  std::uint32_t type = 1;
  std::array<char, 8> owner = {'t', 'r', 'a', 'i', 'n', 'e', 'r', '\0'};
  std::array<char, (kSize + 3) / 4 * 4> text = {};

  explicit constexpr Note(std::string_view facts) {
    for (std::size_t index = 0; index < kSize; ++index) {
      text[index] = facts[index];
    }
  }
};

}  // namespace trainer::detail

#define TRAINER_DETAIL_IN_NOTE __attribute__((used, section(".note.trainer"), aligned(4)))
#define TRAINER_DETAIL_STAMP(facts)                            \
  TRAINER_DETAIL_IN_NOTE static constexpr auto kTrainerStamp = \
      (::trainer::detail::Note<sizeof(facts) - 1>(facts))

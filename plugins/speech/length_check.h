#pragma once

// libsndfile reads what it can of a file whose length is at odds with its header, and returns no
// error. These functions find that out.

#include <sndfile.h>

#include <cstdint>

namespace speech {

enum class Length : std::uint8_t { kAsStated, kShorter, kLonger };

/// For a file that has just been opened from `descriptor`. It reads no samples.
Length length_at_start(SNDFILE* sound, const SF_INFO& info, int descriptor);

/// For a file whose last frame has just been read: whether more audio follows that.
bool goes_on_past_end(const SF_INFO& info, int descriptor);

}  // namespace speech

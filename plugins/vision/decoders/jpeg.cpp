#include <c10/util/ScopeExit.h>
#include <torch/torch.h>

#include <array>
#include <cstdio>

// In this order, and after <cstdio>, as libjpeg's headers need.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "../exif.h"
#include "decoders.h"

namespace vision {
namespace {

[[noreturn]] void throw_jpeg_message(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  decoder->err->format_message(decoder, text.data());
  throw BadImage(text.data());
}

/// libjpeg only warns when it makes pixels up. Its other warnings, such as of stray bytes, are
/// common in real files and cost no pixel.
void on_jpeg_warning(j_common_ptr decoder, int /*level*/) {
  constexpr std::array kLosses = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                  JWRN_MUST_RESYNC, JWRN_BOGUS_PROGRESSION};
  if (std::ranges::count(kLosses, decoder->err->msg_code) > 0) {
    throw_jpeg_message(decoder);
  }
}

/// Each scan goes over the whole image, so a small file of many scans could take hours.
void limit_scans(j_common_ptr decoder) {
  constexpr int kMaxScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > kMaxScans) {
    throw BadImage(c10::str("it has more than ", kMaxScans, " scans"));
  }
}

/// The crop's window, in the pixels as they are stored.
Window stored_window(const Crop& crop, int64_t height, int64_t width, int orientation) {
  const bool is_transposed = transposes(orientation);
  if (is_transposed) {
    std::swap(height, width);
  }
  Window window = crop.choose(height, width);
  if (mirrors_columns(orientation)) {
    window.left = width - window.left - window.width;
  }
  if (mirrors_rows(orientation)) {
    window.top = height - window.top - window.height;
  }
  if (is_transposed) {
    std::swap(window.top, window.left);
    std::swap(window.height, window.width);
  }
  return window;
}

/// Halves the decoder's resolution up to three times, and returns the window in its pixels. As in
/// Pillow's thumbnails, the resizing is left a factor of two, which hides the coarser filter.
Window scale_down(jpeg_decompress_struct& decoder, const Window& window, int64_t side) {
  int64_t factor = 1;
  while (factor < 8 && std::min(window.height, window.width) >= 4 * factor * side) {
    factor *= 2;
  }
  decoder.scale_num = 1;
  decoder.scale_denom = static_cast<unsigned>(factor);
  const auto scaled = [=](int64_t edge) { return (edge + (factor / 2)) / factor; };
  return {.top = scaled(window.top),
          .left = scaled(window.left),
          .height = scaled(window.top + window.height) - scaled(window.top),
          .width = scaled(window.left + window.width) - scaled(window.left)};
}

torch::Tensor read_window(jpeg_decompress_struct& decoder, const Window& window) {
  // Colours are interpolated from their neighbours, and libjpeg widens the columns to whole blocks.
  constexpr int64_t kMargin = 4;
  auto left = static_cast<JDIMENSION>(std::max<int64_t>(0, window.left - kMargin));
  JDIMENSION width = std::min(decoder.output_width,
                              static_cast<JDIMENSION>(window.left + window.width + kMargin)) -
                     left;
  jpeg_crop_scanline(&decoder, &left, &width);
  const torch::Tensor rows =
      make_pixels(window.height + 1, width, decoder.output_components, torch::kByte);
  const auto read_row = [&](int64_t row) {
    JSAMPROW place = rows.data_ptr<uint8_t>() + (row * rows.stride(0));
    jpeg_read_scanlines(&decoder, &place, 1);
  };
  jpeg_skip_scanlines(&decoder, static_cast<JDIMENSION>(window.top));
  for (int64_t row = 0; row < window.height; ++row) {
    read_row(row);
  }
  // Skipping to the very end would leave the rest of the file unread, and its damage unseen.
  if (decoder.output_scanline < decoder.output_height) {
    jpeg_skip_scanlines(&decoder, decoder.output_height - decoder.output_scanline - 1);
    read_row(window.height);
  }
  return rows.narrow(0, 0, window.height).narrow(1, window.left - left, window.width);
}

}  // namespace

StoredImage decode_jpeg(std::string_view bytes, const Crop* crop) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = throw_jpeg_message;
  errors.emit_message = on_jpeg_warning;
  jpeg_create_decompress(&decoder);
  const auto release = c10::make_scope_exit([&] { jpeg_destroy_decompress(&decoder); });
  progress.progress_monitor = limit_scans;
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&decoder, TRUE);
  check_pixel_count(decoder.image_height, decoder.image_width);
  const int orientation = orientation_in_jpeg(bytes);
  Window window{.height = decoder.image_height, .width = decoder.image_width};
  if (crop != nullptr) {
    window = scale_down(decoder, stored_window(*crop, window.height, window.width, orientation),
                        crop->side);
  }
  jpeg_start_decompress(&decoder);
  torch::Tensor pixels = read_window(decoder, window);
  // Zeros, as a download leaves them, decode as pixels. Only the lack of an end marker shows it.
  jpeg_finish_decompress(&decoder);
  if (decoder.out_color_space == JCS_CMYK) {
    // Adobe's files, which are all that occur, store each ink inverted.
    pixels = (pixels.slice(2, 0, 3) * (pixels.slice(2, 3) / 255.0)).round().to(torch::kByte);
  } else if (pixels.size(2) != 1 && pixels.size(2) != 3) {
    throw BadImage(c10::str("it has ", pixels.size(2), " channels"));
  }
  return {.pixels = pixels, .orientation = orientation};
}

}  // namespace vision

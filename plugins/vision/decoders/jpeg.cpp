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

}  // namespace

StoredImage decode_jpeg(std::string_view bytes) {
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
  jpeg_calc_output_dimensions(&decoder);
  torch::Tensor pixels = make_pixels(decoder.output_height, decoder.output_width,
                                     decoder.output_components, torch::kByte);
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = pixels.data_ptr<uint8_t>() + (decoder.output_scanline * pixels.stride(0));
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  // Zeros, as a download leaves them, decode as pixels. Only the lack of an end marker shows it.
  jpeg_finish_decompress(&decoder);
  if (decoder.out_color_space == JCS_CMYK) {
    // Adobe's files, which are all that occur, store each ink inverted.
    pixels = (pixels.slice(2, 0, 3) * (pixels.slice(2, 3) / 255.0)).round().to(torch::kByte);
  } else if (pixels.size(2) != 1 && pixels.size(2) != 3) {
    throw BadImage(c10::str("it has ", pixels.size(2), " channels"));
  }
  return {.pixels = pixels, .orientation = orientation_in_jpeg(bytes)};
}

}  // namespace vision

#include <c10/util/ScopeExit.h>
#include <png.h>
#include <torch/torch.h>

#include <cstring>

#include "../exif.h"
#include "decoders.h"

namespace vision {

StoredImage decode_png(std::string_view bytes, bool keeps_indices) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, png_const_charp reason) { throw BadImage(reason); },
      [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
  const auto release = c10::make_scope_exit([&] { png_destroy_read_struct(&png, &info, nullptr); });
  png_set_read_fn(png, static_cast<void*>(&bytes),
                  [](png_structp reader, png_bytep target, std::size_t size) {
                    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(reader));
                    if (size > rest.size()) {
                      png_error(reader, "it is truncated");
                    }
                    std::memcpy(target, rest.data(), size);
                    rest.remove_prefix(size);
                  });
  png_read_info(png, info);
  (keeps_indices ? png_set_packing : png_set_expand)(png);
  png_set_strip_alpha(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const bool deep = png_get_bit_depth(png, info) == 16;
  const torch::Tensor pixels =
      make_pixels(png_get_image_height(png, info), png_get_image_width(png, info),
                  png_get_channels(png, info), deep ? torch::kUInt16 : torch::kByte);
  for (int64_t row = 0; row < passes * pixels.size(0); ++row) {
    png_read_row(png,
                 static_cast<png_bytep>(pixels.data_ptr()) +
                     (row % pixels.size(0) * pixels.stride(0) * pixels.element_size()),
                 nullptr);
  }
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &exif_size, &exif);
  return {.pixels = pixels,
          .orientation = orientation_in_exif({reinterpret_cast<const char*>(exif), exif_size})};
}

}  // namespace vision

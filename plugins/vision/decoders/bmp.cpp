#include <leptonica/allheaders.h>
#include <torch/torch.h>

#include "decoders.h"

namespace vision {

StoredImage decode_bmp(std::string_view bytes) {
  // Leptonica would print its errors, and returns no reason.
  [[maybe_unused]] static const int silenced = setMsgSeverity(L_SEVERITY_NONE);
  using Pix = std::unique_ptr<PIX, void (*)(PIX*)>;
  const auto destroy = [](PIX* pix) { pixDestroy(&pix); };
  const Pix stored(pixReadMemBmp(reinterpret_cast<const l_uint8*>(bytes.data()), bytes.size()),
                   destroy);
  // Leptonica takes 16 bits of colour for grey.
  const bool is_readable = stored && pixGetDepth(stored.get()) != 16;
  const Pix colour(is_readable ? pixConvertTo32(stored.get()) : nullptr, destroy);
  if (!colour) {
    throw BadImage(
        "it is truncated or damaged, or is a BMP with compression, bit masks or 16 bits a pixel; "
        "save such a BMP as a PNG");
  }
  const torch::Tensor pixels =
      make_pixels(pixGetHeight(colour.get()), pixGetWidth(colour.get()), 3, torch::kByte);
  // A pixel is a word with red in its highest byte.
  pixels.copy_(
      torch::from_blob(pixGetData(colour.get()), {pixels.size(0), pixels.size(1), 4}, torch::kByte)
          .flip(2)
          .slice(2, 0, 3));
  return {.pixels = pixels};
}

}  // namespace vision

#include <torch/torch.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "../exif.h"
#include "decoders.h"

namespace vision {
namespace {

int orientation_in_webp(const WebPData& data) {
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  WebPChunkIterator found{};
  if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) {
    return 1;
  }
  const std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  // Some writers keep the label that JPEG puts before it.
  constexpr std::string_view kLabel("Exif\0\0", 6);
  return orientation_in_exif(exif.substr(exif.starts_with(kLabel) ? kLabel.size() : 0));
}

}  // namespace

StoredImage decode_webp(std::string_view bytes) {
  const WebPData data{.bytes = reinterpret_cast<const uint8_t*>(bytes.data()),
                      .size = bytes.size()};
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) {
    throw BadImage("its WebP header is damaged");
  }
  if (features.has_animation != 0) {
    throw BadImage("it is an animation");
  }
  const torch::Tensor pixels = make_pixels(features.height, features.width, 3, torch::kByte);
  if (WebPDecodeRGBInto(data.bytes, data.size, pixels.data_ptr<uint8_t>(), pixels.nbytes(),
                        3 * features.width) == nullptr) {
    throw BadImage("it is truncated or damaged");
  }
  return {.pixels = pixels, .orientation = orientation_in_webp(data)};
}

}  // namespace vision

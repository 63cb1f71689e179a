#include <tiffio.h>
#include <torch/torch.h>

#include <array>
#include <cstdio>

#include "decoders.h"

namespace vision {
namespace {

class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * kMaxPixels);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_loss, &error_);
    tiff_.reset(TIFFClientOpenExt(
        "image", "rm", this, read_bytes, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; },
        seek, [](thandle_t) { return 0; },
        [](thandle_t self) { return toff_t{static_cast<TiffFile*>(self)->bytes_.size()}; }, nullptr,
        nullptr, options.get()));
    require(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  StoredImage read() {
    require_one_page();
    const auto bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const auto colours = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int64_t samples = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const int64_t channels = colours == PHOTOMETRIC_RGB ? 3 : 1;
    const bool is_direct = colours == PHOTOMETRIC_RGB || colours == PHOTOMETRIC_MINISBLACK;
    if (field<uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT || bits > 16) {
      throw BadImage("its pixels are not unsigned integers of up to 16 bits");
    }
    if (is_direct && (samples < channels || samples > channels + 1)) {
      throw BadImage(c10::str("it has ", samples, " bands, and is neither grey nor RGB"));
    }
    const int orientation = field<uint16_t>(TIFFTAG_ORIENTATION);
    error_.clear();
    // libtiff's conversion would drop the lower 8 of 16 bits, and multiply by any alpha.
    const torch::Tensor pixels =
        is_direct && (bits == 8 || bits == 16)
            ? read_samples(samples, bits == 8 ? torch::kByte : torch::kUInt16).slice(2, 0, channels)
            : read_converted(orientation);
    require(error_.empty());
    return {.pixels = pixels, .orientation = orientation};
  }

 private:
  static tmsize_t read_bytes(thandle_t handle, void* target, tmsize_t size) {
    auto& self = *static_cast<TiffFile*>(handle);
    const std::size_t count =
        self.bytes_.copy(static_cast<char*>(target), static_cast<std::size_t>(size),
                         std::min<toff_t>(self.position_, self.bytes_.size()));
    self.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& self = *static_cast<TiffFile*>(handle);
    const toff_t start = whence == SEEK_END ? self.bytes_.size() : 0;
    return self.position_ = offset + (whence == SEEK_CUR ? self.position_ : start);
  }

  [[gnu::format(printf, 4, 0)]] static int keep_message(TIFF* /*tiff*/, void* message,
                                                        const char* /*module*/, const char* format,
                                                        va_list arguments) {
    std::array<char, 256> text{};
    static_cast<void>(std::vsnprintf(text.data(), text.size(), format, arguments));
    *static_cast<std::string*>(message) = text.data();
    return 1;
  }

  /// The JPEG and fax codecs only warn when they make pixels up. Other warnings, such as of unknown
  /// tags, are common in real files.
  [[gnu::format(printf, 4, 0)]] static int keep_loss(TIFF* tiff, void* message, const char* module,
                                                     const char* format, va_list arguments) {
    std::string text;
    keep_message(tiff, &text, module, format, arguments);
    for (const char* loss :
         {"Premature", "premature", "bad Huffman", "instead of RST", "Line length mismatch"}) {
      if (text.find(loss) != std::string::npos) {
        *static_cast<std::string*>(message) = text;
      }
    }
    return 1;
  }

  void require(bool holds) const {
    if (!holds) {
      throw BadImage(error_.empty() ? "it is truncated or damaged" : error_);
    }
  }

  template <class T>
  T field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  /// A thumbnail is no page.
  void require_one_page() const {
    if (TIFFLastDirectory(tiff_.get()) != 0) {
      return;
    }
    while (TIFFReadDirectory(tiff_.get()) != 0) {
      if (field<uint32_t>(TIFFTAG_SUBFILETYPE) % 2 != FILETYPE_REDUCEDIMAGE) {
        throw BadImage("it has several pages; save each as a file of its own");
      }
    }
    require(TIFFSetDirectory(tiff_.get(), 0) != 0);
  }

  torch::Tensor make_image(int64_t channels, at::ScalarType type) const {
    return make_pixels(field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                       channels, type);
  }

  /// Palettes, inks, YCbCr and depths under 8 bits.
  torch::Tensor read_converted(int orientation) const {
    const torch::Tensor pixels = make_image(4, torch::kByte);
    // Asked for the file's own orientation, it leaves the pixels as they are stored.
    require(TIFFReadRGBAImageOriented(tiff_.get(), static_cast<uint32_t>(pixels.size(1)),
                                      static_cast<uint32_t>(pixels.size(0)),
                                      static_cast<uint32_t*>(pixels.data_ptr()), orientation,
                                      /*stop_on_error=*/1) != 0);
    return pixels.slice(2, 0, 3);
  }

  /// The image is stored in tiles, or in strips of its whole width, and perhaps in planes.
  torch::Tensor read_samples(int64_t samples, at::ScalarType type) const {
    const torch::Tensor pixels = make_image(samples, type);
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    const int64_t together =
        field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : samples;
    const torch::Tensor block =
        tiled
            ? make_pixels(field<uint32_t>(TIFFTAG_TILELENGTH), field<uint32_t>(TIFFTAG_TILEWIDTH),
                          together, type)
            : make_pixels(std::min<int64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), pixels.size(0)),
                          pixels.size(1), together, type);
    uint32_t number = 0;
    for (const torch::Tensor& plane : pixels.split(together, 2)) {
      for (const torch::Tensor& band : plane.split(block.size(0), 0)) {
        for (const torch::Tensor& part : band.split(block.size(1), 1)) {
          const tmsize_t read = (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
              tiff_.get(), number++, block.data_ptr(), static_cast<tmsize_t>(block.nbytes()));
          require(read >= part.size(0) * block.stride(0) * block.element_size());
          part.copy_(block.slice(0, 0, part.size(0)).slice(1, 0, part.size(1)));
        }
      }
    }
    return pixels;
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::string error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

StoredImage decode_tiff(std::string_view bytes) { return TiffFile(bytes).read(); }

}  // namespace vision

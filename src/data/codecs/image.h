#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "octavo/tensor.h"

namespace octavo::data {

/// No image may be larger, as a file or at any step of preprocessing.
inline constexpr int64_t kLongestImageSide = 65535;
inline constexpr int64_t kMostImagePixels = int64_t{1} << 28;

/// Refuses an empty size and one beyond the limits.
void check_image_size(int64_t height, int64_t width);

/// Height x width x channels, with 1 channel (grey) or 3 (RGB). Files hold uint8; preprocessing may go on to
/// float32.
struct Image {
  /// Black. Both check the size.
  Image(int64_t height, int64_t width, int64_t channels, DType type = DType::UInt8);
  explicit Image(Tensor shared);

  int64_t height() const { return pixels.dim(0); }
  int64_t width() const { return pixels.dim(1); }
  int64_t channels() const { return pixels.dim(2); }

  Tensor pixels;
};

/// Decodes JPEG, PNG, WebP, BMP or TIFF, told apart by content, and turns it upright as its EXIF tag says.
/// Alpha is dropped, as Pillow's convert("RGB") drops it.
Image decode_image(Bytes file);
/// Errors name the path.
Image read_image(const std::string& path);

/// Height x width class indices: a PNG file's palette indices or grey levels as they are stored, or the
/// levels of any other grey image.
Tensor read_mask(const std::string& path);

/// The bytes of a PNG file, for a uint8 image.
std::string encode_png(const Image& image);
/// Writes a uint8 image, atomically.
void write_png(const std::string& path, const Image& image);

}  // namespace octavo::data

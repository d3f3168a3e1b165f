#include "data/codecs/image.h"

#include <filesystem>

#include "data/codecs/byte_view.h"
#include "data/codecs/codecs.h"
#include "tensor/convert.h"

namespace octavo::data {
namespace {

using Decoder = Image (*)(Bytes);

Decoder find_decoder(Bytes file) {
  const ByteView view(file);
  if (view.matches(0, "\xff\xd8\xff")) return decode_jpeg;
  if (view.matches(0, "\x89PNG")) return decode_png;
  if (view.matches(0, "RIFF") && view.matches(8, "WEBP")) return decode_webp;
  // Text may begin with "BM" too, but holds no zero where a BMP has the top of its header's size.
  if (view.matches(0, "BM") && view.holds(16, 2) && view.field(16, 2) == 0) return decode_bmp;
  return is_tiff(file) ? decode_tiff : nullptr;
}

}  // namespace

void check_image_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1) fail_input("an image of {}x{} has no pixels", height, width);
  if (height > kLongestImageSide || width > kLongestImageSide || height * width > kMostImagePixels) {
    fail_input("an image of {}x{} is beyond the limits of {} pixels a side and {} in all", height, width,
               kLongestImageSide, kMostImagePixels);
  }
}

Image::Image(int64_t height, int64_t width, int64_t channels, DType type) {
  check_image_size(height, width);
  pixels = Tensor(type, {height, width, channels});
}

Image::Image(Tensor shared) : pixels(std::move(shared)) { check_image_size(height(), width()); }

bool is_tiff(Bytes file) {
  // The byte order, and then 42, or 43 for BigTIFF.
  const ByteView view(file, as_text(file).starts_with("MM"));
  return (view.matches(0, "II") || view.matches(0, "MM")) && view.holds(2, 2) &&
         (view.field(2, 2) == 42 || view.field(2, 2) == 43);
}

bool is_image(Bytes file) { return find_decoder(file) != nullptr; }

Image decode_image(Bytes file) {
  if (file.empty()) fail_input("the file is empty");
  const Decoder decode = find_decoder(file);
  if (!decode) fail_input("is not a JPEG, PNG, WebP, BMP or TIFF image");
  return decode(file);
}

Image read_image(const std::string& path) {
  const auto decode = [&](Bytes file) { return with_context(path, [&] { return decode_image(file); }); };
  // Unmapping a file interrupts every other thread, which costs more than copying a small one.
  constexpr uintmax_t kLargestCopied = uintmax_t{4} << 20;
  std::error_code unknown;
  if (std::filesystem::file_size(path, unknown) <= kLargestCopied) return decode(as_bytes(read_file(path)));
  return decode(MappedFile(path).bytes());
}

Tensor read_mask(const std::string& path) {
  const MappedFile file(path);
  return with_context(path, [&] {
    if (Tensor indices =
            find_decoder(file.bytes()) == decode_png ? decode_png_indices(file.bytes()) : Tensor())
      return indices;
    if (is_tiff(file.bytes()) && tiff_sample_bits(file.bytes()) != 8)
      fail_input("a mask in a TIFF file must have 8 bits a pixel; save it as a PNG");
    const Image image = decode_image(file.bytes());
    const Tensor planes = transpose(image.pixels, Shape{2, 0, 1});
    if (image.channels() == 3 && !identical(planes.slice(0, 2), planes.slice(1, 3)))
      fail_input("is in colour, but a mask holds class indices; save it as a grey or a palette PNG");
    return planes.slice(0, 1).reshaped({image.height(), image.width()});
  });
}

}  // namespace octavo::data

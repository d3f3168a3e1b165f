#include "api/output_files.h"

#include <algorithm>

#include "base/error.h"
#include "data/arrays/npy.h"
#include "data/codecs/image.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/rounding.h"

namespace octavo::api {
namespace {

// N x H x W x C, or absent if the tensor is no batch of grey or colour images.
Tensor as_pixels(const Tensor& tensor) {
  const auto is_depth = [](int64_t channels) { return channels == 1 || channels == 3; };
  if (tensor.rank() != 4 || tensor.size() == 0) return {};
  if (is_depth(tensor.dim(1))) return transpose(tensor, Shape{0, 2, 3, 1});
  return is_depth(tensor.dim(3)) ? tensor : Tensor();
}

// N x H x W x 1 with a class a pixel, from scores of N x C x H x W or from such a map; or absent.
Tensor as_mask(const Tensor& tensor) {
  constexpr int64_t kMostClasses = 256;
  if (tensor.size() == 0) return {};
  if (tensor.rank() == 3 && !is_float(tensor.type())) {
    const auto [least, most] = std::ranges::minmax(to_floats(tensor));
    if (least < 0 || most >= kMostClasses) return {};
    return cast(tensor, DType::UInt8).reshaped({tensor.dim(0), tensor.dim(1), tensor.dim(2), 1});
  }
  if (tensor.rank() != 4 || tensor.dim(1) > kMostClasses) return {};
  const std::vector<float> scores = to_floats(transpose(tensor, Shape{0, 2, 3, 1}));
  Tensor mask(DType::UInt8, {tensor.dim(0), tensor.dim(2), tensor.dim(3), 1});
  auto next = scores.begin();
  for (uint8_t& best : mask.values<uint8_t>()) {
    best = static_cast<uint8_t>(std::max_element(next, next + tensor.dim(1)) - next);
    next += tensor.dim(1);
  }
  return mask;
}

void write_pictures(const std::string& stem, const Tensor& pixels, std::vector<std::string>& files) {
  const std::vector<float> values = to_floats(pixels);
  // Models that work in 0..1 overshoot a little; those that work in 0..255 go far beyond.
  const float gain = is_float(pixels.type()) && std::ranges::max(values) < 4 ? 255 : 1;
  for (int64_t sample = 0; sample < pixels.dim(0); ++sample) {
    data::Image image(pixels.dim(1), pixels.dim(2), pixels.dim(3));
    const float* next = &values[sample * image.pixels.size()];
    for (uint8_t& value : image.pixels.values<uint8_t>()) value = round_to_uint8(*next++ * gain);
    files.push_back(pixels.dim(0) == 1 ? stem + ".png" : fmt::format("{}.{}.png", stem, sample));
    data::write_png(files.back(), image);
  }
}

}  // namespace

bool cut_to_fit(std::string& name) {
  // File systems take 255 bytes, and some are needed for the suffixes. No character is cut in two.
  constexpr size_t kLongestName = 251, kShortenedName = 200;
  if (name.size() <= kLongestName) return false;
  size_t length = kShortenedName;
  while (length > 0 && (name[length] & 0xc0) == 0x80) --length;
  name.resize(length);
  return true;
}

std::string OutputFileNames::add(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\0'; }, '_');
  cut_to_fit(name);
  // "a/b" and "a_b" must not overwrite each other.
  while (!taken.insert(name).second) name += '_';
  return name;
}

void expect_a_picture_among(const NamedTensors& outputs) {
  if (std::ranges::any_of(
          outputs, [](const auto& output) { return as_pixels(output.second) || as_mask(output.second); }))
    return;
  fail_input(
      "--format png needs an output that is an image with 1 or 3 channels, the scores of up to 256 classes "
      "as N x C x H x W, or their indices as N x H x W; the model has none");
}

std::vector<std::string> write_output(const std::string& stem, const Tensor& output, bool as_png) {
  std::vector<std::string> files;
  if (const Tensor pixels = as_png ? as_pixels(output) : Tensor()) {
    write_pictures(stem, pixels, files);
  } else {
    if (const Tensor mask = as_png ? as_mask(output) : Tensor()) write_pictures(stem, mask, files);
    data::write_npy(files.emplace_back(stem + ".npy"), output);
  }
  return files;
}

}  // namespace octavo::api

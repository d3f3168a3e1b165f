#include "api/output_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "data/image.h"
#include "data/npy.h"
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

void write_outputs(const std::string& folder, const std::string& format, std::span<RunOutput> outputs) {
  if (format == "png" &&
      std::ranges::none_of(outputs, [](const RunOutput& output) { return bool(as_pixels(output.tensor)); })) {
    fail_input(
        "--format png needs an output of N x C x H x W or N x H x W x C with 1 or 3 channels, and the model "
        "has none");
  }
  make_folder(folder);
  std::set<std::string> taken;
  for (RunOutput& output : outputs) {
    std::string name = output.name;
    std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\0'; }, '_');
    // "a/b" and "a_b" must not overwrite each other.
    while (!taken.insert(name).second) name += '_';
    const std::string stem = std::filesystem::path(folder) / name;
    if (const Tensor pixels = format == "png" ? as_pixels(output.tensor) : Tensor()) {
      write_pictures(stem, pixels, output.files);
    } else {
      data::write_npy(output.files.emplace_back(stem + ".npy"), output.tensor);
    }
  }
}

}  // namespace octavo::api

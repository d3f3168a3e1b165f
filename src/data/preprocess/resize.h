#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "data/codecs/image.h"

namespace octavo::data {

/// Pillow's come first, in the order of its constants, by which Hugging Face configs name them.
enum class Filter { Nearest, Lanczos, Bilinear, Bicubic, Box, Hamming, OpenCv };

inline constexpr int kPillowFilterCount = 6, kFilterCount = 7;

std::string_view filter_name(Filter filter);
std::optional<Filter> find_filter(std::string_view name);

/// Antialiased, with the weights and roundings of Pillow's Image.resize, since models are trained with it;
/// or, for Filter::OpenCv, as cv2.resize interpolates between two neighbours, with no antialiasing.
Image resize(const Image& image, int64_t height, int64_t width, Filter filter);

/// How resize() makes each row or column of a uint8 image, as the entries of a Remap's table.
struct ByteTaps {
  int32_t entry_words = 0;
  std::vector<int32_t> entries;
};
ByteTaps byte_taps(int64_t source, int64_t size, Filter filter);

}  // namespace octavo::data

#pragma once

// Preprocessing as one pass over the result, which is how a GPU does it. Tables say which pixels of the
// picture make each row and each column, and what number each grey level becomes. The host's own steps fill
// the tables, so the result is theirs, bit for bit.

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"

namespace octavo::data {

/// The fraction bits of the weights in Pillow's resizing of bytes.
inline constexpr int kPillowWeightBits = 22;
inline constexpr int kGreyLevels = 256;

// OpenCV drops bits at each of these points, and so gives other bytes than exact arithmetic would.
OCTAVO_HOST_DEVICE int32_t opencv_across(int32_t left, int32_t right, int32_t left_weight,
                                         int32_t right_weight) {
  return (left * left_weight + right * right_weight) >> 4;
}
OCTAVO_HOST_DEVICE int32_t opencv_down(int32_t upper, int32_t lower, int32_t upper_weight,
                                       int32_t lower_weight) {
  return (((upper * upper_weight) >> 16) + ((lower * lower_weight) >> 16) + 2) >> 2;
}

/// From a sum of bytes times weights.
OCTAVO_HOST_DEVICE int32_t pillow_level(int32_t sum) {
  const int32_t level = (sum + (1 << (kPillowWeightBits - 1))) >> kPillowWeightBits;
  return level < 0 ? 0 : level > 255 ? 255 : level;
}

/// One picture on its way to three channels of a model's input.
struct Remap {
  /// An entry of a table is the first and the last pixel that it reads, and then their weights. For padding,
  /// the first is minus the level that stands for its value. Where two paddings meet, the later one, which
  /// has the higher level, shows.
  enum Entry { kFirst, kLast, kWeights };

  const uint8_t* pixels = nullptr;
  /// In bytes. A grey picture has a channel stride of 0.
  int64_t row_stride = 0, column_stride = 0, channel_stride = 0;
  /// An entry for each row, one for each column, and for each channel the bits that each level becomes.
  const int32_t* tables = nullptr;
  std::byte* result = nullptr;

  /// Of the result.
  int32_t height = 0, width = 0, element_bytes = 0;
  int32_t row_entry_words = 0, column_entry_words = 0, levels = 0;
  bool is_opencv = false, is_bgr = false, channels_last = false;

  OCTAVO_HOST_DEVICE void write_pixel(int32_t index) const {
    const int32_t* columns = tables + int64_t{height} * row_entry_words;
    const int32_t* values = columns + int64_t{width} * column_entry_words;
    const int32_t* row = tables + int64_t{index / width} * row_entry_words;
    const int32_t* column = columns + int64_t{index % width} * column_entry_words;
    const int32_t least = row[kFirst] < column[kFirst] ? row[kFirst] : column[kFirst];
    for (int channel = 0; channel < 3; ++channel) {
      const uint8_t* plane = pixels + (is_bgr ? 2 - channel : channel) * channel_stride;
      const int32_t level = least < 0   ? -least
                            : is_opencv ? interpolate(plane, row, column)
                                        : filter(plane, row, column);
      store(channels_last ? int64_t{index} * 3 + channel : int64_t{channel} * height * width + index,
            values[channel * levels + level]);
    }
  }

 private:
  OCTAVO_HOST_DEVICE int32_t interpolate(const uint8_t* plane, const int32_t* row,
                                         const int32_t* column) const {
    int32_t lines[2];
    for (int side = kFirst; side <= kLast; ++side) {
      const uint8_t* line = plane + row[side] * row_stride;
      lines[side] = opencv_across(line[column[kFirst] * column_stride], line[column[kLast] * column_stride],
                                  column[kWeights], column[kWeights + 1]);
    }
    return opencv_down(lines[0], lines[1], row[kWeights], row[kWeights + 1]);
  }

  // Pillow resizes the width first, and rounds that to bytes.
  OCTAVO_HOST_DEVICE int32_t filter(const uint8_t* plane, const int32_t* row, const int32_t* column) const {
    const int32_t top = row[kFirst], bottom = row[kLast], left = column[kFirst], right = column[kLast];
    int32_t down = 0;
    for (int32_t y = top; y <= bottom; ++y) {
      int32_t across = 0;
      for (int32_t x = left; x <= right; ++x)
        across += plane[y * row_stride + x * column_stride] * column[kWeights + x - left];
      down += pillow_level(across) * row[kWeights + y - top];
    }
    return pillow_level(down);
  }

  OCTAVO_HOST_DEVICE void store(int64_t at, int32_t bits) const {
    if (element_bytes == 4) {
      reinterpret_cast<int32_t*>(result)[at] = bits;
    } else if (element_bytes == 2) {
      reinterpret_cast<uint16_t*>(result)[at] = static_cast<uint16_t>(bits);
    } else {
      result[at] = static_cast<std::byte>(bits);
    }
  }
};

}  // namespace octavo::data

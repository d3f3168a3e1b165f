#pragma once

// RoiAlign for the host and for a device. It rounds as the plain kernel does, step by step.

#include <cmath>

#include "ir/nodes/elements.h"

namespace octavo::ir {

/// The sample points along one side of a box: `count` in each bin.
struct RoiSide {
  /// The pixels around a point. One that lies outside the image has no weight.
  struct Taps {
    int at[2];
    float weight[2];
  };

  float start, bin, count;
  int pixels;

  OCTAVO_HOST_DEVICE bool has_too_many_samples() const { return !(count < 65536); }

  OCTAVO_HOST_DEVICE Taps taps(int bin_index, int sample) const {
    const auto edge = static_cast<float>(pixels);
    float at =
        start + static_cast<float>(bin_index) * bin + (static_cast<float>(sample) + 0.5f) * bin / count;
    if (!(at >= -1 && at <= edge)) return {};
    at = at < 0 ? 0 : at > edge - 1 ? edge - 1 : at;
    const float floor = floorf(at), fraction = at - floor;
    const auto low = static_cast<int>(floor);
    const bool has_next = low + 1 < pixels;
    return {{low, has_next ? low + 1 : 0}, {1 - fraction, has_next ? fraction : 0}};
  }
};

struct RoiAlignForm {
  static constexpr const char* kName = "roi align";
  /// Up to here a float tells every pixel of a side from the next.
  static constexpr int64_t kLongestSide = 1 << 24;

  int64_t boxes = 0, images = 0, channels = 0;
  int height = 0, width = 0, output_height = 0, output_width = 0;
  float scale = 1, shift = 0, sampling_ratio = 0;
  bool maximum = false;
  Stored index_type = Stored::Int64;
  /// A fourth input says how many of the boxes are no padding.
  bool is_counted = false;

  struct Box {
    RoiSide y, x;
    /// -1 if the batch index is out of range.
    int64_t image;

    OCTAVO_HOST_DEVICE bool is_too_large() const {
      return y.has_too_many_samples() || x.has_too_many_samples();
    }
  };

  OCTAVO_HOST_DEVICE int64_t bins() const { return int64_t{output_height} * output_width; }

  OCTAVO_HOST_DEVICE RoiSide side(float begin, float end, int side_bins, int pixels) const {
    const float start = begin * scale - shift, extent = end * scale - shift - start;
    const float bin = (shift == 0 && extent < 1 ? 1 : extent) / static_cast<float>(side_bins);
    return {start, bin, sampling_ratio > 0 ? sampling_ratio : bin < 0 ? 0 : ceilf(bin), pixels};
  }

  OCTAVO_HOST_DEVICE Box box(const float* corners, const void* batch_indices, int64_t index) const {
    corners += 4 * index;
    return {side(corners[1], corners[3], output_height, height),
            side(corners[0], corners[2], output_width, width),
            wrap_index(load_wide<int64_t>(batch_indices, index_type, index), images)};
  }

  /// Computes one bin of a valid box for kChannels channels from `first` on, which share the work of placing
  /// the samples. `output` is the box's own.
  template <int kChannels>
  OCTAVO_HOST_DEVICE void pool(const float* input, const Box& box, int64_t first, int row, int column,
                               float* output) const {
    const auto down = static_cast<int>(box.y.count), across = static_cast<int>(box.x.count);
    const int64_t samples = int64_t{down} * across, plane = int64_t{height} * width;
    input += (box.image * channels + first) * plane;
    float results[kChannels];
    for (float& result : results) result = maximum && samples > 0 ? -INFINITY : 0;
    for (int i = 0; i < down; ++i) {
      const RoiSide::Taps y = box.y.taps(row, i);
      for (int j = 0; j < across; ++j) {
        const RoiSide::Taps x = box.x.taps(column, j);
        for (int c = 0; c < kChannels; ++c) {
          if (first + c >= channels) continue;
          float corners[4];
          for (int n = 0; n < 4; ++n) {
            corners[n] = y.weight[n / 2] * x.weight[n % 2] *
                         input[c * plane + int64_t{y.at[n / 2]} * width + x.at[n % 2]];
          }
          results[c] =
              maximum
                  ? larger(results[c], larger(larger(larger(corners[0], corners[1]), corners[2]), corners[3]))
                  : results[c] + (corners[0] + corners[1] + corners[2] + corners[3]);
        }
      }
    }
    for (int c = 0; c < kChannels; ++c) {
      if (first + c >= channels) continue;
      output[((first + c) * output_height + row) * output_width + column] =
          maximum || samples == 0 ? results[c] : results[c] / static_cast<float>(samples);
    }
  }

  OCTAVO_HOST_DEVICE static float larger(float a, float b) { return a < b ? b : a; }
};

}  // namespace octavo::ir

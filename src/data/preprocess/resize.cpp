#include "data/preprocess/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "data/preprocess/geometry.h"
#include "data/preprocess/remap.h"

namespace octavo::data {
namespace {

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double box_weight(double x) { return x > -0.5 && x <= 0.5 ? 1 : 0; }
double triangle_weight(double x) { return std::max(1 - std::abs(x), 0.0); }
double lanczos_weight(double x) { return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0; }

double hamming_weight(double x) {
  return std::abs(x) < 1 ? sinc(x) * (0.54 + 0.46 * std::cos(std::numbers::pi * x)) : 0;
}

// Keys' cubic with a = -0.5.
double cubic_weight(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

struct FilterKernel {
  std::string_view name;
  double radius;
  double (*weight)(double);
};

constexpr std::array<FilterKernel, kFilterCount> kFilterKernels{{{"nearest", 0, nullptr},
                                                                 {"lanczos", 3, lanczos_weight},
                                                                 {"bilinear", 1, triangle_weight},
                                                                 {"bicubic", 2, cubic_weight},
                                                                 {"box", 0.5, box_weight},
                                                                 {"hamming", 1, hamming_weight},
                                                                 {"opencv", 0, nullptr}}};

// Sets the weights of the consecutive input rows that make one output row, and returns the first of them.
int64_t find_taps(const FilterKernel& kernel, double centre, double scale, int64_t rows,
                  std::vector<double>& weights) {
  const double stretch = std::max(scale, 1.0), radius = kernel.radius * stretch;
  const int64_t first = std::max<int64_t>(static_cast<int64_t>(std::floor(centre - radius + 0.5)), 0);
  const int64_t end = std::min(static_cast<int64_t>(std::floor(centre + radius + 0.5)), rows);
  weights.clear();
  double total = 0;
  for (int64_t row = first; row < end; ++row) {
    total += weights.emplace_back(kernel.weight((static_cast<double>(row) - centre + 0.5) * (1 / stretch)));
  }
  if (total == 0) return first;
  for (double& weight : weights) weight /= total;
  return first;
}

// Calls visit(y, first, weights) for each row of the result.
template <class Visit>
void each_resized_row(const FilterKernel& kernel, int64_t rows, int64_t height, const Visit& visit) {
  const double scale = static_cast<double>(rows) / static_cast<double>(height);
  std::vector<double> weights{1};
  double nearest = scale / 2;  // A running sum, whose rounding breaks ties as Pillow's does.
  for (int64_t y = 0; y < height; ++y, nearest += scale) {
    const int64_t first =
        kernel.weight && height != rows
            ? find_taps(kernel, (static_cast<double>(y) + 0.5) * scale, scale, rows, weights)
            : std::min(static_cast<int64_t>(nearest), rows - 1);
    visit(y, first, weights);
  }
}

int32_t fixed_weight(double weight) {
  return static_cast<int32_t>(std::lround(weight * (1 << kPillowWeightBits)));
}

// Baseline x86-64 has no vector multiply of 32-bit integers.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void blend_byte_rows(const uint8_t* rows, std::span<const double> weights, int32_t* __restrict sums,
                     uint8_t* __restrict out, int64_t length) {
  std::fill_n(sums, length, 0);
  for (const double weight : weights) {
    const int32_t fixed = fixed_weight(weight);
    for (int64_t i = 0; i < length; ++i) sums[i] += rows[i] * fixed;
    rows += length;
  }
  for (int64_t i = 0; i < length; ++i) out[i] = static_cast<uint8_t>(pillow_level(sums[i]));
}

void add_float_rows(const float* rows, std::span<const double> weights, float* __restrict out,
                    int64_t length) {
  for (const double weight : weights) {
    for (int64_t i = 0; i < length; ++i) out[i] += rows[i] * static_cast<float>(weight);
    rows += length;
  }
}

Image resize_height(const Image& image, int64_t height, const FilterKernel& kernel) {
  const int64_t rows = image.height(), length = image.width() * image.channels();
  if (height == rows) return image;
  Image result(height, image.width(), image.channels(), image.pixels.type());
  std::vector<int32_t> sums(length);
  each_resized_row(kernel, rows, height, [&](int64_t y, int64_t first, std::span<const double> weights) {
    if (image.pixels.type() == DType::UInt8) {
      blend_byte_rows(image.pixels.values<uint8_t>().data() + first * length, weights, sums.data(),
                      &result.pixels.values<uint8_t>()[y * length], length);
    } else {
      add_float_rows(image.pixels.values<float>().data() + first * length, weights,
                     &result.pixels.values<float>()[y * length], length);
    }
  });
  return result;
}

// The two pixels between which one of the result lies, and their weights.
struct Neighbours {
  Neighbours(int64_t index, int64_t size, int64_t source) {
    const auto position = static_cast<float>(
        (static_cast<double>(index) + 0.5) * static_cast<double>(source) / static_cast<double>(size) - 0.5);
    const auto below = static_cast<int64_t>(std::floor(position));
    first = std::clamp<int64_t>(below, 0, source - 1);
    second = std::clamp<int64_t>(below + 1, 0, source - 1);
    share = position - static_cast<float>(below);
    fixed_first = static_cast<int32_t>(std::lrint((1 - share) * kOne));
    fixed_second = static_cast<int32_t>(std::lrint(share * kOne));
  }

  static constexpr float kOne = 1 << 11;
  int64_t first, second;
  float share;
  int32_t fixed_first, fixed_second;
};

template <class T>
Image interpolate(const Image& image, int64_t height, int64_t width) {
  const int64_t channels = image.channels(), length = image.width() * channels;
  Image result(height, width, channels, image.pixels.type());
  std::vector<Neighbours> columns;
  columns.reserve(width);
  for (int64_t x = 0; x < width; ++x) columns.emplace_back(x, width, image.width());
  const T* in = image.pixels.values<T>().data();
  T* out = result.pixels.values<T>().data();
  for (int64_t y = 0; y < height; ++y) {
    const Neighbours rows(y, height, image.height());
    for (const Neighbours& column : columns) {
      for (int64_t c = 0; c < channels; ++c) {
        const auto across = [&](int64_t row) {
          const T left = in[row * length + column.first * channels + c],
                  right = in[row * length + column.second * channels + c];
          if constexpr (std::is_integral_v<T>) {
            return opencv_across(left, right, column.fixed_first, column.fixed_second);
          } else {
            return std::lerp(left, right, column.share);
          }
        };
        if constexpr (std::is_integral_v<T>) {
          *out++ = static_cast<T>(
              opencv_down(across(rows.first), across(rows.second), rows.fixed_first, rows.fixed_second));
        } else {
          *out++ = std::lerp(across(rows.first), across(rows.second), rows.share);
        }
      }
    }
  }
  return result;
}

}  // namespace

std::string_view filter_name(Filter filter) { return kFilterKernels[static_cast<size_t>(filter)].name; }

std::optional<Filter> find_filter(std::string_view name) {
  const auto* found = std::ranges::find(kFilterKernels, name, &FilterKernel::name);
  if (found == kFilterKernels.end()) return std::nullopt;
  return static_cast<Filter>(found - kFilterKernels.begin());
}

Image resize(const Image& image, int64_t height, int64_t width, Filter filter) {
  if (height == image.height() && width == image.width()) return image;
  if (filter == Filter::OpenCv)
    return image.pixels.type() == DType::UInt8 ? interpolate<uint8_t>(image, height, width)
                                               : interpolate<float>(image, height, width);
  const FilterKernel& kernel = kFilterKernels[static_cast<size_t>(filter)];
  if (width == image.width()) return resize_height(image, height, kernel);
  // Whole rows blend in vector registers and neighbouring pixels do not, so the width is resized on its side.
  constexpr Orientation kOnItsSide{.transpose = true};
  const Image narrowed = reorient(resize_height(reorient(image, kOnItsSide), width, kernel), kOnItsSide);
  return resize_height(narrowed, height, kernel);
}

ByteTaps byte_taps(int64_t source, int64_t size, Filter filter) {
  if (filter == Filter::OpenCv) {
    ByteTaps taps{Remap::kWeights + 2};
    for (int64_t i = 0; i < size; ++i) {
      const Neighbours two(i, size, source);
      taps.entries.insert(taps.entries.end(),
                          {static_cast<int32_t>(two.first), static_cast<int32_t>(two.second), two.fixed_first,
                           two.fixed_second});
    }
    return taps;
  }
  const FilterKernel& kernel = kFilterKernels[static_cast<size_t>(filter)];
  const double stretch = std::max(static_cast<double>(source) / static_cast<double>(size), 1.0);
  // find_taps rounds both ends of the filter's reach.
  const int64_t most = std::min(static_cast<int64_t>(2 * kernel.radius * stretch) + 2, source);
  ByteTaps taps{static_cast<int32_t>(Remap::kWeights + most)};
  taps.entries.resize(size * taps.entry_words);
  each_resized_row(kernel, source, size, [&](int64_t y, int64_t first, std::span<const double> weights) {
    int32_t* entry = &taps.entries[y * taps.entry_words];
    entry[Remap::kFirst] = static_cast<int32_t>(first);
    entry[Remap::kLast] = static_cast<int32_t>(first + std::ssize(weights) - 1);
    std::ranges::transform(weights, entry + Remap::kWeights, fixed_weight);
  });
  return taps;
}

}  // namespace octavo::data

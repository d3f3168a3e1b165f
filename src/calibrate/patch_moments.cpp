#include "calibrate/patch_moments.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "base/random.h"
#include "base/vector_clones.h"

namespace octavo::calibrate {
namespace {

constexpr int64_t kLargestBlock = 288;

// So many sums stay in registers while the patches go by.
constexpr int64_t kLanes = 32;

// products += patches^T patches, in the lower triangle. `count` is a multiple of four. Both arrays have
// kLanes spare values at their ends, so that every pass can take whole vectors.
OCTAVO_VECTOR_CLONES void add_outer_products(float* products, const float* patches, int64_t count,
                                             int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t left = 0; left <= i; left += kLanes) {
      float* row = products + i * size + left;
      // The products of all the layers together outgrow every cache.
      if (i + 1 < size) {
        __builtin_prefetch(row + size);
        __builtin_prefetch(row + size + kLanes - 1);
      }
      std::array<float, kLanes> sums;
      std::copy_n(row, kLanes, sums.begin());
      for (int64_t first = 0; first < count; first += 4) {
        const float *a = patches + first * size, *b = a + size, *c = b + size, *d = c + size;
        const float ai = a[i], bi = b[i], ci = c[i], di = d[i];
#pragma GCC unroll 8
        for (int64_t k = 0; k < kLanes; ++k)
          sums[k] += (ai * a[left + k] + bi * b[left + k]) + (ci * c[left + k] + di * d[left + k]);
      }
      const auto last = static_cast<int>(i - left);
      for (int k = 0; k < kLanes; ++k) row[k] = k <= last ? sums[k] : row[k];
    }
  }
}

}  // namespace

PatchMoments::PatchMoments(const ir::ConvGeometry& geometry, int64_t patches_per_sample)
    : patches_per_sample_(patches_per_sample) {
  const int64_t inputs = geometry.group_inputs();
  const int64_t step =
      ceil_div(inputs, ceil_div(inputs, std::max<int64_t>(kLargestBlock / geometry.taps(), 1)));
  for (int64_t group = 0; group < geometry.groups; ++group) {
    for (int64_t first = 0; first < inputs; first += step) {
      const int64_t size = std::min(step, inputs - first) * geometry.taps();
      blocks_.push_back({group * inputs + first, size, std::vector<float>(size * size + kLanes)});
    }
  }
}

void PatchMoments::add(const Rows& rows, const ir::ConvGeometry& geometry) {
  const ir::Window &height = geometry.height, &width = geometry.width;
  const int64_t taps = geometry.taps();
  // A matrix product has one long row of pixels, whatever its batch.
  const int64_t positions =
      geometry.is_matrix_product()
          ? rows.samples * rows.rows_per_sample
          : rows.samples * rows.rows_per_sample / (height.input * width.input) * height.output * width.output;
  const int64_t count = std::min(positions, rows.samples * patches_per_sample_);
  Random random(patches_);
  std::vector<const float*> sources;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = random.integer(i * positions / count, (i + 1) * positions / count - 1);
    const int64_t x = at % width.output, y = at / width.output % height.output,
                  image = at / width.output / height.output;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source_y = height.source(y, tap / width.kernel),
                    source_x = width.source(x, tap % width.kernel);
      const int64_t row = (image * height.input + source_y) * width.input + source_x;
      sources.push_back(source_y < 0 || source_x < 0 ? nullptr : rows.data + row * rows.pitch);
    }
  }
  parallel_for(std::ssize(blocks_), [&](int64_t index) {
    Block& block = blocks_[index];
    const int64_t channels = block.size / taps;
    std::vector<float> patches(round_up(count, 4) * block.size + kLanes);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float* pixel = sources[i * taps + tap];
        for (int64_t c = 0; pixel && c < channels; ++c)
          patches[i * block.size + c * taps + tap] = pixel[block.first_channel + c];
      }
    }
    add_outer_products(block.products.data(), patches.data(), round_up(count, 4), block.size);
  });
  patches_ += count;
}

}  // namespace octavo::calibrate

#include "calibrate/tensor_sample.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "base/vector_clones.h"

namespace octavo::calibrate {
namespace {

OCTAVO_VECTOR_CLONES void widen_to_rows(std::span<float> least, std::span<float> most, const float* data,
                                        int64_t count, int64_t pitch) {
  for (const float* row = data; row < data + count * pitch; row += pitch) {
    for (size_t c = 0; c < least.size(); ++c) {
      least[c] = row[c] < least[c] ? row[c] : least[c];
      most[c] = row[c] > most[c] ? row[c] : most[c];
    }
  }
}

}  // namespace

TensorSample::TensorSample(int64_t channels, int64_t sample_count)
    : sample_count_(sample_count),
      lows_(channels, {INFINITY, INFINITY}),
      highs_(channels, {-INFINITY, -INFINITY}) {}

void TensorSample::add_ends(const float* data, int64_t count, int64_t pitch) {
  const size_t channels = lows_.size();
  std::vector<float> least(channels, INFINITY), most(channels, -INFINITY);
  widen_to_rows(least, most, data, count, pitch);
  for (size_t c = 0; c < channels; ++c) {
    End &low = lows_[c], &high = highs_[c];
    low = {std::min(low.first, least[c]), std::clamp(least[c], low.first, low.second)};
    high = {std::max(high.first, most[c]), std::clamp(most[c], high.second, high.first)};
  }
}

// A tensor with few channels has many pixels, over which a small bias adds up, so it gets more rows.
void TensorSample::draw_rows(const float* data, int64_t count, int64_t pitch) {
  constexpr int64_t kValues = 1 << 17, kFewestRows = 256;
  const int64_t channels = std::ssize(lows_), wanted = std::max(kValues / channels, kFewestRows);
  const int64_t drawn =
      std::min(count, (samples_ + 1) * wanted / sample_count_ - samples_ * wanted / sample_count_);
  Random random(samples_);
  for (int64_t i = 0; i < drawn; ++i) {
    const float* row = data + pitch * random.integer(i * count / drawn, (i + 1) * count / drawn - 1);
    values_.insert(values_.end(), row, row + channels);
  }
}

void TensorSample::add(const Rows& rows) {
  for (int64_t sample = 0; sample < rows.samples; ++sample, ++samples_) {
    const float* data = rows.data + sample * rows.rows_per_sample * rows.pitch;
    add_ends(data, rows.rows_per_sample, rows.pitch);
    draw_rows(data, rows.rows_per_sample, rows.pitch);
  }
}

}  // namespace octavo::calibrate

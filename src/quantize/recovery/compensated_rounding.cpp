#include "quantize/recovery/compensated_rounding.h"

#include <algorithm>
#include <numeric>

#include "tensor/rounding.h"

namespace octavo::quantization {
namespace {

// Overwrites the upper triangle of a positive definite H with U, where H = U D U^T and U has a unit diagonal.
// The error (w - q)^T H (w - q) is then a sum of squares, each involving one more weight than the one before.
void factor_upper(std::vector<double>& h, int64_t n) {
  std::vector<double> column(n);
  for (int64_t last = n - 1; last > 0; --last) {
    const double pivot = h[last * n + last];
    for (int64_t i = 0; i < last; ++i) column[i] = h[i * n + last];
    for (int64_t i = 0; i < last; ++i) {
      const double ratio = h[i * n + last] = pivot > 0 ? column[i] / pivot : 0;
      for (int64_t j = i; j < last; ++j) h[i * n + j] -= ratio * column[j];
    }
  }
}

}  // namespace

CompensatedRounder::CompensatedRounder(const calibrate::PatchMoments::Block& block, int64_t taps,
                                       std::span<const float> factor)
    : size_(block.size), order_(block.size) {
  const auto moment = [&](int64_t i, int64_t j) {
    const double gain =
        double{factor[block.first_channel + i / taps]} * factor[block.first_channel + j / taps];
    return block.products[std::max(i, j) * size_ + std::min(i, j)] * gain;
  };
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater<>(), [&](int64_t i) { return moment(i, i); });

  // Damping keeps the compensation from leaning on correlations that few samples support.
  double damping = 0;
  for (int64_t i = 0; i < size_; ++i) damping += 0.01 * moment(i, i) / static_cast<double>(size_);
  std::vector<double> h(size_ * size_);
  for (int64_t i = 0; i < size_ && std::isfinite(damping); ++i) {
    for (int64_t j = i; j < size_; ++j)
      h[i * size_ + j] = moment(order_[i], order_[j]) + (i == j ? damping : 0);
  }
  factor_upper(h, size_);
  feedback_.assign(h.begin(), h.end());
}

void CompensatedRounder::round(std::span<float> weights, float scale) const {
  std::vector<float> correction(size_);
  for (int64_t i = 0; i < size_; ++i) {
    float& weight = weights[order_[i]];
    const float rounded =
        static_cast<float>(round_and_saturate((weight + correction[i]) / scale, 0, -127, 127)) * scale;
    const float error = weight - rounded;
    weight = rounded;
    const float* row = &feedback_[i * size_];
    for (int64_t j = i + 1; j < size_; ++j) correction[j] += error * row[j];
  }
}

}  // namespace octavo::quantization

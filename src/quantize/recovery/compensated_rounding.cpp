#include "quantize/recovery/compensated_rounding.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/vector_clones.h"
#include "tensor/rounding.h"

namespace octavo::quantization {
namespace {

// Overwrites the upper triangle of a positive definite H with U, where H = U D U^T and U has a unit diagonal.
// The error (w - q)^T H (w - q) is then a sum of squares, each involving one more weight than the one before.
OCTAVO_VECTOR_CLONES void factor_upper(std::vector<double>& h, int64_t n) {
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

// The same weight of several output channels, which share the feedback and so are rounded side by side.
constexpr size_t kLanes = 32;
using Lanes = std::array<float, kLanes>;

OCTAVO_VECTOR_CLONES void round_in_order(std::span<Lanes> weights, const Lanes& scales,
                                         const float* feedback) {
  std::vector<Lanes> errors(weights.size());
  for (size_t i = 0; i < weights.size(); ++i, feedback += weights.size()) {
    Lanes correction{};
    for (size_t j = 0; j < i; ++j) {
      const float share = feedback[j];
#pragma GCC unroll 8
      for (size_t k = 0; k < kLanes; ++k) correction[k] += errors[j][k] * share;
    }
    for (size_t k = 0; k < kLanes; ++k) {
      const float steps = (weights[i][k] + correction[k]) / scales[k];
      const float rounded = static_cast<float>(round_and_saturate(steps, 0, -127, 127)) * scales[k];
      errors[i][k] = weights[i][k] - rounded;
      weights[i][k] = rounded;
    }
  }
}

}  // namespace

CompensatedRounder::CompensatedRounder(const calibrate::PatchMoments::Block& block, int64_t taps,
                                       std::span<const float> factor)
    : size_(block.size), order_(block.size), feedback_(size_ * size_) {
  std::vector<double> gains(size_);
  for (int64_t i = 0; i < size_; ++i) gains[i] = factor[block.first_channel + i / taps];
  const auto moment = [&](int64_t i, int64_t j) {
    return block.products[std::max(i, j) * size_ + std::min(i, j)] * (gains[i] * gains[j]);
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
  for (int64_t i = 0; i < size_; ++i) {
    for (int64_t j = 0; j < i; ++j) feedback_[i * size_ + j] = static_cast<float>(h[j * size_ + i]);
  }
}

void CompensatedRounder::round(float* weights, int64_t pitch, std::span<const float> scales) const {
  std::vector<Lanes> ordered(size_);
  Lanes lane_scales;
  lane_scales.fill(1);
  for (size_t first = 0; first < scales.size(); first += kLanes) {
    const size_t count = std::min(kLanes, scales.size() - first);
    const auto for_each_weight = [&](auto visit) {
      for (size_t k = 0; k < count; ++k) {
        float* row = weights + (first + k) * pitch;
        for (int64_t i = 0; i < size_; ++i) visit(row[order_[i]], ordered[i][k]);
      }
    };
    std::ranges::copy(scales.subspan(first, count), lane_scales.begin());
    for_each_weight([](float weight, float& lane) { lane = weight; });
    round_in_order(ordered, lane_scales, feedback_.data());
    for_each_weight([](float& weight, float lane) { weight = lane; });
  }
}

}  // namespace octavo::quantization

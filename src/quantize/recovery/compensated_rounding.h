#pragma once

#include <span>
#include <vector>

#include "calibrate/patch_moments.h"

namespace octavo::quantization {

/// Rounds a block of weights one at a time, and moves those not yet rounded so as to cancel each one's error
/// at the layer's output, as far as the inputs are correlated. This is GPTQ (Frantar et al., 2022).
class CompensatedRounder {
 public:
  /// `factor` is the smoothing of each input channel of the whole layer.
  CompensatedRounder(const calibrate::PatchMoments::Block& block, int64_t taps,
                     std::span<const float> factor);

  /// Leaves each output channel's weights on the grid of its scale. They lie `pitch` apart.
  void round(float* weights, int64_t pitch, std::span<const float> scales) const;

 private:
  int64_t size_;
  /// The order of rounding: inputs with most energy first, while there is most left to compensate with.
  std::vector<int64_t> order_;
  /// Row i holds what the error in each earlier weight adds to weight i.
  std::vector<float> feedback_;
};

}  // namespace octavo::quantization

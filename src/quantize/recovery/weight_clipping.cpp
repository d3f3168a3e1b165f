#include "quantize/recovery/weight_clipping.h"

#include <algorithm>
#include <cmath>

#include "tensor/rounding.h"

namespace octavo::quantization {

float clipped_scale(std::span<const float> weights, float largest_magnitude) {
  constexpr int kCandidates = 8;
  float best = largest_magnitude / 127, least_error = INFINITY;
  for (int step = 0; step < kCandidates; ++step) {
    const float scale = largest_magnitude / 127 * (1 - 0.03f * static_cast<float>(step));
    float error = 0;
    for (const float weight : weights) {
      const float steps = weight / scale;
      const float miss = steps - nearest_integer(std::clamp(steps, -127.0f, 127.0f));
      error += miss * miss;
    }
    error *= (scale / largest_magnitude) * (scale / largest_magnitude);
    if (error < least_error) {
      least_error = error;
      best = scale;
    }
  }
  return best;
}

}  // namespace octavo::quantization

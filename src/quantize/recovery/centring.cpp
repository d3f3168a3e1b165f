#include "quantize/recovery/centring.h"

namespace octavo::quantization {

std::vector<float> channel_bases(const calibrate::TensorStatistics& statistics, bool padded) {
  const size_t channels = statistics.channels.size();
  double below = 0, above = 0;
  for (size_t c = 0; c < channels; ++c) {
    below += statistics.mean(c) - statistics.channels[c].min;
    above += statistics.channels[c].max - statistics.mean(c);
  }
  const bool rises_from_floor = 3 * below < above;
  std::vector<float> bases(channels);
  for (size_t c = 0; c < channels; ++c) {
    const float least = statistics.channels[c].min;
    if (padded && (least > 0 || statistics.channels[c].max < 0)) continue;
    // An exact zero is a ReLU's floor, and stays exact.
    bases[c] = rises_from_floor || least == 0 ? least : static_cast<float>(statistics.mean(c));
  }
  return bases;
}

}  // namespace octavo::quantization

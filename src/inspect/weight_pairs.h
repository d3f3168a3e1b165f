#pragma once

#include <cstdint>

// On an x86 CPU without VNNI, ONNX Runtime adds each two neighbouring products of bytes in 16 bits, which
// saturate.

namespace octavo::inspection {

/// No input can saturate a pair whose weights add up to no more than this, since 255 * 128 fits.
inline constexpr int kLargestPair = 128;

/// The counts are those of one group. Depthwise kernels widen their bytes first.
inline bool adds_in_pairs(int64_t inputs, int64_t outputs) { return inputs > 1 || outputs > 1; }

/// Calls visit(first, second) with the positions of each pair in a filter that is stored by channel, then
/// tap. The kernels go through all the channels of one tap before the next.
template <class Visit>
void for_each_pair(int64_t inputs, int64_t taps, Visit visit) {
  const auto position = [&](int64_t i) { return i % inputs * taps + i / inputs; };
  for (int64_t i = 0; i + 1 < inputs * taps; i += 2) visit(position(i), position(i + 1));
}

}  // namespace octavo::inspection

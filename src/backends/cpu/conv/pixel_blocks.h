#pragma once

#include <algorithm>

#include "backends/cpu/routines.h"
#include "base/parallel.h"

namespace octavo::cpu {

inline constexpr int64_t kBlockPixels = 32, kBlockChannels = 2 * kChannelGroup;

/// Calls body(block) on all threads, for blocks small enough that their sums fit on the stack.
template <class Body>
void parallel_for_blocks(int64_t pixels, int64_t channels, const Body& body) {
  const int64_t slabs = ceil_div(channels, kBlockChannels);
  parallel_for(ceil_div(pixels, kBlockPixels) * slabs, [&](int64_t task) {
    const int64_t pixel = task / slabs * kBlockPixels, channel = task % slabs * kBlockChannels;
    body(Block{.pitch = kBlockChannels,
               .first_row = pixel,
               .row_count = std::min(kBlockPixels, pixels - pixel),
               .first_channel = channel,
               .channel_count = std::min(kBlockChannels, channels - channel)});
  });
}

}  // namespace octavo::cpu

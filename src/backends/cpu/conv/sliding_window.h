#pragma once

#include <vector>

#include "ir/layer.h"

namespace octavo::cpu {

/// One spatial axis of a convolution, plain or transposed, as a window that moves over a padded copy of the
/// input. A transposed one stops at each input position and gives `stride` outputs there, its phases, each
/// from taps of its own, so it never multiplies the zeros between inputs.
struct SlidingWindow {
  struct Tap {
    /// From the start of the window, in the copy.
    int64_t offset;
    /// In the model's kernel.
    int64_t index;
  };

  /// A plain one can have phases too: it then gives `fold` neighbouring outputs at each stop.
  SlidingWindow(const ir::Window& window, bool transposed, int64_t fold = 1);

  /// The extent of the copy that `count` neighbouring stops read.
  int64_t extent(int64_t count) const { return (count - 1) * step + reach; }
  /// The input position at a position of the copy; outside the input for padding.
  int64_t source(int64_t position) const { return first + position * pick; }
  /// Whether any of them reads that position, which a dilated window may leave out.
  bool reads(int64_t position, int64_t count) const;
  int64_t phase_count() const { return std::ssize(phases); }

  /// Stop s gives output s * phase_count() + phase, if there is one.
  std::vector<std::vector<Tap>> phases;
  int64_t stops = 0;
  int64_t step = 1;
  int64_t reach = 1;
  int64_t first = 0;
  /// Above 1 where the copy leaves out the positions that a lone tap skips.
  int64_t pick = 1;
};

}  // namespace octavo::cpu

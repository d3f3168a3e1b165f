#include "backends/cpu/conv/sliding_window.h"

#include <algorithm>

namespace octavo::cpu {

SlidingWindow::SlidingWindow(const ir::Window& window, bool transposed, int64_t fold)
    : phases(transposed ? window.stride : fold) {
  stops = ceil_div(window.output, phase_count());
  if (!transposed) (window.kernel == 1 && fold == 1 ? pick : step) = fold * window.stride;
  first = INT64_MAX;
  const auto add = [&](int64_t phase, int64_t offset, int64_t tap) {
    phases[phase].push_back({offset, tap});
    first = std::min(first, offset);
  };
  for (int64_t tap = 0; tap < window.kernel; ++tap) {
    const int64_t at = tap * window.dilation - window.pad_begin;
    if (transposed) {
      const int64_t phase = (at % phase_count() + phase_count()) % phase_count();
      add(phase, (phase - at) / window.stride, tap);
    } else {
      for (int64_t phase = 0; phase < fold; ++phase) add(phase, at + phase * window.stride, tap);
    }
  }
  for (std::vector<Tap>& taps : phases) {
    for (Tap& tap : taps) {
      tap.offset -= first;
      reach = std::max(reach, tap.offset + 1);
    }
  }
}

bool SlidingWindow::reads(int64_t position, int64_t count) const {
  const auto passes = [&](const Tap& tap) {
    return position >= tap.offset && position <= tap.offset + (count - 1) * step;
  };
  return std::ranges::any_of(phases,
                             [&](const std::vector<Tap>& taps) { return std::ranges::any_of(taps, passes); });
}

}  // namespace octavo::cpu

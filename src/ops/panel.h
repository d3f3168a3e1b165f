#pragma once

#include <array>
#include <cstdint>

namespace octavo::ops {

/// Products work on panels: a few columns of the right-hand matrix, whose sums fit in registers.
inline constexpr int64_t kPanelWidth = 32;
using PanelRow = std::array<float, kPanelWidth>;

/// The product of a row of `depth` elements and a panel of `depth` rows, summed in order.
inline PanelRow multiply_panel(const float* row, const PanelRow* panel, int64_t depth) {
  PanelRow sums{};
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 32
    for (int64_t j = 0; j < kPanelWidth; ++j) sums[j] += row[k] * panel[k][j];
  }
  return sums;
}

}  // namespace octavo::ops

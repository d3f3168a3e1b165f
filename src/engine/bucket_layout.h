#pragma once

#include <cmath>

#include "compiler/padding/extent.h"
#include "octavo/port.h"
#include "octavo/shape_range.h"

namespace octavo::engine {

/// A range's axes as symbols. Those that have the same position and the same three sizes share one.
compiler::padding::SymbolicInputs symbols_of(std::span<const Port> inputs, const ShapeRange& range);

/// The values of the symbols from `low` to `high`, both included.
struct SymbolBox {
  Shape low, high;

  bool contains(std::span<const int64_t> values) const;
};

struct BoxRule {
  /// How much longer a box's largest shape may take than its smallest.
  double share = 0.1;
  /// How much the product of the symbols may grow within a box, unless it grows by only a few.
  double growth = HUGE_VAL;
};

/// Cuts a range into boxes that keep the rule. Time is taken to grow with the product of the symbols, from
/// `least_ms` to `most_ms`. If that needs more than `most_boxes`, it gives those that hold the most shapes,
/// and so save the most plans. No box holds sizes that round up to different multiples of `cell`, which is a
/// power of two or 0.
std::vector<SymbolBox> cut_into_boxes(const SymbolBox& range, double least_ms, double most_ms,
                                      size_t most_boxes, int64_t cell = 0, BoxRule rule = {});

}  // namespace octavo::engine

#pragma once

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

/// Cuts a range into boxes, in each of which the largest shape takes at most a tenth longer than the
/// smallest. Time is taken to grow with the product of the symbols, from `least_ms` to `most_ms`. If that
/// needs more than `most_boxes`, the largest shapes are left out, since planning adds least to their time.
std::vector<SymbolBox> cut_into_boxes(const SymbolBox& range, double least_ms, double most_ms,
                                      size_t most_boxes);

}  // namespace octavo::engine

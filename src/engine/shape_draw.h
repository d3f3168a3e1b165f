#pragma once

#include <set>

#include "base/random.h"
#include "octavo/port.h"
#include "octavo/shape_range.h"

namespace octavo::engine {

/// Random input shapes from a range. Axes that share a name, or a position and a range, get the same size.
class ShapeDraw {
 public:
  ShapeDraw(std::vector<Port> inputs, ShapeRange range, uint64_t seed)
      : inputs_(std::move(inputs)), range_(std::move(range)), random_(seed) {}

  /// One that has not come before, until few such are left.
  NamedShapes next();

  /// For a model that takes only some sizes, as a detector takes multiples of its stride: later draws are
  /// multiples of a larger divisor of the range's own sizes. False if there is none.
  bool coarsen();

 private:
  NamedShapes any();
  /// The greatest common divisor of the axis's three sizes.
  int64_t divisor_of(const std::string& input, size_t axis) const;

  std::vector<Port> inputs_;
  ShapeRange range_;
  Random random_;
  std::set<NamedShapes> drawn_;
  /// No axis's step is larger.
  int64_t grain_ = 1;
};

}  // namespace octavo::engine

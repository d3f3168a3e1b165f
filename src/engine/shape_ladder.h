#pragma once

#include <set>

#include "octavo/shape_range.h"

namespace octavo::engine {

/// Shapes between a range's min, opt and max, each about half as large again as the one before. A very wide
/// range has longer steps, so that there are about a dozen at most. Two more are the opt and max shapes at
/// the least batch, which many callers use. The model may refuse some of them.
std::set<NamedShapes> shape_ladder(const ShapeRange& range);

}  // namespace octavo::engine

#pragma once

#include <string_view>

#include "octavo/tensor.h"

namespace octavo {

/// The input shapes that an engine accepts, dimension by dimension, and those that it is tuned for.
struct ShapeRange {
  NamedShapes min;
  NamedShapes opt;
  NamedShapes max;
};

/// Reads shapes as trtexec writes them: "input:8x3x224x224,mask:8x197". A name may hold colons, and may be
/// quoted with '. A shape with no name stands for a model's only input.
NamedShapes parse_named_shapes(std::string_view text);

}  // namespace octavo

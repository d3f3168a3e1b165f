#pragma once

#include <span>
#include <string>
#include <string_view>

#include "octavo/shape_range.h"

namespace octavo {

/// No tensor may hold more elements. Every count, and its size in bytes, is then far from overflow.
inline constexpr int64_t kMostElements = int64_t{1} << 40;

/// Whether every dimension is known.
bool is_static(std::span<const int64_t> shape);

/// The product of the dimensions. Refuses a negative dimension, and a product above kMostElements.
int64_t element_count(std::span<const int64_t> shape);

/// Row-major strides, in elements.
Shape strides_of(std::span<const int64_t> shape);

/// Maps an axis in [-rank, rank) to [0, rank), and refuses any other.
int64_t normalise_axis(int64_t axis, int64_t rank);

/// "8x3x224x224", with "?" for a dynamic dimension; "scalar" for rank 0.
std::string format_shape(std::span<const int64_t> shape);

/// The reverse of parse_named_shapes.
std::string format_named_shapes(const NamedShapes& shapes);

}  // namespace octavo

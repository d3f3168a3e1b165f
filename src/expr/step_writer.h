#pragma once

#include "expr/tiles.h"

namespace octavo::expr {

inline constexpr int kNoAxis = 63;

/// The two axes of a region that are cut into tiles, and a tile's extent along each.
struct Tile {
  int row_axis = kNoAxis, column_axis = kNoAxis;
  int64_t rows = 1, columns = 1;
};

/// Gives a program that has its loops the steps that compute the region, and their slots.
void write_steps(const Region& region, const Tile& tile, TileProgram& program);

}  // namespace octavo::expr

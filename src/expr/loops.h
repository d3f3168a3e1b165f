#pragma once

// Changes to a region's loops that leave what it computes as it is.

#include "expr/region.h"

namespace octavo::expr {

/// Cuts those of `axes` in two that an index map divides, where that makes the map linear.
void split_divided_axes(Region& region, Axes axes);

/// The form that back ends plan on: linear maps where splitting gives them, as few axes as joining leaves,
/// and the outer and the inner ones each ordered as they lie in memory, the contiguous one last.
Region with_simple_loops(Region region);

/// Where a condition depends on a very short outer axis, as when a rotary embedding swaps the two of a pair,
/// gives each of its positions stores of their own. It takes simple loops, and gives them.
Region with_choices_unrolled(Region region);

/// Cuts the outer axes wherever a condition on one of them changes, as at the seams of a Concat or the edge
/// of a Pad, so that no piece tests it. There are at most `most_pieces`.
std::vector<Region> split_at_seams(const Region& region, size_t most_pieces);

/// Regions that run one after another, and pass results on through scratch memory.
struct Phases {
  std::vector<Region> regions;
  size_t scratch_bytes = 0;
};

/// For a region with too few rows to fill a device: cuts each row into about `pieces`, which are reduced side
/// by side and then with each other. It takes simple loops, and gives them.
Phases split_reductions(const Region& region, int64_t pieces);

/// Whether each row is short runs that lie between those of the other rows, as the groups of a
/// GroupNormalization do when channels are last. It takes simple loops.
bool has_interleaved_rows(const Region& region);

/// split_reductions for the tile interpreter. What is the same all along a row is computed once, into
/// scratch. Interleaved rows are first reduced for each position of a run, so that every phase goes along
/// memory.
Phases split_reductions_for_tiles(const Region& region, int64_t pieces);

}  // namespace octavo::expr

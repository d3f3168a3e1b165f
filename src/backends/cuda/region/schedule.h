#pragma once

// How a region is shared out among a GPU's threads. This needs no device.
//
// A thread computes a few neighbouring elements at once, its lanes, so that it moves them as vectors. An item
// is one such set of lanes along the inner axes, and a group of threads shares the items of a row. A region
// with no reductions is one long row. Where it loads along one axis and stores along another, a thread has
// lanes along both, which transposes a small square in its registers, and a warp takes a rectangle of those.
// If it loads vectors and can store none, a block takes the rectangle, and turns it in shared memory.

#include <optional>

#include "expr/loops.h"

namespace octavo::cuda {

/// A block's rectangle of items, which it loads from `memory` in one order and computes in the other.
struct SharedTile {
  expr::Memory memory;
  int along_load = 1, along_store = 1;
};

struct Schedule {
  /// Its outer axis counts rows, and its inner one items. It has a store for each lane.
  expr::Region region;
  /// Whether an item is inside the tensors. A rectangle may hang over their edge.
  expr::Expr is_inside = 1;

  /// Whether blocks share the items of the one row. Otherwise they share the rows.
  bool is_map = true;
  int threads = 256;
  /// The threads that share a row, and how far apart they are in the block.
  int group = 256, spacing = 1;
  /// The items of one thread, which it keeps in registers from pass to pass; or 0 if it loops over any
  /// number.
  int rounds = 1;
  std::optional<SharedTile> tile;

  int64_t rows() const { return region.outer[0]; }
  int64_t items() const { return region.inner[0]; }
  /// Those of one block of a map.
  int block_items() const { return tile ? tile->along_load * tile->along_store : threads * rounds; }
  int64_t blocks() const {
    return is_map ? ceil_div(items(), block_items()) : ceil_div(rows(), threads / group);
  }
};

/// For a region with simple loops.
Schedule schedule_region(const expr::Region& region);

/// The tensors that a region loads at some positions only, as it does the inputs of a Concat.
int64_t joined_tensors(const expr::Region& region);

/// Where a region joins tensors, either every thread tests which part it is in, or each part is a kernel.
enum class Seams { Tested, Cut };

/// The kernels that a region takes, one after another: one for each part, unless that has too few rows.
expr::Phases kernel_regions(const expr::Region& region, Seams seams = Seams::Tested);

}  // namespace octavo::cuda

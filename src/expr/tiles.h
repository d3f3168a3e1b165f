#pragma once

// Runs regions on the host. Two of a region's axes are cut into tiles that fit the first cache, and each term
// is one loop over a tile, so memory is crossed once and interpreting costs little. A term that depends on
// only one of the two axes, or on neither, is computed only that often.

#include <array>

#include "expr/region.h"
#include "expr/tile_loops.h"

namespace octavo::expr {

/// The memory of one run.
struct Addresses {
  /// By Memory::id.
  std::span<std::byte* const> tensors;
  /// Where Memory::Kind::Scratch starts.
  std::byte* scratch = nullptr;
};

/// A region with simple loops, as steps on tiles.
struct TileProgram {
  static constexpr int64_t kTileElements = 1024;

  /// Which of a tile's two axes a value varies along. Its elements are dense, row by row.
  enum Span : uint8_t { Scalar = 0, Rows = 1, Columns = 2, Whole = 3 };
  struct Operand {
    int slot = -1;
    Span span = Scalar;

    explicit operator bool() const { return slot >= 0; }
  };

  /// An element is at the sum of its offsets, and of its two positions times their strides.
  struct Access {
    Memory memory;
    Operand base, row_offsets, element_offsets, wanted;
    int64_t row_stride = 0, column_stride = 0;
  };

  struct Step {
    enum class Kind : uint8_t {
      Constant,
      Axis,
      Spread,
      Compute,
      AddScaled,
      Check,
      Load,
      Store,
      Copy,
      /// A RowBlend. Its operands are the weights and the addend.
      Blend,
      Accumulate
    };

    Kind kind = Kind::Compute;
    Opcode op = Opcode::Add;
    Type type = Type::Float;
    Operand result;
    std::array<Operand, 3> operands;
    /// A constant, a factor, or the place of an axis in `loops`.
    int64_t integer = 0;
    float number = 0;
    std::string complaint;
    /// A Copy has both.
    Access from, to;
    /// Whether a Load may give the address of its elements in place of a copy.
    bool may_borrow = false;
  };

  /// Steps that run once, or for each tile along the inner axes.
  struct Segment {
    bool repeats = false;
    std::vector<Step> steps;
  };

  struct Loop {
    int64_t extent = 1, step = 1;
  };

  /// A GPU's interpreter gives each element a thread.
  enum class Tiles { ForTheCache, OfOneElement };
  explicit TileProgram(const Region& region, Tiles tiles = Tiles::ForTheCache);

  /// The tiles along the outer axes, which can run in any order.
  int64_t tile_count() const;
  /// How many of them take about as long as a few steps on that many elements.
  int64_t tiles_for(int64_t elements) const;
  /// For each thread, aligned for any vector.
  size_t thread_bytes() const { return slots * slot_bytes + round_up(slots * sizeof(void*), size_t{64}); }

  /// Runs the tiles from `first` up to `end`. Returns the complaint of a Check that failed, or null.
  const char* run(int64_t first, int64_t end, const Addresses& addresses, std::byte* thread_memory,
                  const TileLoops& vector_loops) const;

  /// The outer axes and then the inner ones, and one of a single position for a tile that lacks an axis.
  std::vector<Loop> loops;
  size_t outer_loops = 0, row_loop = 0, column_loop = 0;
  std::vector<Segment> segments;
  size_t slots = 0, slot_bytes = (kTileElements + kMostLanes) * sizeof(int64_t);
};

/// Programs that run one after another. How they are cut depends on the region alone, and so do the results.
struct TilePlan {
  explicit TilePlan(const Region& region);

  std::vector<TileProgram> programs;
  size_t scratch_bytes = 0;
};

/// Runs a plan with the C library's functions, which define the results. A failed Check is an input error.
void evaluate(const TilePlan& plan, std::span<std::byte* const> tensors);

/// An integer's value at every_position(shape), in row-major order. It may load only from tables.
Shape tabulate(const Expr& integer, const Shape& shape);

}  // namespace octavo::expr

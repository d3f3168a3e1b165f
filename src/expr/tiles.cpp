#include "expr/tiles.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "expr/loops.h"
#include "expr/step_writer.h"
#include "tensor/shape.h"

namespace octavo::expr {
namespace {

using Span = TileProgram::Span;
using Step = TileProgram::Step;
using Kind = Step::Kind;

std::vector<int> axes_by_stride(const Region& region, const Expr& offset) {
  std::vector<int> axes = region.axes();
  std::ranges::reverse(axes);
  std::ranges::stable_sort(axes, {},
                           [&](int id) { return static_cast<uint64_t>(stride_along(offset, id) - 1); });
  return axes;
}

int64_t even_share(int64_t extent, int64_t most, int64_t multiple) {
  return std::min(extent, std::min(most, round_up(ceil_div(extent, ceil_div(extent, most)), multiple)));
}

// Columns run along memory, unless that axis is too short to pay for a loop.
Tile choose_tile(const Region& region) {
  const auto load = heaviest_load(region, region.inner.empty() ? kOuterAxes : kInnerAxes);
  std::vector<int> axes =
      axes_by_stride(region, load && !region.inner.empty() ? (*load)[0] : region.stores[0].offset);
  const auto take = [&](int64_t least) {
    if (axes.empty()) return kNoAxis;
    const auto found =
        std::ranges::max_element(axes, {}, [&](int id) { return std::min(region.extent(id), least); });
    const int id = *found;
    axes.erase(found);
    return id;
  };
  Tile tile;
  const int nearest = axes.empty() ? kNoAxis : axes[0];
  tile.column_axis = take(8);
  if (tile.column_axis == kNoAxis) return tile;
  const int source_axis = load ? axes_by_stride(region, (*load)[0])[0] : nearest;
  const bool transposes = source_axis != tile.column_axis && source_axis != nearest;
  // A small tile would spend its time between the steps.
  const int64_t wanted_rows =
      std::max<int64_t>(TileProgram::kTileElements / 2 / region.extent(tile.column_axis), 4);
  tile.row_axis = transposes ? source_axis : take(wanted_rows);
  if (tile.row_axis == kNoAxis) {
    tile.columns = even_share(region.extent(tile.column_axis), TileProgram::kTileElements, kMostLanes);
    return tile;
  }
  // Both directions must cover whole cache lines when a tile is transposed, or is reduced along its rows.
  const bool is_square =
      transposes || (tile.row_axis >= kFirstInnerAxis && tile.column_axis < kFirstInnerAxis);
  const int64_t least_rows =
      std::min<int64_t>(region.extent(tile.row_axis), is_square || nearest == tile.row_axis ? 16 : 1);
  tile.columns =
      even_share(region.extent(tile.column_axis), TileProgram::kTileElements / least_rows, kMostLanes);
  tile.rows = even_share(region.extent(tile.row_axis), TileProgram::kTileElements / tile.columns, 1);
  return tile;
}

// Such a program holds no tile in its slots, and so can take this many at once.
constexpr int64_t kCopyTiles = 16;

bool is_straight_copy(const TileProgram& program) {
  return program.segments.size() == 1 && std::ranges::all_of(program.segments[0].steps, [](const Step& step) {
           return step.kind == Kind::Copy ? step.from.column_stride == 1 && step.to.column_stride == 1
                                          : step.result.span == Span::Scalar;
         });
}

int64_t steps_of_span(const TileProgram& program, Span span) {
  int64_t count = 0;
  for (const TileProgram::Segment& segment : program.segments)
    count += std::ranges::count(segment.steps, span, [](const Step& step) { return step.result.span; });
  return count;
}

// A sampler works out a few numbers for each row in dozens of steps. With few rows, the time would go between
// the steps, which costs more than tiles that outgrow the first cache.
constexpr int64_t kSamplerRows = 128, kSamplerElements = 4 * TileProgram::kTileElements;

bool is_sampler(const TileProgram& program) {
  constexpr int64_t kLeastSteps = 32;
  return program.row_loop < program.outer_loops &&
         steps_of_span(program, Span::Rows) > std::max(2 * steps_of_span(program, Span::Whole), kLeastSteps);
}

}  // namespace

TileProgram::TileProgram(const Region& region, Tiles tiles) : outer_loops(region.outer.size()) {
  const Tile tile = tiles == Tiles::ForTheCache ? choose_tile(region) : Tile{};
  row_loop = column_loop = region.axes().size();
  for (const int id : region.axes()) {
    if (id == tile.row_axis) row_loop = loops.size();
    if (id == tile.column_axis) column_loop = loops.size();
    loops.push_back({region.extent(id), id == tile.row_axis      ? tile.rows
                                        : id == tile.column_axis ? tile.columns
                                                                 : 1});
  }
  loops.emplace_back();
  write_steps(region, tile, *this);
  if (tile.row_axis == kNoAxis) return;
  Loop& rows = loops[row_loop];
  if (is_straight_copy(*this)) {
    rows.step = even_share(rows.extent, kCopyTiles * tile.rows, 1);
  } else if (tile.rows < kSamplerRows && is_sampler(*this)) {
    rows.step = even_share(rows.extent, std::min(kSamplerRows, kSamplerElements / tile.columns), 1);
    slot_bytes = (kSamplerElements + kMostLanes) * sizeof(int64_t);
  }
}

int64_t TileProgram::tile_count() const {
  int64_t count = 1;
  for (const Loop& loop : std::span(loops).first(outer_loops)) count *= ceil_div(loop.extent, loop.step);
  return count;
}

int64_t TileProgram::tiles_for(int64_t elements) const {
  constexpr int64_t kFewSteps = 16;
  int64_t count = std::max<int64_t>(steps_of_span(*this, Span::Whole) / kFewSteps, 1);
  for (size_t i = 0; i < loops.size(); ++i) count *= i < outer_loops ? loops[i].step : loops[i].extent;
  return ceil_div(elements, count);
}

TilePlan::TilePlan(const Region& region) {
  // Enough for the parts of a dense block's Concat, and to keep the threads of a large machine busy.
  constexpr size_t kMostPieces = 64;
  constexpr int64_t kWantedTiles = 32, kLeastPiece = 1 << 14;
  if (region.stores.empty()) return;
  for (Region& piece : split_at_seams(region, kMostPieces)) {
    piece = with_choices_unrolled(with_simple_loops(std::move(piece)));
    TileProgram whole(piece);
    const bool is_interleaved = has_interleaved_rows(piece);
    const int64_t tiles = is_interleaved ? 1 : whole.tile_count(),
                  pieces = std::min(kWantedTiles, piece.rows() * piece.row_length() / kLeastPiece) / tiles;
    if (!is_interleaved && (piece.inner.empty() || pieces < (tiles == 1 ? 2 : 4))) {
      programs.push_back(std::move(whole));
      continue;
    }
    const Phases phases = split_reductions_for_tiles(piece, std::max<int64_t>(pieces, 1));
    for (const Region& phase : phases.regions) programs.emplace_back(phase);
    scratch_bytes = std::max(scratch_bytes, phases.scratch_bytes);
  }
}

void evaluate(const TilePlan& plan, std::span<std::byte* const> tensors) {
  constexpr int64_t kTaskElements = 1 << 16;
  const auto bytes = [](size_t count) { return std::make_unique_for_overwrite<std::byte[]>(count); };
  const auto scratch = bytes(plan.scratch_bytes);
  for (const TileProgram& program : plan.programs) {
    const int64_t tiles = program.tile_count(), share = program.tiles_for(kTaskElements);
    parallel_for(ceil_div(tiles, share), [&](int64_t task) {
      if (const char* complaint =
              program.run(task * share, std::min(tiles, (task + 1) * share), {tensors, scratch.get()},
                          bytes(program.thread_bytes()).get(), {}))
        fail_input("{}", complaint);
    });
  }
}

Shape tabulate(const Expr& integer, const Shape& shape) {
  Shape values(element_count(shape));
  const Store store{{.type = DType::Int64}, flatten(every_position(shape), shape), integer};
  evaluate(TilePlan({shape, {}, {store}}), std::array{reinterpret_cast<std::byte*>(values.data())});
  return values;
}

}  // namespace octavo::expr

#include "expr/tiles.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "expr/loops.h"
#include "tensor/shape.h"

namespace octavo::expr {
namespace {

using Operand = TileProgram::Operand;
using Span = TileProgram::Span;
using Step = TileProgram::Step;
using Kind = Step::Kind;

constexpr int kNoAxis = 63;

struct Tile {
  int row_axis = kNoAxis, column_axis = kNoAxis;
  int64_t rows = 1, columns = 1;
};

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

// Writes the steps with a slot for each value. reuse_slots() then lets values share them.
class StepWriter {
 public:
  StepWriter(const Region& region, const Tile& tile, TileProgram& program)
      : region_(region), tile_(tile), program_(program), axes_(region.axes()) {
    for (size_t i = program.outer_loops; i < program.loops.size(); ++i)
      repeats_ = repeats_ || program.loops[i].step < program.loops[i].extent;
  }

  void write() && {
    for (const std::vector<Expr>& pass : reduction_passes(region_)) {
      begin_pass();
      for (const Expr& reduction : pass) accumulate(reduction);
    }
    begin_pass();
    // All values come first, because a store may overwrite what another one loads.
    std::vector<Step> stores;
    stores.reserve(region_.stores.size());
    for (const Store& store : region_.stores) stores.push_back(store_step(store));
    for (size_t i = 0; i < stores.size(); ++i)
      steps_for(region_.stores[i].offset->axes).push_back(std::move(stores[i]));
    std::erase_if(program_.segments, [](const auto& segment) { return segment.steps.empty(); });
  }

 private:
  void begin_pass() {
    program_.segments.insert(program_.segments.end(), {{false}, {true}});
    std::erase_if(known_, [&](const auto& entry) { return is_in_loop(entry.first.first); });
  }

  bool is_in_loop(Axes axes) const { return repeats_ && (axes & kInnerAxes) != 0; }
  std::vector<Step>& steps_for(Axes axes) {
    return program_.segments.end()[is_in_loop(axes) ? -1 : -2].steps;
  }

  Span span_of(Axes axes) const {
    return Span((axes & only_axis(tile_.row_axis) ? Span::Rows : 0) |
                (axes & only_axis(tile_.column_axis) ? Span::Columns : 0));
  }

  Operand add(Axes axes, Step step) {
    const Operand result = step.result = {static_cast<int>(program_.slots++), span_of(axes)};
    steps_for(axes).push_back(std::move(step));
    return result;
  }

  // The term with an element for each position of `axes` in the tile.
  Operand spread(const Expr& term, Axes axes) {
    if (span_of(axes) == span_of(term->axes)) axes = term->axes;
    const std::pair key(axes | term->axes, term->hash);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    const Operand made =
        add(key.first, key.first == term->axes
                           ? step_for(term)
                           : Step{.kind = Kind::Spread, .type = term->type, .operands = {value(term)}});
    return known_[key] = made;
  }

  Operand value(const Expr& term) { return spread(term, term->axes); }

  // Steps take scalars as they are.
  Operand operand(const Expr& term, Axes axes) {
    return span_of(term->axes) == Span::Scalar ? value(term) : spread(term, axes);
  }

  // Loops on floats can repeat a row or a column as they go, which pays unless a row is only a few lanes.
  bool repeats_operands(const Expr& term) const {
    return term->type == Type::Float && term->op != Opcode::ToFloat && tile_.columns >= kMostLanes / 2;
  }

  Step step_for(const Expr& term) {
    switch (term->op) {
      case Opcode::Constant:
        return {.kind = Kind::Constant, .type = term->type, .integer = term->integer, .number = term->number};
      case Opcode::Axis:
        return {.kind = Kind::Axis, .integer = std::ranges::find(axes_, term->integer) - axes_.begin()};
      case Opcode::Sum:
        return sum_step(term);
      case Opcode::Load:
        return {.kind = Kind::Load,
                .type = term->type,
                .from = access(term->memory, term[0], term[1], term->axes),
                .may_borrow = term->memory.kind != Memory::Kind::Table &&
                              std::ranges::count(region_.stores, term, &Store::value) == 0};
      default:
        if (auto blend = blend_step(term)) return *blend;
        Step step{term->op == Opcode::Check ? Kind::Check : Kind::Compute, term->op, term->type};
        for (size_t i = 0; i < step.operands.size(); ++i) {
          const Expr& source = term[std::min(i, term->operands.size() - 1)];
          step.operands[i] = repeats_operands(term) ? value(source) : operand(source, term->axes);
        }
        step.complaint = term->text;
        return step;
    }
  }

  // Rows that are gathered only to be weighted need no copy.
  std::optional<Step> blend_step(const Expr& term) {
    if (term->type != Type::Float || (term->op != Opcode::Mul && term->op != Opcode::Fma))
      return std::nullopt;
    const size_t place = term[0]->op == Opcode::Load && span_of(term[0]->axes) == Span::Whole ? 0 : 1;
    const Expr &rows = term[place], &weight = term[1 - place];
    if (rows->op != Opcode::Load || rows->memory.type != DType::Float32 ||
        rows->memory.kind == Memory::Kind::Table || span_of(rows->axes) != Span::Whole ||
        span_of(weight->axes) != Span::Rows)
      return std::nullopt;
    Step step{.kind = Kind::Blend, .from = access(rows->memory, rows[0], rows[1], rows->axes)};
    if (!step.from.row_offsets || step.from.element_offsets || step.from.wanted ||
        step.from.column_stride != 1)
      return std::nullopt;
    step.operands[0] = value(weight);
    if (term->op == Opcode::Fma) step.operands[1] = spread(term[2], term->axes);
    return step;
  }

  // The term that varies most is added last.
  Step sum_step(const Expr& sum) {
    Linear rest(sum);
    const auto last = std::ranges::max_element(rest.terms, {}, [&](const Expr& term) {
      return std::pair(span_of(term->axes), is_in_loop(term->axes));
    });
    const Expr& term = *last;
    const int64_t factor = std::exchange(rest.factors[last - rest.terms.begin()], 0);
    const Operand others = operand(weighted_sum(rest.terms, rest.factors, rest.constant), sum->axes);
    return {.kind = Kind::AddScaled, .operands = {others, operand(term, sum->axes)}, .integer = factor};
  }

  TileProgram::Access access(const Memory& memory, const Expr& offset, const Expr& wanted, Axes axes) {
    TileProgram::Access access{memory};
    const Linear linear(offset);
    std::array<Expr, 3> parts{linear.constant, 0, 0};
    for (size_t i = 0; i < linear.terms.size(); ++i) {
      const Span span = span_of(linear.terms[i]->axes);
      if (linear.terms[i]->op == Opcode::Axis && span != Span::Scalar) {
        (span == Span::Rows ? access.row_stride : access.column_stride) = linear.factors[i];
      } else {
        Expr& part = parts[std::min(span, Span::Columns)];
        part = part + linear.terms[i] * linear.factors[i];
      }
    }
    access.base = value(parts[0]);
    if (!parts[1].is(0)) access.row_offsets = spread(parts[1], axes & only_axis(tile_.row_axis));
    if (!parts[2].is(0))
      access.element_offsets = spread(parts[2], parts[2]->axes | only_axis(tile_.column_axis));
    if (!wanted.is(1)) access.wanted = value(wanted);
    return access;
  }

  Step store_step(const Store& store) {
    const Expr& source = store.value;
    const Axes axes = store.offset->axes;
    Step step{.kind = Kind::Store, .type = source->type, .result = {-1, span_of(axes)}};
    step.to = access(store.memory, store.offset, 1, axes);
    if (region_.stores.size() == 1 && source->op == Opcode::Load &&
        source->memory.type == store.memory.type) {
      step.kind = Kind::Copy;
      step.from = access(source->memory, source[0], source[1], axes);
    } else {
      step.operands[0] = spread(source, axes);
    }
    return step;
  }

  // The total starts as a spread constant, and has a slot that nothing else may stand for.
  void accumulate(const Expr& reduction) {
    const Operand identity = value(identity_of(reduction->reducer, reduction->type));
    const Operand total =
        add(reduction->axes, {.kind = Kind::Spread, .type = reduction->type, .operands = {identity}});
    const Axes inner_tile_axes = kInnerAxes & (only_axis(tile_.row_axis) | only_axis(tile_.column_axis));
    const Operand terms = spread(reduction[0], reduction[0]->axes | inner_tile_axes);
    steps_for(kInnerAxes)
        .push_back({Kind::Accumulate, reduction->reducer, reduction->type, total, {terms, total}});
    known_[{reduction->axes, reduction->hash}] = total;
  }

  const Region& region_;
  const Tile& tile_;
  TileProgram& program_;
  std::vector<int> axes_;
  bool repeats_ = false;
  std::map<std::pair<Axes, uint64_t>, Operand> known_;
};

template <class Visit>
void for_each_operand(Step& step, const Visit& visit) {
  const auto if_set = [&](Operand& operand) {
    if (operand) visit(operand);
  };
  std::ranges::for_each(step.operands, if_set);
  for (TileProgram::Access* access : {&step.from, &step.to}) {
    for (Operand* operand : {&access->base, &access->row_offsets, &access->element_offsets, &access->wanted})
      if_set(*operand);
  }
}

// Few slots keep a tile's values in the cache. One that a loop reads from outside lives until the loop ends.
void reuse_slots(TileProgram& program) {
  std::vector<size_t> last_use(program.slots), born(program.slots);
  size_t now = 0;
  for (TileProgram::Segment& segment : program.segments) {
    const size_t first = now, last = now + segment.steps.size() - 1;
    for (Step& step : segment.steps) {
      for_each_operand(step, [&](Operand& used) {
        last_use[used.slot] = segment.repeats && born[used.slot] < first ? last : now;
      });
      if (step.result && step.kind != Kind::Accumulate)
        last_use[step.result.slot] = born[step.result.slot] = now;
      ++now;
    }
  }
  std::vector<std::vector<int>> freed_after(now);
  std::vector<int> places(std::exchange(program.slots, 0)), free;
  now = 0;
  for (TileProgram::Segment& segment : program.segments) {
    for (Step& step : segment.steps) {
      if (step.result && step.kind != Kind::Accumulate) {
        if (free.empty()) free.push_back(static_cast<int>(program.slots++));
        freed_after[last_use[step.result.slot]].push_back(places[step.result.slot] = free.back());
        free.pop_back();
      }
      if (step.result) step.result.slot = places[step.result.slot];
      for_each_operand(step, [&](Operand& used) { used.slot = places[used.slot]; });
      std::ranges::copy(freed_after[now++], std::back_inserter(free));
    }
  }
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
  StepWriter(region, tile, *this).write();
  reuse_slots(*this);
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

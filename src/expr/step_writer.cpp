#include "expr/step_writer.h"

#include <algorithm>
#include <map>

namespace octavo::expr {
namespace {

using Operand = TileProgram::Operand;
using Span = TileProgram::Span;
using Step = TileProgram::Step;
using Kind = Step::Kind;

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

}  // namespace

void write_steps(const Region& region, const Tile& tile, TileProgram& program) {
  StepWriter(region, tile, program).write();
  reuse_slots(program);
}

}  // namespace octavo::expr

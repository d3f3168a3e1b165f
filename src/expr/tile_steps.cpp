// What each step of a TileProgram does to a tile.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "expr/tile_access.h"
#include "tensor/dtype.h"

namespace octavo::expr {
namespace {

template <Opcode kOp, class T>
T combined(T a, T b) {
  if constexpr (std::is_integral_v<T>) return compute(kOp, a, b, b);
  // Without branches, which would keep the loops from being vectorised.
  if constexpr (kOp == Opcode::Max) return (a > b) | std::isnan(a) ? a : b;
  if constexpr (kOp == Opcode::Min) return (a < b) | std::isnan(a) ? a : b;
  return kOp == Opcode::Add ? a + b : a * b;
}

// Four floats, the vector that every CPU has. The compiler makes no vectors of Min and Max by itself.
using Quad = float __attribute__((vector_size(16)));

template <Opcode kOp>
Quad combined(Quad a, Quad b) {
  if constexpr (kOp == Opcode::Max) return (a > b) | (a != a) ? a : b;
  if constexpr (kOp == Opcode::Min) return (a < b) | (a != a) ? a : b;
  return kOp == Opcode::Add ? a + b : a * b;
}

template <Opcode kOp, class T>
T reduce_run(const T* terms, int64_t count) {
  T total = terms[0];
  int64_t done = 1;
  if constexpr (std::is_same_v<T, float>) {
    if (count >= 8) {
      const auto quad = [terms](int64_t at) {
        Quad four;
        std::memcpy(&four, terms + at, sizeof four);
        return four;
      };
      Quad even = quad(0), odd = quad(4);
      for (done = 8; done + 8 <= count; done += 8)
        even = combined<kOp>(even, quad(done)), odd = combined<kOp>(odd, quad(done + 4));
      even = combined<kOp>(even, odd);
      even = combined<kOp>(even, __builtin_shufflevector(even, even, 2, 3, 0, 1));
      total = combined<kOp>(even, __builtin_shufflevector(even, even, 1, 0, 3, 2))[0];
    }
  }
  for (; done < count; ++done) total = combined<kOp>(total, terms[done]);
  return total;
}

class TileRunner : TileAccess {
 public:
  TileRunner(const TileProgram& program, const Addresses& addresses, std::byte* memory,
             const TileLoops& loops)
      : TileAccess(program, addresses, memory, loops) {}

  const char* run(int64_t first, int64_t end) {
    const size_t outer = program_.outer_loops;
    int64_t rest = first;
    for (size_t i = outer; i-- > 0;) {
      const auto [extent, step] = program_.loops[i];
      position_[i] = rest % ceil_div(extent, step) * step;
      rest /= ceil_div(extent, step);
    }
    for (int64_t tile = first; tile < end; ++tile, advance(0, outer)) {
      for (const TileProgram::Segment& segment : program_.segments) {
        do {
          rows_ = length(program_.row_loop), columns_ = length(program_.column_loop);
          for (const Step& step : segment.steps) run(step);
        } while (segment.repeats && advance(outer, program_.loops.size()));
      }
    }
    return complaint_;
  }

 private:
  // Returns false once the loops have come round to their start.
  bool advance(size_t first_loop, size_t end_loop) {
    for (size_t i = end_loop; i-- > first_loop;) {
      position_[i] += program_.loops[i].step;
      if (position_[i] < program_.loops[i].extent) return true;
      position_[i] = 0;
    }
    return false;
  }

  int64_t length(size_t loop) const {
    return std::min(program_.loops[loop].step, program_.loops[loop].extent - position_[loop]);
  }
  void run(const Step& step) {
    const bool is_float = step.type == Type::Float;
    switch (step.kind) {
      case Step::Kind::Constant:
        values_[step.result.slot] = is_float ? static_cast<const void*>(&step.number) : &step.integer;
        return;
      case Step::Kind::Axis: {
        auto* result = write<int64_t>(step.result);
        for (int64_t i = 0, count = size(step.result.span); i < count; ++i)
          result[i] = position_[step.integer] + i;
        return;
      }
      case Step::Kind::AddScaled:
        if (compute_on_vectors(step, Opcode::Sum)) return;
        return map_integers(step, [factor = step.integer](int64_t a, int64_t b, int64_t) {
          return wrapping_sum(a, wrapping_product(b, factor));
        });
      case Step::Kind::Check:
        return check(step);
      case Step::Kind::Blend:
        return blend(step);
      case Step::Kind::Store:
        return dispatch_any(step.to.memory.type, [&]<class T>(T) { store<T>(step); });
      case Step::Kind::Copy:
        return dispatch_any(step.to.memory.type, [&]<class T>(T) { copy<T>(step); });
      case Step::Kind::Load:
        return dispatch_any(step.from.memory.type, [&]<class T>(T) { load<T>(step); });
      case Step::Kind::Spread:
        return is_float ? spread<float>(step) : spread<int64_t>(step);
      case Step::Kind::Compute:
        return is_float ? compute_float(step) : compute_integer(step);
      case Step::Kind::Accumulate:
        return is_float ? accumulate<float>(step) : accumulate<int64_t>(step);
    }
  }

  Grid<const float> grid_of(Operand operand) const {
    return {read<float>(operand), operand.span & Span::Rows ? columns(operand.span) : 0,
            operand.span & Span::Columns ? 1 : 0};
  }

  template <class T>
  void spread(const Step& step) {
    const Operand source = step.operands[0];
    const int64_t width = columns(step.result.span);
    T* to = write<T>(step.result);
    if constexpr (std::is_same_v<T, float>) {
      if (move_on_vectors(grid_of(source), Grid<float>{to, width}, rows(step.result.span), width)) return;
    }
    for (int64_t row = 0; row < rows(step.result.span); ++row, to += width) {
      const T* from = read_row<T>(source, row);
      source.span& Span::Columns ? std::copy_n(from, width, to) : std::fill_n(to, width, T{*from});
    }
  }

  template <class Function>
  void map_integers(const Step& step, Function function) {
    const auto& [first, second, third] = step.operands;
    const int64_t *a = read<int64_t>(first), *b = read<int64_t>(second),
                  *c = third ? read<int64_t>(third) : b;
    const int64_t a_step = first.span != Span::Scalar, b_step = second.span != Span::Scalar,
                  c_step = third.span != Span::Scalar;
    auto* result = write<int64_t>(step.result);
    for (int64_t i = 0, count = size(step.result.span); i < count; ++i)
      result[i] = function(a[i * a_step], b[i * b_step], c[i * c_step]);
  }

  bool compute_on_vectors(const Step& step, Opcode op) {
    if (!loops_.compute_integers || step.result.span == Span::Scalar) return false;
    const auto run_of = [&](Operand x) {
      return IntegerStep::Run{values_[(x ? x : step.operands[0]).slot], x.span == Span::Scalar};
    };
    const auto& [a, b, c] = step.operands;
    return loops_.compute_integers({op,
                                    {run_of(a), run_of(b), run_of(c)},
                                    step.integer,
                                    write<std::byte>(step.result),
                                    size(step.result.span)});
  }

  void check(const Step& step) {
    const int64_t* is_valid = read<int64_t>(step.operands[1]);
    // Only 0 is not negative with either sign. Every CPU has vectors for this, but not for comparing.
    uint64_t signs = ~uint64_t{0};
    for (int64_t i = 0, count = size(step.operands[1].span); i < count; ++i)
      signs &= static_cast<uint64_t>(is_valid[i]) | -static_cast<uint64_t>(is_valid[i]);
    if (signs >> 63 == 0) complaint_ = step.complaint.c_str();
    const int64_t *values = read<int64_t>(step.operands[0]), count = size(step.result.span);
    auto* result = write<int64_t>(step.result);
    step.operands[0].span == Span::Scalar ? std::fill_n(result, count, *values)
                                          : std::copy_n(values, count, result);
  }

  void compute_integer(const Step& step) {
    if (compute_on_vectors(step, step.op)) return;
    switch (step.op) {
#define OCTAVO_CASE(name, meaning) \
  case Opcode::name:               \
    return map_integers(step, [](int64_t a, int64_t b, int64_t c) { return compute(Opcode::name, a, b, c); });
      OCTAVO_INTEGER_OPCODES(OCTAVO_CASE)
#undef OCTAVO_CASE
      default:
        std::transform(read<float>(step.operands[0]), read<float>(step.operands[0]) + size(step.result.span),
                       write<int64_t>(step.result), [](float a) { return truncated(a); });
    }
  }

  void compute_float(const Step& step) {
    const int64_t count = size(step.result.span);
    if (step.op == Opcode::ToFloat) {
      if (compute_on_vectors(step, step.op)) return;
      return gather_rows<1, float, int64_t>({read<int64_t>(step.operands[0])}, {write<float>(step.result)}, 1,
                                            count);
    }
    const auto& [a, b, c] = step.operands;
    const auto repeats = [&](Operand x) { return x.span != step.result.span && x.span != Span::Scalar; };
    if (repeats(a) || repeats(b) || repeats(c))
      return loops_.compute_floats(
          {step.op, {grid_of(a), grid_of(b), grid_of(c)}, write<float>(step.result), rows_, columns_});
    const auto line = [&](Operand x) { return Grid<const float>{read<float>(x), 0, x.span != Span::Scalar}; };
    loops_.compute_floats({step.op, {line(a), line(b), line(c)}, write<float>(step.result), 1, count});
  }

  // Most of a long run goes as four rows, which the vector loops take together.
  template <Opcode kOp, class T>
  T reduce_all(const T* terms, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      constexpr int64_t kRows = 4;
      const int64_t width = count / kRows, done = kRows * width;
      std::array<float, kRows + kRows> parts;
      parts.fill(kOp == Opcode::Max ? -INFINITY : -0.0f);
      if (width >= kMostLanes && loops_.reduce_rows &&
          loops_.reduce_rows(kOp, terms, kRows, width, parts.data())) {
        std::copy(terms + done, terms + count, parts.begin() + kRows);
        return reduce_run<kOp>(parts.data(), std::ssize(parts));
      }
    }
    return reduce_run<kOp>(terms, count);
  }

  template <Opcode kOp, class T>
  void accumulate_with(const Step& step) {
    const Span span = step.operands[0].span, kept = step.result.span;
    const int64_t width = columns(span);
    const T* __restrict terms = read<T>(step.operands[0]);
    T* __restrict totals = write<T>(step.result);
    if (kept == Span::Scalar) {
      *totals = combined<kOp>(*totals, reduce_all<kOp>(terms, size(span)));
      return;
    }
    if constexpr (std::is_same_v<T, float>) {
      const auto on_vectors = kept == Span::Rows ? loops_.reduce_rows : loops_.reduce_columns;
      if (kept != Span::Whole && on_vectors && on_vectors(kOp, terms, rows(span), width, totals)) return;
    }
    for (int64_t row = 0; row < rows(span);
         ++row, terms += width, totals += kept & Span::Rows ? columns(kept) : 0) {
      if (kept & Span::Columns) {
        for (int64_t i = 0; i < width; ++i) totals[i] = combined<kOp>(totals[i], terms[i]);
      } else {
        *totals = combined<kOp>(*totals, reduce_run<kOp>(terms, width));
      }
    }
  }

  template <class T>
  void accumulate(const Step& step) {
    if (step.op == Opcode::Add) return accumulate_with<Opcode::Add, T>(step);
    if (step.op == Opcode::Mul) return accumulate_with<Opcode::Mul, T>(step);
    step.op == Opcode::Min ? accumulate_with<Opcode::Min, T>(step) : accumulate_with<Opcode::Max, T>(step);
  }

  const char* complaint_ = nullptr;
};

}  // namespace

void compute_floats_plainly(const FloatStep& step) {
  const auto each = [&](auto function) {
    for (int64_t row = 0; row < step.rows; ++row) {
      const auto at = [&](int operand, int64_t i) {
        const Grid<const float>& grid = step.operands[operand];
        return grid.first[row * grid.row_step + i * grid.column_step];
      };
      float* result = step.result + row * step.columns;
      for (int64_t i = 0; i < step.columns; ++i) result[i] = function(at(0, i), at(1, i), at(2, i));
    }
  };
  switch (step.op) {
#define OCTAVO_CASE(name, meaning) \
  case Opcode::name:               \
    return each([](float a, float b, float c) { return compute(Opcode::name, a, b, c); });
    OCTAVO_FLOAT_OPCODES(OCTAVO_CASE)
#undef OCTAVO_CASE
    default:
      return;
  }
}

void blend_rows_plainly(const RowBlend& blend) {
  for (int64_t row = 0, at = 0; row < blend.rows; ++row) {
    const float *source = blend.source + (blend.start + row * blend.row_step + blend.offsets[row]),
                weight = blend.weights[row];
    for (int64_t i = 0; i < blend.columns; ++i, ++at)
      blend.result[at] = blend.addend ? std::fma(weight, source[i], blend.addend[at]) : weight * source[i];
  }
}

const char* TileProgram::run(int64_t first, int64_t end, const Addresses& addresses, std::byte* thread_memory,
                             const TileLoops& vector_loops) const {
  return TileRunner(*this, addresses, thread_memory, vector_loops).run(first, end);
}

}  // namespace octavo::expr

// What each step of a TileProgram does to a tile.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "expr/tile_moves.h"
#include "expr/tiles.h"
#include "tensor/dtype.h"

namespace octavo::expr {
namespace {

using Operand = TileProgram::Operand;
using Span = TileProgram::Span;
using Step = TileProgram::Step;

// How an element of type T is held while it is computed on.
template <class T>
using Held = std::conditional_t<std::is_integral_v<T> && (sizeof(T) > 2), int64_t, float>;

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

class TileRunner {
 public:
  TileRunner(const TileProgram& program, const Addresses& addresses, std::byte* memory,
             const TileLoops& loops)
      : program_(program),
        addresses_(addresses),
        loops_(loops),
        buffers_(memory),
        values_(reinterpret_cast<const void**>(memory + program.slots * TileProgram::kSlotBytes)) {}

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
  // Where the elements of one row of a tile lie.
  struct Line {
    int64_t start, step;
    const int64_t *offsets = nullptr, *wanted = nullptr;
    bool is_wanted = true;

    bool is_regular() const { return !offsets && !wanted; }
    bool has(int64_t i) const { return !wanted || wanted[i] != 0; }
    int64_t at(int64_t i) const { return start + i * step + (offsets ? offsets[i] : 0); }
  };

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
  int64_t rows(Span span) const { return span & Span::Rows ? rows_ : 1; }
  int64_t columns(Span span) const { return span & Span::Columns ? columns_ : 1; }
  int64_t size(Span span) const { return rows(span) * columns(span); }

  template <class T>
  const T* read(Operand operand) const {
    return static_cast<const T*>(values_[operand.slot]);
  }
  template <class T>
  const T* read_row(Operand operand, int64_t row) const {
    return read<T>(operand) + (operand.span & Span::Rows ? row * columns(operand.span) : 0);
  }
  template <class T>
  T* write(Operand result) {
    T* buffer = reinterpret_cast<T*>(buffers_ + result.slot * TileProgram::kSlotBytes);
    values_[result.slot] = buffer;
    return buffer;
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
        return map_integers(step, [factor = step.integer](int64_t a, int64_t b, int64_t) {
          return wrapping_sum(a, wrapping_product(b, factor));
        });
      case Step::Kind::Check:
        return map_integers(step, [&](int64_t value, int64_t is_valid, int64_t) {
          if (!is_valid) complaint_ = step.complaint.c_str();
          return value;
        });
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

  void compute_integer(const Step& step) {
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
    if (step.op == Opcode::ToFloat)
      return gather_rows<1, float, int64_t>({read<int64_t>(step.operands[0])}, {write<float>(step.result)}, 1,
                                            count);
    const auto& [a, b, c] = step.operands;
    const auto repeats = [&](Operand x) { return x.span != step.result.span && x.span != Span::Scalar; };
    const bool is_one_line = !(repeats(a) || repeats(b) || repeats(c));
    const auto grid = [&](Operand x) {
      return is_one_line ? Grid<const float>{read<float>(x), 0, x.span != Span::Scalar} : grid_of(x);
    };
    loops_.compute_floats({step.op,
                           {grid(a), grid(b), grid(c)},
                           write<float>(step.result),
                           is_one_line ? 1 : rows_,
                           is_one_line ? count : columns_});
  }

  template <Opcode kOp, class T>
  void accumulate_with(const Step& step) {
    const Span span = step.operands[0].span, kept = step.result.span;
    const int64_t width = columns(span);
    const T* __restrict terms = read<T>(step.operands[0]);
    T* __restrict totals = write<T>(step.result);
    if (kept == Span::Scalar) {
      *totals = combined<kOp>(*totals, reduce_run<kOp>(terms, size(span)));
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

  template <class T>
  T* elements_of(const Memory& memory) const {
    if (memory.kind == Memory::Kind::Table)
      return const_cast<T*>(reinterpret_cast<const T*>(memory.table.bytes().data()));
    return reinterpret_cast<T*>(memory.kind == Memory::Kind::Scratch ? addresses_.scratch + memory.id
                                                                     : addresses_.tensors[memory.id]);
  }

  Line line_of(const TileProgram::Access& access, int64_t row) const {
    Line line{*read<int64_t>(access.base) + (position_[program_.row_loop] + row) * access.row_stride +
                  position_[program_.column_loop] * access.column_stride,
              access.column_stride};
    if (access.row_offsets) line.start += read<int64_t>(access.row_offsets)[row];
    if (access.element_offsets) line.offsets = read_row<int64_t>(access.element_offsets, row);
    if (!access.wanted) return line;
    const int64_t* wanted = read_row<int64_t>(access.wanted, row);
    if (access.wanted.span & Span::Columns) {
      line.wanted = wanted;
    } else {
      line.is_wanted = *wanted != 0;
    }
    return line;
  }

  // Whether its elements in this tile are evenly spaced, and all wanted.
  bool is_regular(const TileProgram::Access& access) const {
    return !access.row_offsets && !access.element_offsets &&
           (!access.wanted || (access.wanted.span == Span::Scalar && *read<int64_t>(access.wanted) != 0));
  }

  template <class T>
  Grid<T> grid_of(const TileProgram::Access& access) const {
    return {elements_of<T>(access.memory) + line_of(access, 0).start, access.row_stride,
            access.column_stride};
  }

  template <class To, class From>
  bool move_on_vectors(Grid<const From> from, Grid<To> to, int64_t height, int64_t width) const {
    constexpr bool kFromFloats = std::is_same_v<From, float>, kToFloats = std::is_same_v<To, float>;
    if (from.is_dense(height, width) && to.is_dense(height, width)) {
      width *= std::exchange(height, 1);
      from.column_step = to.column_step = 1;
    }
    if constexpr (kFromFloats && kToFloats) {
      return loops_.move_floats && loops_.move_floats(from, to, height, width);
    } else if constexpr (kToFloats && sizeof(From) == 1 && !std::is_same_v<From, bool>) {
      return loops_.load_bytes && loops_.load_bytes({reinterpret_cast<const uint8_t*>(from.first),
                                                     from.row_step, from.column_step},
                                                    to, height, width, std::is_signed_v<From>);
    } else if constexpr (kFromFloats && sizeof(To) == 1 && !std::is_same_v<To, bool>) {
      return loops_.store_bytes &&
             loops_.store_bytes(from, {reinterpret_cast<uint8_t*>(to.first), to.row_step, to.column_step},
                                height, width);
    }
    return false;
  }

  template <class To, class From>
  void move(Grid<const From> from, Grid<To> to, int64_t height, int64_t width) const {
    // The loops go along the target's contiguous axis.
    if (to.column_step != 1 && to.row_step == 1 && height > 1) {
      std::swap(from.row_step, from.column_step), std::swap(to.row_step, to.column_step);
      std::swap(height, width);
    }
    if (!move_on_vectors(from, to, height, width)) move_grid(from, to, height, width);
  }

  template <class To, class From>
  void move_line(const From* from, const Line& source, To* to, const Line& target, int64_t count) const {
    if (source.is_wanted && source.is_regular() && target.is_regular())
      return move<To, From>({from + source.start, 0, source.step}, {to + target.start, 0, target.step}, 1,
                            count);
    for (int64_t i = 0; i < count; ++i)
      to[target.at(i)] = source.is_wanted && source.has(i) ? convert<To>(from[source.at(i)]) : To{};
  }

  // Goes along whichever axis of the tile is evenly spaced.
  template <class T>
  void gather(const TileProgram::Access& access, Held<T>* to, int64_t height, int64_t width) const {
    const T* from = elements_of<T>(access.memory);
    const Line first = line_of(access, 0);
    const bool rows_are_alike =
        !access.row_offsets && !((access.element_offsets.span | access.wanted.span) & Span::Rows);
    if (first.is_regular() && first.step == 1 && !access.wanted) {
      const int64_t* offsets = read<int64_t>(access.row_offsets);
      const auto start = [&](int64_t row) {
        return from + (first.start + row * access.row_stride + (offsets[row] - offsets[0]));
      };
      // The rows may be anywhere, and their misses should overlap.
      for (int64_t row = 0; row < height; ++row)
        __builtin_prefetch(start(row)), __builtin_prefetch(start(row) + width - 1);
      for (int64_t row = 0; row < height; ++row)
        gather_rows<1, Held<T>, T>({start(row)}, {to + row * width}, 1, width);
    } else if (rows_are_alike && !first.is_regular() && height >= 8) {
      std::fill_n(to, height * width, Held<T>{});
      for (int64_t i = 0; i < width; ++i) {
        if (first.is_wanted && first.has(i))
          move_elements<Held<T>, T>({from + first.at(i), 0, access.row_stride}, {to + i, 0, width}, 1,
                                    height);
      }
    } else {
      for (int64_t row = 0; row < height; ++row)
        move_line(from, line_of(access, row), to, {row * width, 1}, width);
    }
  }

  template <class T>
  void load(const Step& step) {
    const Span span = step.result.span;
    const int64_t height = rows(span), width = columns(span);
    Held<T>* to = write<Held<T>>(step.result);
    if (!is_regular(step.from)) return gather<T>(step.from, to, height, width);
    const Grid<const T> from = grid_of<const T>(step.from);
    if (std::is_same_v<T, float> && step.may_borrow && span != Span::Scalar && from.is_dense(height, width)) {
      values_[step.result.slot] = from.first;
    } else {
      move<Held<T>>(from, {to, width, 1}, height, width);
    }
  }

  template <class T>
  void store(const Step& step) {
    const int64_t height = rows(step.result.span), width = columns(step.result.span);
    const Held<T>* from = read<Held<T>>(step.operands[0]);
    if (is_regular(step.to)) return move<T, Held<T>>({from, width, 1}, grid_of<T>(step.to), height, width);
    for (int64_t row = 0; row < height; ++row)
      move_line(from, {row * width, 1}, elements_of<T>(step.to.memory), line_of(step.to, row), width);
  }

  template <class T>
  void copy(const Step& step) {
    const int64_t height = rows(step.result.span), width = columns(step.result.span);
    if (is_regular(step.from) && is_regular(step.to))
      return move(grid_of<const T>(step.from), grid_of<T>(step.to), height, width);
    for (int64_t row = 0; row < height; ++row) {
      move_line(elements_of<T>(step.from.memory), line_of(step.from, row), elements_of<T>(step.to.memory),
                line_of(step.to, row), width);
    }
  }

  const TileProgram& program_;
  const Addresses& addresses_;
  const TileLoops& loops_;
  std::byte* buffers_;
  const void** values_;
  std::array<int64_t, 64> position_{};
  int64_t rows_ = 1, columns_ = 1;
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

const char* TileProgram::run(int64_t first, int64_t end, const Addresses& addresses, std::byte* thread_memory,
                             const TileLoops& vector_loops) const {
  return TileRunner(*this, addresses, thread_memory, vector_loops).run(first, end);
}

}  // namespace octavo::expr

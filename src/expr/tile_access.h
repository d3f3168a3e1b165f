#pragma once

#include <utility>

#include "expr/tile_moves.h"
#include "expr/tile_state.h"

namespace octavo::expr {

/// How an element of type T is held while it is computed on.
template <class T>
using Held = std::conditional_t<std::is_integral_v<T> && (sizeof(T) > 2), int64_t, float>;

/// The steps that read and write tensors.
class TileAccess : protected TileState {
 protected:
  TileAccess(const TileProgram& program, const Addresses& addresses, std::byte* memory,
             const TileLoops& loops)
      : TileState(program, memory, loops), addresses_(addresses) {}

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

  void blend(const Step& step) {
    const TileProgram::Access& from = step.from;
    const int64_t* offsets = read<int64_t>(from.row_offsets);
    const RowBlend work{.source = elements_of<float>(from.memory),
                        .start = line_of(from, 0).start - offsets[0],
                        .row_step = from.row_stride,
                        .offsets = offsets,
                        .weights = read<float>(step.operands[0]),
                        .addend = step.operands[1] ? read<float>(step.operands[1]) : nullptr,
                        .result = write<float>(step.result),
                        .rows = rows_,
                        .columns = columns_};
    loops_.blend_rows(work);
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
    if (source.is_wanted && source.offsets && !source.wanted && target.is_regular()) {
      const int64_t *const offsets = source.offsets, from_step = source.step, to_step = target.step;
      to += target.start;
      for (int64_t i = 0, at = source.start; i < count; ++i, at += from_step, to += to_step)
        *to = convert<To>(from[at + offsets[i]]);
      return;
    }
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

  const Addresses& addresses_;
};

}  // namespace octavo::expr

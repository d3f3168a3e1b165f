#pragma once

#include "expr/tiles.h"

namespace octavo::expr {

/// The tile that a thread is at, and the values of its steps so far.
class TileState {
 protected:
  using Operand = TileProgram::Operand;
  using Span = TileProgram::Span;
  using Step = TileProgram::Step;

  TileState(const TileProgram& program, std::byte* memory, const TileLoops& loops)
      : program_(program),
        loops_(loops),
        buffers_(memory),
        values_(reinterpret_cast<const void**>(memory + program.slots * program.slot_bytes)) {}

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
    T* buffer = reinterpret_cast<T*>(buffers_ + result.slot * program_.slot_bytes);
    values_[result.slot] = buffer;
    return buffer;
  }

  const TileProgram& program_;
  const TileLoops& loops_;
  std::byte* buffers_;
  /// For each slot, its buffer or the memory that it borrows.
  const void** values_;
  std::array<int64_t, 64> position_{};
  int64_t rows_ = 1, columns_ = 1;
};

}  // namespace octavo::expr

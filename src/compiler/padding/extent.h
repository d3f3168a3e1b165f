#pragma once

#include <optional>
#include <span>
#include <vector>

#include "octavo/tensor.h"

namespace octavo::compiler::padding {

/// A size of the inputs that varies, such as the batch or the length. It is at least 1.
struct Symbol {
  int64_t least = 1, most = 1;
};

/// A number times a product of symbols.
struct Size {
  int64_t factor = 1;
  /// Positions in a list of symbols, in order.
  std::vector<size_t> symbols;

  bool is_number() const { return symbols.empty(); }
  bool is(int64_t number) const { return is_number() && factor == number; }
  bool is_symbol() const { return factor == 1 && symbols.size() == 1; }
  int64_t at(std::span<const int64_t> symbol_values) const;

  bool operator==(const Size&) const = default;
};

Size operator*(Size a, const Size& b);
/// Nothing unless `b` divides `a` whatever the symbols are.
std::optional<Size> quotient(Size a, const Size& b);

using SymbolicShape = std::vector<Size>;
Shape shape_at(const SymbolicShape& shape, std::span<const int64_t> symbol_values);

/// A model's inputs, with each axis a number or a symbol.
struct SymbolicInputs {
  std::vector<Symbol> symbols;
  /// In the order of the ports.
  std::vector<SymbolicShape> shapes;

  Shape least() const;
  Shape most() const;
};

/// An axis, as the axes that were merged into it, the outermost first. Each is a symbol or a number other
/// than 1, and no two numbers are neighbours. The order says where the padding lies: [batch, length] has some
/// after each sequence.
using Extent = std::vector<Size>;

Extent extent_of(const Size& size);
Extent merged(std::span<const Extent> axes);
Size product_of(std::span<const Size> sizes);
bool is_padded(const Extent& extent);

/// The axes of a reshape to `shape`. Nothing if it cuts through a symbol, or changes the number of elements.
std::optional<std::vector<Extent>> reshaped(std::span<const Extent> axes, const SymbolicShape& shape);

}  // namespace octavo::compiler::padding

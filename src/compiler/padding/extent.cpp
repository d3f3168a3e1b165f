#include "compiler/padding/extent.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace octavo::compiler::padding {

int64_t Size::at(std::span<const int64_t> symbol_values) const {
  Size value{factor};
  for (const size_t symbol : symbols) value = value * Size{symbol_values[symbol]};
  return value.factor;
}

Size operator*(Size a, const Size& b) {
  if (__builtin_mul_overflow(a.factor, b.factor, &a.factor)) fail_input("a product of sizes overflows");
  if (a.factor == 0) return {0};
  for (const size_t symbol : b.symbols) a.symbols.insert(std::ranges::upper_bound(a.symbols, symbol), symbol);
  return a;
}

std::optional<Size> quotient(Size a, const Size& b) {
  if (b.factor <= 0 || a.factor % b.factor != 0) return std::nullopt;
  a.factor /= b.factor;
  for (const size_t symbol : b.symbols) {
    const auto found = std::ranges::find(a.symbols, symbol);
    if (found == a.symbols.end()) return std::nullopt;
    a.symbols.erase(found);
  }
  return a;
}

Shape shape_at(const SymbolicShape& shape, std::span<const int64_t> symbol_values) {
  Shape sizes;
  sizes.reserve(shape.size());
  for (const Size& size : shape) sizes.push_back(size.at(symbol_values));
  return sizes;
}

Shape SymbolicInputs::least() const {
  Shape values(symbols.size());
  std::ranges::transform(symbols, values.begin(), &Symbol::least);
  return values;
}

Shape SymbolicInputs::most() const {
  Shape values(symbols.size());
  std::ranges::transform(symbols, values.begin(), &Symbol::most);
  return values;
}

Extent extent_of(const Size& size) {
  Extent extent;
  for (const size_t symbol : size.symbols) extent.push_back({1, {symbol}});
  if (size.factor != 1) extent.push_back({size.factor});
  return extent;
}

Extent merged(std::span<const Extent> axes) {
  Extent whole;
  for (const Extent& axis : axes) {
    for (const Size& part : axis) {
      if (part.is_number() && !whole.empty() && whole.back().is_number()) {
        whole.back() = whole.back() * part;
      } else {
        whole.push_back(part);
      }
    }
  }
  return whole;
}

Size product_of(std::span<const Size> sizes) {
  Size product;
  for (const Size& size : sizes) product = product * size;
  return product;
}

bool is_padded(const Extent& extent) { return !std::ranges::all_of(extent, &Size::is_number); }

std::optional<std::vector<Extent>> reshaped(std::span<const Extent> axes, const SymbolicShape& shape) {
  Extent parts = merged(axes);
  auto next = parts.begin();
  std::vector<Extent> result;
  for (Size wanted : shape) {
    Extent& axis = result.emplace_back();
    while (!wanted.is(1)) {
      if (next == parts.end()) return std::nullopt;
      if (const auto rest = quotient(wanted, *next)) {
        axis.push_back(*next++);
        wanted = *rest;
      } else if (const auto remainder = quotient(*next, wanted)) {
        axis.push_back(std::exchange(wanted, {}));
        *next = *remainder;
      } else {
        return std::nullopt;
      }
    }
  }
  return next == parts.end() ? std::optional(result) : std::nullopt;
}

}  // namespace octavo::compiler::padding

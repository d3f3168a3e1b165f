#include "compiler/padding/facts.h"

#include <algorithm>

#include "base/error.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::compiler::padding {

bool Fact::has_padding() const { return std::ranges::any_of(axes, is_padded); }

bool Fact::is_stable() const {
  return sizes.empty() && std::ranges::all_of(offsets, [](const Offset& offset) {
           return std::ranges::all_of(offset, &Size::is_number, &Coordinate::stride);
         });
}

SymbolicShape Fact::shape() const {
  SymbolicShape result(axes.size());
  std::ranges::transform(axes, result.begin(), product_of);
  return result;
}

const Fact& Site::data(size_t position) const {
  if (!input(position).is_stable()) fail_input("it computes with a size that padding changes");
  return input(position);
}

const Tensor& Site::constant(size_t position) const {
  const Tensor& value = proof.types.at(node.inputs[position]).value;
  if (data(position).has_padding() || !value) fail_input("its input {} is not constant", position);
  return value;
}

std::vector<Size> Site::sizes(size_t position) const {
  if (!input(position).sizes.empty()) return input(position).sizes;
  if (is_float(constant(position).type())) fail_input("its input {} is no integer", position);
  std::vector<Size> numbers;
  for (const int64_t number : to_integers(constant(position))) numbers.push_back({number});
  return numbers;
}

void Site::mask(size_t position, size_t axis, float fill) const {
  const Size size = product_of(input(position).axes[axis]);
  if (!size.is_symbol()) fail_input("it needs a mask along axes that have been merged");
  proof.masks[&node].push_back({position, axis, size.symbols[0], fill});
}

Fact fixed_fact(const Shape& shape) {
  Fact fact;
  for (const int64_t size : shape) fact.axes.push_back(extent_of({size}));
  return fact;
}

Fact list_fact(const Shape& shape, std::vector<Size> sizes) {
  Fact fact = fixed_fact(shape);
  if (!std::ranges::all_of(sizes, &Size::is_number)) fact.sizes = std::move(sizes);
  return fact;
}

}  // namespace octavo::compiler::padding

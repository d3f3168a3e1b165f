#include "octavo/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/copy_bytes.h"
#include "base/error.h"
#include "base/pages.h"
#include "base/scoped.h"
#include "tensor/shape.h"

namespace octavo {

Tensor::Tensor(DType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)), present_(true) {
  constexpr size_t kAlignment = 64;
  size_t space = byte_size() + kAlignment;
  // calloc leaves large blocks untouched until they are used, which an aligned allocation and a memset would
  // not.
  const std::shared_ptr<void> block = space >= kLeastMappedBytes && Scoped<LastingTensors>::current()
                                          ? allocate_lasting(space, kAlignment)
                                          : std::shared_ptr<void>(std::calloc(space, 1), std::free);
  if (!block) fail_device("out of memory for a {} tensor of {}", name_of(type), format_shape(shape_));
  owner_ = block;
  void* start = block.get();
  data_ = static_cast<std::byte*>(std::align(kAlignment, byte_size(), start, space));
}

Tensor Tensor::wrap(DType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = std::move(owner);
  tensor.present_ = true;
  return tensor;
}

int64_t Tensor::dim(int64_t axis) const { return shape_[normalise_axis(axis, rank())]; }

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_)
    fail_input("cannot reshape {} to {}", format_shape(shape_), format_shape(shape));
  return wrap(type_, std::move(shape), data_, owner_);
}

Tensor Tensor::slice(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > dim(0)) {
    fail_input("entries {} to {} are outside a tensor of {}", begin, end, format_shape(shape_));
  }
  Shape shape = shape_;
  shape[0] = end - begin;
  const size_t entry_bytes = element_count(std::span(shape_).subspan(1)) * size_of(type_);
  return wrap(type_, std::move(shape), data_ + begin * entry_bytes, owner_);
}

Tensor Tensor::clone() const {
  if (!present_) return {};
  Tensor copy(type_, shape_);
  copy_bytes(bytes(), copy.data_);
  return copy;
}

void Tensor::expect_type(DType type) const {
  if (type != type_) fail_input("expected a {} tensor, but this one is {}", name_of(type), name_of(type_));
}

}  // namespace octavo

#pragma once

#include <array>
#include <functional>

#include "octavo/tensor.h"

namespace octavo::ops {

/// Consecutive elements of a result, and where each of up to three operands holds its share of them.
struct Run {
  int64_t start;
  int64_t count;
  std::array<int64_t, 3> offset;
  std::array<int64_t, 3> step;
};

/// Covers a dense result of `shape` with runs that are as long as the operands' strides allow, in parallel.
void for_each_run(const Shape& shape, const std::vector<Shape>& strides,
                  const std::function<void(const Run&)>& body);

/// The strides that read a dense tensor of `shape` as if it were broadcast to `rank` axes.
Shape broadcast_strides(const Shape& shape, int64_t rank);

/// Fills `to` with the box `shape` of `from`, which starts at element `offset` and is read with `strides`.
void copy_box(const Tensor& from, int64_t offset, const Shape& shape, const Shape& strides, Tensor& to);

/// Fills `to` with `from`, its axes in `order`.
void copy_transposed(const Tensor& from, const Shape& order, Tensor& to);

/// The entries of one axis that `indices` lists, which are in range or else -1 for `padding`, one element.
/// The result is written to `to`.
void copy_entries(const Tensor& from, int64_t axis, std::span<const int64_t> indices, Tensor& to,
                  const Tensor& padding = {});

/// Calls body(size) with an element size as a compile-time constant, so that copies become plain moves.
template <class Body>
void with_element_size(DType type, const Body& body) {
  switch (size_of(type)) {
    case 1:
      return body(std::integral_constant<size_t, 1>());
    case 2:
      return body(std::integral_constant<size_t, 2>());
    case 4:
      return body(std::integral_constant<size_t, 4>());
    default:
      return body(std::integral_constant<size_t, 8>());
  }
}

}  // namespace octavo::ops

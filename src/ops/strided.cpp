#include "ops/strided.h"

#include <cstring>

#include "ops/kernel.h"

namespace octavo::ops {
namespace {

struct StridedAxis {
  int64_t length = 1;
  std::array<int64_t, 3> step{};
};

// Innermost first. Neighbours that every operand reads as one axis become one.
std::vector<StridedAxis> merged_axes(const Shape& shape, const std::vector<Shape>& strides) {
  std::vector<StridedAxis> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    StridedAxis axis{shape[i]};
    bool continues = !axes.empty();
    for (size_t k = 0; k < strides.size(); ++k) {
      axis.step[k] = strides[k][i];
      continues = continues && axis.step[k] == axes.back().step[k] * axes.back().length;
    }
    if (continues) {
      axes.back().length *= axis.length;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

}  // namespace

void for_each_run(const Shape& shape, const std::vector<Shape>& strides,
                  const std::function<void(const Run&)>& body) {
  const std::vector<StridedAxis> axes = merged_axes(shape, strides);
  for_ranges(element_count(shape), 1, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      Run run{begin, std::min(end - begin, axes[0].length - begin % axes[0].length), {}, axes[0].step};
      int64_t rest = begin;
      for (const StridedAxis& axis : axes) {
        for (size_t k = 0; k < run.offset.size(); ++k) run.offset[k] += rest % axis.length * axis.step[k];
        rest /= axis.length;
      }
      body(run);
      begin += run.count;
    }
  });
}

Shape broadcast_strides(const Shape& shape, int64_t rank) {
  Shape strides = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

void copy_box(const Tensor& from, int64_t offset, const Shape& shape, const Shape& strides, Tensor& to) {
  with_element_size(from.type(), [&](auto size) {
    for_each_run(shape, {strides}, [&](const Run& run) {
      const std::byte* in = from.bytes().data() + (offset + run.offset[0]) * size;
      std::byte* out = to.bytes().data() + run.start * size;
      const int64_t count = run.count, step = run.step[0] * static_cast<int64_t>(size);
      if (run.step[0] == 1) {
        std::memcpy(out, in, count * size);
      } else {
        for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * size, in + i * step, size);
      }
    });
  });
}

void copy_transposed(const Tensor& from, const Shape& order, Tensor& to) {
  const Shape dense = strides_of(from.shape());
  Shape shape, strides;
  for (const int64_t axis : order) {
    shape.push_back(from.dim(axis));
    strides.push_back(dense[axis]);
  }
  copy_box(from, 0, shape, strides, to);
}

void copy_entries(const Tensor& from, int64_t axis, std::span<const int64_t> indices, Tensor& to,
                  const Tensor& padding) {
  if (to.size() == 0) return;
  const AroundAxis around(from.shape(), axis);
  Tensor padded_entry;
  if (padding) {
    padded_entry = Tensor(from.type(), {around.inner});
    fill(padded_entry, padding);
  }
  const auto copy = [&](auto entry_bytes) {
    for_ranges(around.outer, std::ssize(indices) * around.inner, [&](int64_t begin, int64_t end) {
      const std::byte* outside = padded_entry.bytes().data();
      std::byte* out = to.bytes().data() + begin * indices.size() * entry_bytes;
      for (int64_t outer = begin; outer < end; ++outer) {
        const std::byte* in = from.bytes().data() + outer * around.length * entry_bytes;
        for (const int64_t index : indices) {
          std::memcpy(out, index < 0 ? outside : in + index * entry_bytes, entry_bytes);
          out += entry_bytes;
        }
      }
    });
  };
  if (around.inner == 1) {
    with_element_size(from.type(), copy);
  } else {
    copy(around.inner * size_of(from.type()));
  }
}

}  // namespace octavo::ops

#include "ir/value.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::ir {
namespace {

// Calls visit(stored offset, plain offset, size) in bytes, until every element is covered.
template <size_t kSize, class Visit>
void for_each_piece_of(const Value& value, Visit visit) {
  const int64_t rows = value.rows(), channels = value.channels(), inner = value.inner_size();
  if (inner == 1 && channels > 0) {
    for (int64_t row = 0; row < rows; ++row)
      visit(row * value.pitch * kSize, row * channels * kSize, channels * kSize);
    return;
  }
  // A few rows at a time, so that both sides of the transposition stay in the cache.
  constexpr int64_t kRows = 16;
  for (int64_t row = 0, count = 0; row < rows; row += count) {
    count = std::min(kRows, inner - row % inner);
    const int64_t first = row / inner * channels * inner + row % inner;
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t i = 0; i < count; ++i)
        visit(((row + i) * value.pitch + c) * kSize, (first + c * inner + i) * kSize, kSize);
    }
  }
}

template <class Visit>
void for_each_piece(const Value& value, Visit visit) {
  switch (size_of(value.type)) {
    case 1:
      return for_each_piece_of<1>(value, visit);
    case 2:
      return for_each_piece_of<2>(value, visit);
    case 4:
      return for_each_piece_of<4>(value, visit);
    default:
      return for_each_piece_of<8>(value, visit);
  }
}

}  // namespace

int64_t Value::rows() const {
  return shape.empty() ? 1 : element_count(std::span(shape).first(channel_axis)) * inner_size();
}

int64_t Value::inner_size() const {
  return shape.empty() ? 1 : element_count(std::span(shape).subspan(channel_axis + 1));
}

Shape Value::strides() const {
  Shape steps(shape.size(), 1);
  int64_t row_step = pitch;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (axis != channel_axis) steps[axis] = std::exchange(row_step, row_step * shape[axis]);
  }
  return steps;
}

bool Value::is_plain() const { return pitch == channels() && (inner_size() == 1 || channels() == 1); }

double lowest_real(const Value& value, double scale) {
  return scale > 0 ? std::min(double{value.lowest} - value.quantization.zero_point, 0.0) * scale : -INFINITY;
}

Value plain_value(std::string name, DType type, Shape shape) {
  Value value{.name = std::move(name), .type = type, .shape = std::move(shape)};
  value.channel_axis = std::max<int64_t>(std::ssize(value.shape) - 1, 0);
  value.pitch = value.channels();
  return value;
}

Value channel_value(std::string name, DType type, Shape shape, int64_t channel_axis) {
  Value value{.name = std::move(name), .type = type, .shape = std::move(shape), .channel_axis = channel_axis};
  value.pitch = padded_pitch(type, value.channels());
  return value;
}

int64_t padded_pitch(DType type, int64_t channels) {
  if (!is_8_bit(type)) return channels;
  return channels <= 4 ? 4 : round_up(channels, 16);
}

Tensor to_plain(const Value& value, const std::byte* bytes) {
  Tensor tensor(value.type, value.shape);
  std::byte* plain = tensor.bytes().data();
  for_each_piece(value,
                 [=](size_t from, size_t to, size_t size) { std::memcpy(plain + to, bytes + from, size); });
  return tensor;
}

void from_plain(const Value& value, const Tensor& tensor, std::byte* bytes) {
  const std::byte* plain = tensor.bytes().data();
  for_each_piece(value,
                 [=](size_t to, size_t from, size_t size) { std::memcpy(bytes + to, plain + from, size); });
}

}  // namespace octavo::ir

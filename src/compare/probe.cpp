#include "compare/probe.h"

#include <algorithm>

#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/rounding.h"
#include "tensor/shape.h"

namespace octavo::comparison {
namespace {

bool holds_reals(DType type) { return is_8_bit(type) || type == DType::Float32 || type == DType::Float16; }

// Calls visit(index, factor, offset) for each element of a tensor.
template <class Visit>
void for_each_term(const Probe& probe, const Tensor& tensor, Visit visit) {
  const int64_t size = tensor.size();
  if (probe.factor.empty()) {
    for (int64_t i = 0; i < size; ++i) visit(i, 1.0f, 0.0f);
    return;
  }
  const int64_t inner = element_count(std::span(tensor.shape()).subspan(probe.axis + 1));
  for (int64_t first = 0; first < size;) {
    for (size_t c = 0; c < probe.factor.size(); ++c, first += inner) {
      const float factor = probe.factor[c], offset = probe.offset[c];
      for (int64_t i = first; i < first + inner; ++i) visit(i, factor, offset);
    }
  }
}

Tensor columns_of(const Tensor& whole, int64_t first, const Shape& shape) {
  Tensor part(whole.type(), shape);
  const size_t size = size_of(whole.type()), width = shape.back() * size;
  const std::byte* from = whole.bytes().data() + first * size;
  for (size_t done = 0; done < part.byte_size(); done += width, from += whole.dim(-1) * size)
    std::copy_n(from, width, part.bytes().data() + done);
  return part;
}

float nearest_step(float steps, float low, float high) {
  return nearest_integer(std::min(std::max(low, steps), high));
}

}  // namespace

std::pair<int32_t, int32_t> stored_range(DType type) {
  return type == DType::Int8 ? std::pair{-128, 127} : std::pair{0, 255};
}

Probe plain_probe(const ir::Value& value, ir::ValueId id, int64_t step) {
  return {.tensor = value.name, .id = id, .value = value, .step = step, .shape = value.shape};
}

Tensor Probe::decode(const Tensor& stored) const {
  Tensor part = is_whole() ? stored : columns_of(stored, first_column, shape);
  if (!holds_reals(value.type) || (value.type == DType::Float32 && factor.empty())) return part;
  Tensor real(DType::Float32, shape);
  float* out = real.values<float>().data();
  const auto [scale, zero_point] = is_8_bit(value.type) ? value.quantization : ir::Quantization{};
  const auto undo = [&](const auto* in) {
    for_each_term(*this, real,
                  [&, step = scale, zero = static_cast<float>(zero_point)](int64_t i, float f, float o) {
                    out[i] = ((static_cast<float>(in[i]) - zero) * step - o) / f;
                  });
  };
  if (value.type == DType::Int8) {
    undo(part.values<int8_t>().data());
  } else if (value.type == DType::UInt8) {
    undo(part.values<uint8_t>().data());
  } else {
    undo(cast(part, DType::Float32).values<float>().data());
  }
  return real;
}

Tensor Probe::mapped(const Tensor& real) const {
  Tensor floats = cast(real, DType::Float32);
  if (factor.empty()) return floats;
  Tensor result(DType::Float32, real.shape());
  const float* in = floats.values<float>().data();
  float* out = result.values<float>().data();
  for_each_term(*this, real, [&](int64_t i, float f, float o) { out[i] = in[i] * f + o; });
  return result;
}

Tensor Probe::encode(const Tensor& real) const {
  if (!holds_reals(value.type)) return cast(real, value.type);
  const Tensor floats = mapped(real);
  if (!is_8_bit(value.type)) return cast(floats, value.type);
  Tensor stored(value.type, real.shape());
  const auto [lowest, highest] = stored_range(value.type);
  std::byte* out = stored.bytes().data();
  for (const float element : floats.values<float>()) {
    *out++ = static_cast<std::byte>(round_and_saturate(element / value.quantization.scale,
                                                       value.quantization.zero_point, lowest, highest));
  }
  return stored;
}

StorageLoss Probe::loss(const Tensor& real) const {
  StorageLoss loss;
  if (!is_8_bit(value.type)) return loss;
  const Tensor floats = cast(real, DType::Float32);
  const float* in = floats.values<float>().data();
  const float scale = value.quantization.scale, per_step = 1 / scale;
  const auto [lowest, highest] = stored_range(value.type);
  const auto low = static_cast<float>(lowest - value.quantization.zero_point);
  const auto high = static_cast<float>(highest - value.quantization.zero_point);
  for_each_term(*this, real, [&](int64_t i, float f, float o) {
    const float steps = (in[i] * f + o) * per_step, missed = steps - nearest_step(steps, low, high);
    const double error = missed * (scale / f);
    if (std::abs(missed) <= 0.5f) {
      loss.rounding += error * error;
    } else {
      loss.clipping += error * error;
      ++loss.clipped;
    }
  });
  return loss;
}

}  // namespace octavo::comparison

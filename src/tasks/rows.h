#pragma once

#include <span>

#include "data/labels/box.h"
#include "data/preprocess/frame.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::tasks {

/// One sample's output as rows of numbers, one for each candidate. It is read where it lies.
class Rows {
 public:
  /// `by_column` is for a tensor whose last axis counts the candidates.
  explicit Rows(const Tensor& tensor, bool by_column = false)
      : count(tensor.dim(by_column ? -1 : -2)),
        width(tensor.dim(by_column ? -2 : -1)),
        by_column(by_column),
        floats_(cast(tensor, DType::Float32)),
        values_(floats_.values<float>().data()) {}

  static bool fit(const Tensor& tensor) {
    return is_float(tensor.type()) && (tensor.rank() == 2 || (tensor.rank() == 3 && tensor.dim(0) == 1));
  }

  float at(int64_t row, int64_t field) const {
    return values_[by_column ? field * count + row : row * width + field];
  }
  /// The numbers that lie together: a row, or with `by_column` one field of every row.
  std::span<const float> operator[](int64_t line) const {
    const int64_t length = by_column ? count : width;
    return {values_ + line * length, static_cast<size_t>(length)};
  }
  /// Whether the fields [first, last) of every row satisfy `holds`.
  bool all(int64_t first, int64_t last, bool (*holds)(float)) const {
    for (int64_t field = first; field < last; ++field) {
      for (int64_t row = 0; row < count; ++row) {
        if (!holds(at(row, field))) return false;
      }
    }
    return true;
  }

  int64_t count, width;
  bool by_column;

 private:
  Tensor floats_;
  const float* values_;
};

/// With room for the rounding of a model that is itself quantized.
inline bool is_fraction(float value) { return value >= -0.01f && value <= 1.01f; }

/// From a centre and a size as fractions of the model's input.
inline data::Box relative_box(std::span<const float> box, const data::Frame& frame) {
  const auto height = static_cast<double>(frame.rows.extent),
             width = static_cast<double>(frame.columns.extent);
  return data::around_centre(box[0] * width, box[1] * height, box[2] * width, box[3] * height);
}

}  // namespace octavo::tasks

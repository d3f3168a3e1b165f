#pragma once

// The operators that make counts, for the host and for a device. They round as the plain kernels do.

#include "ir/nodes/top_k.h"

namespace octavo::ir {

/// An ops::kCompact.
struct CompactForm {
  static constexpr const char* kName = "compact";

  int64_t length = 0;
};

struct alignas(16) CornerBox {
  float low[2], high[2];

  OCTAVO_HOST_DEVICE float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// Whether their intersection over their union is above `most`.
  OCTAVO_HOST_DEVICE bool overlaps(const CornerBox& other, float most) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis)
      shared *= larger(smaller(high[axis], other.high[axis]) - larger(low[axis], other.low[axis]), 0);
    return (shared > 0 ? shared / (area() + other.area() - shared) : 0) > most;
  }

  OCTAVO_HOST_DEVICE static float smaller(float a, float b) { return b < a ? b : a; }
  OCTAVO_HOST_DEVICE static float larger(float a, float b) { return a < b ? b : a; }
};

/// An ops::kSuppress. A row is one class of one image.
struct SuppressForm {
  static constexpr const char* kName = "suppress";
  static constexpr int kColumns = 3;

  int64_t images = 0, classes = 0, boxes = 0;
  /// The most that a row keeps, and that the result holds.
  int64_t row_capacity = 0, capacity = 0;
  bool centred = false;

  OCTAVO_HOST_DEVICE int64_t rows() const { return images * classes; }

  /// Candidates are taken in the order of their keys, whose low half is the index.
  OCTAVO_HOST_DEVICE static uint64_t key(float score, int64_t index) {
    return uint64_t{TopKForm().key(score)} << 32 | static_cast<uint64_t>(index);
  }

  OCTAVO_HOST_DEVICE CornerBox box(const float* all, int64_t row, int64_t index) const {
    const float* own = all + (row / classes * boxes + index) * 4;
    CornerBox box;
    for (int axis = 0; axis < 2; ++axis) {
      const float a = own[axis], b = own[axis + 2];
      box.low[axis] = centred ? a - b / 2 : CornerBox::smaller(a, b);
      box.high[axis] = centred ? a + b / 2 : CornerBox::larger(a, b);
    }
    return box;
  }

  OCTAVO_HOST_DEVICE void write(int64_t* result, int64_t place, int64_t row, int64_t index) const {
    result += place * kColumns;
    result[0] = row / classes, result[1] = row % classes, result[2] = index;
  }
};

}  // namespace octavo::ir

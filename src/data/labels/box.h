#pragma once

// Boxes and their overlap, for host and device.

#include <algorithm>

#include "base/arithmetic.h"

namespace octavo::data {

struct Box {
  double left = 0, top = 0, right = 0, bottom = 0;

  OCTAVO_HOST_DEVICE double area() const { return (right - left) * (bottom - top); }
};

OCTAVO_HOST_DEVICE Box around_centre(double x, double y, double width, double height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

/// Intersection over union; for a crowd, over the area of `box` alone.
OCTAVO_HOST_DEVICE double overlap_of(const Box& box, const Box& other, bool other_is_crowd = false) {
  const double width = std::min(box.right, other.right) - std::max(box.left, other.left);
  const double height = std::min(box.bottom, other.bottom) - std::max(box.top, other.top);
  if (width <= 0 || height <= 0) return 0;
  return width * height / (other_is_crowd ? box.area() : box.area() + other.area() - width * height);
}

}  // namespace octavo::data

#pragma once

#include "ops/operator.h"

namespace octavo::ops {

/// One axis of a Resize.
struct ResizedAxis {
  int64_t input = 1;
  /// kDynamic until both the input and the scale or size are known.
  int64_t output = 1;
  float scale = 1;

  bool changes() const { return input != output || scale != 1; }
};

/// Checks a Resize node, and gives one entry for each axis of its input.
std::vector<ResizedAxis> resized_axes(const Node& node, InputTypes inputs);

bool resizes_to_nearest(const Node& node);

/// In mode "nearest", the input position that each output position copies.
std::vector<int64_t> nearest_sources(const Node& node, const ResizedAxis& axis);

struct ResizeTap {
  int64_t source;
  float weight;
};

/// In the other modes, the input positions that each output position blends.
std::vector<std::vector<ResizeTap>> interpolation_taps(const Node& node, const ResizedAxis& axis);

}  // namespace octavo::ops

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/preprocess/remap.h"
#include "data/preprocess/step.h"

namespace octavo::data {

/// A Remap that has no addresses yet, and what its tables will hold.
struct Remapping {
  /// Absent unless the steps resize at most once, before any padding and any arithmetic, and keep three
  /// channels.
  static std::optional<Remapping> of(std::span<const StepPointer> steps, int64_t height, int64_t width);

  /// Completes the tables. `values` is `levels` in the result's type, which has at most four bytes.
  void set_values(const Tensor& values);

  Remap remap;
  std::vector<int32_t> tables;
  /// What the steps make of each level: float32, channels x levels.
  Tensor levels;
};

/// A row of RGB pixels with each grey level in turn.
Image grey_ramp();

}  // namespace octavo::data

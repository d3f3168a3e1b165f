#pragma once

#include <optional>
#include <string>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

/// An input or output of a model, as the model declares it.
struct Port {
  std::string name;
  DType type = DType::Float32;
  /// kDynamic marks a dimension that may vary. Absent if not even the rank is declared.
  std::optional<Shape> shape;
  /// The model's names for dynamic dimensions, such as "batch": empty, or one entry an axis.
  std::vector<std::string> dimension_names;
};

}  // namespace octavo

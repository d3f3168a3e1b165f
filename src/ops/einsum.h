#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/operator.h"

namespace octavo::ops {

/// An Einsum's equation with one letter for each axis. An ellipsis becomes digits, which count from its right
/// end.
struct Equation {
  std::vector<std::string> terms;
  std::string result;
  std::map<char, int64_t> lengths;
};

Equation parse_equation(const Node& node, InputTypes inputs);

}  // namespace octavo::ops

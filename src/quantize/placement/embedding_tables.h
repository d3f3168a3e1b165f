#pragma once

#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// The large tables whose rounding would make the file smaller, the largest first.
std::vector<Table> find_tables(const GraphIndex& index, std::span<const Product> products);

}  // namespace octavo::quantization

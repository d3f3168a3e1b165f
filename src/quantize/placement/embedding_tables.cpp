#include "quantize/placement/embedding_tables.h"

#include <algorithm>
#include <cmath>

#include "tensor/shape.h"

namespace octavo::quantization {

std::vector<Table> find_tables(const GraphIndex& index, std::span<const Product> products) {
  // A megabyte of floats, in rows beside which their scales are small.
  constexpr int64_t kLeastElements = 1 << 18, kLeastColumns = 16;
  std::vector<Table> tables;
  for (const auto& [name, values] : index.graph().constants) {
    if (values.type() != DType::Float32 || values.rank() != 2 || values.size() < kLeastElements ||
        values.dim(1) < kLeastColumns || index.is_output(name))
      continue;
    Table table{name, values};
    bool is_needed_in_float = false;
    for (const Node* reader : index.consumers(name)) {
      if (reader->op == "Gather" && normalise_axis(reader->integer("axis", 0), 2) == 0) {
        table.gathers.push_back(index.position(*reader));
      } else if (std::ranges::count(products, index.position(*reader), &Product::node) == 0) {
        is_needed_in_float = true;
      }
    }
    if (!table.gathers.empty() && !is_needed_in_float &&
        std::ranges::all_of(values.values<float>(), [](float value) { return std::isfinite(value); }))
      tables.push_back(std::move(table));
  }
  std::ranges::stable_sort(tables, std::greater<>(), [](const Table& table) { return table.values.size(); });
  return tables;
}

}  // namespace octavo::quantization

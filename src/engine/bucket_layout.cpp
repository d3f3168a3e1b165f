#include "engine/bucket_layout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>

namespace octavo::engine {
namespace {

double product_as_double(const Shape& values) {
  return std::accumulate(values.begin(), values.end(), 1.0,
                         [](double product, int64_t value) { return product * static_cast<double>(value); });
}

// The number from `low` up to `high` that the largest power of two divides. Kernels have tiles of such sizes,
// and callers that pad for themselves choose them too.
int64_t roundest_below(int64_t low, int64_t high) {
  const auto bit = std::bit_floor(static_cast<uint64_t>((low - 1) ^ (high - 1)));
  return (high - 1) & -static_cast<int64_t>(bit);
}

size_t widest_symbol(const SymbolBox& box) {
  const auto ratio = [&](size_t i) {
    return static_cast<double>(box.high[i]) / static_cast<double>(box.low[i]);
  };
  size_t widest = 0;
  for (size_t i = 1; i < box.low.size(); ++i) {
    if (ratio(i) > ratio(widest)) widest = i;
  }
  return widest;
}

std::optional<size_t> symbol_across_cells(const SymbolBox& box, int64_t cell) {
  for (size_t i = 0; cell != 0 && i < box.low.size(); ++i) {
    if ((box.low[i] - 1) / cell != (box.high[i] - 1) / cell) return i;
  }
  return std::nullopt;
}

}  // namespace

compiler::padding::SymbolicInputs symbols_of(std::span<const Port> inputs, const ShapeRange& range) {
  compiler::padding::SymbolicInputs result;
  std::map<std::array<int64_t, 4>, size_t> known;
  for (const Port& port : inputs) {
    const Shape &low = range.min.at(port.name), &tuned = range.opt.at(port.name),
                &high = range.max.at(port.name);
    auto& shape = result.shapes.emplace_back();
    for (int64_t axis = 0; axis < std::ssize(low); ++axis) {
      if (low[axis] == high[axis]) {
        shape.push_back({low[axis]});
        continue;
      }
      const auto [place, is_new] =
          known.try_emplace({axis, low[axis], tuned[axis], high[axis]}, known.size());
      if (is_new) result.symbols.push_back({std::max<int64_t>(low[axis], 1), high[axis]});
      shape.push_back({1, {place->second}});
    }
  }
  return result;
}

bool SymbolBox::contains(std::span<const int64_t> values) const {
  return std::ranges::equal(low, values, std::less_equal()) &&
         std::ranges::equal(values, high, std::less_equal());
}

std::vector<SymbolBox> cut_into_boxes(const SymbolBox& range, double least_ms, double most_ms,
                                      size_t most_boxes, int64_t cell, BoxRule rule) {
  const double first = product_as_double(range.low), last = product_as_double(range.high);
  const auto time = [&](const Shape& values) {
    return least_ms +
           (most_ms - least_ms) * (product_as_double(values) - first) / std::max(last - first, 1.0);
  };
  const auto keeps_rule = [&](const SymbolBox& box) {
    // The rows of the smallest tile.
    constexpr double kFew = 16;
    const double low = product_as_double(box.low);
    return time(box.high) <= (1 + rule.share) * time(box.low) &&
           product_as_double(box.high) - low < std::max(rule.growth * low, kFew);
  };
  std::vector<SymbolBox> boxes;
  std::multimap<std::pair<double, double>, SymbolBox> waiting;
  const auto add = [&](const SymbolBox& box) {
    Shape counts = box.high;
    for (size_t i = 0; i < counts.size(); ++i) counts[i] -= box.low[i] - 1;
    waiting.emplace(std::pair{-product_as_double(counts), product_as_double(box.low)}, box);
  };
  add(range);
  while (!waiting.empty() && boxes.size() < most_boxes) {
    SymbolBox lower = std::move(waiting.extract(waiting.begin()).mapped());
    const std::optional<size_t> crossing = symbol_across_cells(lower, cell);
    if (!crossing && (lower.low == lower.high || keeps_rule(lower))) {
      boxes.push_back(std::move(lower));
      continue;
    }
    SymbolBox upper = lower;
    const size_t cut = crossing.value_or(widest_symbol(lower));
    lower.high[cut] = roundest_below(lower.low[cut], lower.high[cut]);
    upper.low[cut] = lower.high[cut] + 1;
    add(lower);
    add(upper);
  }
  return boxes;
}

}  // namespace octavo::engine

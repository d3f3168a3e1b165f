#include "tasks/row_pairing.h"

#include <algorithm>
#include <cmath>

#include "base/name_map.h"
#include "graph/subgraphs.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::tasks {
namespace {

bool suppresses(const Node& node) { return node.op == "NonMaxSuppression"; }

// The boxes are the narrowest rows that have room for one.
const Tensor* boxes_among(const NamedTensors& tensors, std::span<const std::string> outputs) {
  const Tensor* boxes = nullptr;
  for (const std::string& name : outputs) {
    const Tensor& rows = tensors.at(name);
    if (is_float(rows.type()) && rows.rank() >= 2 && rows.dim(-1) >= 4 && rows.dim(-2) > 1 &&
        (boxes == nullptr || rows.dim(-1) < boxes->dim(-1)))
      boxes = &rows;
  }
  return boxes;
}

// For each of `count` expected rows, an actual one. Rows that are each other's nearest pair off first, or a
// row that was lost would take another's partner.
template <class Distance>
std::vector<int64_t> partners_by(int64_t count, Distance distance) {
  std::vector<int64_t> partners(count, -1);
  std::vector<bool> taken(count);
  const auto nearest = [&](auto distance_to, int64_t first) {
    // Padding repeats one row, so a tie goes to the row that need not move.
    double least = distance_to(first);
    for (int64_t row = 0; row < count && least > 0; ++row) {
      if (const double other = distance_to(row); other < least)
        std::tie(least, first) = std::pair(other, row);
    }
    return first;
  };
  for (int64_t row = 0; row < count; ++row) {
    const int64_t partner = nearest([&](int64_t other) { return distance(row, other); }, row);
    if (taken[partner] || nearest([&](int64_t other) { return distance(other, partner); }, row) != row)
      continue;
    partners[row] = partner;
    taken[partner] = true;
  }
  auto free = taken.begin();
  for (int64_t& partner : partners) {
    if (partner >= 0) continue;
    free = std::find(free, taken.end(), false);
    partner = free++ - taken.begin();
  }
  return partners;
}

}  // namespace

std::vector<std::string> outputs_after_suppression(const Graph& model) {
  NameSet after;
  for (const Node& node : model.nodes) {
    bool follows = suppresses(node) || any_node_in(node, suppresses);
    node.for_each_read([&](const std::string& input) { follows |= after.contains(input); });
    for (size_t i = 0; follows && i < node.outputs.size(); ++i) after.insert(node.outputs[i]);
  }
  std::vector<std::string> outputs;
  for (const Port& port : model.outputs) {
    if (after.contains(port.name)) outputs.push_back(port.name);
  }
  return outputs;
}

NamedTensors with_rows_paired(NamedTensors actual, const NamedTensors& expected,
                              std::span<const std::string> outputs) {
  const Tensor* boxes = boxes_among(expected, outputs);
  if (boxes == nullptr || boxes->size() == 0) return actual;
  const auto leading = std::span(boxes->shape()).first(boxes->rank() - 1);
  const int64_t count = boxes->dim(-2), all = element_count(leading);

  // Scores and labels tell apart rows that have the same box. Masks would only take time.
  struct Fields {
    std::vector<float> own, truth;
    int64_t width;
  };
  std::vector<Fields> compared;
  std::vector<std::string> moved;
  for (const std::string& name : outputs) {
    const Tensor &own = actual.at(name), &truth = expected.at(name);
    if (truth.shape().size() < leading.size() ||
        !std::ranges::equal(leading, std::span(truth.shape()).first(leading.size())))
      continue;
    if (own.shape() != truth.shape()) return actual;
    moved.push_back(name);
    if (truth.size() <= boxes->size())
      compared.push_back({to_floats(own), to_floats(truth), truth.size() / all});
  }

  std::vector<int64_t> sources;
  for (int64_t first = 0; first < all; first += count) {
    const auto distance = [&](int64_t row, int64_t other) {
      double squares = 0;
      for (const auto& [own, truth, width] : compared) {
        for (int64_t i = 0; i < width; ++i)
          squares += std::pow(double{truth[(first + row) * width + i]} - own[(first + other) * width + i], 2);
      }
      return squares;
    };
    for (const int64_t partner : partners_by(count, distance)) sources.push_back(first + partner);
  }
  for (const std::string& name : moved) {
    const Tensor& own = actual.at(name);
    Tensor paired(own.type(), own.shape());
    const size_t bytes = own.byte_size() / all;
    for (int64_t row = 0; row < all; ++row)
      std::ranges::copy(own.bytes().subspan(sources[row] * bytes, bytes),
                        paired.bytes().data() + row * bytes);
    actual[name] = std::move(paired);
  }
  return actual;
}

}  // namespace octavo::tasks

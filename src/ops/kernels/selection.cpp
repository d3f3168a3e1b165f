#include "ops/kernel.h"

namespace octavo::ops {
namespace {

Types infer_non_zero(const Node&, InputTypes inputs) {
  return one_output(DType::Int64, {inputs[0]->rank(), kDynamic});
}

void run_non_zero(const Node&, Inputs inputs, Outputs outputs) {
  const Tensor marks = cast(inputs[0], DType::Bool);
  const std::span<const bool> marked = marks.values<bool>();
  const int64_t count = std::ranges::count(marked, true);
  outputs[0] = Tensor(DType::Int64, {marks.rank(), count});
  int64_t* out = outputs[0].values<int64_t>().data();
  for (int64_t i = 0, found = 0; i < marks.size(); ++i) {
    if (!marked[i]) continue;
    for (int64_t axis = marks.rank(), rest = i; axis-- > 0; rest /= marks.dim(axis))
      out[axis * count + found] = rest % marks.dim(axis);
    ++found;
  }
}

struct CornerBox {
  CornerBox(const float* box, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = box[axis], b = box[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low, high;
};

float intersection_over_union(const CornerBox& a, const CornerBox& b) {
  float shared = 1;
  for (int axis = 0; axis < 2; ++axis)
    shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0f);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

Types infer_suppression(const Node&, InputTypes inputs) {
  const TensorType& boxes = *inputs[0];
  expect_shape(boxes, "the boxes", {kDynamic, kDynamic, 4});
  expect_shape(*inputs[1], "the scores", {boxes.shape[0], kDynamic, boxes.shape[1]});
  expect_type(*inputs[1], "the scores", boxes.type);
  for (const TensorType* limit : inputs.subspan(2)) expect_one_element(limit, "a limit");
  return one_output(DType::Int64, {kDynamic, 3});
}

void run_suppression(const Node& node, Inputs inputs, Outputs outputs) {
  const int64_t most = given(inputs, 2) ? scalar_integer(inputs[2]) : 0;
  const float most_overlap = given(inputs, 3) ? scalar_float(inputs[3]) : 0;
  const float least_score = given(inputs, 4) ? scalar_float(inputs[4]) : -INFINITY;
  const bool centred = node.integer("center_point_box", 0) != 0;
  const int64_t classes = inputs[1].dim(1), count = inputs[1].dim(2);
  Shape selected;
  for (int64_t row = 0; row < inputs[1].dim(0) * classes; ++row) {
    const float* scores = inputs[1].values<float>().data() + row * count;
    const float* boxes = inputs[0].values<float>().data() + row / classes * count * 4;
    Shape order = all_axes(count);
    std::erase_if(order, [&](int64_t i) { return !(scores[i] > least_score); });
    std::ranges::sort(
        order, [&](int64_t i, int64_t j) { return scores[i] != scores[j] ? scores[i] > scores[j] : i < j; });
    std::vector<CornerBox> kept;
    for (auto i = order.begin(); i != order.end() && std::ssize(kept) < most; ++i) {
      const CornerBox box(boxes + *i * 4, centred);
      if (std::ranges::any_of(kept, [&](const CornerBox& other) {
            return intersection_over_union(box, other) > most_overlap;
          }))
        continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / classes, row % classes, *i});
    }
  }
  outputs[0] = make_tensor({std::ssize(selected) / 3, 3}, selected);
}

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      {.name = "NonZero", .infer = infer_non_zero, .run = run_non_zero},
      {.name = "NonMaxSuppression",
       .inputs = {2, 5},
       .attributes = {"center_point_box"},
       .infer = infer_suppression,
       .run = in_float<run_suppression>,
       .accepts = Accepts::Floats},
  };
}

}  // namespace octavo::ops

#include <cstring>

#include "ops/elementwise.h"

namespace octavo::ops {
namespace {

Types infer_predicate(const Node& node, InputTypes inputs) {
  return one_output(DType::Bool, infer_broadcast(node, inputs)[0].shape);
}

template <class Compare>
void run_comparison(const Node&, Inputs inputs, Outputs outputs) {
  const DType wide = is_float(inputs[0].type()) ? DType::Float32 : DType::Int64;
  dispatch<float, int64_t>(wide, [&]<class T>(T) {
    combine_elements<T, bool>(cast(inputs[0], wide), cast(inputs[1], wide), outputs[0], Compare());
  });
}

template <class Compare>
Operator comparison(std::string_view name, Accepts accepts = Accepts::Numbers) {
  return {.name = name,
          .inputs = {2, 2},
          .infer = infer_predicate,
          .run = run_comparison<Compare>,
          .accepts = accepts};
}

void run_not(const Node&, Inputs inputs, Outputs outputs) {
  map_elements<bool>(inputs[0], outputs[0], std::logical_not<>());
}

void run_is_nan(const Node&, Inputs inputs, Outputs outputs) {
  map_elements<float, bool>(inputs[0], outputs[0], [](float x) { return std::isnan(x); });
}

void run_is_inf(const Node& node, Inputs inputs, Outputs outputs) {
  const bool negative = node.integer("detect_negative", 1) != 0,
             positive = node.integer("detect_positive", 1) != 0;
  map_elements<float, bool>(inputs[0], outputs[0],
                            [=](float x) { return std::isinf(x) && (x < 0 ? negative : positive); });
}

Types infer_where(const Node& node, InputTypes inputs) {
  expect_type(*inputs[0], "the condition", DType::Bool);
  return one_output(inputs[1]->type,
                    broadcast_shapes(inputs[0]->shape, infer_broadcast(node, inputs.subspan(1))[0].shape));
}

void run_where(const Node&, Inputs inputs, Outputs outputs) {
  Tensor& y = outputs[0];
  std::vector<Shape> strides;
  for (const Tensor& input : inputs) strides.push_back(broadcast_strides(input.shape(), y.rank()));
  const bool* condition = inputs[0].values<bool>().data();
  const std::array sources{inputs[0].bytes().data(), inputs[1].bytes().data(), inputs[2].bytes().data()};
  std::byte* out = y.bytes().data();
  with_element_size(y.type(), [&](auto size) {
    for_each_run(y.shape(), strides, [&](const Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        const size_t k = condition[run.offset[0] + i * run.step[0]] ? 1 : 2;
        std::memcpy(out + (run.start + i) * size, sources[k] + (run.offset[k] + i * run.step[k]) * size,
                    size);
      }
    });
  });
}

}  // namespace

std::vector<Operator> logic_operators() {
  return {
      comparison<std::equal_to<>>("Equal", Accepts::Any),
      comparison<std::greater<>>("Greater"),
      comparison<std::greater_equal<>>("GreaterOrEqual"),
      comparison<std::less<>>("Less"),
      comparison<std::less_equal<>>("LessOrEqual"),
      comparison<std::logical_and<>>("And", Accepts::Bools),
      comparison<std::logical_or<>>("Or", Accepts::Bools),
      comparison<std::not_equal_to<>>("Xor", Accepts::Bools),
      {.name = "Not", .infer = like_input, .run = run_not, .accepts = Accepts::Bools},
      {.name = "IsNaN", .infer = infer_predicate, .run = in_float<run_is_nan>, .accepts = Accepts::Floats},
      {.name = "IsInf",
       .attributes = {"detect_negative", "detect_positive"},
       .infer = infer_predicate,
       .run = in_float<run_is_inf>,
       .accepts = Accepts::Floats},
      {.name = "Where", .inputs = {3, 3}, .infer = infer_where, .run = run_where},
  };
}

}  // namespace octavo::ops

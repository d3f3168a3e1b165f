#include "cases.h"

#include "tensor/convert.h"

namespace octavo::test {
namespace {

using Cases = std::vector<GradientCase>;
using S = Shape;

Tensor list(const Shape& values) { return make_vector(values); }
Attributes::value_type number(const char* name, int64_t value) { return {name, value}; }
Attributes::value_type word(const char* name, const char* value) { return {name, std::string(value)}; }

void add_pointwise_cases(Cases& cases) {
  for (const char* op :
       {"Abs", "Celu", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Neg",
        "Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"})
    cases.push_back({op, {S{3, 7}}});
  for (const char* op : {"Log", "Sqrt", "Reciprocal"}) cases.push_back({op, {S{3, 7}}, {}, true});
  for (const char* op : {"Add", "Sub", "Mul", "Min", "Max", "Sum", "Mean"})
    cases.push_back({op, {S{2, 1, 4}, S{3, 1}}});
  cases.push_back({"Div", {S{2, 3}, S{}}, {}, true});
  cases.push_back({"Pow", {S{2, 3}, S{3}}, {}, true});
  cases.push_back({"Pow", {S{5}, make_scalar(3.0f)}});
  cases.push_back({"Gelu", {S{9}}, {word("approximate", "tanh")}});
  cases.push_back({"Clip", {S{17}, make_scalar(-1.0f), make_scalar(1.0f)}});
  cases.push_back({"PRelu", {S{2, 3, 2, 2}, S{3, 1, 1}}});
  cases.push_back({"Where", {make_vector<bool>({true, false, true}), S{2, 3}, S{1}}});
  cases.push_back({"Expand", {S{3, 1}, list({2, 1, 4})}});
  cases.push_back({"Cast", {S{3}}, {number("to", 1)}});
}

void add_product_cases(Cases& cases) {
  cases.push_back({"Conv", {S{2, 3, 5, 4}, S{4, 3, 3, 3}, S{4}}, {{"pads", S{1, 1, 1, 1}}}});
  cases.push_back({"Conv", {S{2, 5, 3, 3}, S{6, 5, 1, 1}}});
  cases.push_back({"Conv", {S{1, 2, 6, 5}, S{3, 2, 1, 1}}, {{"strides", S{2, 2}}}});
  cases.push_back(
      {"Conv",
       {S{1, 4, 7, 6}, S{6, 2, 3, 2}},
       {number("group", 2), {"strides", S{2, 1}}, {"dilations", S{1, 2}}, {"pads", S{0, 1, 2, 0}}}});
  cases.push_back({"Conv",
                   {S{2, 3, 4, 4}, S{3, 1, 3, 3}},
                   {number("group", 3), word("auto_pad", "SAME_UPPER"), {"strides", S{2, 2}}}});
  cases.push_back({"Conv", {S{2, 3, 7}, S{2, 3, 3}, S{2}}});
  cases.push_back({"ConvTranspose",
                   {S{2, 3, 3, 3}, S{3, 2, 5, 5}, S{2}},
                   {{"strides", S{2, 2}}, {"pads", S{2, 2, 2, 2}}, {"output_padding", S{1, 1}}}});
  cases.push_back(
      {"ConvTranspose", {S{1, 4, 3, 2}, S{4, 3, 2, 2}}, {number("group", 2), {"strides", S{2, 2}}}});
  cases.push_back({"MatMul", {S{2, 3, 4}, S{4, 5}}});
  cases.push_back({"MatMul", {S{2, 1, 3, 4}, S{3, 4, 2}}});
  cases.push_back({"MatMul", {S{4}, S{2, 4, 3}}});
  cases.push_back({"MatMul", {S{3, 4}, S{4}}});
  cases.push_back({"Gemm", {S{3, 4}, S{5, 4}, S{5}}, {number("transB", 1)}});
  cases.push_back(
      {"Gemm", {S{4, 3}, S{4, 5}, S{3, 1}}, {number("transA", 1), {"alpha", 0.5f}, {"beta", 2.0f}}});
  cases.push_back({"Gemm", {S{4, 3}, S{2, 4}}, {number("transA", 1), number("transB", 1)}});
}

void add_reducing_cases(Cases& cases) {
  const Attributes window{
      {"kernel_shape", S{3, 3}}, {"strides", S{2, 2}}, {"pads", S{1, 1, 1, 1}}, number("ceil_mode", 1)};
  for (const char* op : {"MaxPool", "AveragePool"}) {
    cases.push_back({op, {S{2, 3, 4, 5}}, window});
    cases.push_back({op, {S{1, 2, 7}}, {{"kernel_shape", S{2}}, {"dilations", S{2}}}});
  }
  cases.push_back({"AveragePool", {S{1, 2, 4, 4}}, window});
  cases.back().attributes.insert(number("count_include_pad", 1));
  for (const char* op : {"GlobalAveragePool", "GlobalMaxPool"}) cases.push_back({op, {S{2, 3, 2, 3}}});
  for (const char* op :
       {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"})
    cases.push_back({op, {S{3, 2, 4}, list({0, -1})}, {number("keepdims", 0)}});
  cases.push_back({"Softmax", {S{2, 3, 5}}});
  cases.push_back({"LogSoftmax", {S{2, 3, 5}}, {number("axis", 1)}});
  cases.push_back({"LayerNormalization", {S{2, 3, 6}, S{6}, S{6}}});
  cases.push_back({"RMSNormalization", {S{2, 3, 2}, S{3, 2}}, {number("axis", 1)}});
  cases.push_back({"InstanceNormalization", {S{2, 3, 2, 3}, S{3}, S{3}}});
  cases.push_back({"GroupNormalization", {S{2, 4, 3}, S{4}, S{4}}, {number("num_groups", 2)}});
  cases.push_back({"BatchNormalization", {S{2, 3, 2, 2}, S{3}, S{3}, S{3}, S{3}}, {}, true});
}

void add_movement_cases(Cases& cases) {
  cases.push_back({"Identity", {S{3}}});
  cases.push_back({"Dropout", {S{3}}});
  cases.push_back({"Flatten", {S{2, 3, 2}}});
  cases.push_back({"Reshape", {S{2, 6}, list({3, -1})}});
  cases.push_back({"Squeeze", {S{2, 1, 3}, list({1})}});
  cases.push_back({"Unsqueeze", {S{2, 3}, list({0})}});
  cases.push_back({"Transpose", {S{2, 3, 4}}, {{"perm", S{1, 2, 0}}}});
  cases.push_back({"Concat", {S{2, 4}, S{2, 8}}, {number("axis", -1)}});
  cases.push_back({"Split", {S{2, 6}, list({1, 2, 3})}, {number("axis", 1)}, false, 3});
  cases.push_back({"Slice", {S{4, 7}, list({1, 6}), list({3, 0}), list({0, 1}), list({1, -2})}});
  cases.push_back({"Pad", {S{2, 3}, list({1, 0, 0, 2})}});
  cases.push_back({"Pad", {S{3, 4}, list({1, 2, 2, 1})}, {word("mode", "reflect")}});
  cases.push_back({"Gather", {S{2, 4, 3}, make_scalar<int64_t>(0)}, {number("axis", 1)}});
  cases.push_back({"Gather", {S{4, 3}, make_tensor<int64_t>({2, 2}, {1, -1, 1, 3})}});
  cases.push_back({"Tile", {S{2, 3}, list({2, 3})}});
  for (const char* mode : {"nearest", "linear", "cubic"})
    cases.push_back(
        {"Resize", {S{1, 2, 3, 4}, Tensor(), Tensor(), list({1, 2, 6, 7})}, {word("mode", mode)}});
  for (const char* mode : {"DCR", "CRD"})
    cases.push_back({"DepthToSpace", {S{1, 8, 2, 3}}, {number("blocksize", 2), word("mode", mode)}});
  cases.push_back({"SpaceToDepth", {S{1, 2, 4, 2}}, {number("blocksize", 2)}});
}

}  // namespace

std::vector<GradientCase> gradient_cases() {
  Cases cases;
  for (const auto add : {add_pointwise_cases, add_product_cases, add_reducing_cases, add_movement_cases})
    add(cases);
  return cases;
}

}  // namespace octavo::test

#include "autodiff/rule.h"
#include "ops/kernel.h"
#include "ops/resampling.h"

namespace octavo::autodiff {
namespace {

using ops::BatchProduct;

// A stack of matrices, and whether the product takes their transposes.
struct Factor {
  std::string tensor;
  bool transposed = false;

  Factor flipped() const { return {tensor, !transposed}; }
};

std::string multiply(const Factor& left, const Factor& right, Writer& writer) {
  const Shape &a = writer.shape(left.tensor), &b = writer.shape(right.tensor);
  const BatchProduct form{a[0],
                          a[left.transposed ? 2 : 1],
                          b[right.transposed ? 1 : 2],
                          a[left.transposed ? 1 : 2],
                          left.transposed,
                          right.transposed};
  return writer.op(BatchProduct::kOp, {left.tensor, right.tensor}, form.attributes());
}

Names product_gradient(const Backward& backward, Writer& writer) {
  const BatchProduct form = BatchProduct::of(backward.node);
  const Factor a{backward.node.inputs[0], form.left_transposed},
      b{backward.node.inputs[1], form.right_transposed}, dy{backward.gradients[0]};
  Names gradients(2);
  if (backward.wanted[1])
    gradients[1] = b.transposed ? multiply(dy.flipped(), a, writer) : multiply(a.flipped(), dy, writer);
  if (backward.wanted[0])
    gradients[0] = a.transposed ? multiply(b, dy.flipped(), writer) : multiply(dy, b.flipped(), writer);
  return gradients;
}

// A stack of one matrix, whose columns are the last axis.
std::string as_matrix(const std::string& tensor, Writer& writer) {
  const Shape& shape = writer.shape(tensor);
  return writer.reshape(tensor, {1, element_count(shape) / shape.back(), shape.back()});
}

std::string expand_matmul(const Node& node, Writer& writer) {
  std::string left = node.inputs[0], right = node.inputs[1];
  if (writer.rank(left) == 1) left = writer.reshape(left, {1, writer.shape(left)[0]});
  if (writer.rank(right) == 1) right = writer.reshape(right, {writer.shape(right)[0], 1});
  if (writer.rank(right) == 2) return multiply({as_matrix(left, writer)}, {as_matrix(right, writer)}, writer);

  const Shape &a = writer.shape(left), &b = writer.shape(right);
  const Shape batch = ops::broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  const auto stacked = [&](const std::string& tensor, const Shape& shape) {
    Shape whole = batch;
    whole.insert(whole.end(), shape.end() - 2, shape.end());
    return Factor{writer.reshape(writer.compute(Expr(tensor), whole),
                                 {element_count(batch), shape.end()[-2], shape.back()})};
  };
  const Factor first = stacked(left, a);
  return multiply(first, stacked(right, b), writer);
}

std::string expand_gemm(const Node& node, Writer& writer) {
  const Factor left{as_matrix(node.inputs[0], writer), node.integer("transA", 0) != 0},
      right{as_matrix(node.inputs[1], writer), node.integer("transB", 0) != 0};
  const Expr product = Expr(multiply(left, right, writer)) * node.real("alpha", 1);
  return writer.compute(node.has_input(2) ? product + writer.operand(node.inputs[2]) * node.real("beta", 1)
                                          : product);
}

// Interpolation along an axis is a product with a constant matrix.
std::string expand_resize(const Node& node, Writer& writer) {
  if (ops::resizes_to_nearest(node)) return "";
  std::vector<const ops::TensorType*> types;
  types.reserve(node.inputs.size());
  for (const std::string& input : node.inputs)
    types.push_back(input.empty() ? nullptr : &writer.types().at(input));
  const std::vector<ops::ResizedAxis> axes = ops::resized_axes(node, types);
  std::string result = node.inputs[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].changes()) continue;
    Tensor matrix(DType::Float32, {1, axes[i].output, axes[i].input});
    float* row = matrix.values<float>().data();
    for (const std::vector<ops::ResizeTap>& taps : ops::interpolation_taps(node, axes[i])) {
      for (const ops::ResizeTap& tap : taps) row[tap.source] += tap.weight;
      row += axes[i].input;
    }
    Shape exchange = ops::all_axes(std::ssize(axes));
    std::swap(exchange[i], exchange.back());
    const std::string lines = writer.transpose(result, exchange);
    Shape shape = writer.shape(lines);
    shape.back() = axes[i].output;
    const Factor left{as_matrix(lines, writer)};
    result = writer.transpose(writer.reshape(multiply(left, {writer.constant(matrix), true}, writer), shape),
                              exchange);
  }
  return result;
}

}  // namespace

std::vector<Rule> matrix_rules() {
  return {{"MatMul", expand_matmul},
          {"Gemm", expand_gemm},
          {"Resize", expand_resize, picking_gradient},
          {BatchProduct::kOp, nullptr, product_gradient}};
}

}  // namespace octavo::autodiff

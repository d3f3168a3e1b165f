#include "ops/training/primitives.h"

namespace octavo::ops {
namespace {

Shape numbers_of(const Window& w) {
  return {w.input, w.output, w.kernel, w.stride, w.dilation, w.pad_begin, w.pad_end};
}

Window window_from(const Shape& n) { return {n[0], n[1], n[2], n[3], n[4], n[5], n[6]}; }

}  // namespace

Formula Formula::of(const Node& node) {
  Formula formula{.shape = node.integers("shape"), .results = node.integers("results")};
  const Shape code = node.integers("code");
  for (size_t at = 0; at < code.size(); at += 4) {
    const auto operand = [&](size_t i) { return static_cast<int32_t>(code[at + i]); };
    formula.code.push_back({static_cast<Opcode>(code[at]), {operand(1), operand(2), operand(3)}});
  }
  return formula;
}

Attributes Formula::attributes() const {
  Shape numbers;
  for (const auto& [op, operands] : code)
    numbers.insert(numbers.end(), {static_cast<int64_t>(op), operands[0], operands[1], operands[2]});
  return {{"shape", shape}, {"code", std::move(numbers)}, {"results", results}};
}

Reduction Reduction::of(const Node& node) { return {node.integers("axes"), node.integer("largest") != 0}; }

Attributes Reduction::attributes() const { return {{"axes", axes}, {"largest", int64_t{largest}}}; }

BatchProduct BatchProduct::of(const Node& node) {
  const Shape n = node.integers("form");
  return {n[0], n[1], n[2], n[3], n[4] != 0, n[5] != 0};
}

Attributes BatchProduct::attributes() const {
  return {{"form", Shape{batch, rows, columns, depth, left_transposed, right_transposed}}};
}

Shape Convolution::shape_of(Part part) const {
  if (part == Weights) return {filters, channels / groups, height.kernel, width.kernel};
  return part == Input ? Shape{batch, channels, height.input, width.input}
                       : Shape{batch, filters, height.output, width.output};
}

Convolution Convolution::of(const Node& node) {
  const Shape n = node.integers("form");
  const auto [height, width] = Pooling::of(node);
  return {static_cast<Part>(n[0]), n[1], n[2], n[3], n[4], height, width};
}

Attributes Convolution::attributes() const {
  Attributes all = Pooling{height, width}.attributes();
  all["form"] = Shape{result, batch, channels, filters, groups};
  return all;
}

Pooling Pooling::of(const Node& node) {
  return {window_from(node.integers("height")), window_from(node.integers("width"))};
}

Attributes Pooling::attributes() const {
  return {{"height", numbers_of(height)}, {"width", numbers_of(width)}};
}

}  // namespace octavo::ops

#include "ops/kernel.h"
#include "ops/strided.h"

namespace octavo::ops {
namespace {

Shape transpose_order(const Node& node, int64_t rank) {
  const Shape axes = all_axes(rank);
  const Shape order = node.integers("perm", {axes.rbegin(), axes.rend()});
  if (!std::ranges::is_permutation(order, axes)) fail_input("perm is no permutation of {} axes", rank);
  return order;
}

Types infer_transpose(const Node& node, InputTypes inputs) {
  Shape shape;
  for (const int64_t axis : transpose_order(node, inputs[0]->rank())) shape.push_back(inputs[0]->shape[axis]);
  return one_output(inputs[0]->type, shape);
}

void run_transpose(const Node& node, Inputs inputs, Outputs outputs) {
  copy_transposed(inputs[0], transpose_order(node, inputs[0].rank()), outputs[0]);
}

bool has_channels_outermost(const Node& node) { return choice_of(node, "mode", {"DCR", "CRD"}) == 1; }

template <bool kToSpace>
Types infer_block_move(const Node& node, InputTypes inputs) {
  expect_rank(*inputs[0], "the input", 4, 4);
  has_channels_outermost(node);
  const int64_t block = node.integer("blocksize");
  if (block < 1) fail_input("blocksize must be positive, not {}", block);
  Shape shape = inputs[0]->shape;
  for (size_t axis = 1; axis < 4; ++axis) {
    const int64_t factor = element_count(Shape{block, axis == 1 ? block : 1});
    if ((axis == 1) != kToSpace) {
      shape[axis] = dimension_product(Shape{shape[axis], factor});
    } else if (shape[axis] != kDynamic) {
      if (shape[axis] % factor != 0) fail_input("{} does not divide axis {}", factor, axis);
      shape[axis] /= factor;
    }
  }
  return one_output(inputs[0]->type, shape);
}

void run_depth_to_space(const Node& node, Inputs inputs, Outputs outputs) {
  const Tensor& x = inputs[0];
  const int64_t block = node.integer("blocksize"), channels = outputs[0].dim(1);
  if (has_channels_outermost(node)) {
    copy_transposed(x.reshaped({x.dim(0), channels, block, block, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3},
                    outputs[0]);
  } else {
    copy_transposed(x.reshaped({x.dim(0), block, block, channels, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2},
                    outputs[0]);
  }
}

void run_space_to_depth(const Node& node, Inputs inputs, Outputs outputs) {
  Tensor& y = outputs[0];
  const int64_t block = node.integer("blocksize");
  copy_transposed(inputs[0].reshaped({y.dim(0), inputs[0].dim(1), y.dim(2), block, y.dim(3), block}),
                  has_channels_outermost(node) ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4}, y);
}

}  // namespace

std::vector<Operator> transpose_operators() {
  return {
      {.name = "Transpose",
       .attributes = {"perm"},
       .infer = infer_transpose,
       .run = run_transpose,
       .role = Role::Movement},
      {.name = "DepthToSpace",
       .attributes = {"blocksize", "mode"},
       .infer = infer_block_move<true>,
       .run = run_depth_to_space,
       .role = Role::Movement},
      {.name = "SpaceToDepth",
       .attributes = {"blocksize", "mode"},
       .infer = infer_block_move<false>,
       .run = run_space_to_depth,
       .role = Role::Movement},
  };
}

}  // namespace octavo::ops

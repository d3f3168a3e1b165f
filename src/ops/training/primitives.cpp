#include "ops/training/primitives.h"

#include <bit>

#include "ops/kernel.h"
#include "ops/strided.h"

namespace octavo::ops {
namespace {

// The element that broadcast strides give for a row-major position in `whole`.
int64_t broadcast_offset(int64_t position, const Shape& whole, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = whole.size(); axis-- > 0; position /= whole[axis])
    offset += position % whole[axis] * strides[axis];
  return offset;
}

Types infer_formula(const Node& node, InputTypes inputs) {
  const Shape shape = node.integers("shape");
  for (const TensorType* input : inputs) {
    expect_type(*input, "each input", DType::Float32);
    expect_broadcasts_to(*input, "each input", shape);
  }
  return Types(node.outputs.size(), {DType::Float32, shape});
}

void run_formula(const Node& node, Inputs inputs, Outputs outputs) {
  const Formula formula = Formula::of(node);
  std::vector<Shape> strides;
  for (const Tensor& input : inputs) strides.push_back(broadcast_strides(input.shape(), outputs[0].rank()));
  for_ranges(outputs[0].size(), std::ssize(formula.code), [&](int64_t begin, int64_t end) {
    std::vector<float> values(formula.code.size());
    for (int64_t position = begin; position < end; ++position) {
      for (size_t i = 0; i < values.size(); ++i) {
        const auto [op, from] = formula.code[i];
        if (op == Opcode::Input) {
          values[i] =
              inputs[from[0]].values<float>()[broadcast_offset(position, formula.shape, strides[from[0]])];
        } else {
          values[i] = op == Opcode::Constant ? std::bit_cast<float>(from[0])
                                             : compute(op, values[from[0]], values[from[1]], values[from[2]]);
        }
      }
      for (size_t i = 0; i < outputs.size(); ++i)
        outputs[i].values<float>()[position] = values[formula.results[i]];
    }
  });
}

Types infer_reduction(const Node& node, InputTypes inputs) {
  Shape shape = inputs[0]->shape;
  for (const int64_t axis : Reduction::of(node).axes) shape.at(axis) = 1;
  return one_output(DType::Float32, shape);
}

void run_reduction(const Node& node, Inputs inputs, Outputs outputs) {
  const bool largest = Reduction::of(node).largest;
  const Shape strides = broadcast_strides(outputs[0].shape(), inputs[0].rank());
  const auto in = inputs[0].values<float>();
  std::vector<double> totals(outputs[0].size(), largest ? -HUGE_VAL : 0);
  for (int64_t position = 0; position < std::ssize(in); ++position) {
    double& total = totals[broadcast_offset(position, inputs[0].shape(), strides)];
    total = largest ? std::max<double>(total, in[position]) : total + in[position];
  }
  std::ranges::copy(totals, outputs[0].values<float>().begin());
}

Types infer_batch_product(const Node& node, InputTypes inputs) {
  const auto [batch, rows, columns, depth, left, right] = BatchProduct::of(node);
  expect_shape(*inputs[0], "the left factor", {batch, left ? depth : rows, left ? rows : depth});
  expect_shape(*inputs[1], "the right factor", {batch, right ? columns : depth, right ? depth : columns});
  return one_output(DType::Float32, {batch, rows, columns});
}

void run_batch_product(const Node& node, Inputs inputs, Outputs outputs) {
  const BatchProduct p = BatchProduct::of(node);
  const float *left = inputs[0].values<float>().data(), *right = inputs[1].values<float>().data();
  float* out = outputs[0].values<float>().data();
  for_ranges(outputs[0].size(), p.depth, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const int64_t j = at % p.columns, i = at / p.columns % p.rows, matrix = at / p.columns / p.rows;
      const float *a = left + matrix * p.rows * p.depth, *b = right + matrix * p.depth * p.columns;
      double sum = 0;
      for (int64_t k = 0; k < p.depth; ++k) {
        sum += a[p.left_transposed ? k * p.rows + i : i * p.depth + k] *
               b[p.right_transposed ? j * p.depth + k : k * p.columns + j];
      }
      out[at] = static_cast<float>(sum);
    }
  });
}

// Calls visit(output position, tap, input position) within a plane, for each tap that is inside the image.
template <class Visit>
void for_each_tap(const Window& height, const Window& width, const Visit& visit) {
  Shape offsets(height.kernel * width.kernel);
  for (int64_t position = 0; position < height.output * width.output; ++position) {
    tap_offsets(std::array{height, width}, false, position, offsets);
    for (int64_t tap = 0; tap < std::ssize(offsets); ++tap) {
      if (offsets[tap] >= 0) visit(position, tap, offsets[tap]);
    }
  }
}

Types infer_convolution(const Node& node, InputTypes inputs) {
  const Convolution form = Convolution::of(node);
  for (const size_t i : {0, 1}) expect_shape(*inputs[i], "each input", form.shape_of(form.operands()[i]));
  return one_output(DType::Float32, form.shape_of(form.result));
}

void run_convolution(const Node& node, Inputs inputs, Outputs outputs) {
  const Convolution form = Convolution::of(node);
  const auto parts = form.operands();
  const int64_t channels = form.channels / form.groups, filters = form.filters / form.groups;
  const float *left = inputs[0].values<float>().data(), *right = inputs[1].values<float>().data();
  std::vector<double> sums(outputs[0].size());
  for_each_tap(form.height, form.width, [&](int64_t position, int64_t tap, int64_t source) {
    for (int64_t plane = 0; plane < form.batch * form.filters; ++plane) {
      const int64_t filter = plane % form.filters, first_input = plane / filters * channels;
      for (int64_t c = 0; c < channels; ++c) {
        const std::array at{plane * form.height.output * form.width.output + position,
                            (first_input + c) * form.height.input * form.width.input + source,
                            (filter * channels + c) * form.height.kernel * form.width.kernel + tap};
        sums[at[form.result]] += left[at[parts[0]]] * right[at[parts[1]]];
      }
    }
  });
  std::ranges::copy(sums, outputs[0].values<float>().begin());
}

Types infer_pooling(const Node& node, InputTypes inputs) {
  const auto [height, width] = Pooling::of(node);
  const bool forward = node.op == Pooling::kOp;
  const Shape shape{inputs[0]->shape[0], inputs[0]->shape[1], forward ? height.output : height.input,
                    forward ? width.output : width.input};
  return Types(node.outputs.size(), {DType::Float32, shape});
}

// Calls visit(output element, tap, input element).
template <class Visit>
void for_each_pooled(const Node& node, const Tensor& any, const Visit& visit) {
  const Pooling form = Pooling::of(node);
  for_each_tap(form.height, form.width, [&](int64_t position, int64_t tap, int64_t source) {
    for (int64_t plane = 0; plane < any.dim(0) * any.dim(1); ++plane) {
      visit(plane * form.height.output * form.width.output + position, static_cast<float>(tap),
            plane * form.height.input * form.width.input + source);
    }
  });
}

void run_pooling(const Node& node, Inputs inputs, Outputs outputs) {
  const auto in = inputs[0].values<float>();
  const auto largest = outputs[0].values<float>(), taps = outputs[1].values<float>();
  std::ranges::fill(largest, -HUGE_VALF);
  std::ranges::fill(taps, -1);
  for_each_pooled(node, inputs[0], [&](int64_t to, float tap, int64_t from) {
    if (in[from] > largest[to]) largest[to] = in[from], taps[to] = tap;
  });
}

void run_unpooling(const Node& node, Inputs inputs, Outputs outputs) {
  const auto gradient = inputs[0].values<float>(), taps = inputs[1].values<float>();
  const auto out = outputs[0].values<float>();
  std::ranges::fill(out, 0);
  for_each_pooled(node, inputs[0], [&](int64_t from, float tap, int64_t to) {
    if (taps[from] == tap) out[to] += gradient[from];
  });
}

}  // namespace

const Operator* find_primitive(std::string_view name) {
  constexpr Arity kOne{1, 1}, kTwo{2, 2}, kAny{1, kVariadic};
  static const std::vector<Operator> primitives{
      {Formula::kOp,
       kAny,
       kAny,
       {"shape", "code", "results", Formula::kOverwrites},
       infer_formula,
       run_formula},
      {Reduction::kOp, kOne, kOne, {"axes", "largest"}, infer_reduction, run_reduction},
      {BatchProduct::kOp, kTwo, kOne, {"form"}, infer_batch_product, run_batch_product},
      {Convolution::kOp, kTwo, kOne, {"form", "height", "width"}, infer_convolution, run_convolution},
      {Pooling::kOp, kOne, kTwo, {"height", "width"}, infer_pooling, run_pooling},
      {Pooling::kGradientOp, kTwo, kOne, {"height", "width"}, infer_pooling, run_unpooling},
  };
  const auto found = std::ranges::find(primitives, name, &Operator::name);
  return found == primitives.end() ? nullptr : &*found;
}

}  // namespace octavo::ops

#include <algorithm>
#include <array>

#include "ops/elementwise.h"

namespace octavo::ops {
namespace {

constexpr float kDefaultEpsilon = 1e-5f;

void expect_channel_parameters(InputTypes inputs, int64_t count) {
  for (const TensorType* parameter : inputs.subspan(1)) {
    expect_shape(*parameter, "each parameter", {count});
    if (!is_float(parameter->type)) fail_input("each parameter must be a float");
  }
}

[[noreturn]] void refuse_training() {
  fail_input("training mode is not supported; export the model for inference");
}

Types infer_batch_norm(const Node& node, InputTypes inputs) {
  if (node.integer("training_mode", 0)) refuse_training();
  expect_rank(*inputs[0], "the input", 2);
  expect_channel_parameters(inputs, inputs[0]->shape[1]);
  return like_input(node, inputs);
}

// The constant that a tensor is, or is a Reshape of.
const Tensor* reshaped_constant(const Graph& graph, const std::string& tensor) {
  const auto reshapes = [&](const Node& node) { return node.op == "Reshape" && node.outputs[0] == tensor; };
  const auto reshape = std::ranges::find_if(graph.nodes, reshapes);
  return graph.constant(reshape == graph.nodes.end() ? tensor : reshape->inputs[0]);
}

// Of each channel.
std::array<std::vector<double>, 2> mean_and_variance(const std::vector<float>& values,
                                                     const AroundAxis& around) {
  std::vector<double> mean(around.length), variance(around.length);
  const auto count = static_cast<double>(around.outer * around.inner);
  const auto channel = [&](size_t i) { return static_cast<int64_t>(i) / around.inner % around.length; };
  for (size_t i = 0; i < values.size(); ++i) mean[channel(i)] += values[i] / count;
  for (size_t i = 0; i < values.size(); ++i)
    variance[channel(i)] += std::pow(values[i] - mean[channel(i)], 2) / count;
  return {std::move(mean), std::move(variance)};
}

// Weight standardization, as in NFNet and BiT, is exported as training on a constant, whose statistics are
// known.
std::vector<Node> with_statistics_of_constant(Node node, const Upgrade& upgrade) {
  const Tensor* weights =
      upgrade.data && node.inputs.size() == 5 ? reshaped_constant(upgrade.graph, node.inputs[0]) : nullptr;
  if (!weights || upgrade.data->rank() < 2 || !is_static(upgrade.data->shape) || node.outputs.size() > 3)
    refuse_training();
  const auto statistics = mean_and_variance(to_floats(*weights), AroundAxis(upgrade.data->shape, 1));
  const auto fresh = [&] { return upgrade.names.fresh(node.name + "/statistic"); };
  const auto constant = [&](const Tensor& value) {
    return upgrade.graph.constants.emplace(fresh(), cast(value, upgrade.data->type)).first->first;
  };
  std::vector<Node> nodes;
  for (size_t i = 0; i < statistics.size(); ++i) {
    const std::string running = std::exchange(node.inputs[3 + i], constant(make_vector(statistics[i])));
    if (!node.has_output(1 + i)) continue;
    const std::string gap = fresh(), kept = fresh();
    nodes.push_back({fresh(), "Sub", {running, node.inputs[3 + i]}, {gap}});
    nodes.push_back({fresh(), "Mul", {gap, constant(make_scalar(node.real("momentum", 0.9f)))}, {kept}});
    nodes.push_back({fresh(), "Add", {kept, node.inputs[3 + i]}, {node.outputs[1 + i]}});
  }
  node.attributes.erase("training_mode");
  node.outputs.resize(1);
  nodes.push_back(std::move(node));
  return nodes;
}

std::vector<Node> upgrade_batch_norm(Node node, const Upgrade& upgrade) {
  if (upgrade.opset < 9 && node.integer("spatial", 1) == 1) node.attributes.erase("spatial");
  if (node.integer("training_mode", 0)) return with_statistics_of_constant(std::move(node), upgrade);
  return {std::move(node)};
}

void normalise_run(const float* in, float* out, int64_t count, float mean, float factor, float offset) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = (in[i] - mean) * factor + offset;
}

void run_batch_norm(const Node& node, Inputs inputs, Outputs outputs) {
  const AroundAxis around(inputs[0].shape(), 1);
  const auto in = inputs[0].values<float>(), scale = inputs[1].values<float>(),
             bias = inputs[2].values<float>(), mean = inputs[3].values<float>(),
             variance = inputs[4].values<float>();
  float* out = outputs[0].values<float>().data();
  const float epsilon = node.real("epsilon", kDefaultEpsilon);
  for_ranges(around.outer * around.length, around.inner, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t c = plane % around.length, at = plane * around.inner;
      normalise_run(in.data() + at, out + at, around.inner, mean[c],
                    scale[c] / std::sqrt(variance[c] + epsilon), bias[c]);
    }
  });
}

struct RowStatistics {
  float mean;
  float inverse_deviation;
};

RowStatistics statistics_of(const float* row, int64_t length, float epsilon, bool centred = true) {
  double sum = 0, squares = 0;
  for (int64_t i = 0; i < length; ++i) sum += row[i];
  const double mean = centred ? sum / static_cast<double>(length) : 0;
  for (int64_t i = 0; i < length; ++i) squares += (row[i] - mean) * (row[i] - mean);
  return {static_cast<float>(mean),
          static_cast<float>(1 / std::sqrt(squares / static_cast<double>(length) + epsilon))};
}

// InstanceNormalization is the case of one group a channel. Opset 18 has a scale a group, and 21 one a
// channel.
Types infer_group_norm(const Node& node, InputTypes inputs) {
  expect_rank(*inputs[0], "the input", 2);
  const int64_t channels = inputs[0]->shape[1];
  const int64_t groups = node.op == "GroupNormalization" ? node.integer("num_groups") : channels;
  if (node.has("num_groups") && (groups < 1 || (channels != kDynamic && channels % groups != 0)))
    fail_input("{} groups do not divide the channels", groups);
  expect_channel_parameters(inputs, inputs[1]->shape == Shape{groups} ? groups : channels);
  return like_input(node, inputs);
}

void run_group_norm(const Node& node, Inputs inputs, Outputs outputs) {
  if (inputs[0].size() == 0) return;
  const AroundAxis around(inputs[0].shape(), 1);
  const int64_t groups = node.integer("num_groups", around.length), members = around.length / groups;
  const auto in = inputs[0].values<float>(), scale = inputs[1].values<float>(),
             bias = inputs[2].values<float>();
  float* out = outputs[0].values<float>().data();
  const float epsilon = node.real("epsilon", kDefaultEpsilon);
  for_ranges(around.outer * groups, members * around.inner * 4, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const auto [mean, factor] =
          statistics_of(in.data() + group * members * around.inner, members * around.inner, epsilon);
      for (int64_t plane = group * members; plane < (group + 1) * members; ++plane) {
        const int64_t c = std::ssize(scale) == groups ? group % groups : plane % around.length,
                      at = plane * around.inner;
        normalise_run(in.data() + at, out + at, around.inner, mean, factor * scale[c], bias[c]);
      }
    }
  });
}

Types infer_layer_norm(const Node& node, InputTypes inputs) {
  const TensorType& x = *inputs[0];
  for (const TensorType* parameter : inputs.subspan(1)) {
    if (!parameter) continue;
    expect_type(*parameter, "each parameter", x.type);
    expect_broadcasts_to(*parameter, "each parameter", x.shape);
  }
  Shape rows = x.shape;
  std::fill(rows.begin() + normalise_axis(node.integer("axis", -1), x.rank()), rows.end(), 1);
  return {{x.type, x.shape}, {DType::Float32, rows}, {DType::Float32, rows}};
}

Types infer_rms_norm(const Node& node, InputTypes inputs) { return {infer_layer_norm(node, inputs)[0]}; }

void run_layer_norm(const Node& node, Inputs inputs, Outputs outputs) {
  Tensor& y = outputs[0];
  const AroundAxis around(y.shape(), node.integer("axis", -1));
  const int64_t length = around.length * around.inner;
  const float* in = inputs[0].values<float>().data();
  const float epsilon = node.real("epsilon", kDefaultEpsilon);
  for_ranges(around.outer, length * 4, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto [mean, factor] =
          statistics_of(in + row * length, length, epsilon, node.op == "LayerNormalization");
      normalise_run(in + row * length, y.values<float>().data() + row * length, length, mean, factor, 0);
      if (given(outputs, 1)) outputs[1].values<float>()[row] = mean;
      if (given(outputs, 2)) outputs[2].values<float>()[row] = factor;
    }
  });
  combine_elements<float>(y, inputs[1], y, Times());
  if (given(inputs, 2)) combine_elements<float>(y, inputs[2], y, Plus());
}

// Known parameters become one factor and one offset a channel.
Expr batch_norm_element(Reader& in, const Index& at) {
  const float epsilon = in.node.real("epsilon", kDefaultEpsilon);
  const auto is_known = [](const TensorType* parameter) { return bool(parameter->value); };
  if (!std::ranges::all_of(in.inputs.subspan(1), is_known)) {
    const auto p = [&](size_t input) { return in.read(input, {at[1]}); };
    return (in.read(0, at) - p(3)) * (p(1) / sqrt(p(4) + epsilon)) + p(2);
  }
  std::vector<float> factors = to_floats(in.inputs[1]->value), offsets = to_floats(in.inputs[2]->value);
  const std::vector<float> means = to_floats(in.inputs[3]->value), variances = to_floats(in.inputs[4]->value);
  for (size_t c = 0; c < factors.size(); ++c) {
    const double factor = factors[c] / std::sqrt(double{variances[c]} + epsilon);
    factors[c] = static_cast<float>(factor);
    offsets[c] = static_cast<float>(offsets[c] - means[c] * factor);
  }
  return fma(in.read(0, at), lookup(make_vector(factors), at[1]), lookup(make_vector(offsets), at[1]));
}

struct RowMoments {
  Expr mean, inverse_deviation;
};

// Of the elements that `element` gives for each index of `shape`.
RowMoments moments_of(const Node& node, const Shape& shape,
                      const std::function<Expr(const Index&)>& element) {
  const auto average = [&](const std::function<Expr(const Index&)>& of) {
    return expr::reduce(expr::Opcode::Add, shape, of, expr::Short::Looped) / element_count(shape);
  };
  const Expr mean = node.op == "RMSNormalization" ? 0 : average(element);
  const Expr variance = average([&](const Index& at) { return pow(element(at) - mean, 2); });
  return {mean, 1 / sqrt(variance + node.real("epsilon", kDefaultEpsilon))};
}

Expr group_norm_element(Reader& in, const Index& at) {
  const int64_t groups = in.node.integer("num_groups", in.shape(0)[1]), members = in.shape(0)[1] / groups;
  const Expr group = div(at[1], members);
  Shape shape(in.shape(0).begin() + 1, in.shape(0).end());
  shape[0] = members;
  const auto [mean, factor] = moments_of(in.node, shape, [&](Index within) {
    within[0] = group * members + within[0];
    within.insert(within.begin(), at[0]);
    return in.read(0, within);
  });
  const Index parameter{in.shape(1)[0] == groups ? group : at[1]};
  return (in.read(0, at) - mean) * (factor * in.read(1, parameter)) + in.read(2, parameter);
}

Expr layer_norm_element(Reader& in, const Index& at) {
  Shape axes = all_axes(std::ssize(at));
  axes.erase(axes.begin(), axes.begin() + normalise_axis(in.node.integer("axis", -1), std::ssize(at)));
  const auto [mean, factor] = moments_of(in.node, extents_on(in.shape(0), axes), [&](const Index& within) {
    return in.read(0, with_positions(at, axes, within));
  });
  if (in.output > 0) return in.output == 1 ? mean : factor;
  return (in.read(0, at) - mean) * factor * in.broadcast(1, at) +
         (given(in.inputs, 2) ? in.broadcast(2, at) : 0);
}

}  // namespace

std::vector<Operator> normalization_operators() {
  return {
      {.name = "BatchNormalization",
       .inputs = {5, 5},
       .attributes = {"epsilon", "momentum", "training_mode"},
       .infer = infer_batch_norm,
       .run = in_float<run_batch_norm>,
       .upgrade = upgrade_batch_norm,
       .accepts = Accepts::Floats,
       .limits = "Training mode only on a constant, as in weight standardization",
       .element = batch_norm_element},
      {.name = "InstanceNormalization",
       .inputs = {3, 3},
       .attributes = {"epsilon"},
       .infer = infer_group_norm,
       .run = in_float<run_group_norm>,
       .accepts = Accepts::Floats,
       .element = group_norm_element},
      {.name = "GroupNormalization",
       .inputs = {3, 3},
       .attributes = {"epsilon", "num_groups", "stash_type"},
       .infer = infer_group_norm,
       .run = in_float<run_group_norm>,
       .accepts = Accepts::Floats,
       .element = group_norm_element},
      {.name = "LayerNormalization",
       .inputs = {2, 3},
       .outputs = {1, 3},
       .attributes = {"axis", "epsilon", "stash_type"},
       .infer = infer_layer_norm,
       .run = in_float<run_layer_norm>,
       .accepts = Accepts::Floats,
       .element = layer_norm_element},
      {.name = "RMSNormalization",
       .inputs = {2, 2},
       .attributes = {"axis", "epsilon", "stash_type"},
       .infer = infer_rms_norm,
       .run = in_float<run_layer_norm>,
       .accepts = Accepts::Floats,
       .element = layer_norm_element},
  };
}

}  // namespace octavo::ops

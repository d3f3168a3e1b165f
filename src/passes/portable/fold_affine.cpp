#include <cmath>
#include <optional>

#include "passes/portable/channel_affine.h"
#include "passes/portable/rewrites.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

// One number a channel, if the tensor is a constant that varies along axis 1 alone once broadcast to `rank`.
std::optional<std::vector<float>> channel_values(const Tensor* tensor, int64_t rank, int64_t channels) {
  if (!tensor || tensor->rank() > rank) return std::nullopt;
  if (tensor->size() == 1) return std::vector<float>(channels, to_floats(*tensor)[0]);
  if (tensor->size() != channels || tensor->rank() < rank - 1 || tensor->dim(1 - rank) != channels)
    return std::nullopt;
  return to_floats(*tensor);
}

// Composes `node`, a reader of `tensor`, onto `affine` if it is a per-channel map.
bool append_step(const Node& node, const std::string& tensor, int64_t rank, const Sweep& sweep,
                 ChannelAffine& affine) {
  if (node.op == "BatchNormalization")
    return node.inputs[0] == tensor && append_batch_norm(node, sweep, affine);
  const bool scales = node.op == "Mul" || node.op == "Div", inverse = node.op == "Div" || node.op == "Sub";
  if (!scales && node.op != "Add" && node.op != "Sub") return false;
  const bool on_left = node.inputs[0] == tensor;
  const auto values =
      channel_values(sweep.value(node.inputs[on_left ? 1 : 0]), rank, std::ssize(affine.factor));
  if (!values || (inverse && !on_left)) return false;
  for (size_t c = 0; c < values->size(); ++c) {
    const double value = (*values)[c];
    if (scales) {
      affine.factor[c] *= inverse ? 1 / value : value;
      affine.offset[c] *= inverse ? 1 / value : value;
    } else {
      affine.offset[c] += inverse ? -value : value;
    }
  }
  return true;
}

// Which output channel each element of a weight feeds: runs of `inner` elements go round `members` channels,
// and move on to the next group's every `group_size` elements.
struct WeightLayout {
  int64_t groups, members, inner, group_size;

  WeightLayout(const Node& node, const Tensor& weight) {
    const bool on_second_axis =
        node.op == "ConvTranspose" || (node.op == "Gemm" && !node.integer("transB", 0));
    groups = node.op == "ConvTranspose" ? node.integer("group", 1) : 1;
    members = weight.dim(on_second_axis ? 1 : 0);
    inner = strides_of(weight.shape())[on_second_axis ? 1 : 0];
    group_size = weight.size() / groups;
  }
};

Tensor scaled_weight(const Tensor& weight, const WeightLayout& layout, const std::vector<double>& factor) {
  Tensor scaled = cast(weight, DType::Float32).clone();
  const std::span<float> values = scaled.values<float>();
  for (int64_t start = 0; start < scaled.size(); start += layout.inner) {
    const double by =
        factor[start / layout.group_size * layout.members + start / layout.inner % layout.members];
    for (float& value : values.subspan(start, layout.inner)) value = static_cast<float>(value * by);
  }
  return cast(scaled, weight.type());
}

bool is_finite(const Tensor& tensor) {
  const Tensor wide = cast(tensor, DType::Float32);
  return std::ranges::all_of(wide.values<float>(), [](float value) { return std::isfinite(value); });
}

}  // namespace

bool append_batch_norm(const Node& node, const Sweep& sweep, ChannelAffine& affine) {
  std::vector<std::vector<float>> parameters;
  for (const std::string& input : std::span(node.inputs).subspan(1)) {
    const Tensor* value = sweep.value(input);
    if (!value || value->size() != std::ssize(affine.factor)) return false;
    parameters.push_back(to_floats(*value));
  }
  const auto &scale = parameters[0], &bias = parameters[1], &mean = parameters[2], &variance = parameters[3];
  for (size_t c = 0; c < scale.size(); ++c) {
    const double factor =
        scale[c] / std::sqrt(static_cast<double>(variance[c]) + node.real("epsilon", 1e-5f));
    affine.factor[c] *= factor;
    affine.offset[c] = (affine.offset[c] - mean[c]) * factor + bias[c];
  }
  return true;
}

Outcome fold_affine(const Node& node, Sweep& sweep) {
  if (node.op != "Conv" && node.op != "ConvTranspose" && node.op != "Gemm") return NoMatch{};
  const Tensor* weight = sweep.value(node.inputs[1]);
  if (!weight || weight->size() == 0 || !sweep.type(node.outputs[0])) return NoMatch{};
  const WeightLayout layout(node, *weight);
  const int64_t channels = layout.groups * layout.members;
  const auto bias = node.has_input(2) ? channel_values(sweep.value(node.inputs[2]), 2, channels)
                                      : std::vector<float>(channels);
  if (!bias) return NoMatch{};

  ChannelAffine affine{std::vector<double>(channels, 1), {bias->begin(), bias->end()}};
  for (double& offset : affine.offset) offset *= node.real("beta", 1);
  Patch patch{{&node}};
  while (const Node* next = sweep.index.sole_consumer(patch.removed.back()->outputs[0])) {
    if (!append_step(*next, patch.removed.back()->outputs[0], weight->rank(), sweep, affine)) break;
    patch.removed.push_back(next);
  }
  if (patch.removed.size() == 1) return NoMatch{};

  const bool rescales = std::ranges::any_of(affine.factor, [](double factor) { return factor != 1; });
  const Tensor new_weight = rescales ? scaled_weight(*weight, layout, affine.factor) : *weight;
  const Tensor new_bias = cast(make_vector(affine.offset), weight->type());
  if (!is_finite(new_weight) || !is_finite(new_bias))
    return Declined{"the folded weights would not be finite", patch.removed};
  Node folded = node;
  folded.attributes.erase("beta");
  folded.inputs.resize(3);
  if (rescales) folded.inputs[1] = sweep.add_constant(patch, node.inputs[1] + "/folded", new_weight);
  folded.inputs[2] = sweep.add_constant(patch, node.name + "/bias", new_bias);
  folded.outputs = patch.removed.back()->outputs;
  patch.added = {folded};
  return patch;
}

}  // namespace octavo::passes

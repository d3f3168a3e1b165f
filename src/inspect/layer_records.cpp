#include "inspect/layer_records.h"

#include <array>

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::inspection {
namespace {

using namespace runtime;

std::string work_name(const ConvLayer& conv, const Value& input) {
  if (conv.geometry.transposed) return "ConvTranspose";
  if (conv.geometry.is_matrix_product() && input.channel_axis == std::ssize(input.shape) - 1) return "MatMul";
  return conv.geometry.groups > 1 && conv.geometry.group_inputs() == 1 ? "DepthwiseConv" : "Conv";
}

std::string work_name(const PoolLayer& pool, const Value& /*input*/) {
  return pool.kind == PoolLayer::Kind::Max ? "MaxPool" : "AveragePool";
}

std::string work_name(const PointwiseLayer& /*layer*/, const Value& /*input*/) { return "Pointwise"; }

std::string work_name(const NormLayer& norm, const Value& /*input*/) {
  return norm.centred ? "LayerNorm" : "RMSNorm";
}

std::string work_name(const AttentionLayer& /*layer*/, const Value& /*input*/) { return "Attention"; }

std::string work_name(const CopyLayer& /*layer*/, const Value& /*input*/) { return "Copy"; }

std::string work_name(const NodeLayer& layer, const Value& /*input*/) { return layer.node.op; }

std::string epilogue_name(const Epilogue& epilogue) {
  constexpr std::array kActivationNames{"",           "+Clip",    "+LeakyRelu", "+PRelu", "+HardSigmoid",
                                        "+HardSwish", "+Sigmoid", "+Tanh",      "+Silu",  "+Gelu",
                                        "+Gelu",      "+Mish"};
  const Activation& activation = epilogue.activation;
  const bool is_relu =
      activation.kind == ActivationKind::Clamp && activation.alpha == 0 && std::isinf(activation.beta);
  std::string name = epilogue.combine == Combine::Add ? "+Add" : "";
  name += is_relu ? "+Relu" : kActivationNames.at(static_cast<size_t>(activation.kind));
  if (epilogue.combine == Combine::AddAfterActivation) name += "+Add";
  if (epilogue.combine == Combine::MultiplyAfterActivation) name += "+Mul";
  return name;
}

std::vector<TensorRecord> tensor_records(const Program& program, const std::vector<ValueId>& ids,
                                         int64_t& bytes) {
  std::vector<TensorRecord> records;
  for (const ValueId id : ids) {
    const Value& value = program[id];
    bytes += element_count(value.shape) * static_cast<int64_t>(size_of(value.type));
    const std::string& name = value.name.empty() ? program[program.owner(id)].name : value.name;
    records.push_back({name, value.type, value.shape, value.inner_size() == 1 ? "plain" : "channels-last"});
  }
  return records;
}

LayerRecord record_of(const Program& program, const Layer& layer, const Step& step) {
  LayerRecord record{.name = layer.name,
                     .nodes = layer.nodes,
                     .tactic = step.tactic,
                     .macs = layer.macs,
                     .reason = layer.float_reason};
  record.inputs = tensor_records(program, layer.reads(), record.bytes);
  record.outputs = tensor_records(program, layer.writes(), record.bytes);
  const Value& first = program[layer.reads().empty() ? layer.writes()[0] : layer.reads()[0]];
  record.precision = is_8_bit(first.type) ? "int8" : name_of(first.type);
  record.kind = std::visit([&](const auto& work) { return work_name(work, first); }, layer.work);
  if (const Epilogue* epilogue = layer.epilogue()) record.kind += epilogue_name(*epilogue);
  if (const auto* conv = layer.as<ConvLayer>())
    record.bytes += static_cast<int64_t>(conv->weights.tensor.byte_size());
  if (layer.as<NodeLayer>() && layer.macs > 0)
    record.reason =
        "INT8 takes 1-D and 2-D convolutions, and an untransposed first input times a constant matrix";
  if (step.is_fallback)
    record.reason += fmt::format("{}it has no fast kernel on this device", record.reason.empty() ? "" : "; ");
  return record;
}

}  // namespace

std::vector<LayerRecord> layer_records(const Plan& plan) {
  std::vector<LayerRecord> records;
  int64_t position = 0;
  for (const Step& step : plan.steps) {
    for (const Layer& layer : plan.layers_of(step))
      records.emplace_back(record_of(plan.program, layer, step)).step = position;
    ++position;
  }
  if (!plan.tail) return records;
  for (const Node& node : plan.tail->nodes) {
    records.push_back({.name = node.name,
                       .kind = node.op,
                       .nodes = {node.name},
                       .precision = "as written",
                       .tactic = "reference",
                       .step = position++,
                       .reason = "its shapes depend on the data, so it runs on the host after the plan"});
  }
  return records;
}

double int8_mac_share(std::span<const LayerRecord> layers) {
  double total = 0, int8 = 0;
  for (const LayerRecord& layer : layers) {
    total += static_cast<double>(layer.macs);
    if (layer.precision == "int8") int8 += static_cast<double>(layer.macs);
  }
  return total > 0 ? int8 / total : 0;
}

}  // namespace octavo::inspection

#include "inspect/layer_records.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "compiler/cost/traffic.h"
#include "compiler/row_stretches.h"
#include "compiler/sized_stretches.h"
#include "compiler/stand_ins.h"
#include "graph/index.h"
#include "graph/module_paths.h"
#include "graph/qdq.h"
#include "graph/subgraphs.h"
#include "inspect/body_records.h"
#include "inspect/reasons.h"
#include "ops/bounded/operators.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::inspection {
namespace {

using namespace ir;
using namespace runtime;

std::string work_name(const ConvLayer& conv, const Value& input) {
  if (conv.geometry.transposed) return "ConvTranspose";
  if (conv.geometry.is_matrix_product() && input.channel_axis == std::ssize(input.shape) - 1) return "MatMul";
  return conv.geometry.groups > 1 && conv.geometry.group_inputs() == 1 ? "DepthwiseConv" : "Conv";
}

std::string work_name(const PoolLayer& pool, const Value& /*input*/) {
  return pool.kind == PoolLayer::Kind::Max ? "MaxPool" : "AveragePool";
}

std::string work_name(const ResampleLayer& /*layer*/, const Value& /*input*/) { return "Resize"; }

std::string work_name(const PointwiseLayer& /*layer*/, const Value& /*input*/) { return "Pointwise"; }

std::string work_name(const NormLayer& norm, const Value& /*input*/) {
  return norm.centred ? "LayerNorm" : "RMSNorm";
}

std::string work_name(const AttentionLayer& /*layer*/, const Value& /*input*/) { return "Attention"; }

// Its first few operators, as in "Softmax+Mul".
std::string work_name(const RegionLayer& layer, const Value& /*input*/) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> names;
  for (const std::string& op : layer.operators) {
    if (op != kQuantize && op != kDequantize && std::ranges::count(names, op) == 0) names.push_back(op);
  }
  if (names.empty()) return layer.operators.empty() ? "Copy" : "Pointwise";
  if (names.size() > kMostNamed) names.resize(kMostNamed), names.emplace_back("...");
  return join(names, "+");
}

std::string work_name(const NodeLayer& layer, const Value& /*input*/) {
  return layer.original_op.empty() ? ops::shown_operator(layer.node) : layer.original_op;
}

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

// The layers of one kernel share its estimate as they would share the traffic if each ran alone.
void share_estimate(const Step& step, std::span<LayerRecord> layers) {
  const auto weight = [](const LayerRecord& layer) { return static_cast<double>(layer.bytes + 1); };
  double total = 0;
  for (const LayerRecord& layer : layers) total += weight(layer);
  for (LayerRecord& layer : layers) layer.estimated_ms = step.estimated_ms * weight(layer) / total;
}

// Records layers in their order, and so knows who wrote what each one reads.
class Recorder {
 public:
  explicit Recorder(const Plan& plan) : plan_(plan), program_(plan.program) {}

  void add_layer(size_t position, const Step& step, int64_t step_position) {
    const Layer& layer = program_.layers[position];
    const Value& first = program_[layer.reads().empty() ? layer.writes()[0] : layer.reads()[0]];
    LayerRecord record{
        .name = layer.name,
        .kind = std::visit([&](const auto& work) { return work_name(work, first); }, layer.work),
        .nodes = layer.nodes,
        .precision = std::string(is_8_bit(first.type) ? "int8" : name_of(first.type)),
        .tactic = step.tactic,
        .step = step_position,
        .macs = layer.macs,
        .bytes = compiler::traffic_of(program_, outline_step(program_, position, 1)).total(),
        .host_steps = step.tactic == "reference"};
    if (const auto* node = layer.as<NodeLayer>()) note_bodies(node->node, types_read_by(*node), record);
    if (const Epilogue* epilogue = layer.epilogue()) record.kind += epilogue_name(*epilogue);
    for (const ValueId id : layer.reads())
      record.inputs.emplace_back(tensor_record(id)).producers = writers_of(id);
    for (const ValueId id : layer.writes()) {
      record.outputs.push_back(tensor_record(id));
      writers_[id].push_back(std::ssize(records));
      if (program_.owner(id) != id) part_writers_[program_.owner(id)].push_back(std::ssize(records));
    }
    records.push_back(std::move(record));
  }

  void add_tail(const Graph& tail, int64_t step_position) {
    std::map<std::string, TensorRecord> known;
    for (const auto* ids : {&program_.inputs, &program_.outputs}) {
      for (const ValueId id : *ids) (known[program_[id].name] = tensor_record(id)).producers = writers_of(id);
    }
    std::set<std::string> in_stretch;
    Graph outline = tail;
    for (const auto outline_stretches :
         {compiler::outline_sized_stretches, compiler::outline_row_stretches}) {
      for (const Graph& stretch : outline_stretches(outline)) {
        for (const Node& node : stretch.nodes) in_stretch.insert(node.name);
      }
    }
    const compiler::StandIns stand_ins(tail);
    const GraphIndex index(tail);
    for (const Node& node : tail.nodes) {
      // It only says how much of a tensor to fetch.
      if (node.op == ops::kTrim) {
        known[node.outputs[0]] = known[node.inputs[0]];
        continue;
      }
      LayerRecord record{.name = node.name,
                         .kind = node.op,
                         .nodes = {node.name},
                         .precision = "as written",
                         .tactic = "reference",
                         .step = step_position++,
                         .macs = ops::macs_of(node, stand_ins.types),
                         .reason = "its shapes depend on the data, so it runs after the plan",
                         .host_steps = !in_stretch.contains(node.name)};
      if (in_stretch.contains(node.name)) {
        record.tactic = "chosen at run time";
        record.reason += ", on the device's own kernels, in a plan for those shapes";
        if (record.macs > 0 && index.producer(node.inputs[0], kDequantize) &&
            index.producer(node.inputs[1], kDequantize))
          record.precision = "int8";
      }
      note_bodies(node, stand_ins.types, record);
      node.for_each_read([&](const std::string& tensor) {
        if (known.contains(tensor)) record.inputs.push_back(known[tensor]);
      });
      for (const std::string& output : node.outputs)
        known[output] = {
            .name = output, .shape = {kDynamic}, .layout = "plain", .producers = {std::ssize(records)}};
      records.push_back(std::move(record));
    }
  }

  std::vector<LayerRecord> records, in_bodies;

 private:
  // The work of an If or a Loop is counted in the records of its products.
  void note_bodies(const Node& node, const ops::TypeMap& types, LayerRecord& record) {
    std::vector<LayerRecord> products = body_records(node, types);
    if (!products.empty()) record.macs = 0;
    std::ranges::move(products, std::back_inserter(in_bodies));
  }

  ops::TypeMap types_read_by(const NodeLayer& layer) const {
    ops::TypeMap types;
    const Node& node = layer.node;
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      if (layer.inputs[i] == kNoValue) continue;
      const Value& value = program_[layer.inputs[i]];
      types[i < node.inputs.size() ? node.inputs[i] : node.captures[i - node.inputs.size()]] = {value.type,
                                                                                                value.shape};
    }
    return types;
  }

  bool only_feeds_tail(const std::string& output) const {
    const auto gives_result = [&](const Node& node) {
      return node.op == ops::kTrim && node.inputs[0] == output &&
             std::ranges::count(plan_.tail->outputs, node.outputs[0], &Port::name) > 0;
    };
    return plan_.tail && std::ranges::count(plan_.tail->inputs, output, &Port::name) > 0 &&
           std::ranges::none_of(plan_.tail->nodes, gives_result);
  }

  TensorRecord tensor_record(ValueId id) const {
    const Value &value = program_[id], &owner = program_[program_.owner(id)];
    const auto leaves = [&](ValueId output) {
      return program_.owner(output) == program_.owner(id) && !only_feeds_tail(program_[output].name);
    };
    return {.name = value.name.empty() ? owner.name : value.name,
            .type = value.type,
            .shape = value.shape,
            .layout = value.inner_size() == 1 ? "plain" : "channels-last",
            .is_constant = bool(owner.constant),
            .is_model_output = std::ranges::any_of(program_.outputs, leaves)};
  }

  std::vector<int64_t> writers_of(ValueId id) {
    if (program_.owner(id) != id && !writers_[id].empty()) return writers_[id];
    std::vector<int64_t> writers = part_writers_[program_.owner(id)];
    std::ranges::copy(writers_[program_.owner(id)], std::back_inserter(writers));
    return writers;
  }

  const Plan& plan_;
  const Program& program_;
  std::map<ValueId, std::vector<int64_t>> writers_, part_writers_;
};

}  // namespace

std::vector<LayerRecord> layer_records(const Plan& plan) {
  Recorder recorder(plan);
  int64_t position = 0;
  for (const Step& step : plan.steps) {
    for (size_t i = 0; i < step.layer_count; ++i) recorder.add_layer(step.first_layer + i, step, position);
    share_estimate(step, std::span(recorder.records).last(step.layer_count));
    ++position;
  }
  if (plan.tail) recorder.add_tail(*plan.tail, position);
  add_reasons(plan, recorder.records);
  for (LayerRecord& product : recorder.in_bodies) {
    product.step = recorder.records.back().step + 1;
    recorder.records.push_back(std::move(product));
  }
  return std::move(recorder.records);
}

UserNodes::UserNodes(const Graph& model) : module_paths_(stored_module_paths(model)) { add(model); }

void UserNodes::add(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for_each_subgraph(node, [&](const std::string&, const Graph& body) { add(body); });
    names_.insert(node.name);
    names_.insert(node.origins.begin(), node.origins.end());
    if (std::string reason = always_float_reason(node); !reason.empty())
      float_reasons_[node.name] = std::move(reason);
  }
}

void UserNodes::filter(std::vector<std::string>& nodes) const {
  std::set<std::string> listed;
  std::erase_if(
      nodes, [&](const std::string& node) { return !names_.contains(node) || !listed.insert(node).second; });
}

void UserNodes::restate(LayerRecord& layer) const {
  filter(layer.nodes);
  auto path = module_paths_.find(layer.name);
  for (const std::string& node : layer.nodes) {
    if (path == module_paths_.end()) path = module_paths_.find(node);
  }
  if (path != module_paths_.end()) layer.module_path = path->second;
  if (layer.macs == 0 || layer.precision == "int8") return;
  for (const std::string& node : layer.nodes) {
    if (!float_reasons_.contains(node)) continue;
    layer.reason = float_reasons_.at(node);
    layer.cure.clear();
  }
}

int64_t bytes_moved(const Plan& plan, const Step& step) {
  return compiler::traffic_of(plan.program, step).total();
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

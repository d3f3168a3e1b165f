#include "inspect/reasons.h"

#include <algorithm>

#include "graph/qdq.h"
#include "ops/bounded/operators.h"
#include "ops/composite/composite.h"
#include "tensor/dtype.h"

namespace octavo::inspection {
namespace {

using namespace ir;
using namespace runtime;
using Cause = FloatReason::Cause;

struct Explanation {
  std::string reason;
  std::string cure;
};

// A layer that reads one of another's results, and the type that it reads.
struct Reader {
  const LayerRecord* layer;
  DType type;
};
// For each layer, in the order in which they run.
using Readers = std::vector<std::vector<Reader>>;

// One layer among its neighbours.
class Explainer {
 public:
  Explainer(std::span<const Layer> layers, std::span<const LayerRecord> records, size_t position,
            const Readers& readers, bool quantized)
      : layers_(layers),
        layer_(layers[position]),
        record_(records[position]),
        records_(records),
        readers_(readers),
        quantized_(quantized) {
    const auto found =
        std::ranges::find_if(readers[position], [](const Reader& reader) { return is_float(reader.type); });
    if (found != readers[position].end()) float_reader_ = found->layer;
  }

  Explanation operator()(const ConvLayer& conv) const {
    if (layer_.float_reason) return {layer_.float_reason->text, cure_for(layer_.float_reason->cause)};
    // A transformer's stream is left in float on purpose: its outliers would take up the whole range.
    const bool float_skip = conv.epilogue.operand != kNoValue && is_float(record_.inputs.back().type);
    if (float_skip && record_.kind.starts_with("MatMul"))
      return {"its product is INT8, and it adds that to a float residual stream"};
    if (float_skip)
      return {fmt::format("its skip input '{}' has no Q/DQ, so that is stored and read in float",
                          record_.inputs.back().name),
              "put Q/DQ on the skip input of the Add"};
    return float_result();
  }

  Explanation operator()(const PoolLayer& pool) const {
    if (reads_float() && quantized_ && pool.kind == PoolLayer::Kind::Max && record_.outputs.size() > 1)
      return {"its result is needed in two forms, so no one Q can move in front of it"};
    return by_input_type();
  }

  Explanation operator()(const ResampleLayer& /*layer*/) const { return by_input_type(); }

  Explanation operator()(const NormLayer& /*norm*/) const {
    return {writes_float() ? "its mean and variance need float"
                           : "its mean and variance need float; it quantizes its result in the same pass"};
  }

  Explanation operator()(const AttentionLayer& /*attention*/) const {
    return {
        "Q, K, V and the scores have no Q/DQ: both products and the softmax are one float kernel, which "
        "never stores the scores"};
  }

  Explanation operator()(const RegionLayer& region) const {
    if (layer_.macs > 0) return float_product();
    if (!reads_float() && !writes_float()) return {};
    if (region.operators.empty())
      return {"it only moves data, and the tensors on both sides of it are float"};
    return own_pass(region.operators == std::vector{std::string(kQuantize)}
                        ? "it quantizes in a pass of its own"
                        : "it is a pass of its own");
  }

  Explanation operator()(const NodeLayer& node) const {
    if (node.node.op == "If" || node.node.op == "Loop")
      return {"the CPU chooses its branch or counts its turns, and its body runs apart from the plan"};
    if (layer_.macs > 0) return float_product();
    if (!reads_float() && !writes_float()) return {};
    return {
        fmt::format("{} has no INT8 form, and is no part of a fused layer", ops::shown_operator(node.node))};
  }

  Explanation operator()(const PointwiseLayer& /*pointwise*/) const {
    const TensorRecord &input = record_.inputs[0], &output = record_.outputs[0];
    const bool computes = record_.kind != "Pointwise";
    if (input.name == output.name && layer_.nodes.empty()) {
      if (input.layout == output.layout)
        return {fmt::format("it copies into rows of the length that {} needs", next_reader())};
      return {fmt::format("it converts from {} to {} order, which {} needs", input.layout, output.layout,
                          next_reader())};
    }
    if (!reads_float() && !computes) {
      if (writes_float()) return {"it dequantizes" + float_need(), float_cure()};
      return {"it copies or rescales between two 8-bit tensors", "give both the same scale, if they differ"};
    }
    if (input.producers.empty() && !writes_float()) return {"it quantizes the model's float input"};
    return own_pass(computes || writes_float() ? "it is a pass of its own"
                                               : "it quantizes in a pass of its own");
  }

 private:
  static Explanation float_product() { return {kInt8Forms}; }

  // Adds why the layer that writes the input does not do this one's work, as the compiler recorded it.
  Explanation own_pass(const std::string& what) const {
    if (record_.inputs.empty() || record_.inputs[0].producers.empty())
      return {what + ", because it reads the model's input"};
    const std::vector<int64_t>& producers = record_.inputs[0].producers;
    const LayerRecord& producer = records_[producers.back()];
    if (producers.size() > 1) return {what + ", because its input is a Concat, which several layers write"};
    if (!reads_float() && producer.macs > 0)
      return {fmt::format("{}, because a Q/DQ stands between it and '{}'", what, producer.name),
              "remove the Q/DQ from the output of that layer"};
    const auto& [obstacle, cure] = layers_[producers.back()].obstacle;
    return {fmt::format("{}, after '{}' ({}): {}", what, producer.name, producer.kind,
                        obstacle.empty() ? "its result is needed in memory" : obstacle),
            cure};
  }

  static bool any_float(const std::vector<TensorRecord>& tensors) {
    return std::ranges::any_of(tensors, [](const TensorRecord& tensor) { return is_float(tensor.type); });
  }
  // For a layer that computes on whatever type it is given.
  Explanation by_input_type() const {
    if (!reads_float()) return float_result();
    if (!quantized_) return unquantized();
    return {"its input has no Q/DQ", "put Q/DQ on its input, if the accuracy allows"};
  }

  bool reads_float() const { return !record_.inputs.empty() && is_float(record_.inputs[0].type); }
  bool writes_float() const { return any_float(record_.outputs); }

  static Explanation unquantized() { return {"the model has no Q/DQ", "run `octavo quantize`"}; }

  std::string cure_for(Cause cause) const {
    if (!quantized_) return unquantized().cure;
    if (cause == Cause::Unquantized) return "put Q/DQ on its input and its weights";
    if (cause == Cause::Input) return "put Q/DQ with one 8-bit scale on its input";
    if (cause == Cause::Weights) return "give its weights symmetric INT8 Q/DQ, by output channel";
    return "";
  }

  std::string next_reader() const {
    const std::vector<Reader>& own = readers_[&record_ - records_.data()];
    return own.empty() ? "the model's output" : fmt::format("'{}'", own[0].layer->name);
  }

  std::string float_need() const {
    const bool only_reordered =
        float_reader_ && float_reader_->nodes.empty() && float_reader_->outputs[0].is_model_output;
    return float_reader_ && !only_reordered
               ? fmt::format(", because '{}' ({}) reads float", float_reader_->name, float_reader_->kind)
               : ", because the model's output is float";
  }

  std::string float_cure() const {
    const bool could_be_int8 = float_reader_ && (float_reader_->kind.starts_with("Conv") ||
                                                 float_reader_->kind.starts_with("Depthwise"));
    if (!could_be_int8) return "";
    const auto& reason = layers_[float_reader_ - records_.data()].float_reason;
    if (reason && reason->cause == Cause::Weights)
      return fmt::format("give '{}' weights with symmetric INT8 Q/DQ", float_reader_->name);
    return fmt::format("put Q/DQ on that input of '{}'", float_reader_->name);
  }

  Explanation float_result() const {
    return writes_float() ? Explanation{"it computes in INT8 and writes float" + float_need(), float_cure()}
                          : Explanation{};
  }

  std::span<const Layer> layers_;
  const Layer& layer_;
  const LayerRecord& record_;
  std::span<const LayerRecord> records_;
  const Readers& readers_;
  const LayerRecord* float_reader_ = nullptr;
  bool quantized_;
};

}  // namespace

std::string always_float_reason(const Node& node) {
  if (!ops::find_composite(node.op)) return "";
  return fmt::format("{} has no INT8 form, so all its products run in float", node.op);
}

void add_reasons(const Plan& plan, std::span<LayerRecord> records) {
  const bool quantized = std::ranges::count(records, "int8", &LayerRecord::precision) > 0 ||
                         std::ranges::any_of(plan.program.layers, [](const Layer& layer) {
                           return layer.float_reason && layer.float_reason->cause != Cause::Unquantized;
                         });
  Readers readers(records.size());
  for (const LayerRecord& record : records) {
    for (const TensorRecord& input : record.inputs) {
      for (const int64_t producer : input.producers) readers[producer].push_back({&record, input.type});
    }
  }
  for (size_t i = 0; i < plan.program.layers.size(); ++i) {
    const Layer& layer = plan.program.layers[i];
    LayerRecord& record = records[i];
    auto [reason, cure] =
        std::visit(Explainer(plan.program.layers, records, i, readers, quantized), layer.work);
    for (const std::string& declined : layer.declined_rewrites) {
      if (!reason.empty()) reason += "; " + declined;
    }
    if (plan.steps[record.step].is_fallback)
      reason += fmt::format("{}it has no fast kernel on this device", reason.empty() ? "" : "; ");
    record.reason = std::move(reason);
    record.cure = std::move(cure);
  }
}

}  // namespace octavo::inspection

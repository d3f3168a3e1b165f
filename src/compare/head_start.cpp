#include "compare/head_start.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "compiler/compile.h"
#include "engine/context.h"
#include "graph/index.h"
#include "graph/order.h"
#include "ops/infer.h"
#include "tensor/shape.h"

namespace octavo::comparison {
namespace {

// A float tensor, from the node that writes it to the last that reads it.
struct Life {
  std::string tensor;
  size_t first = 0, last = 0;
  int64_t bytes = 0;
};

std::vector<Life> lives_of(const Graph& sized, const ops::TypeMap& types) {
  const GraphIndex index(sized);
  std::vector<Life> lives;
  for (const Node& node : sized.nodes) {
    for (const std::string& tensor : node.outputs) {
      const auto type = types.find(tensor);
      if (node.outputs.size() > 1 || type == types.end() || type->second.type != DType::Float32 ||
          !is_static(type->second.shape) || index.is_output(tensor) || index.consumers(tensor).empty())
        continue;
      lives.push_back({tensor, index.position(node), index.position(*index.consumers(tensor).back()),
                       element_count(type->second.shape) * int64_t{sizeof(float)}});
    }
  }
  return lives;
}

// The nodes to cut after: in each of some equal shares of the work, the last that leaves least alive.
std::vector<size_t> narrowest_cuts(const Graph& sized, const ops::TypeMap& types,
                                   std::span<const Life> lives) {
  constexpr double kShares = 24;
  std::vector<int64_t> change(sized.nodes.size());
  for (const Life& life : lives) {
    change[life.first] += life.bytes;
    change[life.last] -= life.bytes;
  }
  const auto all_macs = static_cast<double>(ops::macs_of(sized, types) + 1);
  std::map<int, std::pair<int64_t, size_t>> by_share;
  int64_t macs = 0, alive = 0;
  for (size_t position = 0; position < sized.nodes.size(); ++position) {
    macs += ops::macs_of(sized.nodes[position], types);
    alive += change[position];
    const auto share = static_cast<int>(kShares * static_cast<double>(macs) / all_macs);
    if (share > 0 && alive > 0 && (!by_share.contains(share) || alive <= by_share.at(share).first))
      by_share[share] = {alive, position};
  }
  std::vector<size_t> cuts;
  cuts.reserve(by_share.size());
  for (const auto& [share, narrowest] : by_share) cuts.push_back(narrowest.second);
  return cuts;
}

std::vector<Port> tensors_to_keep(const Graph& model, std::span<const NamedTensors> batches) {
  constexpr double kMostBytes = 64 << 20;
  const auto elements = [](const NamedTensors& batch) {
    double count = 0;
    for (const auto& [name, tensor] : batch) count += static_cast<double>(tensor.size());
    return count;
  };
  double all_elements = 0;
  for (const NamedTensors& batch : batches) all_elements += elements(batch);
  double spare_bytes = kMostBytes * elements(batches[0]) / std::max(all_elements, 1.0);

  NamedShapes shapes;
  for (const auto& [name, tensor] : batches[0]) shapes[name] = tensor.shape();
  compiler::TensorNames all;
  for (const Node& node : model.nodes) all.insert(node.outputs.begin(), node.outputs.end());
  Graph sized = model;
  compiler::specialise_keeping(sized, shapes, all);
  const ops::TypeMap types = ops::infer_types(sized), open_types = ops::infer_types(model);
  std::vector<Life> lives = lives_of(sized, types);
  const std::vector<size_t> cuts = narrowest_cuts(sized, types, lives);
  // Specialising brings out tensors that the model itself does not have, such as a branch's.
  const GraphIndex index(model);
  std::erase_if(lives, [&](const Life& life) {
    const Node* producer = index.producer(life.tensor);
    return !producer || producer->outputs.size() > 1;
  });

  std::vector<Port> kept;
  // The last cuts save most.
  for (const size_t cut : std::views::reverse(cuts)) {
    const auto crosses = [cut](const Life& life) { return life.first <= cut && cut < life.last; };
    double bytes = 0;
    for (const Life& life : lives) bytes += crosses(life) ? static_cast<double>(life.bytes) : 0;
    if (bytes > spare_bytes) continue;
    spare_bytes -= bytes;
    for (const Life& life : lives) {
      if (!crosses(life)) continue;
      kept.push_back({life.tensor});
      if (const auto type = open_types.find(life.tensor); type != open_types.end())
        kept.back().shape = type->second.shape;
    }
    std::erase_if(lives, crosses);
  }
  return kept;
}

// Copies of a graph share their tensors' elements.
bool is_shared(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() && a.bytes().data() == b.bytes().data();
}

bool is_same_attribute(const Attribute& a, const Attribute& b) {
  const auto equals_b = [&]<class T>(const T& value) {
    const T* other = std::get_if<T>(&b);
    if constexpr (std::is_same_v<T, Tensor>) {
      return other && is_shared(value, *other);
    } else {
      return other && value == *other;
    }
  };
  return std::visit(equals_b, a);
}

bool is_same_node(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs && a.outputs == b.outputs &&
         std::ranges::equal(a.attributes, b.attributes, [](const auto& first, const auto& second) {
           return first.first == second.first && is_same_attribute(first.second, second.second);
         });
}

std::set<std::string> unchanged_tensors(const Graph& model, const Graph& original) {
  std::set<std::string> unchanged;
  for (const Port& input : original.inputs) unchanged.insert(input.name);
  for (const auto& [name, tensor] : model.constants) {
    if (const Tensor* twin = original.constant(name); twin && is_shared(tensor, *twin))
      unchanged.insert(name);
  }
  const GraphIndex index(original);
  for (const Node& node : model.nodes) {
    const Node* twin = node.has_output(0) ? index.producer(node.outputs[0]) : nullptr;
    bool is_same = twin && is_same_node(node, *twin);
    node.for_each_read([&](const std::string& tensor) { is_same = is_same && unchanged.contains(tensor); });
    if (is_same) unchanged.insert(node.outputs.begin(), node.outputs.end());
  }
  return unchanged;
}

}  // namespace

HeadStart::HeadStart(Graph float_model, std::span<const NamedTensors> batches,
                     const std::shared_ptr<engine::Device>& device)
    : float_model_(std::move(float_model)), kept_(tensors_to_keep(float_model_, batches)) {
  values_.assign(batches.begin(), batches.end());
  if (kept_.empty()) return;
  Graph exposed = float_model_;
  exposed.outputs = kept_;
  remove_unused(exposed);
  engine_ = std::make_shared<engine::Engine>(std::move(exposed), device);
  engine::Context context(engine_);
  for (NamedTensors& values : values_) values.merge(context.run(values));
}

Graph HeadStart::shorten(Graph model) const {
  const std::set<std::string> unchanged = unchanged_tensors(model, float_model_);
  std::set<std::string> known;
  for (const Port& port : kept_) {
    if (unchanged.contains(port.name)) known.insert(port.name);
  }
  std::erase_if(model.nodes,
                [&](const Node& node) { return node.has_output(0) && known.contains(node.outputs[0]); });
  remove_unused(model);
  const GraphIndex index(model);
  for (const Port& port : kept_) {
    if (known.contains(port.name) && !index.consumers(port.name).empty()) model.inputs.push_back(port);
  }
  return model;
}

NamedTensors HeadStart::inputs_of(const Graph& shortened, size_t batch) const {
  NamedTensors inputs;
  for (const Port& port : shortened.inputs) inputs[port.name] = values_[batch].at(port.name);
  return inputs;
}

}  // namespace octavo::comparison

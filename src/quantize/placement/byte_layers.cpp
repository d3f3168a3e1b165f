#include "quantize/placement/byte_layers.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "compiler/fuse/pointwise_steps.h"
#include "inspect/onnxruntime_kernels.h"
#include "ops/registry.h"
#include "tensor/shape.h"

namespace octavo::quantization {
namespace {

using Kind = ByteLayer::Kind;

std::optional<Kind> byte_kind_of(const Node& node) {
  if (!inspection::has_byte_kernel(node)) return std::nullopt;
  return node.op == "Concat" ? Kind::Concat : ops::only_moves_data(node) ? Kind::Move : Kind::Arithmetic;
}

// The transcendental functions are within 0.007 of their limits there.
Interval sensitive_range(const ir::Activation& activation) {
  using enum ir::ActivationKind;
  const float alpha = activation.alpha, beta = activation.beta;
  switch (activation.kind) {
    case Clamp:
      return {alpha, beta};
    case HardSigmoid:
      return alpha > 0 ? Interval{-beta / alpha, (1 - beta) / alpha} : Interval{};
    case HardSwish:
      return alpha > 0 ? Interval{.low = -beta / alpha} : Interval{};
    case Sigmoid:
      return {-10, 10};
    case Tanh:
      return {-4, 4};
    case Silu:
    case Mish:
      return {.low = -7};
    case Gelu:
    case GeluTanh:
      return {.low = -3.5f};
    default:
      return {};
  }
}

class ByteLayerFinder {
 public:
  ByteLayerFinder(Placement& placement, const GraphIndex& index, const compiler::GraphFacts& facts,
                  const HasRange& has_range)
      : placement_(placement), index_(index), facts_(facts), has_range_(has_range) {
    for (size_t id = 0; id < placement.sites.size(); ++id) site_of_[placement.sites[id].tensor] = id;
    for (size_t id = 0; id < placement.products.size(); ++id) product_at_[placement.products[id].node] = id;
  }

  void run() && {
    for (const Node& node : index_.graph().nodes) find_at(node);
    drop_unwanted();
    for (Found& found : found_) {
      for (const std::string& input : found.inputs) found.layer.inputs.push_back(site_for(input));
      found.layer.result = site_for(found.result);
      placement_.sites[found.layer.result].ends_convolution = found.layer.kind == Kind::Convolution;
      placement_.byte_layers.push_back(std::move(found.layer));
    }
    for (Site& site : placement_.sites) site.leader = leader_of(site.tensor);
  }

 private:
  struct Found {
    ByteLayer layer;
    std::vector<std::string> inputs;
    std::string result;
  };

  bool can_round(const std::string& tensor) const {
    return facts_.types().contains(tensor) && facts_.is_real(tensor) && facts_.rank(tensor) >= 2 &&
           !facts_.is_constant(tensor) && (!has_range_ || has_range_(tensor));
  }

  int64_t elements(const std::string& tensor) const { return element_count(facts_.shape(tensor)); }

  bool arrives_as_bytes(const std::string& tensor, size_t node) const {
    const auto site = site_of_.find(tensor);
    return written_.contains(tensor) ||
           (site != site_of_.end() && std::ranges::count(placement_.sites[site->second].readers, node,
                                                         [](const Reader& r) { return r.edge.node; }) > 0);
  }

  // Nothing unless the activation is all that reads the tensor.
  std::optional<compiler::ActivationMatch> activation_of(const std::string& tensor) const {
    const auto readers = facts_.consumers(tensor);
    if (readers.empty() || index_.is_output(tensor)) return std::nullopt;
    auto match = compiler::match_activation(facts_, *readers[0], tensor, 1);
    const auto is_inside = [&](const Node* reader) { return std::ranges::count(match->nodes, reader) > 0; };
    return match && std::ranges::all_of(readers, is_inside) ? match : std::nullopt;
  }

  // A Q whose least value is 0 does the work of a ReLU, and the runtime moves a Q in front of a MaxPool.
  void add(Found found) {
    const Node* next = found.layer.kind == Kind::Move || found.layer.kind == Kind::Concat
                           ? nullptr
                           : index_.sole_consumer(found.result);
    const auto match = next && can_round(found.result) ? activation_of(found.result) : std::nullopt;
    if (match && match->activation.kind == ir::ActivationKind::Clamp && match->activation.alpha == 0) {
      found.layer.activation = index_.position(*next);
      next = index_.sole_consumer(found.result = next->outputs[0]);
    }
    if (next && next->op == "MaxPool" && !next->has_output(1) && site_of_.contains(next->outputs[0]))
      found.result = next->outputs[0];
    if (!can_round(found.result)) return;
    written_.insert(found.result);
    found_.push_back(std::move(found));
  }

  void find_at(const Node& node) {
    const size_t position = index_.position(node);
    if (const auto product = product_at_.find(position); product != product_at_.end() && node.op == "Conv")
      return add(
          {{.kind = Kind::Convolution, .node = position, .product = product->second}, {}, node.outputs[0]});
    const auto kind = byte_kind_of(node);
    if (!kind || !node.has_output(0) || !can_round(node.outputs[0])) return;
    const std::vector inputs = kind == Kind::Move ? std::vector{node.inputs[0]} : node.inputs;
    const auto is_bytes = [&](const std::string& input) { return arrives_as_bytes(input, position); };
    if (!std::ranges::all_of(inputs, [&](const std::string& input) { return can_round(input); }) ||
        std::ranges::none_of(inputs, is_bytes))
      return;
    ByteLayer layer{.kind = *kind, .node = position};
    for (const std::string& input : inputs) {
      // Rounding a gate costs little, and the parts of a Concat would be rounded after it anyway.
      layer.may_round.push_back(kind == Kind::Concat || 4 * elements(input) <= elements(node.outputs[0]));
      if (!is_bytes(input) && !layer.may_round.back()) return;
    }
    for (const std::string& output : node.outputs) add({layer, inputs, output});
  }

  // A convolution must write bytes. Anything else does so only on the way to a reader of bytes.
  void drop_unwanted() {
    std::set<std::string> wanted;
    std::vector<Found> kept;
    for (Found& found : std::views::reverse(found_)) {
      if (found.layer.kind != Kind::Convolution && !site_of_.contains(found.result) &&
          !wanted.contains(found.result))
        continue;
      wanted.insert(found.inputs.begin(), found.inputs.end());
      kept.push_back(std::move(found));
    }
    found_.assign(kept.rbegin(), kept.rend());
  }

  size_t site_for(const std::string& tensor) {
    const auto [entry, is_new] = site_of_.emplace(tensor, placement_.sites.size());
    if (!is_new) return entry->second;
    Site& site = placement_.sites.emplace_back(Site{tensor, 1, facts_.shape(tensor)[1], facts_.rank(tensor)});
    site.has_float_readers = true;
    if (const auto match = activation_of(tensor)) site.sensitive = sensitive_range(match->activation);
    return entry->second;
  }

  // Of the nearest inputs of products downstream, the largest, and so never a squeeze-and-excite's pooled
  // one.
  std::optional<size_t> leader_of(const std::string& tensor, int steps_left = 6) const {
    const auto site = site_of_.find(tensor);
    if (site != site_of_.end() && placement_.sites[site->second].feeds_product()) return site->second;
    std::optional<size_t> leader;
    const auto readers = index_.consumers(tensor);
    for (const Node* node : readers.first(steps_left > 0 ? std::min<size_t>(readers.size(), 3) : 0)) {
      const auto next = node->has_output(0) && can_round(node->outputs[0])
                            ? leader_of(node->outputs[0], steps_left - 1)
                            : std::nullopt;
      const auto size = [&](size_t id) { return elements(placement_.sites[id].tensor); };
      if (next && (!leader || size(*next) > size(*leader))) leader = next;
    }
    return leader;
  }

  Placement& placement_;
  const GraphIndex& index_;
  const compiler::GraphFacts& facts_;
  const HasRange& has_range_;
  std::unordered_map<std::string, size_t> site_of_;
  std::unordered_map<size_t, size_t> product_at_;
  std::set<std::string> written_;
  std::vector<Found> found_;
};

}  // namespace

void add_byte_layers(Placement& placement, const GraphIndex& index, const compiler::GraphFacts& facts,
                     const HasRange& has_range) {
  ByteLayerFinder(placement, index, facts, has_range).run();
}

}  // namespace octavo::quantization

#include "compiler/fuse/hoist_encodings.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/fuse/encoding_match.h"
#include "compiler/fuse/pieces.h"
#include "compiler/split_tail.h"
#include "ops/registry.h"
#include "passes/qdq/propagate_qdq.h"
#include "passes/round.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

// An epilogue writes no more results than this.
constexpr size_t kMostForms = 2;

bool only_rearranges(const Node& node) {
  return node.op == "Transpose" || ops::operator_of(node).role == ops::Role::View;
}

// The rewrites of one round.
class Hoister {
 public:
  explicit Hoister(passes::Sweep& sweep)
      : types_(sweep.types()), facts_(sweep, nothing_), names_(sweep.names) {}

  passes::Answer at_tensor(const std::string& tensor) {
    merge_equal_encodings(tensor);
    return {std::exchange(patches_, {})};
  }

  passes::Answer at_node(const Node& node) {
    if (!ops::only_moves_data(node) && !only_rearranges(node)) return {};
    if (!node.has_output(0) || !is_real(node.outputs[0]) || !node.has_input(0) || !is_real(node.inputs[0]))
      return {};
    if (node.op == "Concat") rejoin(node);
    if (node.op == "Split") split_into_slices(node);
    if (only_rearranges(node)) {
      hoist_activation(node);
      repeat_for_encoding(node);
    }
    hoist_map(node);
    return {std::exchange(patches_, {})};
  }

 private:
  bool is_real(const std::string& tensor) const {
    return types_.contains(tensor) && is_static(types_.at(tensor).shape) && facts_.is_real(tensor);
  }

  void offer(Patch patch) { patches_.push_back(std::move(patch)); }

  // The plainest stays: it may be the tensor's own, which other nodes dequantize with the same scale.
  void merge_equal_encodings(const std::string& tensor) {
    if (facts_.consumers(tensor).size() < 2 || !is_real(tensor)) return;
    std::vector<EncodingMatch> encodings;
    for (const Node* reader : facts_.consumers(tensor)) {
      if (auto encoding = match_encoding(facts_, tensor, *reader)) encodings.push_back(std::move(*encoding));
    }
    std::ranges::stable_sort(encodings, {}, &EncodingMatch::has_map);
    for (auto later = encodings.begin(); later != encodings.end(); ++later) {
      const auto same = std::find_if(encodings.begin(), later,
                                     [&](const auto& first) { return first.gives_same_bytes(*later); });
      if (same != later && !facts_.is_output(later->result()))
        offer({.removed = later->nodes, .redirects = {{later->result(), same->result()}}});
    }
  }

  // Concat(Split(x), y) -> Concat(x, y), so that x's producer can write all of it in place.
  void rejoin(const Node& concat) {
    if (!std::ranges::all_of(concat.inputs, [&](const std::string& input) { return is_real(input); })) return;
    Node joined = concat;
    joined.inputs = rejoined_inputs(concat, facts_);
    if (joined.inputs != concat.inputs) offer({.removed = {&concat}, .added = {std::move(joined)}});
  }

  // A Q passes a Slice, whose source it then quantizes whole. That pays if the source's producer can write
  // all the forms that result.
  void split_into_slices(const Node& split) {
    std::vector<EncodingMatch> forms;
    Patch patch{.removed = {&split}};
    for (const std::string& output : split.outputs) {
      if (output.empty() || (facts_.consumers(output).empty() && !facts_.is_output(output))) continue;
      const auto piece = piece_of(output, facts_);
      const std::vector<EncodingMatch> encodings =
          piece && is_real(output) ? match_all_encodings(facts_, output) : std::vector<EncodingMatch>();
      if (encodings.size() != 1) return;
      const auto is_same = [&](const EncodingMatch& form) {
        return form.axis < 0 && encodings[0].axis < 0 && form.gives_same_bytes(encodings[0]);
      };
      if (std::ranges::none_of(forms, is_same)) forms.push_back(encodings[0]);
      Node slice{names_.fresh(split.name), "Slice", {piece->source}, {output}};
      for (const int64_t parameter : {piece->begin, piece->end, piece->axis})
        slice.inputs.push_back(add_constant(patch, split.name + "/bound", make_vector(Shape{parameter})));
      patch.added.push_back(std::move(slice));
    }
    if (forms.size() == 1 || forms.size() + facts_.consumers(split.inputs[0]).size() - 1 <= kMostForms)
      offer(std::move(patch));
  }

  // Act(Move(x)) -> Move(Act(x)), on the way to a Q, where x comes from a product or a norm through such
  // moves.
  void hoist_activation(const Node& mover) {
    const std::string &moved = mover.outputs[0], &source = mover.inputs[0];
    const auto readers = facts_.consumers(moved);
    const auto activation = readers.empty() ? std::nullopt : match_activation(facts_, *readers[0], moved, 0);
    const auto is_inside = [&](const Node* reader) {
      return std::ranges::count(activation->nodes, reader) > 0;
    };
    if (!activation || !activation->slope.empty() || facts_.is_output(moved) ||
        !std::ranges::all_of(readers, is_inside))
      return;
    const std::string& result = activation->nodes.back()->outputs[0];
    if (match_all_encodings(facts_, result).empty() || !comes_from_layer(source)) return;

    Patch patch{.removed = {&mover}};
    std::map<std::string, std::string> renamed{{moved, source}};
    for (const Node* node : activation->nodes) {
      patch.removed.push_back(node);
      Node& early = patch.added.emplace_back(*node);
      for (std::string& input : early.inputs) {
        if (renamed.contains(input)) input = renamed.at(input);
      }
      early.outputs[0] = renamed[node->outputs[0]] = names_.fresh(node->outputs[0] + "/unmoved");
    }
    Node& late = patch.added.emplace_back(mover);
    late.inputs[0] = renamed.at(result);
    late.outputs[0] = result;
    offer(std::move(patch));
  }

  bool comes_from_layer(const std::string& tensor) const {
    const Node* node = facts_.sole_consumer(tensor) ? facts_.producer(tensor) : nullptr;
    if (!node) return false;
    if (ops::operator_of(*node).role == ops::Role::Product || node->op == "LayerNormalization") return true;
    const bool adds_bias =
        node->op == "Add" && facts_.is_constant(node->inputs[0]) != facts_.is_constant(node->inputs[1]);
    return (adds_bias || only_rearranges(*node)) &&
           comes_from_layer(node->inputs[facts_.is_constant(node->inputs[0]) ? 1 : 0]);
  }

  // Q(m), f(m), where m = Move(x) -> Q(Move(x)), f(Move(x)), so that the Q can pass a mover of its own. It
  // pays if f is another Q, or if an epilogue can then write x in both forms.
  void repeat_for_encoding(const Node& mover) {
    const std::string &moved = mover.outputs[0], &source = mover.inputs[0];
    const auto readers = facts_.consumers(moved);
    if (readers.size() < 2 || !facts_.sole_consumer(source)) return;
    std::vector<EncodingMatch> encodings;
    for (const Node* reader : readers) {
      auto encoding = match_encoding(facts_, moved, *reader);
      if (encoding && can_pass_all(mover, *encoding, encoding->axis))
        encodings.push_back(std::move(*encoding));
    }
    const bool needs_float = encodings.size() < readers.size() || facts_.is_output(moved);
    if (encodings.size() + needs_float != kMostForms || (needs_float && !comes_from_layer(source))) return;
    const Node* first = encodings.back().nodes[0];
    Node repeated = mover, reader = *first;
    repeated.name = names_.fresh(mover.name);
    repeated.outputs[0] = names_.fresh(moved);
    std::ranges::replace(reader.inputs, moved, repeated.outputs[0]);
    offer({.removed = {first}, .added = {std::move(repeated), std::move(reader)}});
  }

  // The axis of a mover's input that holds the channels of its result, or -1 for a uniform map. Nothing if
  // the map cannot go in front of it.
  std::optional<int64_t> axis_before(const Node& mover, const EncodingMatch& encoding, int64_t axis) const {
    if (mover.outputs.size() != 1 || !mover.has_input(0) || !is_real(mover.inputs[0])) return std::nullopt;
    if (mover.op == "Concat") return axis;
    if (mover.op == "Slice") return piece_of(mover.outputs[0], facts_) ? std::optional(axis) : std::nullopt;
    // Only a rising map keeps the largest element the largest.
    if (mover.op == "MaxPool")
      return axis <= 1 && std::ranges::min(encoding.map.scale) > 0 ? std::optional(axis) : std::nullopt;
    if (mover.op == "Resize" && ops::only_moves_data(mover))
      return axis < 0 || (axis == 1 && facts_.size(mover.inputs[0], 1) == facts_.size(mover.outputs[0], 1))
                 ? std::optional(axis)
                 : std::nullopt;
    if (!only_rearranges(mover)) return std::nullopt;
    if (axis < 0) return axis;
    if (mover.op == "Transpose")
      return mover.has("perm") ? mover.integers("perm")[axis] : facts_.rank(mover.outputs[0]) - 1 - axis;
    const Shape &from = facts_.shape(mover.inputs[0]), &to = facts_.shape(mover.outputs[0]);
    const Shape strides = strides_of(from);
    for (int64_t i = 0; i < std::ssize(from); ++i) {
      if (from[i] == to[axis] && strides[i] == strides_of(to)[axis]) return i;
    }
    return std::nullopt;
  }

  // A map that stopped halfway through a rearrangement would cut it in two, and hide it from attention.
  bool can_pass_all(const Node& mover, const EncodingMatch& encoding, int64_t axis) const {
    const auto before = axis_before(mover, encoding, axis);
    if (!before) return false;
    const Node* next = facts_.sole_consumer(mover.inputs[0]) ? facts_.producer(mover.inputs[0]) : nullptr;
    if (only_rearranges(mover) && next && only_rearranges(*next))
      return can_pass_all(*next, encoding, *before);
    return *before <= 1 || *before == facts_.rank(mover.inputs[0]) - 1;
  }

  // Whether no layer lies between the tensor and the model's inputs. One region then does all that work.
  bool only_moves_inputs(const std::string& tensor, int depth = 4) const {
    const Node* node = facts_.producer(tensor);
    if (!node || depth == 0 || !ops::only_moves_data(*node)) return !node;
    return std::ranges::all_of(node->inputs,
                               [&](const auto& input) { return only_moves_inputs(input, depth - 1); });
  }

  // Q(Map(Move(x))) -> Q(Move(Map(x)))
  void hoist_map(const Node& mover) {
    if (!ops::only_moves_data(mover) || only_moves_inputs(mover.outputs[0])) return;
    // A pool has an epilogue of its own, for when its source's is full.
    if (mover.op == "MaxPool" && facts_.consumers(mover.inputs[0]).size() > kMostForms) return;
    const std::vector<EncodingMatch> encodings = match_all_encodings(facts_, mover.outputs[0]);
    if (encodings.size() != 1 || !encodings[0].has_map() ||
        !can_pass_all(mover, encodings[0], encodings[0].axis))
      return;
    const EncodingMatch& encoding = encodings[0];
    const int64_t axis = axis_before(mover, encoding, encoding.axis).value();
    const bool joins = mover.op == "Concat";
    if (joins && !std::ranges::all_of(mover.inputs, [&](const std::string& input) { return is_real(input); }))
      return;

    Patch patch{.removed = {&mover}};
    patch.removed.insert(patch.removed.end(), encoding.nodes.begin(), encoding.nodes.end() - 1);
    Node moved = mover;
    moved.outputs = patch.removed.back()->outputs;
    // The channel of the result that an input's first channel is. A Slice's may lie before the result.
    const auto piece = piece_of(mover.outputs[0], facts_);
    int64_t first = piece && piece->axis == axis ? -piece->begin : 0;
    for (std::string& input : std::span(moved.inputs).first(joins ? moved.inputs.size() : 1)) {
      Shape shape(axis < 0 ? 0 : facts_.rank(input) - axis, 1);
      const int64_t channels = axis < 0 ? 1 : shape[0] = facts_.size(input, axis);
      for (const auto& [op, terms] : {std::pair{"Mul", &encoding.map.scale}, {"Add", &encoding.map.offset}}) {
        std::vector<float> own(channels);
        for (int64_t c = 0; c < channels; ++c)
          own[c] = static_cast<float>((*terms)[std::clamp<int64_t>(first + c, 0, std::ssize(*terms) - 1)]);
        if (std::ranges::count(own, terms == &encoding.map.scale ? 1.0f : 0.0f) == channels) continue;
        const std::string name = names_.fresh(mover.name + "/" + op);
        patch.added.push_back({name,
                               op,
                               {input, add_constant(patch, name + "/terms", make_tensor(shape, own))},
                               {names_.fresh(name + "/output")}});
        input = patch.added.back().outputs[0];
      }
      if (joins && normalise_axis(mover.integer("axis"), facts_.rank(mover.outputs[0])) == axis)
        first += channels;
    }
    patch.added.push_back(std::move(moved));
    offer(std::move(patch));
  }

  std::string add_constant(Patch& patch, const std::string& wanted, Tensor value) {
    return patch.constants.emplace(names_.fresh(wanted), std::move(value)).first->first;
  }

  const ops::TypeMap& types_;
  const TensorNames nothing_;
  const GraphFacts facts_;
  NameSource& names_;
  std::vector<Patch> patches_;
};

// One pass over a graph, which applies patches that touch different nodes. False if there are none.
bool hoist_once(Graph& graph) {
  passes::Round round(graph);
  const auto hoister = std::make_shared<Hoister>(round.sweep());
  std::unordered_set<const Node*> removed;
  const auto admit = [&](const Patch& patch) {
    if (std::ranges::any_of(patch.removed, [&](const Node* node) { return removed.contains(node); }))
      return false;
    removed.insert(patch.removed.begin(), patch.removed.end());
    return true;
  };
  const auto ask_at = [&](const std::string& tensor) {
    round.ask([hoister, &tensor] { return hoister->at_tensor(tensor); }, admit);
  };
  for (const Port& input : round.graph().inputs) ask_at(input.name);
  for (const Node& node : round.graph().nodes) {
    if (!has_static_outputs(node, round.sweep().types())) continue;
    std::ranges::for_each(node.outputs, ask_at);
    round.ask([hoister, &node] { return hoister->at_node(node); }, admit);
  }
  const bool changes = round.has_patches();
  std::move(round).finish();
  return changes;
}

}  // namespace

passes::NearMisses hoist_encodings(Graph& graph) {
  // Real chains are short, and stopping early costs only speed.
  constexpr int kMostRounds = 48;
  const bool quantizes = std::ranges::count(graph.nodes, kQuantize, &Node::op) > 0;
  std::optional<passes::NearMisses> misses;
  for (int round = 0; quantizes && round < kMostRounds; ++round) {
    if (hoist_once(graph)) {
      misses.reset();
    } else if (misses) {
      break;
    } else {
      misses = passes::propagate_qdq(graph);
    }
  }
  return misses ? std::move(*misses) : passes::propagate_qdq(graph);
}

}  // namespace octavo::compiler

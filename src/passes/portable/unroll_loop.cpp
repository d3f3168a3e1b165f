#include <fmt/core.h>

#include <algorithm>

#include "ops/loop.h"
#include "passes/portable/rename.h"
#include "passes/portable/rewrites.h"
#include "tensor/convert.h"

namespace octavo::passes {
namespace {

using ops::kFirstCarried;

// Every copy of the body is compiled. The second limit ends the growth of nested loops.
constexpr int64_t kMostNodesOfALoop = 4096, kMostNodesWithLoops = 20'000;
// Quantization gives each copy weights of its own.
constexpr int64_t kMostRepeatedBytes = int64_t{256} << 20;

bool is_true(const Tensor* condition) {
  return condition && *condition && to_integers(*condition).at(0) != 0;
}

// The iteration's number and the carried values are left unknown, so the answer holds for every iteration.
bool never_stops_early(const Node& loop, const Sweep& sweep) {
  if (!loop.has_input(1)) return true;
  if (!is_true(sweep.value(loop.inputs[1]))) return false;
  Graph body = loop.subgraph("body");
  ops::TypeMap known;
  known[body.inputs[1].name] = ops::type_of(ops::loop_control(true, body.inputs[1]));
  for (const std::string& name : loop.captures) {
    if (const ops::TensorType* type = sweep.type(name)) known[name] = *type;
  }
  body.inputs.clear();
  const ops::TypeMap types = ops::infer_types(body, std::move(known));
  const auto condition = types.find(body.outputs[0].name);
  return condition != types.end() && is_true(&condition->second.value);
}

int64_t constant_bytes(const Node& loop, const Sweep& sweep) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : loop.subgraph("body").constants) bytes += tensor.byte_size();
  for (const std::string& name : loop.captures) {
    if (const Tensor* value = sweep.value(name)) bytes += value->byte_size();
  }
  return static_cast<int64_t>(bytes);
}

class Unroller {
 public:
  Unroller(const Node& loop, Sweep& sweep)
      : loop_(loop), sweep_(sweep), body_(loop.subgraph("body")), patch_{{&loop}} {
    for (auto& [name, tensor] : std::exchange(body_.constants, {}))
      shared_[name] = sweep.add_constant(patch_, name, std::move(tensor));
    for (size_t i = kFirstCarried; i < loop.inputs.size(); ++i) carried_.push_back(loop.inputs[i]);
    rows_.resize(loop.outputs.size());
  }

  Patch unroll(int64_t trips) && {
    for (int64_t trip = 0; trip < trips; ++trip) add_iteration(trip);
    for (size_t i = 0; i < loop_.outputs.size(); ++i) {
      if (loop_.has_output(i))
        patch_.redirects[loop_.outputs[i]] =
            i < carried_.size() ? carried_[i] : add("Concat", rows_[i], {{"axis", int64_t{0}}});
    }
    return std::move(patch_);
  }

 private:
  std::string add(const std::string& op, std::vector<std::string> inputs,
                  decltype(Node::attributes) attributes = {}) {
    const std::string name = sweep_.names.fresh(loop_.name + "/" + op), result = sweep_.names.fresh(name);
    patch_.added.push_back({name, op, std::move(inputs), {result}, std::move(attributes), {}, {loop_.name}});
    return result;
  }

  std::string constant(Tensor value) {
    return sweep_.add_constant(patch_, loop_.name + "/constant", std::move(value));
  }

  void add_iteration(int64_t trip) {
    Graph copy = body_;
    Renames renames = shared_;
    renames[copy.inputs[0].name] = constant(ops::loop_control(trip, copy.inputs[0]));
    renames[copy.inputs[1].name] = constant(ops::loop_control(true, copy.inputs[1]));
    // A new name, because a nested body may both reuse this input's name and read the tensor that it holds.
    for (size_t i = 0; i < carried_.size(); ++i)
      renames[copy.inputs[kFirstCarried + i].name] = add("Identity", {carried_[i]});
    const auto numbered = [&](const std::string& name) {
      return sweep_.names.fresh(fmt::format("{}/iteration{}", name, trip));
    };
    for (Node& node : copy.nodes) {
      node.origins.insert(node.origins.end(), {node.name, loop_.name});
      node.name = numbered(node.name);
      for (const std::string& output : node.outputs) {
        if (!output.empty()) renames[output] = numbered(output);
      }
    }
    rename_tensors(copy, renames);
    std::ranges::move(copy.nodes, std::back_inserter(patch_.added));

    for (size_t i = 0; i < carried_.size(); ++i) carried_[i] = copy.outputs[1 + i].name;
    for (size_t i = carried_.size(); i < rows_.size(); ++i)
      rows_[i].push_back(add("Unsqueeze", {copy.outputs[1 + i].name, constant(make_vector(Shape{0}))}));
  }

  const Node& loop_;
  Sweep& sweep_;
  Graph body_;
  Patch patch_;
  /// The body's constants, which all iterations read.
  Renames shared_;
  std::vector<std::string> carried_;
  /// For each output that stacks a value, its rows so far.
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace

Outcome unroll_loop(const Node& node, Sweep& sweep) {
  if (node.op != "Loop") return NoMatch{};
  const Tensor* count = node.has_input(0) ? sweep.value(node.inputs[0]) : nullptr;
  if (!count) return Declined{"the trip count is not constant"};
  // Inference has checked the node only if it knew the types of all that the node reads.
  bool is_checked = true;
  node.for_each_read([&](const std::string& tensor) { is_checked = is_checked && sweep.type(tensor); });
  if (!is_checked) return Declined{"the rank of a tensor that it reads is not known"};
  if (!never_stops_early(node, sweep)) return Declined{"its condition may end it early"};

  const int64_t trips = to_integers(*count).at(0);
  if (trips < 1) return Declined{"it has no iterations"};
  const int64_t each = std::ssize(node.subgraph("body").nodes) + std::ssize(node.outputs);
  const int64_t room = kMostNodesWithLoops - std::ssize(sweep.index.graph().nodes) - sweep.unrolled_nodes;
  if (trips > std::min(kMostNodesOfALoop, room) / each ||
      (trips - 1) * constant_bytes(node, sweep) > kMostRepeatedBytes)
    return Declined{"it is too long to unroll"};
  sweep.unrolled_nodes += trips * each;
  sweep.note_decisive(node.inputs[0]);
  return Unroller(node, sweep).unroll(trips);
}

}  // namespace octavo::passes

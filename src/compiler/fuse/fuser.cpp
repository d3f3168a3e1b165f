#include "compiler/fuse/fuser.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "compiler/fuse/inliner.h"
#include "compiler/layout/region_layout.h"
#include "ir/region_form.h"
#include "ops/bounded/operators.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using expr::Expr;
using expr::Index;

// A trip through memory takes about as long as this many instructions an element, on a GPU and on a CPU.
constexpr double kCostOfStoring = 24;
// A GPU runs about this many instructions in the time of launching a kernel. It is the measure only for
// positions and masks, which a CPU works out once for each row or column of a tile.
constexpr double kCostOfLaunching = 1 << 25;
// Larger regions spill registers, and take long to compile.
constexpr int64_t kMostCost = 1200;
// Behind a join of more computing nodes than this, as of a detector's decoded levels, a trip through memory
// adds little. Each attempt at what follows the join would write them all out again, for every place at which
// it reads it.
constexpr int64_t kMostJoinedNodes = 64;

ir::Obstacle shared_by_others() { return {"several layers read its result"}; }

// The most elements that one of the reductions in `element` reads, over the whole region.
double most_reduced(const Expr& element, const expr::Region& region) {
  double most = 0;
  expr::for_each_term({&element, 1}, [&](const Expr& term) {
    if (term->op != expr::Opcode::Reduce) return;
    most =
        std::max(most, static_cast<double>(region.positions_of(term)) * static_cast<double>(term->integer));
  });
  return most;
}

// One attempt at a region for a tensor. It fails by storing a tensor on the way, after which the next may
// start.
class Fuser {
 public:
  Fuser(ProgramBuilder& builder, const std::string& tensor, Shape shape)
      : builder_(builder),
        facts_(builder.facts()),
        tensor_(tensor),
        shape_(std::move(shape)),
        at_(expr::every_position(shape_)),
        inliner_(builder, [this](const Node& node) { return members_.contains(&node); }) {}

  std::optional<ValueId> attempt(const std::optional<Value>& wanted, const ir::Obstacle& obstacle) {
    gather();
    if (const std::string* join = heavy_join()) return store(*join, {"the region would be too large"});
    const Expr element = inliner_.element(tensor_, expr::before_broadcast(at_, facts_.shape(tensor_)));
    if (!inliner_.overused().empty()) return store(inliner_.overused(), {"it is read through many windows"});
    Value value = wanted ? *wanted : natural_layout(builder_, tensor_, element);
    if (auto view = as_view(builder_.program(), element, value)) {
      if (!wanted || serves(*view, *wanted))
        return builder_.define_view(std::move(*view), source_of(element));
    }
    add_result(std::move(value), at_, element);
    for (const std::string& sibling : siblings_)
      add_side_result(sibling, at_, inliner_.element(sibling, at_));
    for (const std::string& shared : shared_) {
      const Inliner::Use* use = whole_use(shared);
      if (!use) return store(shared, shared_by_others());
      add_side_result(shared, use->at, use->element);
    }
    auto region = expr::make_region(shape_, stores_);
    if (!region)
      return store(first_reduction(), {"its reduction runs along other axes than what follows it"});
    if (const std::vector<const std::string*> costly = too_costly(*region); !costly.empty()) {
      for (const std::string* repeated : costly)
        store(*repeated, {"what follows it would compute each of its elements several times"});
      return std::nullopt;
    }
    if (const std::string* half = halfway(*region)) return store(*half, {"the region would be too large"});
    return emit(std::move(*region), obstacle);
  }

  void emit_in_place(const Node& node, std::span<const ValueId> targets) {
    members_[&node] = true;
    for (size_t i = 0; i < targets.size(); ++i) {
      Value value = builder_[targets[i]];
      value.name = node.outputs[i];
      add_result(std::move(value), at_, inliner_.element(node.outputs[i], at_));
    }
    emit(expr::make_region(shape_, stores_).value(), {}, targets);
  }

 private:
  static ValueId source_of(const Expr& load) { return static_cast<ValueId>(load->memory.id); }

  std::nullopt_t store(const std::string& tensor, const ir::Obstacle& obstacle) {
    materialise(builder_, tensor, {}, obstacle);
    return std::nullopt;
  }

  bool is_used(const std::string& tensor) const {
    return !tensor.empty() && (facts_.is_exposed(tensor) || !facts_.consumers(tensor).empty());
  }

  // Whether nothing but this region will ever need the node's results.
  bool is_private(const Node& node) const {
    const auto is_inside = [&](const Node* reader) {
      const auto found = members_.find(reader);
      return found != members_.end() && found->second;
    };
    return std::ranges::all_of(node.outputs, [&](const std::string& output) {
      return output.empty() ||
             (!facts_.is_exposed(output) && std::ranges::all_of(facts_.consumers(output), is_inside));
    });
  }

  // Takes deferred nodes from the last to the first, so that a node's readers are settled before it is.
  void gather() {
    std::set<const Node*> waiting;
    const auto reach = [&](const std::string& tensor) {
      if (!tensor.empty() && builder_.can_compute(tensor)) waiting.insert(facts_.producer(tensor));
    };
    reach(tensor_);
    for (bool computes = false; !waiting.empty();) {
      const Node& node = *waiting.extract(std::prev(waiting.end())).value();
      if (!admit(node, computes)) continue;
      computes = computes || !is_free(node);
      std::ranges::for_each(node.inputs, reach);
    }
  }

  bool admit(const Node& node, bool computes) {
    std::vector<std::string> results;
    std::ranges::copy_if(node.outputs, std::back_inserter(results), [&](const std::string& output) {
      return is_used(output) && builder_.can_compute(output);
    });
    if (members_.empty()) {
      const auto is_sibling = [&](const std::string& output) {
        return output != tensor_ && facts_.shape(output) == shape_;
      };
      if (!is_free(node)) std::ranges::copy_if(results, std::back_inserter(siblings_), is_sibling);
      return members_[&node] = true;
    }
    if (results.empty()) return false;
    if (is_free(node) || (results.size() == 1 && is_private(node))) {
      members_[&node] = is_private(node);
      return true;
    }
    // A shared result is stored on the way, unless all that follows it might be a view of it.
    if (results.size() == 1 && computes && element_count(facts_.shape(results[0])) == element_count(shape_)) {
      shared_.push_back(results[0]);
      return members_[&node] = true;
    }
    for (const std::string& result : results) {
      if (builder_.is_deferred(result)) store(result, shared_by_others());
    }
    return false;
  }

  // The use at which the region passes over each element of the tensor exactly once, if there is one.
  const Inliner::Use* whole_use(const std::string& tensor) const {
    for (const Inliner::Use& use : inliner_.uses_of(tensor)) {
      if (use.wanted.is(1) && is_one_to_one(flatten(use.at, facts_.shape(tensor)), shape_)) return &use;
    }
    return nullptr;
  }

  void add_result(Value value, const Index& at, const Expr& element) {
    value.lowest = lowest_of(builder_.program(), element);
    if (!value.name.empty()) value.quantization = builder_.quantization_of(value.name);
    stores_.push_back({{.type = value.type}, ir::offset_of(value, at), element});
    results_.push_back(std::move(value));
  }

  void add_side_result(const std::string& tensor, const Index& at, const Expr& element) {
    add_result(layout_beside(builder_, tensor, at, results_[0]), at, element);
  }

  // The results that a node other than the last computes here, from the last to the first.
  std::vector<const std::string*> inner_results() const {
    std::vector<const std::string*> tensors;
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      for (const std::string& output : member->first->outputs) {
        if (member != members_.rbegin() && !is_free(*member->first) && !inliner_.uses_of(output).empty())
          tensors.push_back(&output);
      }
    }
    return tensors;
  }

  const std::string& first_reduction() const {
    const std::vector<const std::string*> tensors = inner_results();
    for (const std::string* tensor : std::views::reverse(tensors)) {
      if (std::ranges::any_of(inliner_.uses_of(*tensor),
                              [](const auto& use) { return use.element->has_reductions; }))
        return *tensor;
    }
    fail_internal("the reductions that give '{}' do not fit one region", tensor_);
  }

  // Whether the tensor has more elements than one of its reductions reads, as when a Softmax gates an image.
  bool spreads_a_reduction(const std::string& tensor, const expr::Region& region) const {
    const int64_t count = element_count(facts_.shape(tensor));
    bool spreads = false;
    expr::for_each_term({&inliner_.uses_of(tensor)[0].element, 1}, [&](const Expr& term) {
      spreads |= term->op == expr::Opcode::Reduce && count > region.positions_of(term) * term->integer;
    });
    return spreads;
  }

  // Whether its reductions would read far more here than in a region of its own. A join can hide which group
  // of a norm an element is in, and each element then has the whole group summed for it.
  bool multiplies_a_reduction(const std::string& tensor, const expr::Region& region) const {
    constexpr double kFarMore = 16;
    const Shape& shape = facts_.shape(tensor);
    const double here = most_reduced(inliner_.uses_of(tensor)[0].element, region);
    if (here <= kFarMore * static_cast<double>(element_count(shape))) return false;
    const Expr element = Inliner(builder_, [this](const Node& node) {
                           return members_.contains(&node);
                         }).element(tensor, expr::every_position(shape));
    const auto own = expr::make_region(shape, {{{}, flatten(expr::every_position(shape), shape), element}});
    return own && here > kFarMore * most_reduced(element, *own);
  }

  // The members on the way to a tensor, its own node included.
  std::set<const Node*> members_behind(const std::string& tensor) const {
    std::set<const Node*> found;
    for (std::vector waiting{facts_.producer(tensor)}; !waiting.empty();) {
      const Node* node = waiting.back();
      waiting.pop_back();
      if (!members_.contains(node) || !found.insert(node).second) continue;
      for (const std::string& input : node->inputs) waiting.push_back(facts_.producer(input));
    }
    return found;
  }

  // The first result, other than the region's own, that joins too much work.
  const std::string* heavy_join() const {
    if (std::ssize(members_) <= kMostJoinedNodes) return nullptr;
    const auto is_member = [&](const std::string& input) {
      return members_.contains(facts_.producer(input));
    };
    for (const Node* node : members_ | std::views::keys | std::views::take(members_.size() - 1)) {
      const std::string& result = node->outputs[0];
      if (std::ranges::count_if(node->inputs, is_member) <= 2 || !builder_.is_deferred(result)) continue;
      const auto computes = [](const Node* member) { return !is_free(*member); };
      if (std::ranges::count_if(members_behind(result), computes) > kMostJoinedNodes) return &result;
    }
    return nullptr;
  }

  // Broadcasts, windows and joins compute an element more than once. Storing a tensor changes what is
  // repeated only behind it, or in the rows of a reduction. So all the parts of a join are found in one
  // attempt.
  std::vector<const std::string*> too_costly(const expr::Region& region) const {
    expr::Axes row_axes = 0;
    for (const expr::Store& store : stores_) {
      if (!store.value->has_reductions) continue;
      expr::for_each_term({&store.value, 1}, [&](const Expr& term) {
        row_axes |= term->op == expr::Opcode::Reduce ? term->axes : 0;
      });
    }
    std::vector<const std::string*> costly;
    std::set<const Node*> affected;
    const auto is_affected = [&](const Node* node) { return affected.contains(node); };
    for (const std::string* tensor : inner_results()) {
      if (is_affected(facts_.producer(*tensor))) continue;
      // Passes over one row read the same elements, which stay in registers or in the cache.
      std::map<expr::Axes, double> by_pass;
      for (const Inliner::Use& use : inliner_.uses_of(*tensor)) {
        const bool is_per_row = (use.element->axes & ~row_axes) == 0;
        by_pass[use.element->axes & ~expr::kOuterAxes] +=
            static_cast<double>(region.rows() * (is_per_row ? 1 : region.row_length()));
      }
      const Expr& element = inliner_.uses_of(*tensor)[0].element;
      const auto count = static_cast<double>(element_count(facts_.shape(*tensor)));
      const double repeats = std::ranges::max(by_pass | std::views::values) / count;
      const double waste =
          repeats > 1 ? (repeats - 1) * static_cast<double>(expr::cost_of({&element, 1})) : 0;
      const bool is_index = element->type == expr::Type::Integer || facts_.type(*tensor) == DType::Bool;
      const double launch = is_index ? kCostOfLaunching / count : 0;
      if ((element->has_reductions && repeats > 1.5) || waste > kCostOfStoring + launch) {
        if (region.inner.empty()) {
          std::set<const Node*> behind = members_behind(*tensor);
          if (std::ranges::none_of(behind, is_affected)) costly.push_back(tensor);
          affected.merge(behind);
        } else if (!spreads_a_reduction(*tensor, region)) {
          return {tensor};
        } else if (costly.empty()) {
          // Storing such a tensor would not end the repeats, so an earlier one is better.
          costly = {tensor};
        }
      } else if (element->has_reductions && multiplies_a_reduction(*tensor, region)) {
        return {tensor};
      }
    }
    return costly;
  }

  // Where to cut a region that is too large.
  const std::string* halfway(const expr::Region& region) const {
    const int64_t cost = expr::cost_of(region.roots());
    const std::vector<const std::string*> tensors = inner_results();
    if (cost <= kMostCost || tensors.empty()) return nullptr;
    return std::ranges::min(tensors, {}, [&](const std::string* tensor) {
      return std::abs(2 * expr::cost_of({&inliner_.uses_of(*tensor)[0].element, 1}) - cost);
    });
  }

  ValueId emit(expr::Region region, const ir::Obstacle& obstacle, std::span<const ValueId> targets = {}) {
    ir::RegionLayer work;
    for (const Expr& load : region.terms(expr::Opcode::Load)) {
      if (load->memory.kind == expr::Memory::Kind::Table) continue;
      if (work.pitches.emplace(source_of(load), builder_[source_of(load)].pitch).second)
        work.inputs.push_back(source_of(load));
      // Another pitch can be worked into an offset only if that is known to stay inside its row.
      if (!load[1].is(1)) builder_.pin(source_of(load));
    }
    // The largest first: it gives the layer its precision.
    std::ranges::stable_sort(work.inputs, std::greater(), [&](ValueId id) {
      return builder_[id].constant ? 0 : element_count(builder_[id].shape);
    });
    for (size_t i = 0; i < results_.size(); ++i) {
      const ValueId id =
          targets.empty() ? builder_.define(results_[i]) : builder_.define_view(results_[i], targets[i]);
      region.stores[i].memory.id = work.outputs.emplace_back(id);
      work.pitches.emplace(id, builder_[id].pitch);
    }
    work.region = std::move(region);
    const ValueId result = work.outputs[0];
    ir::Layer layer = describe(work);
    layer.obstacle = obstacle;
    layer.work = std::move(work);
    builder_.add(std::move(layer));
    return result;
  }

  // Named after the first node that computes. As in any layer, a DQ that is read through is not listed.
  ir::Layer describe(ir::RegionLayer& work) const {
    ir::Layer layer;
    for (const auto& [node, is_private] : members_) {
      if (node->op == kDequantize && node->outputs[0] != tensor_) continue;
      layer.nodes.push_back(node->name);
      layer.nodes.insert(layer.nodes.end(), node->origins.begin(), node->origins.end());
      layer.macs += ops::macs_of(*node, facts_.types());
      if (is_free(*node) && node->op != kDequantize) continue;
      if (work.operators.empty()) layer.name = node->name;
      work.operators.push_back(ops::shown_operator(*node));
    }
    if (members_.empty()) layer.name = tensor_ + " (layout)";
    if (!members_.empty() && work.operators.empty()) {
      const Node& last = *members_.rbegin()->first;
      layer.name = last.outputs.size() > 1 ? fmt::format("{} ({})", last.name, tensor_) : last.name;
    }
    return layer;
  }

  ProgramBuilder& builder_;
  const GraphFacts& facts_;
  const std::string& tensor_;
  Shape shape_;
  Index at_;
  Inliner inliner_;
  /// In the graph's order, each with whether no other layer will compute it too.
  std::map<const Node*, bool> members_;
  /// What is stored besides the tensor: the other results of its node, and those on the way that others read.
  std::vector<std::string> siblings_, shared_;
  std::vector<Value> results_;
  std::vector<expr::Store> stores_;
};

}  // namespace

ValueId materialise(ProgramBuilder& builder, const std::string& tensor, std::optional<Value> wanted,
                    const ir::Obstacle& obstacle) {
  const Shape shape = wanted ? wanted->shape : builder.facts().shape(tensor);
  for (;;) {
    if (const auto id = Fuser(builder, tensor, shape).attempt(wanted, obstacle)) return *id;
  }
}

void view_if_unmoved(ProgramBuilder& builder, const std::string& tensor) {
  const GraphFacts& facts = builder.facts();
  for (const std::string* link = &tensor; !builder.holds(*link);) {
    const Node* node = facts.producer(*link);
    if (!node || !builder.is_deferred(*link) || !is_free(*node) || node->op == kDequantize) return;
    const auto is_parameter = [&](const std::string& input) {
      return input.empty() || facts.is_constant(input);
    };
    link = &node->inputs[0];
    if (element_count(facts.shape(*link)) != element_count(facts.shape(tensor)) ||
        !std::ranges::all_of(std::span(node->inputs).subspan(1), is_parameter))
      return;
  }
  Inliner inliner(builder, [&](const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [&](const std::string& output) { return builder.is_deferred(output); });
  });
  const Expr element = inliner.element(tensor, expr::every_position(facts.shape(tensor)));
  if (auto view = as_view(builder.program(), element,
                          builder.channel_layout(tensor, contiguous_axis(element, facts.shape(tensor)))))
    builder.define_view(std::move(*view), static_cast<ValueId>(element->memory.id));
}

void compute_in_place(ProgramBuilder& builder, const Node& node, std::span<const ValueId> targets) {
  Fuser(builder, node.outputs[0], builder.facts().shape(node.outputs[0])).emit_in_place(node, targets);
}

}  // namespace octavo::compiler

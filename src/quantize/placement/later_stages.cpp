#include "quantize/placement/later_stages.h"

#include <algorithm>

#include "graph/subgraphs.h"
#include "quantize/placement/bodies.h"
#include "quantize/placement/decisions.h"
#include "tensor/dtype.h"

namespace octavo::quantization {
namespace {

// What a body picks cannot be given to it from outside. Keypoint R-CNN finds its peaks in a Loop.
bool picks_in_body(const Node& node) {
  return !holds_product(node) && any_node_in(node, [](const Node& inner) {
    return inner.op == "ArgMax" || inner.op == "ArgMin" || inner.op == "TopK" || inner.op == "NonZero" ||
           inner.op == "NonMaxSuppression";
  });
}

// Mask R-CNN pastes each small mask into a whole picture, which is costly and shows nothing new.
bool only_post_processes(const Node& node) { return node.op == "Loop" && !holds_product(node); }

class StageJudge {
 public:
  StageJudge(const Graph& model, const ops::TypeMap& types, std::span<const Port> decisions,
             std::vector<std::string>& judged)
      : model_(model),
        index_(model),
        types_(types),
        decisions_(decisions),
        rounded_(rounded_tensors(model, decisions)),
        judged_(judged) {
    for (const std::string& tensor : judged) add_tensors_behind(index_, decisions_, tensor, covered_);
  }

  std::vector<std::string> run() {
    // The outputs hold only the few rows that were kept, and may hold none.
    NameSet unsteady;
    for (const Node& node : model_.nodes) {
      bool reads_rounded = false, follows = false;
      node.for_each_read([&](const std::string& tensor) {
        reads_rounded |= rounded_.contains(tensor);
        follows |= unsteady.contains(tensor);
      });
      const bool picks = reads_rounded && (picks_in_body(node) || only_post_processes(node));
      if (picks || std::ranges::any_of(node.outputs, [&](const auto& output) { return is_decision(output); }))
        judge_reads(node);
      for (const std::string& output : node.outputs) {
        if ((picks || follows) && rounded_.contains(output)) unsteady.insert(output);
      }
    }
    for (const Port& output : model_.outputs) {
      if (is_float(output.type) && index_.producer(output.name) && !unsteady.contains(output.name))
        judge(output.name);
    }
    // An index that is an output is judged by the scores that it was chosen from.
    for (const Node& node : model_.nodes) {
      if (std::ranges::any_of(node.outputs, [&](const auto& output) {
            return rounded_.contains(output) && !is_real(output);
          }))
        judge_reads(node);
    }
    for (const Port& output : model_.outputs) {
      if (is_float(output.type) && shows_more(output.name)) judge(output.name);
    }
    std::vector<std::string> spared;
    for (const Port& output : model_.outputs) {
      const bool holds_maps = output.shape && output.shape->size() >= 4;
      if (holds_maps && unsteady.contains(output.name) && std::ranges::count(judged_, output.name) == 0)
        spared.push_back(output.name);
    }
    return spared;
  }

 private:
  bool is_decision(const std::string& tensor) const {
    return std::ranges::count(decisions_, tensor, &Port::name) > 0;
  }
  bool is_real(const std::string& tensor) const {
    return types_.contains(tensor) && is_float(types_.at(tensor).type);
  }

  // Whether it follows a product that no judged tensor follows so far.
  bool shows_more(const std::string& tensor) const {
    if (!rounded_.contains(tensor) || covered_.contains(tensor)) return false;
    NameSet behind;
    add_tensors_behind(index_, decisions_, tensor, behind);
    return std::ranges::any_of(model_.nodes, [&](const Node& node) {
      const auto is_new = [&](const auto& output) {
        return behind.contains(output) && !covered_.contains(output);
      };
      return std::ranges::any_of(node.outputs, is_new) && holds_product(node);
    });
  }

  void judge_reads(const Node& node) {
    node.for_each_read([&](const std::string& tensor) {
      if (is_real(tensor) && shows_more(tensor)) judge(tensor);
    });
  }

  void judge(const std::string& tensor) {
    if (std::ranges::count(judged_, tensor) == 0) judged_.push_back(tensor);
    add_tensors_behind(index_, decisions_, tensor, covered_);
  }

  const Graph& model_;
  const GraphIndex index_;
  const ops::TypeMap& types_;
  std::span<const Port> decisions_;
  const NameSet rounded_;
  std::vector<std::string>& judged_;
  NameSet covered_;
};

}  // namespace

std::vector<std::string> judge_later_stages(const Graph& model, const ops::TypeMap& types,
                                            std::span<const Port> decisions,
                                            std::vector<std::string>& judged) {
  return StageJudge(model, types, decisions, judged).run();
}

}  // namespace octavo::quantization

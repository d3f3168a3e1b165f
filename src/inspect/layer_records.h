#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "octavo/inspect.h"
#include "runtime/plan.h"

namespace octavo::inspection {

/// The plan's layers in order, then the nodes of its tail, and then the products in its bodies.
std::vector<LayerRecord> layer_records(const runtime::Plan& plan);

/// The names of a prepared model's nodes, and of those folded into them.
class UserNodes {
 public:
  explicit UserNodes(const Graph& model);

  /// Takes the names that the compiler made up out of a layer's list.
  void filter(std::vector<std::string>& nodes) const;
  /// Does that, and adds the layer's module. A product that the compiler wrote for a node, as for an LSTM,
  /// gets that node's reason.
  void restate(LayerRecord& layer) const;

 private:
  void add(const Graph& graph);

  std::set<std::string> names_;
  std::map<std::string, std::string> float_reasons_, module_paths_;
};

/// What a kernel reads and writes, weights included.
int64_t bytes_moved(const runtime::Plan& plan, const runtime::Step& step);

/// 0 if there are no multiply-accumulates at all.
double int8_mac_share(std::span<const LayerRecord> layers);

}  // namespace octavo::inspection

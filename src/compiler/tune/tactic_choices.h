#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace octavo::compiler {

/// The tactics that won, for each layer at the sizes where it was measured. Other sizes borrow the nearest.
class TacticChoices {
 public:
  /// Tactic names by layer name, then by the size of the layer's result.
  using Table = std::map<std::string, std::map<int64_t, std::string>>;

  TacticChoices() = default;
  explicit TacticChoices(Table table) : table_(std::move(table)) {}

  void record(const ir::Program& program, size_t position, const std::string& tactic);
  /// One of `tactics`, which must not be empty: the nearest winner that is among them, or else the first.
  const runtime::Tactic& choose(const ir::Program& program, size_t position,
                                const std::vector<runtime::Tactic>& tactics) const;

  /// The tactics that won for the layer at sizes near its own.
  std::set<std::string> nearby_winners(const ir::Program& program, size_t position) const;

  const Table& table() const { return table_; }

 private:
  Table table_;
};

}  // namespace octavo::compiler

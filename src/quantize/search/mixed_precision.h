#pragma once

#include <functional>

#include "quantize/search/harm.h"
#include "quantize/search/pricer.h"

namespace octavo::quantization {

/// The products that `patterns` (globs of node names, or "op:TYPE") ask to keep in float. Refuses a pattern
/// that matches no node.
std::map<size_t, std::string> products_kept_by_hand(const Graph& model, const Placement& placement,
                                                    std::span<const std::string> patterns);
/// Takes from the placement the tables whose Gather those patterns name.
void drop_tables_kept_by_hand(const Graph& model, Placement& placement,
                              std::span<const std::string> patterns);

/// Moves products to float, those that do most harm for their estimated time first, until `meets_target`;
/// then moves back any that turn out not to be needed. At least one group always stays in INT8, so the target
/// may still be missed.
Recipe keep_cheapest_in_float(Quantizer& quantizer, Judge& judge, Pricer& pricer, const Recipe& recipe,
                              const std::function<bool(const Graph&)>& meets_target);

}  // namespace octavo::quantization

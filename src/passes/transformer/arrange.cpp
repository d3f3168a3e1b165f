#include "passes/transformer/arrange.h"

#include <algorithm>
#include <array>

#include "passes/portable/expand_composites.h"
#include "passes/portable/rewrites.h"

namespace octavo::passes {

void cut_unread_tokens(Graph& graph) {
  if (std::ranges::count(graph.nodes, "Gather", &Node::op) > 0)
    apply_rewrites(graph, std::array{Rewrite{"take first token", take_first_token}});
}

NearMisses arrange_for_fusion(Graph& graph, const std::vector<std::string>& kept) {
  // No patch takes away an output of the graph.
  const size_t outputs = graph.outputs.size();
  const GraphIndex index(graph);
  std::vector<Port> pinned;
  for (const std::string& tensor : kept) {
    if (index.producer(tensor)) pinned.push_back({tensor});
  }
  graph.outputs.insert(graph.outputs.end(), pinned.begin(), pinned.end());

  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"separate bias", separate_bias},
      {"unfold depth", unfold_depth},
      {"assign slice", assign_slice},
      {"centre weights", centre_weights},
      {"recognise GELU", recognise_gelu},
      {"add mask", add_mask},
      {"transpose second product", transpose_second_product},
      {"scale queries", scale_queries},
      {"join bias terms", join_bias_terms},
      {"fold separable bias", fold_separable_bias},
      {"unfold patches", unfold_patches},
      {"merge projections", merge_projections},
      {"sink token order", sink_token_order},
      {"hoist token order", hoist_token_order},
      {"flatten embedding Add", flatten_embedding_add},
      {"pool tokens", pool_tokens},
      {"unflatten BatchNormalization", unflatten_batch_norm},
  });
  expand_composites(graph);
  cut_unread_tokens(graph);
  NearMisses misses = apply_rewrites(graph, kRewrites);
  graph.outputs.resize(outputs);
  return misses;
}

}  // namespace octavo::passes

#pragma once

#include "passes/rewrite.h"

// Rewrites that need static shapes and serve only the engine's fusion. Their result is never exported.

namespace octavo::passes {

/// Applies all those below. The `kept` tensors survive, under their names.
NearMisses arrange_for_fusion(Graph& graph, const std::vector<std::string>& kept);

/// Replaces arithmetic around an Erf or a Tanh with the Gelu that it computes.
Outcome recognise_gelu(const Node& node, Sweep& sweep);
/// Makes a mask that is filled in before a Softmax one that is added, which attention can fuse.
Outcome add_mask(const Node& node, Sweep& sweep);
/// Makes values times transposed weights the transpose of weights times values.
Outcome transpose_second_product(const Node& node, Sweep& sweep);
/// Moves a factor for each head, as cosine attention has, from the scores to the queries.
Outcome scale_queries(const Node& node, Sweep& sweep);
/// Makes two terms that are added in turn to reshaped scores one bias of the scores.
Outcome join_bias_terms(const Node& node, Sweep& sweep);
/// Folds a bias that is a term for a key's line plus one for its column, as decomposed relative positions
/// give, into the first product: the terms lengthen the queries, and indicators the keys. The bias is never
/// stored.
Outcome fold_separable_bias(const Node& node, Sweep& sweep);
/// Makes an INT8 patch embedding a copy of the patches into rows, and a matrix product.
Outcome unfold_patches(const Node& node, Sweep& sweep);
/// Makes the projections of one input that attention reads into one product and a Split.
Outcome merge_projections(const Node& node, Sweep& sweep);
/// Moves a reordering of tokens from in front of a projection to behind it, where attention reads through it.
Outcome sink_token_order(const Node& node, Sweep& sweep);
/// Moves a reordering of tokens from between a projection and its residual Add to in front of the projection,
/// where attention writes through it.
Outcome hoist_token_order(const Node& node, Sweep& sweep);
/// Flattens each sample around the Add of a position embedding, which then is a bias by channel.
Outcome flatten_embedding_add(const Node& node, Sweep& sweep);
/// Makes the mean over the tokens of a channels-last tensor a global pool.
Outcome pool_tokens(const Node& node, Sweep& sweep);
/// Makes a BatchNormalization of flattened tokens a scale and an offset of the tokens, which an epilogue can
/// apply.
Outcome unflatten_batch_norm(const Node& node, Sweep& sweep);

/// Computes only the first token where no other is read. Tensors so cut get kFirstToken after their names.
Outcome take_first_token(const Node& node, Sweep& sweep);
inline constexpr std::string_view kFirstToken = "/first_token";

/// Applies take_first_token alone, which needs no static shapes.
void cut_unread_tokens(Graph& graph);

}  // namespace octavo::passes

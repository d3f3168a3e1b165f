#include "tasks/padded_tokens.h"

#include <algorithm>

#include "base/text.h"
#include "tasks/batching.h"
#include "tasks/output_origin.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::tasks {
namespace {

// Only its name tells a mask from token types, which are 0 or 1 too. Libraries disagree on what 1 means in a
// "padding mask".
bool names_attention_mask(const std::string& input) {
  const std::string name = to_lower(input);
  return matches_glob(name, "*mask*") && !matches_glob(name, "*pad*");
}

}  // namespace

PaddedTokens::PaddedTokens(const Graph& model) {
  if (std::ranges::none_of(model.inputs, names_attention_mask, &Port::name)) return;
  for (const Port& output : model.outputs) {
    if (is_cut_from_product(model, output.name)) token_scores_.insert(output.name);
  }
}

Tensor PaddedTokens::unpadded_part(const std::string& name, const NamedTensors& outputs,
                                   const data::Batch& batch, int64_t sample) const {
  Tensor part = part_of(outputs.at(name), batch, sample, 1);
  if (part.rank() != 3 && !(part.rank() == 2 && token_scores_.contains(name))) return part;
  for (const auto& [port, input] : batch.inputs) {
    if (input.rank() != 2 || !names_attention_mask(port)) continue;
    const Tensor mask = part_of(input, batch, sample, 1);
    if (mask.dim(0) != part.dim(0) || mask.dim(1) != part.dim(1)) continue;
    const std::vector<float> flags = to_floats(mask);
    const int64_t real = std::ranges::count(flags, 1.0f), padded = std::ranges::count(flags, 0.0f);
    if (real == 0 || padded == 0 || real + padded != mask.size()) continue;
    const Tensor tokens = part.reshaped({mask.size(), part.size() / mask.size()});
    std::vector<Tensor> kept;
    for (int64_t token = 0; token < mask.size(); ++token) {
      if (flags[token] == 1) kept.push_back(tokens.slice(token, token + 1));
    }
    Shape shape = part.shape();
    shape[0] = 1, shape[1] = real;
    return concatenate(kept).reshaped(std::move(shape));
  }
  return part;
}

}  // namespace octavo::tasks

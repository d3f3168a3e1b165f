#include "compiler/fuse/encoding_match.h"

#include <algorithm>
#include <cmath>

namespace octavo::compiler {
namespace {

std::optional<EncodingMatch> match_encoding_along(const GraphFacts& facts, std::string tensor,
                                                  const Node* node, int64_t axis) {
  EncodingMatch match{.axis = axis, .map = Affine(1)};
  for (; node && node->op != kQuantize; node = facts.sole_consumer(tensor)) {
    const auto step = match_affine(facts, *node, tensor, axis);
    if (!step) return std::nullopt;
    if (match.nodes.empty()) match.map = Affine(std::ssize(step->scale));
    match.map.then(*step);
    match.nodes.push_back(node);
    tensor = node->outputs[0];
  }
  const auto scale = node && node->inputs[0] == tensor ? tensor_scale_of(*node, facts.graph()) : std::nullopt;
  if (!scale) return std::nullopt;
  match.nodes.push_back(node);
  match.scale = *scale;
  const auto is_uniform = [](const std::vector<double>& terms) {
    return std::ranges::count(terms, terms[0]) == std::ssize(terms);
  };
  if (is_uniform(match.map.scale) && is_uniform(match.map.offset)) {
    match.axis = -1;
    match.map.scale.resize(1);
    match.map.offset.resize(1);
  }
  return match;
}

// From the structure alone, so that a reader that is no encoding costs no look at a size.
bool may_lead_to_quantize(const GraphFacts& facts, const Node* node) {
  while (node && may_be_affine(*node)) node = facts.sole_consumer(node->outputs[0]);
  return node && node->op == kQuantize;
}

}  // namespace

bool EncodingMatch::gives_same_bytes(const EncodingMatch& other) const {
  // A few roundings to float; the offset's are in steps of the Q, of which it may span a few hundred.
  constexpr double kScaleTolerance = 1e-6, kOffsetTolerance = 1e-4;
  if (scale.type != other.scale.type || (axis >= 0 && other.axis >= 0 && axis != other.axis)) return false;
  if (!has_map() && !other.has_map()) return scale == other.scale;
  const auto in_steps = [](const EncodingMatch& of, size_t channel) {
    channel %= of.map.scale.size();
    return std::pair{of.map.scale[channel] / of.scale.scale,
                     of.map.offset[channel] / of.scale.scale + of.scale.zero_point};
  };
  for (size_t c = 0; c < std::max(map.scale.size(), other.map.scale.size()); ++c) {
    const auto [factor, offset] = in_steps(*this, c);
    const auto [other_factor, other_offset] = in_steps(other, c);
    if (std::fabs(factor - other_factor) > kScaleTolerance * std::fabs(factor) ||
        std::fabs(offset - other_offset) > kOffsetTolerance)
      return false;
  }
  return true;
}

std::optional<EncodingMatch> match_encoding(const GraphFacts& facts, const std::string& tensor,
                                            const Node& first) {
  if (!may_lead_to_quantize(facts, &first)) return std::nullopt;
  const int64_t last = facts.rank(tensor) - 1;
  auto match = last > 1 ? match_encoding_along(facts, tensor, &first, 1) : std::nullopt;
  return match ? match : match_encoding_along(facts, tensor, &first, last);
}

std::vector<EncodingMatch> match_all_encodings(const GraphFacts& facts, const std::string& tensor) {
  std::vector<EncodingMatch> matches;
  if (facts.is_output(tensor)) return matches;
  for (const Node* reader : facts.consumers(tensor)) {
    auto match = match_encoding(facts, tensor, *reader);
    if (!match) return {};
    matches.push_back(std::move(*match));
  }
  return matches;
}

}  // namespace octavo::compiler

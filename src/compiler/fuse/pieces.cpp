#include "compiler/fuse/pieces.h"

#include <algorithm>
#include <utility>

#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

std::optional<Piece> piece_of_slice(const Node& slice, const GraphFacts& facts) {
  const auto single = [&](size_t input, int64_t fallback) -> std::optional<int64_t> {
    if (!slice.has_input(input)) return fallback;
    const Tensor* constant =
        facts.graph().constant(slice.inputs[input]) ? facts.constant(slice.inputs[input]) : nullptr;
    return constant && constant->size() == 1 ? std::optional(to_integers(*constant)[0]) : std::nullopt;
  };
  const auto start = single(1, 0), listed_axis = single(3, 0);
  if (!start || !listed_axis || single(4, 1) != 1) return std::nullopt;
  const int64_t axis = normalise_axis(*listed_axis, facts.rank(slice.inputs[0]));
  const int64_t whole = facts.size(slice.inputs[0], axis);
  const int64_t begin = std::clamp<int64_t>(*start < 0 ? *start + whole : *start, 0, whole);
  return Piece{slice.inputs[0], axis, begin, begin + facts.size(slice.outputs[0], axis)};
}

}  // namespace

std::optional<Piece> piece_of(const std::string& tensor, const GraphFacts& facts) {
  if (const Node* slice = facts.producer(tensor, "Slice")) return piece_of_slice(*slice, facts);
  const Node* split = facts.producer(tensor, "Split");
  if (!split) return std::nullopt;
  Piece piece{split->inputs[0], normalise_axis(split->integer("axis", 0), facts.rank(tensor))};
  for (const std::string& output : split->outputs) {
    if (output.empty()) break;
    piece.begin = piece.end;
    piece.end += facts.size(output, piece.axis);
    if (output == tensor) return piece;
  }
  return std::nullopt;
}

std::vector<std::string> rejoined_inputs(const Node& concat, const GraphFacts& facts) {
  const int64_t axis = normalise_axis(concat.integer("axis"), facts.rank(concat.outputs[0]));
  std::vector<std::string> inputs;
  // The pieces at the end of `inputs` that follow one another from their source's start.
  Piece run;
  size_t run_length = 0;
  for (const std::string& input : concat.inputs) {
    inputs.push_back(input);
    const auto piece = piece_of(input, facts);
    const bool follows = piece && run_length > 0 && piece->source == run.source && piece->begin == run.end;
    run_length = !piece || piece->axis != axis ? 0 : follows ? run_length + 1 : piece->begin == 0;
    if (run_length == 0) continue;
    run = *piece;
    if (run.end != facts.size(run.source, axis)) continue;
    inputs.resize(inputs.size() - std::exchange(run_length, 0));
    inputs.push_back(run.source);
  }
  return inputs;
}

}  // namespace octavo::compiler

#include <algorithm>

#include "passes/match/pattern.h"
#include "passes/patch_writer.h"
#include "passes/portable/channel_affine.h"
#include "passes/transformer/arrange.h"
#include "passes/transformer/projection.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

using namespace match;

bool is_batch_of_sequences(const Subject& tensor) {
  const Shape* shape = static_shape(tensor.sweep, tensor.name);
  return shape && shape->size() >= 3 && shape->front() != 1;
}

}  // namespace

Outcome flatten_embedding_add(const Node& node, Sweep& sweep) {
  static const Pattern tokens = any(), table = constant(), sum = (tokens + table).when(is_batch_of_sequences);
  const Match found = sum.match(node, sweep);
  if (!found) return found.miss();
  const Shape& shape = found[sum].type()->shape;
  const Tensor& embedding = *found[table].value();
  const int64_t length = element_count(shape) / shape.front();
  // An embedding varies by token and by channel, and is the same for each sample.
  if (found[tokens].type()->shape != shape || embedding.size() != length ||
      std::ranges::count(shape, length) > 0 ||
      (embedding.rank() == std::ssize(shape) && embedding.dim(0) != 1))
    return NoMatch{};
  const Node* reader = sweep.index.sole_consumer(node.outputs[0]);
  if (shape.size() > 3 && reader &&
      (reader->op == "Softmax" || reader->op == "Reshape" || reader->op == "Add"))
    return found.decline("it may be a bias of attention");

  PatchWriter writer(sweep, node);
  writer.patch.removed = {&node};
  Node add = node;
  add.inputs = {writer.reshape(found[tokens].name, {shape.front(), length}),
                writer.constant(embedding.reshaped({length}))};
  writer.reshape(writer.add(std::move(add)), shape);
  return writer.finish(node.outputs);
}

Outcome pool_tokens(const Node& node, Sweep& sweep) {
  const Shape* shape = node.op == "ReduceMean" && static_shape(sweep, node.outputs[0])
                           ? static_shape(sweep, node.inputs[0])
                           : nullptr;
  if (!shape || shape->size() < 3 || node.integer("keepdims", 1) != 0) return NoMatch{};
  const Shape& result = sweep.type(node.outputs[0])->shape;
  const Tensor* given = node.has_input(1) ? sweep.value(node.inputs[1]) : nullptr;
  const Shape axes = given ? to_integers(*given) : node.integers("axes");
  const int64_t rank = std::ssize(*shape);
  const auto is_inner = [&](int64_t axis) { return normalise_axis(axis, rank) % (rank - 1) != 0; };
  if (std::ssize(axes) != rank - 2 || !std::ranges::all_of(axes, is_inner)) return NoMatch{};

  PatchWriter writer(sweep, node);
  writer.patch.removed = {&node};
  const std::string tokens =
      writer.reshape(node.inputs[0], {result[0], element_count(*shape) / element_count(result), result[1]});
  const std::string image = writer.add("Transpose", {tokens}, {{"perm", Shape{0, 2, 1}}});
  writer.reshape(writer.add({node.name, "GlobalAveragePool", {image}}), result);
  return writer.finish(node.outputs);
}

Outcome unflatten_batch_norm(const Node& node, Sweep& sweep) {
  static const Pattern tokens = any().when(is_typed),
                       rows = (op("Flatten", {tokens}) | op("Reshape", {tokens})).when(is_typed),
                       norm = op("BatchNormalization", {rows})
                                  .require(is_read_once, "the flattened tokens are read elsewhere too"),
                       restored = op("Reshape", {norm}).when(is_typed);
  const Match found = restored.match(node, sweep);
  if (!found) return found.miss();
  const Shape &shape = found[tokens].type()->shape, &flat = found[rows].type()->shape;
  if (flat.size() != 2 || shape.empty() || shape.back() != flat[1] ||
      found[tokens].type()->type != DType::Float32)
    return NoMatch{};

  const Node& replaced = *found[norm].node;
  ChannelAffine affine{std::vector<double>(flat[1], 1), std::vector<double>(flat[1])};
  if (!append_batch_norm(replaced, sweep, affine)) return NoMatch{};
  PatchWriter writer(sweep, replaced);
  writer.patch.removed = {&replaced, &node};
  const auto floats = [&](const std::vector<double>& values) {
    return writer.constant(cast(make_vector(values), DType::Float32));
  };
  const std::string scaled = writer.add({replaced.name, "Mul", {found[tokens].name, floats(affine.factor)}});
  const std::string result = writer.add("Add", {scaled, floats(affine.offset)});
  if (found[restored].type()->shape != shape) writer.reshape(result, found[restored].type()->shape);
  return writer.finish(node.outputs);
}

}  // namespace octavo::passes

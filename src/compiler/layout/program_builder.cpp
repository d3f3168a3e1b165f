#include "compiler/layout/program_builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compiler/fuse/fuser.h"
#include "ops/registry.h"
#include "tensor/dtype.h"

namespace octavo::compiler {

using namespace ir;

namespace {

bool is_dense_last_axis(const Value& value) {
  return value.channel_axis == std::ssize(value.shape) - 1 && value.pitch == value.channels();
}

// Whether a PointwiseLayer can take one to the other.
bool is_plain_conversion(const Value& from, const Value& to) {
  const bool is_fused_type = from.type == DType::Float32 || is_8_bit(from.type);
  return is_fused_type && !from.shape.empty() && from.byte_size() > 0 &&
         (from.channel_axis == to.channel_axis || is_dense_last_axis(from) || is_dense_last_axis(to));
}

// Whether a view is some channels of each row of its source, which it stays wherever that is moved.
bool is_channel_range(const Value& view, const Value& source) {
  if (view.channel_axis != source.channel_axis || view.shape.size() != source.shape.size() ||
      view.shape.empty())
    return false;
  Shape widened = view.shape;
  widened[view.channel_axis] = source.channels();
  return widened == source.shape && view.pitch == source.pitch &&
         std::cmp_less_equal(view.offset / size_of(view.type) + view.channels(), source.channels());
}

}  // namespace

bool serves(const Value& have, const Value& wanted) {
  if (have.channel_axis != wanted.channel_axis) return false;
  const bool must_be_dense = wanted.is_plain() && wanted.channel_axis == std::ssize(wanted.shape) - 1;
  return have.pitch == wanted.pitch ||
         (!must_be_dense && have.pitch > wanted.pitch && have.pitch * size_of(have.type) % 16 == 0);
}

ProgramBuilder::ProgramBuilder(const GraphFacts& facts) : facts_(&facts) {
  for (const Port& input : facts.graph().inputs) program_.inputs.push_back(define(plain_layout(input.name)));
}

Value ProgramBuilder::plain_layout(const std::string& tensor) const {
  return plain_value(tensor, facts_->type(tensor), facts_->shape(tensor));
}

Value ProgramBuilder::channel_layout(const std::string& tensor, int64_t axis) const {
  return channel_value(tensor, facts_->type(tensor), facts_->shape(tensor), axis);
}

ValueId ProgramBuilder::define(Value value) {
  const ValueId id = program_.add(std::move(value));
  values_of_[program_[id].name].push_back(id);
  return id;
}

ValueId ProgramBuilder::define_view(Value value, ValueId source) {
  const bool follows = is_movable(program_.owner(source)) && is_channel_range(value, program_[source]);
  if (!follows) pin(source);
  value.base = program_.owner(source);
  value.offset += program_[source].offset;
  value.quantization = program_[source].quantization;
  value.lowest = program_[source].lowest;
  const ValueId id = define(std::move(value));
  if (follows) parts_of_[program_[id].base].push_back(id);
  return id;
}

ValueId ProgramBuilder::define_joined(Value value) {
  value.quantization = quantization_of(value.name);
  const ValueId whole = define(std::move(value));
  movable_.insert(whole);
  return whole;
}

void ProgramBuilder::complete_joined(ValueId whole) {
  float lowest = 0;
  for (const ValueId part : parts_of_[whole]) lowest = std::min(lowest, program_[part].lowest);
  program_.values[whole].lowest = lowest;
}

ValueId ProgramBuilder::slice(ValueId whole, int64_t first, int64_t channels) {
  Value part = program_[whole];
  part.name.clear();
  part.shape[part.channel_axis] = channels;
  part.base = whole;
  part.offset = first * size_of(part.type);
  return parts_of_[whole].emplace_back(program_.add(std::move(part)));
}

void ProgramBuilder::move_into(ValueId part, ValueId whole, int64_t first) {
  movable_.erase(part);
  std::vector<ValueId> moved = std::exchange(parts_of_[part], {});
  moved.push_back(part);
  for (const ValueId id : moved) {
    Value& value = program_.values[id];
    value.base = whole;
    value.offset += first * size_of(value.type);
    value.pitch = program_[whole].pitch;
    parts_of_[whole].push_back(id);
  }
}

void ProgramBuilder::add(Layer layer) {
  if (!layer.as<NodeLayer>()) {
    for (const ValueId id : layer.writes()) {
      if (program_[id].base == kNoValue) movable_.insert(id);
    }
  }
  program_.layers.push_back(std::move(layer));
}

void ProgramBuilder::defer(const Node& node) {
  // This bounds the recursion of the fuser, and keeps its time linear in the graph.
  constexpr int kLongestRun = 48;
  int run = 1;
  for (const std::string& input : node.inputs) {
    const Node* dequantize = input.empty() ? nullptr : facts_->foldable_dequantize(input);
    const std::string& source = dequantize ? dequantize->inputs[0] : input;
    if (is_deferred(source)) run = std::max(run, deferred_.at(facts_->producer(source)) + 1);
  }
  deferred_.emplace(&node, run);
  newly_deferred_.push_back(&node);
  for (const std::string& output : node.outputs) {
    if (is_deferred(output)) view_if_unmoved(*this, output);
    if (is_deferred(output) && facts_->is_output(output)) plain(output);
    if (is_deferred(output) && facts_->is_exposed(output)) stored(output);
    if (is_deferred(output) && run >= kLongestRun)
      materialise(*this, output, {}, {"the region would be too large"});
  }
}

bool ProgramBuilder::is_deferred(const std::string& tensor) const {
  return !tensor.empty() && !holds(tensor) && deferred_.contains(facts_->producer(tensor));
}

bool ProgramBuilder::can_compute(const std::string& tensor) const {
  return is_deferred(tensor) || facts_->is_read_through(tensor);
}

void ProgramBuilder::store_all_needed_from(const Node& node) {
  for (const Node* earlier : std::exchange(newly_deferred_, {})) {
    for (const std::string& output : earlier->outputs) {
      const auto readers = facts_->consumers(output);
      if (is_deferred(output) && !readers.empty() && readers.back() >= &node) stored(output);
    }
  }
}

Quantization ProgramBuilder::quantization_of(const std::string& tensor) const {
  if (!is_8_bit(facts_->type(tensor))) return {};
  const auto of_node = [&](const Node& node) {
    const TensorScale scale = tensor_scale_of(node, facts_->graph()).value_or(TensorScale{});
    return Quantization{scale.scale, scale.zero_point};
  };
  // The parts of a Concat may have scales of their own, which a map in front of its Q made up for.
  const auto readers = facts_->consumers(tensor);
  if (!facts_->producer(tensor, kQuantize) && !readers.empty() && readers[0]->op == kDequantize)
    return of_node(*readers[0]);
  for (const std::string* link = &tensor;;) {
    if (*link != tensor && holds(*link)) return program_[values_of_.at(*link).front()].quantization;
    const Node* node = facts_->producer(*link);
    if (node && node->op == kQuantize) return of_node(*node);
    if (!node || !ops::only_moves_data(*node)) return {};
    link = &node->inputs[0];
  }
}

void ProgramBuilder::add_copy(const Operand& from, ValueId to, const std::string& name,
                              std::vector<std::string> nodes) {
  Value& target = program_.values[to];
  const Value& source = program_[from.value];
  if (is_8_bit(target.type)) target.quantization = source.quantization;
  target.lowest = is_8_bit(target.type) ? source.lowest : static_cast<float>(lowest_real(source, from.scale));
  const size_t channels = target.channels();
  Epilogue copy{.multiplier = std::vector(channels, from.scale),
                .bias = std::vector(channels, 0.0f),
                .outputs = {{to}}};
  add({name, std::move(nodes), PointwiseLayer{from.value, std::move(copy)}});
}

bool ProgramBuilder::is_stored(const std::string& tensor) const {
  const Node* dequantize = facts_->foldable_dequantize(tensor);
  return holds(dequantize ? dequantize->inputs[0] : tensor);
}

ValueId ProgramBuilder::stored(const std::string& tensor) {
  if (const Node* dequantize = facts_->foldable_dequantize(tensor)) return stored(dequantize->inputs[0]);
  if (is_deferred(tensor)) return materialise(*this, tensor);
  const auto found = values_of_.find(tensor);
  return found == values_of_.end() ? plain(tensor) : found->second.front();
}

ValueId ProgramBuilder::itself(const std::string& tensor) {
  const ValueId id = stored(tensor);
  return program_[id].name == tensor ? id : with_channels(tensor, program_[id].channel_axis);
}

ValueId ProgramBuilder::plain(const std::string& tensor) {
  const ValueId id = require(plain_layout(tensor));
  pin(id);
  return id;
}

ValueId ProgramBuilder::dense(const std::string& tensor, int64_t axis) {
  ValueId id = axis == facts_->rank(tensor) - 1 ? plain(tensor) : with_channels(tensor, axis);
  if (program_[id].pitch != program_[id].channels()) {
    const ValueId copy = define(channel_layout(tensor, axis));
    add_copy({std::exchange(id, copy)}, copy, tensor + " (layout)");
  }
  pin(id);
  return id;
}

ValueId ProgramBuilder::with_channels(const std::string& tensor, int64_t axis) {
  return require(channel_layout(tensor, axis));
}

ValueId ProgramBuilder::find_or_view(const Value& wanted) {
  const auto found = values_of_.find(wanted.name);
  if (found == values_of_.end()) return kNoValue;
  for (const ValueId id : found->second) {
    if (serves(program_[id], wanted)) return id;
  }
  for (const ValueId id : found->second) {
    if (program_[id].is_plain() && wanted.is_plain()) return define_view(wanted, id);
  }
  return kNoValue;
}

ValueId ProgramBuilder::require(Value wanted) {
  if (const ValueId found = find_or_view(wanted); found != kNoValue) return found;
  const std::string tensor = wanted.name;
  if (const Tensor* constant = facts_->constant(tensor)) {
    wanted.constant = *constant;
    return define(std::move(wanted));
  }
  const Node* dequantize = facts_->foldable_dequantize(tensor);
  if (is_deferred(dequantize ? dequantize->inputs[0] : tensor))
    return materialise(*this, tensor, std::move(wanted));
  if (!dequantize && !holds(tensor)) fail_internal("'{}' is read before any layer writes it", tensor);
  if (!is_plain_conversion(program_[stored(tensor)], wanted))
    return materialise(*this, tensor, std::move(wanted));

  const Operand from = dequantize ? dequantized(*dequantize, stored(tensor)) : Operand{stored(tensor)};
  const ValueId id = define(std::move(wanted));
  const bool transposes = program_[from.value].channel_axis != program_[id].channel_axis;
  if (dequantize) {
    add_copy(from, id, dequantize->name, {dequantize->name});
  } else {
    add_copy(from, id, tensor + " (layout)");
  }
  // The plain side of a transposition must stay dense.
  for (const ValueId side : {from.value, id}) {
    if (transposes && is_dense_last_axis(program_[side])) pin(side);
  }
  return id;
}

Operand ProgramBuilder::dequantized(const Node& dequantize, ValueId stored) {
  const TensorScale scale = *tensor_scale_of(dequantize, facts_->graph());
  const Quantization quantization{scale.scale, scale.zero_point};
  if (program_[stored].quantization != quantization) {
    // The bytes came from elsewhere than a Q with these parameters: an 8-bit input, say.
    Value view = program_[stored];
    view.offset = 0;
    stored = define_view(std::move(view), stored);
    program_.values[stored].quantization = quantization;
  }
  return {stored, scale.scale};
}

Operand ProgramBuilder::operand(const std::string& tensor, int64_t axis) {
  const Node* dequantize = facts_->foldable_dequantize(tensor);
  return dequantize ? dequantized(*dequantize, with_channels(dequantize->inputs[0], axis))
                    : Operand{with_channels(tensor, axis)};
}

Operand ProgramBuilder::pointwise_operand(const std::string& tensor, int64_t axis) {
  const ValueId id = stored(tensor);
  if (!is_dense_last_axis(program_[id]) && program_[id].channel_axis != axis) return operand(tensor, axis);
  if (program_[id].channel_axis != axis) pin(id);
  const Node* dequantize = facts_->foldable_dequantize(tensor);
  return dequantize ? dequantized(*dequantize, id) : Operand{id};
}

// Attention may read through a scaling that has been given a layer, which leaves that without a reader.
void ProgramBuilder::drop_unread_layers() {
  std::vector<bool> needed(program_.values.size());
  const auto need = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) needed[program_.owner(id)] = true;
  };
  need(program_.outputs);
  need(program_.observed);
  std::vector<Layer> kept;
  std::ranges::reverse(program_.layers);
  for (Layer& layer : program_.layers) {
    if (std::ranges::none_of(layer.writes(), [&](ValueId id) -> bool { return needed[program_.owner(id)]; }))
      continue;
    need(layer.reads());
    kept.push_back(std::move(layer));
  }
  std::ranges::reverse(kept);
  program_.layers = std::move(kept);
}

Program ProgramBuilder::finish(const TensorNames& kept) {
  for (const Port& output : facts_->graph().outputs) program_.outputs.push_back(plain(output.name));
  for (const std::string& tensor : kept) {
    const auto found = values_of_.find(tensor);
    if (found != values_of_.end()) program_.observed.push_back(found->second.front());
  }
  drop_unread_layers();
  program_.index_readers();
  return std::move(program_);
}

}  // namespace octavo::compiler

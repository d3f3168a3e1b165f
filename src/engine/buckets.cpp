#include "engine/buckets.h"

#include <algorithm>

#include "graph/names.h"

namespace octavo::engine {

using compiler::padding::shape_at;

Buckets::Buckets(const Graph& original, compiler::padding::SymbolicInputs inputs,
                 const compiler::padding::PaddedModel& model, std::vector<SymbolBox> boxes,
                 std::vector<PlanPointer> plans)
    : input_names_(port_names(original.inputs)),
      output_names_(port_names(original.outputs)),
      inputs_(std::move(inputs)),
      outputs_(model.outputs),
      boxes_(std::move(boxes)),
      plans_(std::move(plans)) {}

std::optional<Buckets::Call> Buckets::find(const NamedShapes& shapes) const {
  if (shapes.size() != input_names_.size()) return std::nullopt;
  Shape values(inputs_.symbols.size(), kDynamic);
  for (size_t i = 0; i < input_names_.size(); ++i) {
    const auto fits = [&](const compiler::padding::Size& size, int64_t given) {
      if (size.is_number()) return size.factor == given;
      int64_t& value = values[size.symbols[0]];
      if (value == kDynamic) value = given;
      return given > 0 && value == given;
    };
    const auto given = shapes.find(input_names_[i]);
    if (given == shapes.end() || !std::ranges::equal(inputs_.shapes[i], given->second, fits))
      return std::nullopt;
  }
  const auto box = std::ranges::find_if(boxes_, [&](const SymbolBox& own) { return own.contains(values); });
  if (box == boxes_.end()) return std::nullopt;
  return Call{plans_[box - boxes_.begin()], std::move(values)};
}

NamedShapes Buckets::output_shapes(const Call& call) const {
  NamedShapes shapes;
  const ir::Program& program = call.plan->program;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const bool is_padded = !std::ranges::all_of(outputs_[i], &compiler::padding::Size::is_number);
    shapes[output_names_[i]] =
        is_padded ? shape_at(outputs_[i], call.values) : program[program.outputs[i]].shape;
  }
  return shapes;
}

void Buckets::upload(const Call& call, const NamedTensors& inputs, Inputs state,
                     runtime::Executor& executor) const {
  auto port = call.plan->program.inputs.begin();
  std::vector<runtime::Upload> ready;
  ready.reserve(call.plan->program.inputs.size());
  for (const std::string& name : input_names_) {
    if (state == Inputs::Ready) {
      ready.push_back({executor.address(*port++), inputs.at(name).bytes()});
    } else {
      executor.upload(*port++, inputs.at(name).bytes());
    }
  }
  for (const int64_t& value : call.values)
    ready.push_back({executor.address(*port++), std::as_bytes(std::span(&value, 1))});
  executor.stream().upload_together(ready);
}

void Buckets::download(NamedTensors& outputs, runtime::Executor& executor) const {
  auto port = executor.plan().program.outputs.begin();
  for (const std::string& name : output_names_) executor.download(*port++, outputs.at(name).bytes());
}

}  // namespace octavo::engine

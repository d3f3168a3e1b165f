#include "passes/sweep.h"

#include <algorithm>
#include <utility>

namespace octavo::passes {

Sweep::Sweep(const Graph& graph)
    : index(graph), names([this](const std::string& wanted) { return fresh_name(wanted); }) {}

const ops::TypeMap& Sweep::types() const {
  if (!types_) types_ = ops::infer_types(index.graph());
  return *types_;
}

const ops::TensorType* Sweep::type(const std::string& tensor, Aspects aspects) const {
  const std::string& name = resolve(tensor);
  for (const ops::TypeMap* known : {&recorded_, &types()}) {
    const auto found = known->empty() ? known->end() : known->find(name);
    if (found == known->end()) continue;
    note(name, aspects);
    return &found->second;
  }
  return nullptr;
}

const Tensor* Sweep::value(const std::string& tensor) const {
  const ops::TensorType* found = type(tensor, kElements);
  return found && found->value ? &found->value : nullptr;
}

const std::string& Sweep::resolve(const std::string& tensor) const {
  const auto found = redirects_.empty() ? redirects_.end() : redirects_.find(tensor);
  return found == redirects_.end() ? tensor : found->second;
}

bool Sweep::is_pinned(const std::string& tensor) const {
  const auto captures = [&](const Node* reader) { return std::ranges::count(reader->captures, tensor) > 0; };
  return index.is_output(tensor) || std::ranges::any_of(index.consumers(tensor), captures);
}

std::string Sweep::add_constant(Patch& patch, const std::string& wanted, Tensor value) {
  return patch.constants.emplace(names.fresh(wanted), std::move(value)).first->first;
}

void Sweep::record(const Patch& patch) {
  for (const auto& [name, tensor] : patch.constants) recorded_[name] = ops::type_of(tensor);
  for (const auto& [from, to] : patch.redirects) {
    // A renamed tensor has no type yet under its new name.
    if (const ops::TensorType* known = type(from, 0); known && !type(to, 0)) recorded_[resolve(to)] = *known;
    redirects_[from] = resolve(to);
  }
}

std::string Sweep::fresh_name(const std::string& wanted) {
  if (script_) {
    // No recorded patch has this name, so the replay ends at the attempt that strays.
    if (script_->empty() || script_->front().wanted != wanted) return wanted + "/unscripted";
    return std::exchange(*script_, script_->subspan(1)).front().given;
  }
  if (!unused_names_) unused_names_.emplace(index.graph());
  std::string given = unused_names_->fresh(wanted);
  if (notes_) notes_->names.push_back({wanted, given});
  return given;
}

void Sweep::restart() {
  recorded_.clear();
  redirects_.clear();
  originals.clear();
  unused_names_.reset();
  folded_bytes = 0;
  unrolled_nodes = 0;
}

}  // namespace octavo::passes

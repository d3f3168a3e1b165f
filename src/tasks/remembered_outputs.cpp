#include "tasks/remembered_outputs.h"

#include "base/hash.h"

namespace octavo::tasks {
namespace {

uint64_t digest_of(const NamedTensors& inputs) {
  uint64_t hash = 0;
  for (const auto& [name, tensor] : inputs)
    hash = hash_bytes(tensor.bytes(), hash_bytes(std::as_bytes(std::span(tensor.shape())), hash));
  return hash;
}

}  // namespace

void RememberedOutputs::add(const NamedTensors& inputs, const NamedTensors& outputs) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : outputs) bytes += tensor.byte_size();
  if (bytes <= spare_bytes_ && outputs_.emplace(digest_of(inputs), outputs).second) spare_bytes_ -= bytes;
}

std::optional<NamedTensors> RememberedOutputs::find(const NamedTensors& inputs) const {
  const auto found = outputs_.find(digest_of(inputs));
  return found == outputs_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace octavo::tasks

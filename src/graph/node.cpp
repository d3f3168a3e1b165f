#include "graph/node.h"

#include "base/error.h"

namespace octavo {
namespace {

template <class T>
const T* find_attribute(const Node& node, std::string_view name, std::string_view expected) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return nullptr;
  const T* value = std::get_if<T>(&found->second);
  if (!value) fail_input("attribute '{}' must be {}", name, expected);
  return value;
}

template <class T>
const T& required_attribute(const Node& node, std::string_view name, std::string_view expected) {
  const T* value = find_attribute<T>(node, name, expected);
  if (!value) fail_input("attribute '{}' is missing", name);
  return *value;
}

template <class T>
T attribute_or(const Node& node, std::string_view name, std::string_view expected, T fallback) {
  const T* value = find_attribute<T>(node, name, expected);
  if (value) return *value;
  return fallback;
}

}  // namespace

int64_t Node::integer(std::string_view attribute) const {
  return required_attribute<int64_t>(*this, attribute, "an integer");
}

int64_t Node::integer(std::string_view attribute, int64_t fallback) const {
  return attribute_or(*this, attribute, "an integer", fallback);
}

float Node::real(std::string_view attribute, float fallback) const {
  return attribute_or(*this, attribute, "a float", fallback);
}

std::string Node::text(std::string_view attribute, std::string_view fallback) const {
  return attribute_or(*this, attribute, "a string", std::string(fallback));
}

std::vector<int64_t> Node::integers(std::string_view attribute, std::vector<int64_t> fallback) const {
  return attribute_or(*this, attribute, "a list of integers", std::move(fallback));
}

std::vector<float> Node::reals(std::string_view attribute, std::vector<float> fallback) const {
  return attribute_or(*this, attribute, "a list of floats", std::move(fallback));
}

const Tensor& Node::tensor(std::string_view attribute) const {
  return required_attribute<Tensor>(*this, attribute, "a tensor");
}

const Graph& Node::subgraph(std::string_view attribute) const {
  return *required_attribute<std::shared_ptr<const Graph>>(*this, attribute, "a graph");
}

std::string Node::label() const { return fmt::format("{} node '{}'", op, name); }

}  // namespace octavo

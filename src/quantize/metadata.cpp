#include "quantize/metadata.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "engine/preprocess_key.h"
#include "graph/subgraphs.h"

namespace octavo::quantization {
namespace {

using engine::kPreprocessKey;

using FloatJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, float>;

FloatJson compact(const std::vector<float>& values) {
  const bool uniform = std::ranges::count(values, values[0]) == std::ssize(values);
  return uniform ? FloatJson(values[0]) : FloatJson(values);
}

// Absent too if the record is damaged.
std::optional<std::string> provenance_text(const Graph& model, const char* key) {
  const auto found = model.info.metadata.find(comparison::kProvenanceKey);
  if (found == model.info.metadata.end()) return std::nullopt;
  const FloatJson record = FloatJson::parse(found->second, nullptr, false);
  const auto text = record.find(key);
  return text != record.end() && text->is_string() ? std::optional(text->get<std::string>()) : std::nullopt;
}

uint64_t hash_of_nodes(const Graph& graph, uint64_t hash) {
  for (const Node& node : graph.nodes) {
    hash = hash_bytes(as_bytes(node.op), hash);
    for (const std::string& input : node.inputs) hash = hash_bytes(as_bytes(input), hash);
  }
  return hash;
}

}  // namespace

std::optional<std::string> stored_preprocess(const Graph& model) {
  const auto found = model.info.metadata.find(kPreprocessKey);
  return found == model.info.metadata.end() ? std::nullopt : std::optional(found->second);
}

void store_preprocess(Graph& model, const std::string& steps) { model.info.metadata[kPreprocessKey] = steps; }

std::optional<data::Preprocess> preprocess_for(const std::string& given,
                                               std::initializer_list<const Graph*> models) {
  if (!given.empty()) return data::Preprocess::parse(given);
  for (const Graph* model : models) {
    if (const auto steps = model ? stored_preprocess(*model) : std::nullopt) {
      return with_context("the preprocessing stored in the model",
                          [&] { return data::Preprocess::parse_steps(*steps); });
    }
  }
  return std::nullopt;
}

void store_provenance(Graph& model, const Provenance& provenance) {
  FloatJson rewritten = FloatJson::object();
  for (const RewrittenTensor& entry : provenance.rewritten) {
    rewritten[entry.tensor] = {{"source", entry.source},
                               {"axis", entry.axis},
                               {"factor", compact(entry.factor)},
                               {"offset", compact(entry.offset)}};
  }
  const FloatJson record{{"float_model", fmt::format("{:016x}", provenance.float_model_hash)},
                         {"recipe", provenance.recipe},
                         {"target", provenance.target},
                         {"rewritten", rewritten}};
  model.info.metadata[comparison::kProvenanceKey] =
      record.dump(-1, ' ', false, FloatJson::error_handler_t::replace);
}

std::string stored_recipe(const Graph& model) { return provenance_text(model, "recipe").value_or(""); }

std::optional<Target> stored_target(const Graph& model) {
  // A target of a later release must not keep anyone from looking at the file.
  try {
    if (const auto name = provenance_text(model, "target")) return Target::parse(*name);
  } catch (const Error& error) {
    log_warning("the target that the file records is passed over: {}", error.what());
  }
  return std::nullopt;
}

uint64_t structure_hash(const Graph& model, uint64_t hash) {
  hash = hash_of_nodes(model, hash);
  for (const Node& node : model.nodes)
    for_each_subgraph(node,
                      [&](const std::string&, const Graph& body) { hash = structure_hash(body, hash); });
  return hash;
}

// Files hold it, so it stays blind to bodies.
uint64_t model_hash(const Graph& model) {
  uint64_t hash = 0;
  for (const auto& [name, tensor] : model.constants)
    hash = hash_bytes(tensor.bytes(), hash_bytes(as_bytes(name), hash));
  return hash_of_nodes(model, hash);
}

}  // namespace octavo::quantization

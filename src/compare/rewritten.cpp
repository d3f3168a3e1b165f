#include "compare/rewritten.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"

namespace octavo::comparison {

std::vector<RewrittenTensor> rewritten_tensors(const Graph& model) {
  const auto found = model.info.metadata.find(kProvenanceKey);
  if (found == model.info.metadata.end()) return {};
  const auto terms = [](const Json& json) {
    return json.is_array() ? json.get<std::vector<float>>() : std::vector{json.get<float>()};
  };
  std::vector<RewrittenTensor> tensors;
  try {
    const Json record = with_context(fmt::format("its metadata '{}'", kProvenanceKey),
                                     [&] { return parse_json(found->second); });
    for (const auto& [name, entry] : record.at("rewritten").items()) {
      tensors.push_back({name, entry.at("source").get<std::string>(), entry.at("axis").get<int64_t>(),
                         terms(entry.at("factor")), terms(entry.at("offset"))});
    }
  } catch (const Json::exception& error) {
    fail_input("its metadata '{}' is damaged: {}", kProvenanceKey, error.what());
  }
  for (const RewrittenTensor& entry : tensors) {
    const auto usable = [](float factor) { return std::isnormal(factor); };
    if (entry.factor.empty() || entry.offset.empty() || !std::ranges::all_of(entry.factor, usable))
      fail_input("its metadata '{}' gives '{}' a map that cannot be undone", kProvenanceKey, entry.tensor);
  }
  return tensors;
}

}  // namespace octavo::comparison

#include "graph/module_paths.h"

#include "base/json.h"

namespace octavo {
namespace {

constexpr const char* kModulePathsKey = "octavo.v1.modules";

}  // namespace

void store_module_paths(Graph& model, const ModulePaths& paths) {
  if (!paths.empty())
    model.info.metadata[kModulePathsKey] = Json(paths).dump(-1, ' ', false, Json::error_handler_t::replace);
}

ModulePaths stored_module_paths(const Graph& model) try {
  const auto found = model.info.metadata.find(kModulePathsKey);
  return found == model.info.metadata.end() ? ModulePaths() : parse_json(found->second).get<ModulePaths>();
} catch (const Json::exception&) {
  return {};
} catch (const Error&) {
  return {};
}

}  // namespace octavo

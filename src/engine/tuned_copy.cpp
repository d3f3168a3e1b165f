#include "engine/tuned_copy.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/cache_folder.h"
#include "base/error.h"
#include "base/file_transaction.h"
#include "base/hash.h"
#include "base/log.h"

namespace octavo::engine {
namespace {

bool tunes_on_load() {
  const std::string_view setting =
      std::getenv("OCTAVO_TUNE_ON_LOAD") ? std::getenv("OCTAVO_TUNE_ON_LOAD") : "";
  if (!setting.empty() && setting != "0" && setting != "1")
    fail_input("OCTAVO_TUNE_ON_LOAD is '{}', and must be 0 or 1", setting);
  return setting == "1";
}

void write_tuned(const std::string& path, ModelFile model, Device& device) {
  log_notice("{}: it is being tuned for this device, and the result will be kept as {}", model.options.source,
             path);
  // The engine ends here, and so need not own the device.
  Engine engine(model.graph, {std::shared_ptr<void>(), &device}, std::move(model.options));
  compiler::Timings timings;
  engine.tune(timings);
  engine.prepare_tuned_shapes();
  save_engine(path, engine, model.graph);
}

}  // namespace

std::string tuned_copy(uint64_t identity, Device& device, const std::function<ModelFile()>& read) {
  const std::string folder = cache_folder(),
                    key = device.cache_key() + std::string(float_type_name(device.float_type));
  std::string path = fmt::format("{}/engines-1/{:016x}.octavo", folder, hash_bytes(as_bytes(key), identity));
  const auto is_there = [&] { return !folder.empty() && access(path.c_str(), F_OK) == 0; };
  if (is_there()) return path;
  if (!tunes_on_load()) return {};
  if (folder.empty()) fail_input("OCTAVO_TUNE_ON_LOAD needs a cache folder, which OCTAVO_CACHE_DIR can name");
  make_folder(std::filesystem::path(path).parent_path());
  // Workers that start together would all measure the same kernels, and spoil one another's timings.
  const FolderLock turn(path);
  if (!is_there()) outside_transaction([&] { write_tuned(path, read(), device); });
  return path;
}

}  // namespace octavo::engine

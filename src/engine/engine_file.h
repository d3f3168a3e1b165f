#pragma once

#include <memory>
#include <string>

#include "engine/engine.h"

// The format is described in docs/formats.md.

namespace octavo::engine {

/// Writes `model`, which the engine was made from, with its range, its tactics, and the packed weights that
/// there is room for.
void save_engine(const std::string& path, Engine& engine, const Graph& model);

/// What a model file holds, whether it is ONNX or an engine.
struct ModelFile {
  Graph graph;
  EngineOptions options;
  /// Whether it is an engine whose tactics and packed weights the device could use.
  bool fits_device = false;
};

/// Whether it is one, or is named as one.
bool is_engine_file(const std::string& path);

/// Reads either kind, told apart by content. If `device` is the one that an engine was built for, its tactics
/// are kept and its packed weights are offered to the device; otherwise they are made afresh, with a notice.
/// `needed` is as onnx::load_model takes it.
ModelFile read_model_file(const std::string& path, Device* device, std::span<const std::string> needed = {});

std::shared_ptr<Engine> open_engine(const std::string& path, std::shared_ptr<Device> device);
/// The same from a file's contents, which are not needed afterwards. `source` names it in errors.
std::shared_ptr<Engine> parse_engine(Bytes bytes, const std::string& source, std::shared_ptr<Device> device);

}  // namespace octavo::engine

#pragma once

#include <string>

#include "octavo/device.h"
#include "octavo/shape_range.h"

namespace octavo {

struct BuildOptions {
  /// An ONNX file, or an engine to build again for this device.
  std::string model;
  std::string output;
  /// A part left empty follows from the others, or from the model with a batch of 1.
  ShapeRange range;
  /// Stored in the engine, in place of any that the model has.
  std::string preprocess;
  /// A file of earlier measurements, which is read if it exists and then extended.
  std::string timing_cache;
  DeviceOptions device;
  /// The engine takes uint8 images as batch x height x width x channels, and normalises them itself.
  bool image_input = false;
};

struct BuildResult {
  std::string output;
  std::string device;
  ShapeRange range;
  /// At the opt shapes.
  int64_t kernels = 0;
  double int8_mac_share = 0;
  double seconds = 0;
  /// As Engine::context_bytes gives it on this device.
  size_t context_bytes = 0;
};

/// Measures the kernels for each layer, and writes an engine with the quickest.
BuildResult build(const BuildOptions& options);

}  // namespace octavo

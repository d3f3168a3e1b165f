#pragma once

#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/tensor.h"

namespace octavo {

struct RunOptions {
  /// An ONNX file or an engine.
  std::string model;
  /// Images or .npy files, each as FILE or NAME=FILE. Several for one input form a batch.
  std::vector<std::string> inputs;
  /// Receives one file an output. If empty, nothing is written.
  std::string output_folder;
  /// "npy", or "png" for outputs that are images.
  std::string format = "npy";
  std::string preprocess;
  /// A file with one class name a line.
  std::string class_names;
  DeviceOptions device;
};

struct ClassScore {
  int64_t index = 0;
  std::string name;
  double probability = 0;
};

struct RunOutput {
  std::string name;
  Tensor tensor;
  std::vector<std::string> files;
  /// For a classifier, the five likeliest classes of each sample.
  std::vector<std::vector<ClassScore>> top_classes;
};

struct RunResult {
  std::string device;
  std::vector<RunOutput> outputs;
};

RunResult run(const RunOptions& options);

}  // namespace octavo

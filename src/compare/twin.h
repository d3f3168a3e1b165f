#pragma once

#include "compare/replay.h"

namespace octavo::comparison {

/// The subject's own layers on another device, so that every value can be held against its twin.
class Twin {
 public:
  /// Gets the subject's probe, and the twin's bytes for it.
  using Visit = std::function<void(const Probe& probe, const Tensor& stored)>;

  Twin(const engine::Engine& subject, std::shared_ptr<engine::Device> device);

  NamedTensors run_freely(const NamedTensors& inputs, const Observation& subject, const Visit& visit);
  /// Each kernel reads the bytes that the subject's read.
  NamedTensors run_on_same_bytes(const NamedTensors& inputs, const Observation& subject, const Visit& visit);

 private:
  Replay::Hooks hooks_for(const Observation& subject, const Visit& visit);

  engine::Context context_;
  std::shared_ptr<const runtime::Plan> subject_plan_;
  std::vector<Probe> subject_probes_;
  std::optional<Replay> replay_;
};

}  // namespace octavo::comparison

#pragma once

#include "quantize/job/settings.h"
#include "quantize/sample_split.h"
#include "tasks/remembered_outputs.h"

namespace octavo::quantization {

using Samples = std::shared_ptr<const data::Dataset>;

/// What one call to quantize works on: the float model, its samples, and where Q/DQ can go. Making it refuses
/// all that can be refused before the long work starts.
class Problem {
 public:
  Problem(const QuantizeOptions& given, const Settings& parsed, std::vector<std::string>& warnings);

  /// Places Q/DQ, and with `has_range` only on the tensors that it allows. `lack` is why the others have
  /// none.
  void place_qdq(const HasRange& has_range = {}, const char* lack = kNoRange);

  /// Null if there are no samples at all.
  const Samples& verdict_samples() const;
  /// Whether the verdict's samples are random, so that no figure of accuracy means anything.
  bool is_random() const { return verdict_samples() && verdict_samples()->is_random(); }

  const QuantizeOptions& options;
  const Settings& settings;
  std::shared_ptr<engine::Device> device;
  /// What recipes are priced for.
  std::shared_ptr<engine::Device> priced_device;
  Graph model;
  /// Of the model as it was imported.
  uint64_t hash = 0;
  std::optional<data::Preprocess> preprocess;
  /// Either may be null.
  Samples samples, validation;
  SampleSplit split;
  /// Samples that were meant for the verdict, and then helped to choose the layers in float.
  std::vector<Samples> selected_on;
  /// Those of the first sample.
  NamedShapes shapes;
  /// Whether every input takes any number of samples.
  bool is_batch_open = false;
  Placement placement;
  /// The samples in one run, or 0 to go by their size.
  int64_t batch = 0;
  /// The recipe that holds only the user's own choices.
  Recipe start;
  /// The float model's outputs: those that calibration saw, and those that INT8 models were checked against.
  mutable tasks::RememberedOutputs fitting_outputs, checked_outputs;

 private:
  void load_model(std::vector<std::string>& warnings);
  void open_samples();
  void place_on_stored_ranges();
  void announce_judged() const;
  void try_metrics() const;

  bool has_loop_ = false;
};

}  // namespace octavo::quantization

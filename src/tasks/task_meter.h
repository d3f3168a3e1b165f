#pragma once

#include <memory>

#include "data/datasets/batches.h"
#include "graph/graph.h"
#include "octavo/evaluate.h"
#include "tasks/model_notes.h"
#include "tasks/padded_tokens.h"

namespace octavo::tasks {

/// One `--metric`.
struct Metric {
  /// "top1", "psnr", "miou", "map" or "cosine".
  std::string name;
  /// Empty for the first output that suits it.
  std::string output;
};

/// Parses each "[OUTPUT=]NAME", and checks it against the kind of `labels`. COCO's labels imply "map".
std::vector<Metric> parse_metrics(std::span<const std::string> texts, const std::string& labels);

/// One output for one sample. `expected` is the reference's, or absent.
struct SampleOutput {
  std::string name;
  Tensor actual;
  Tensor expected;
  bool channels_last = false;

  /// The one to learn the output's meaning from: quantization may have ruined the other.
  const Tensor& trusted() const { return expected ? expected : actual; }
};

/// One sample, with the outputs that a metric may use, in the model's order.
struct ScoredSample {
  const data::Dataset& dataset;
  int64_t index;
  /// For an array, the input's size.
  data::Frame frame;
  std::vector<SampleOutput> outputs;
  /// Null where the model is not at hand.
  const ModelNotes* notes = nullptr;

  /// "'a' is float32 1x3, ...", for errors.
  std::string describe_outputs() const;
  /// The first output that `suits`. Fails with `wanted` if there is none.
  const SampleOutput& first_output(bool (*suits)(const Tensor&), std::string_view wanted) const;
};

/// Sample `i` of a batch, as yet with no outputs.
ScoredSample sample_of(const data::Dataset& dataset, const data::Batch& batch, int64_t i);

/// Whether one sample's output, which is a map of pixels, has its channels last. `batch` is what it came
/// from.
bool has_channels_last(const Tensor& output, const data::Batch& batch);

/// Accumulates a metric, a sample at a time. The truth is the data set's labels, or else the reference's
/// output.
class TaskMeter {
 public:
  virtual ~TaskMeter() = default;
  virtual void add(const ScoredSample& sample) = 0;
  virtual TaskScore score() const = 0;
  /// Whether its samples keep their padded tokens, so as to line up with labels.
  virtual bool reads_padding() const { return true; }
  /// Whether it needs an output to have the shape of the reference's.
  virtual bool needs_same_shape() const { return true; }
};

std::unique_ptr<TaskMeter> make_top1_meter();
std::unique_ptr<TaskMeter> make_psnr_meter();
std::unique_ptr<TaskMeter> make_miou_meter();
std::unique_ptr<TaskMeter> make_map_meter();
std::unique_ptr<TaskMeter> make_cosine_meter();

/// Several metrics over batches.
class TaskMeters {
 public:
  /// An output whose shape is not the one that a metric needs is refused. With `scores_any_shapes` it counts
  /// as all zeros, and so as wrong.
  TaskMeters(std::span<const Metric> metrics, const Graph& model, const data::Dataset& dataset,
             bool scores_any_shapes = false);

  /// `expected` is empty if there is no reference.
  void add(const data::Batch& batch, const NamedTensors& actual, const NamedTensors& expected);
  std::vector<TaskScore> scores() const;

 private:
  std::vector<Port> outputs_;
  ModelNotes notes_;
  PaddedTokens padding_;
  const data::Dataset* dataset_;
  bool scores_any_shapes_;
  std::vector<std::pair<Metric, std::unique_ptr<TaskMeter>>> meters_;
};

}  // namespace octavo::tasks

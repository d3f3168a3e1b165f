#pragma once

#include <optional>
#include <string>
#include <vector>

#include "octavo/data.h"
#include "octavo/device.h"
#include "octavo/tensor.h"

namespace octavo {

struct CompareOptions {
  /// An ONNX file or an engine, usually the float one.
  std::string model;
  /// Another, or an .npz of another runtime's tensors by ONNX name. If empty, `model` runs on two devices.
  std::string other;
  /// By default 32 samples are drawn (against an .npz, all), and run in the smallest batch that is allowed.
  DataOptions data;
  /// Its name may be two, such as "cuda,reference": one for each side.
  DeviceOptions device;
  /// With either, each element of an output must have |subject - baseline| <= atol + rtol * |baseline|.
  std::optional<double> atol;
  std::optional<double> rtol;
  /// An .npz that receives the tensors.
  std::string save_outputs;
  /// A folder that receives the worst layer as an ONNX file, with its inputs and outputs.
  std::string extract;
  /// Whether `report_of` draws both sides' boxes or masks on a few of the pictures.
  bool report_pictures = false;
};

/// The element at which a difference is largest.
struct Extreme {
  double difference = 0;
  /// Its first entry counts over all the samples.
  Shape position;
  double baseline = 0;
  double subject = 0;
};

struct ChannelError {
  int64_t channel = 0;
  double sqnr_db = 0;
  /// Of the whole tensor's squared error, from 0 to 1.
  double error_share = 0;
};

/// How the subject's values depart from the baseline's.
struct Difference {
  /// The baseline's power over that of the difference, from -200 to 200.
  double sqnr_db = 200;
  double cosine = 1;
  int64_t elements = 0;
  int64_t differing = 0;
  /// Of those, the ones with a NaN or an infinity on either side.
  int64_t not_finite = 0;
  Extreme largest_absolute;
  /// Among the elements whose baseline is not 0.
  Extreme largest_relative;
  std::vector<ChannelError> worst_channels;
};

/// Finite values, counted in equal bins from `low` to `high`.
struct ValueSummary {
  double least = 0;
  double greatest = 0;
  double mean = 0;
  double deviation = 0;
  double low = 0;
  double high = 0;
  std::vector<int64_t> counts;
};

/// One of the subject's kernels. Those whose results the baseline lacks are joined to the next.
struct LayerComparison {
  std::string name;
  std::string kind;
  /// The ONNX nodes that it stands for.
  std::vector<std::string> nodes;
  /// As LayerRecord::step counts them.
  std::vector<int64_t> steps;
  std::string tactic;
  /// The baseline's tensor that the figures are of: of several results, the worst.
  std::string tensor;
  DType type = DType::Float32;

  /// With all the error that arose before it.
  Difference accumulated;
  /// With the baseline fed the subject's input, so that the error is this layer's own.
  Difference isolated;
  /// Against another device's kernel for the same layer, on the same bytes. Absent if that was not run.
  std::optional<Difference> kernel;
  /// Whether that difference is more than the layer's specification allows.
  bool kernel_disagrees = false;
  /// What most of the isolated error is: "kernel", "clipping", "rounding", "weights", "arithmetic", "unknown"
  /// (in another runtime) or "none".
  std::string cause;

  /// The baseline's values as the layer's Q would see them, the range of that Q, and the share outside it.
  ValueSummary values;
  std::optional<double> range_low;
  std::optional<double> range_high;
  double clipped_share = 0;
};

struct OutputComparison {
  std::string name;
  DType type = DType::Float32;
  Difference difference;
  ValueSummary baseline;
  ValueSummary subject;
  ValueSummary error;
  /// The least of each that would pass, with the other as given, or 0. Infinite if none would.
  double needed_atol = 0;
  double needed_rtol = 0;
  /// Samples left out because the two sides gave different shapes. They fail any tolerance.
  int64_t mismatched_samples = 0;
  bool passed = true;
  /// The first sample's, on either side.
  Tensor first_baseline;
  Tensor first_subject;
};

struct ComparedSide {
  std::string file;
  /// As options name it, and described. Both are empty for an .npz.
  std::string device_name;
  std::string device;
};

struct Comparison {
  /// The subject is the second side, unless only the first is quantized, or runs the same model on the more
  /// specialised device.
  ComparedSide baseline;
  ComparedSide subject;
  int64_t samples = 0;
  /// Those of the first batch.
  NamedShapes shapes;
  /// The samples on which the subject's kernels were checked.
  int64_t checked_samples = 0;
  std::optional<double> atol;
  std::optional<double> rtol;
  /// The lowest isolated SQNR first.
  std::vector<LayerComparison> layers;
  std::vector<OutputComparison> outputs;
  std::vector<std::string> files;
  bool passed = true;
  /// Up to ten ONNX nodes, ordered by what leaving each in float would gain at the outputs.
  /// Empty unless the baseline is a float model and the subject a quantized one.
  std::vector<std::string> most_harmful;
};

Comparison compare(const CompareOptions& options);

}  // namespace octavo

#pragma once

#include <unordered_set>

#include "quantize/calibration.h"

namespace octavo::quantization {

/// Looks over samples as they pass, for the mistakes in data that make a quantized model collapse.
class DataSurvey {
 public:
  void add(const data::Batch& batch, const NamedTensors& outputs);

  /// `statistics` show what the first layers make of these samples. Right data draws none.
  std::vector<std::string> warnings(const Graph& model, const Placement& placement,
                                    const calibrate::Statistics& statistics) const;
  /// Whether `validation` looks as if it came from elsewhere, or was prepared otherwise.
  std::optional<std::string> warning_about(const DataSurvey& validation) const;
  /// A warning if so many of the samples of `validation` are among these that they flatter a verdict.
  std::optional<std::string> overlap_with(const DataSurvey& validation) const;

  /// 0 unless the model is a classifier.
  int64_t classes() const { return classes_; }

 private:
  struct Input {
    double count = 0, sum = 0, squares = 0;
    float min = INFINITY, max = -INFINITY;
    /// The widest range within any one plane: 0 for flat images, whatever their colour.
    float contrast = 0;
    bool is_image = false;

    double mean() const { return sum / count; }
    double deviation() const;
  };

  void add_input(const std::string& name, const Tensor& samples);
  static std::optional<std::string> warning_about_values(const std::string& name, const Input& input,
                                                         double next_level);

  int64_t samples_ = 0;
  int64_t small_images_ = 0;
  std::string small_example_;
  int64_t hashed_ = 0;
  std::unordered_set<uint64_t> hashes_;
  std::map<std::string, Input> inputs_;
  /// An output that held NaN or infinity.
  std::string not_finite_;
  int64_t classes_ = 0;
  std::map<int64_t, int64_t> predictions_;
};

}  // namespace octavo::quantization

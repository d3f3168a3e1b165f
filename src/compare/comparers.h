#pragma once

#include <memory>

#include "compare/layer_meters.h"
#include "compare/saved_tensors.h"
#include "engine/context.h"
#include "engine/engine_file.h"

namespace octavo::comparison {

/// One way to hold a subject against a baseline, layer by layer.
class Comparer {
 public:
  struct Outputs {
    NamedTensors baseline;
    NamedTensors subject;
  };

  explicit Comparer(LayerMeters::Sides sides) : meters_(sides) {}
  virtual ~Comparer() = default;

  /// `saved` may be null.
  virtual Outputs add(const data::Batch& batch, SavedTensors* saved) = 0;
  /// Those that run: first the one whose layers are listed.
  virtual std::vector<const engine::Engine*> engines() const = 0;
  /// Writes a layer of result() into a folder, with its tensors for these inputs. Returns the files.
  virtual std::vector<std::string> extract(const LayerComparison& layer, const NamedTensors& inputs,
                                           const std::string& folder) = 0;

  std::vector<LayerComparison> result() const { return meters_.result(); }
  int64_t checked_samples() const { return checked_samples_; }

 protected:
  LayerMeters meters_;
  int64_t checked_samples_ = 0;
};

/// Two models. On the first batch, the subject's kernels are also checked against the reference ones.
std::unique_ptr<Comparer> compare_models(engine::ModelFile baseline,
                                         std::shared_ptr<engine::Device> baseline_device,
                                         std::shared_ptr<engine::Engine> subject);

/// One model on two devices.
std::unique_ptr<Comparer> compare_devices(std::shared_ptr<engine::Device> baseline_device,
                                          std::shared_ptr<engine::Engine> subject);

/// A model, and an .npz of the tensors that another runtime computed. Their first axes count the samples.
std::unique_ptr<Comparer> compare_with_arrays(engine::ModelFile baseline,
                                              std::shared_ptr<engine::Device> device, const std::string& path,
                                              int64_t samples);

}  // namespace octavo::comparison

#pragma once

#include "engine/device.h"
#include "quantize/quantizer.h"

namespace octavo::quantization {

/// Says how long a recipe's model takes on a device, by the compiler's estimates. It reads no clock and runs
/// nothing, so the same inputs give the same choices.
class Pricer {
 public:
  /// `shapes` are those of one call. If the batch is open and the device is a GPU, a batch that keeps it busy
  /// is priced in their place.
  Pricer(Quantizer& quantizer, const engine::Device& device, NamedShapes shapes, bool is_batch_open);

  double ms(const Recipe& recipe) { return ms(recipe, quantizer_.apply(recipe).graph); }
  /// For a caller that has applied the recipe already.
  double ms(const Recipe& recipe, const Graph& model);
  /// With every layer in INT8, and no maps.
  double plain_ms() const { return plain_ms_; }
  /// Of any model, up to where its shapes depend on the data.
  double planned_ms(const Graph& model) const;

  const NamedShapes& shapes() const { return shapes_; }
  std::string device_label() const {
    return quantizer_.target().has_own_prices ? "one thread of ONNX Runtime" : device_->label();
  }

 private:
  double unplanned_ms(const Recipe& recipe) const;

  Quantizer& quantizer_;
  std::shared_ptr<engine::Device> device_;
  NamedShapes shapes_;
  int64_t batch_ = 1;
  /// By a hash of the nodes. Most recipes differ only in their constants.
  std::map<uint64_t, double> known_;
  double plain_ms_ = 0;
};

}  // namespace octavo::quantization

#pragma once

#include "backends/cuda/kernels/image.h"
#include "backends/cuda/tactics.h"

namespace octavo::cuda {

/// A convolution of an image with at most four channels, and the neighbours that one kernel can run with it.
struct StemLayers {
  const runtime::PointwiseLayer* quantize = nullptr;
  const runtime::ConvLayer* conv = nullptr;
  /// A max pool whose epilogue only copies. The convolution's is then a Requantization.
  const runtime::PoolLayer* pool = nullptr;

  size_t count() const { return 1 + (quantize != nullptr) + (pool != nullptr); }
  /// "quantize + stem + pool", or a part of it.
  std::string name() const;
  runtime::ValueId input() const { return quantize ? quantize->input : conv->input; }
  runtime::ValueId output() const { return (pool ? pool->epilogue : conv->epilogue).outputs[0].value; }
  /// With no address yet.
  ImageInput image(const runtime::Program& program) const;
};

/// Those that start at the site, the longest first.
std::vector<StemLayers> match_stems(const Site& site);

}  // namespace octavo::cuda

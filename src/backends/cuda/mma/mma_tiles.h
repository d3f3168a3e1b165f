#pragma once

// Which tiles of mma_conv.cuh a GPU is offered, and what each is expected to take.

#include <string>
#include <vector>

#include "backends/cuda/conv_problem.h"
#include "backends/cuda/mma/mma_conv.h"
#include "backends/cuda/plan/device_spec.h"

namespace octavo::cuda {

struct MmaChoice {
  MmaTile tile;
  /// Whether only as many blocks start as the GPU holds at once. Otherwise there is one for each tile.
  bool is_persistent = false;

  std::string name() const;
};

/// Whether a tile is over so soon that a block should load the next one's stages meanwhile.
inline bool is_shallow(const ConvShape& shape) { return shape.depth() <= 256; }

/// The tiles of the kernel template, with the stages and blocks that the GPU has room for.
std::vector<MmaTile> formed_tiles(const DeviceSpec& device, std::span<const ConvProblem> problems);

/// A rough count, at the GPU's own rates, if its memory were no limit.
double mma_cycles(const DeviceSpec& device, const ConvShape& shape, const MmaTile& tile, EpilogueKind kind);

}  // namespace octavo::cuda

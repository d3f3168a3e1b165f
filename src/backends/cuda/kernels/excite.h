#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/common.h"

namespace octavo::cuda {

/// The first stage is the pool, and the others are products.
inline constexpr int kMostExciteStages = 3;

struct ExciteForm {
  /// A thread takes one run of this many channels, in several pixels.
  static constexpr int kThreads = 512, kRun = 8;

  struct Stage {
    ir::ActivationKind activation = ir::ActivationKind::Identity;
    ir::Element result = ir::Element::Int8;
  };

  EpilogueForm::Tensor pooled;
  int stage_count = 0;
  Stage stages[kMostExciteStages];
  /// Whether the last stage's result is the operand of a pointwise layer, which follows in the same kernel.
  int has_gate = false;
  EpilogueForm::Tensor gated;
  EpilogueForm epilogue;
};

/// A stage's epilogue for one channel: before its activation, and after it.
struct alignas(16) ChannelMap {
  float multiplier, bias, scale, offset;
};

struct ExciteArgs {
  /// Offsets are into shared memory.
  struct Stage {
    int channels = 0;
    /// The channels that one block computes.
    int share = 0;
    /// 2^log_sharers neighbouring lanes share a channel's sum, and each takes `steps` times 16 of its inputs.
    int log_sharers = 0, steps = 0;
    int maps_offset = 0;
    /// [step][thread][16 bytes], for threads() threads.
    int weights_offset = 0;
    int result_offset = 0;
    int zero_point = 0;
    ir::Activation activation;

    OCTAVO_HOST_DEVICE int threads() const { return round_up(share << log_sharers, 32); }
  };

  ir::OperandArgs pooled, gated;
  int pixels = 0;
  /// 2^log_blocks blocks, which form a cluster, share an image's pixels and each product's channels.
  int log_blocks = 0;
  /// Threads are numbered by line of pixels and run.
  Divisor runs;
  int lines = 1;
  /// For each block of a cluster, the first `table_bytes` of its shared memory: the maps and the weights.
  const uint8_t* tables = nullptr;
  int table_bytes = 0;
  /// [line][channel]
  int sums_offset = 0;
  Stage stages[kMostExciteStages];
  /// That of the last layer.
  ir::EpilogueArgs epilogue;
};

}  // namespace octavo::cuda

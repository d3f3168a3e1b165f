#pragma once

// Two matrix products in one kernel: an MLP, or a bottleneck's expansion and the next one's reduction. The
// wide tensor between them is never read, and is written only if another layer needs it.
//
// A warp keeps its rows of the input in registers, and goes through the hidden channels 64 at a time. It
// makes a fragment of them, finishes it to bytes, and multiplies those into the second's sums just as they
// lie. Only the weights pass through shared memory, in a ring. A shortcut's fragment is made just before the
// one that it is added to.

#include "backends/cuda/mma/finish.cuh"
#include "backends/cuda/mma/product_pair.h"
#include "backends/cuda/mma/register_operands.cuh"
#include "backends/cuda/mma/stage_loader.cuh"

namespace octavo::cuda {

template <PairForm kForm>
class ProductPair {
 public:
  using Args = PairArgs;
  static constexpr int kThreads = 32 * kForm.warps, kBlocksPerMultiprocessor = kForm.blocks;

  OCTAVO_DEVICE ProductPair(const Args& args, uint8_t* shared) : args_(args), shared_(shared) {}

  OCTAVO_DEVICE void run() {
    release_next_kernel();
#pragma unroll 1
    for (int stage = 0; stage < kStages - !kKeepsWeights; ++stage) load_weights(stage, stage);
    await_previous_kernel();
    const int warps = gridDim.x * kForm.warps, own = blockIdx.x * kForm.warps + threadIdx.x / 32;
    if constexpr (kKeepsWeights) {
      await_copies<0>();
      __syncthreads();
#pragma unroll 1
      for (int strip = own; strip < args_.strips; strip += warps) take(strip);
    } else {
      take(own);
    }
  }

 private:
  static constexpr int kFragments = kForm.fragments, kRows = kForm.strip_rows();
  static constexpr int kStages = kForm.stages, kStageBytes = kForm.stage_bytes();
  static constexpr bool kKeepsWeights = kForm.keeps_weights;
  static constexpr bool kHasShortcut = kForm.shortcut_inputs > 0;
  using First = FormedEpilogue<kForm.first, 16>;
  using Sums = int[kFragments][kFragmentSums];

  // A thread's 16 of 64 channels, in each of its rows.
  struct Bytes {
    uint4 rows[2 * kFragments];
  };
  struct Operands {
    typename First::Operand rows[2 * kFragments];
  };

  // A strip past the last has no rows.
  OCTAVO_DEVICE int top_of(int strip) const {
    return strip >= args_.strips ? args_.rows : (args_.backwards ? args_.strips - 1 - strip : strip) * kRows;
  }

  OCTAVO_DEVICE void take(int strip) {
    top_ = top_of(strip);
    Bytes inputs[kForm.shortcut_inputs + kForm.inputs];
#pragma unroll
    for (int i = 0; i < kForm.shortcut_inputs + kForm.inputs; ++i) {
      inputs[i] = i < kForm.shortcut_inputs
                      ? load_input(args_.shortcut_input, args_.shortcut_inputs, i)
                      : load_input(args_.input, args_.inputs, i - kForm.shortcut_inputs);
    }
    Operands operands;
    const int rows = min(kRows, args_.rows - top_);
    if constexpr (!kHasShortcut) {
      operands = fetch_operands(0);
      prefetch_operand<kForm.first, 32>(args_.first, top_, rows, 0, args_.hidden);
    }
    prefetch_operand<kForm.second, 32>(args_.second, top_, rows, 0, args_.outputs);

    int results[kForm.outputs][kFragments][kFragmentSums]{};
#pragma unroll 1
    for (int step = 0, stage = 0; step * kFragmentColumns < args_.hidden; ++step) {
      if constexpr (!kKeepsWeights) {
        await_copies<kStages - 2>();
        __syncthreads();
        load_weights(step + kStages - 1, stage == 0 ? kStages - 1 : stage - 1);
      }
      const uint32_t weights = shared_address(shared_) + stage * kStageBytes;
      constexpr int kInputs = kForm.shortcut_inputs + kForm.inputs;
      if constexpr (kHasShortcut) operands = compute_shortcut(step * kFragmentColumns, inputs, weights);
      Sums sums{};
#pragma unroll
      for (int i = kForm.shortcut_inputs; i < kInputs; ++i)
        multiply<kForm.is_input_signed != 0>(sums, inputs[i], weights + i * PairForm::kBlockBytes);
      const Bytes hidden = finish_hidden(step * kFragmentColumns, sums, operands);
      if constexpr (!kHasShortcut) operands = fetch_operands((step + 1) * kFragmentColumns);
#pragma unroll
      for (int i = 0; i < kForm.outputs; ++i)
        multiply<kForm.is_hidden_signed != 0>(results[i], hidden,
                                              weights + (kInputs + i) * PairForm::kBlockBytes);
      stage = stage + 1 == kStages ? 0 : stage + 1;
    }
#pragma unroll
    for (int i = 0; i < kForm.outputs; ++i) {
      finish_pixels<kForm.second>(
          args_.second, results[i], i * kFragmentColumns, args_.outputs,
          [&](int fragment, int half) { return Destination{row_of(2 * fragment + half), 0}; },
          [&](int channel) { return GlobalTables<kForm.second>{args_.second, channel}; });
    }
  }

  OCTAVO_DEVICE int row_of(int i) const {
    const int row = top_ + 8 * i + lane_index() / 4;
    return row < args_.rows ? row : kNoRow;
  }
  OCTAVO_DEVICE First first_epilogue(int column) const {
    return {args_.first, first_channel(column), args_.hidden};
  }

  OCTAVO_DEVICE void load_weights(int step, int stage) const {
    if (step * kFragmentColumns < args_.hidden) {
#pragma unroll
      for (int at = 0; at < kStageBytes; at += 16 * kThreads) {
        const int own = at + 16 * threadIdx.x;
        if (kStageBytes % (16 * kThreads) == 0 || own < kStageBytes)
          copy_async<uint4>(shared_ + stage * kStageBytes + own, args_.weights + step * kStageBytes + own,
                            true);
      }
    }
    commit_copies();
  }

  OCTAVO_DEVICE Bytes load_input(const ByteInput& input, int channels, int fragment) const {
    const int channel = first_channel(fragment * kFragmentColumns);
    Bytes bytes;
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i)
      bytes.rows[i] = load_if(row_of(i) != kNoRow && channel < channels,
                              input.data + int64_t{row_of(i)} * input.pitch + channel);
    return bytes;
  }

  OCTAVO_DEVICE Operands fetch_operands(int column) const {
    Operands operands;
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) operands.rows[i] = first_epilogue(column).fetch(row_of(i));
    return operands;
  }

  template <bool kSigned>
  static OCTAVO_DEVICE void multiply(Sums& sums, const Bytes& bytes, uint32_t block) {
#pragma unroll
    for (int product = 0; product < 2; ++product) {
      uint4 activations[kFragments];
#pragma unroll
      for (int i = 0; i < kFragments; ++i)
        activations[i] = operand_of(bytes.rows[2 * i], bytes.rows[2 * i + 1], product);
      multiply_fragments<kSigned>(sums[0], activations, [&](int column, int half) {
        return block + swizzled<kFragmentColumns>(column, 2 * product + half);
      });
    }
  }

  template <class Epilogue>
  static OCTAVO_DEVICE void scale(const Epilogue& epilogue, const Sums& sums,
                                  float (&values)[2 * kFragments][16]) {
#pragma unroll
    for (int r = 0; r < 2 * kFragments; ++r) {
#pragma unroll
      for (int i = 0; i < 16; ++i) values[r][i] = static_cast<float>(sums[r / 2][sum_index(r % 2, i)]);
      epilogue.scale(values[r]);
    }
  }

  OCTAVO_DEVICE Operands compute_shortcut(int column, const Bytes* inputs, uint32_t weights) const {
    Sums sums{};
#pragma unroll
    for (int i = 0; i < kForm.shortcut_inputs; ++i)
      multiply<kForm.is_shortcut_signed != 0>(sums, inputs[i], weights + i * PairForm::kBlockBytes);
    const FormedEpilogue<kForm.shortcut, 16> epilogue(args_.shortcut, first_channel(column), args_.hidden);
    float values[2 * kFragments][16];
    scale(epilogue, sums, values);
    Operands operands;
#pragma unroll
    for (int r = 0; r < 2 * kFragments; ++r)
      operands.rows[r] = epilogue.finish_in_registers(kNoRow, values[r], {});
    return operands;
  }

  // Channels past the last are finished to anything, and meet weights of zero.
  OCTAVO_DEVICE Bytes finish_hidden(int column, const Sums& sums, const Operands& operands) const {
    const First epilogue = first_epilogue(column);
    float values[2 * kFragments][16];
    scale(epilogue, sums, values);
    Bytes bytes;
#pragma unroll
    for (int r = 0; r < 2 * kFragments; ++r) {
      const auto own =
          epilogue.finish_in_registers(kForm.stores_hidden ? row_of(r) : kNoRow, values[r], operands.rows[r]);
      bytes.rows[r] = {own.words[0], own.words[1], own.words[2], own.words[3]};
    }
    return bytes;
  }

  const Args& args_;
  uint8_t* shared_;
  // The first row of the warp's strip.
  int top_ = 0;
};

}  // namespace octavo::cuda

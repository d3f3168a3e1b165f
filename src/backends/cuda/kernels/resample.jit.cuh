#pragma once

// A linear resize. Converting the taps to float costs more than blending them, so a thread walks down one
// column of the output, and keeps its taps in registers for as long as their lines stay the same.

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/kernels/resample.h"

namespace octavo::cuda {

template <ResampleForm kForm>
class Resample {
 public:
  using Args = ResampleArgs;
  static constexpr int kThreads = kItemThreads, kBlocksPerMultiprocessor = ResampleForm::kBlocks;

  OCTAVO_DEVICE Resample(const Args& args, uint8_t*) : args_(args) {}

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    const int item = blockIdx.x * kThreads + threadIdx.x;
    if (item >= args_.items) return;
    const Args::Axis &height = args_.height, &width = args_.width;
    const auto [pixel, run] = args_.runs.divide(item);
    const auto [bands, x] = width.output.divide(pixel);
    const auto [image, band] = args_.bands.divide(bands);
    const FormedEpilogue<kForm.epilogue, kRun> epilogue(args_.epilogue, kRun * run, args_.channels);
    ir::ResampleTap across[kAcross];
#pragma unroll
    for (int j = 0; j < kAcross; ++j) across[j] = tap_of(width, x * kAcross + j);
    await_previous_kernel();

    float values[kDown][kAcross][kRun];
    int held[kDown];
#pragma unroll
    for (int& line : held) line = -1;
#pragma unroll 1
    for (int y = band * args_.lines; y < min((band + 1) * args_.lines, height.output.value()); ++y) {
      const int row = (image * height.output.value() + y) * width.output.value() + x;
      const auto operand = epilogue.fetch(row);
      ir::ResampleTap down[kDown];
      bool has_moved = false;
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        down[i] = tap_of(height, y * kDown + i);
        has_moved |= down[i].source != held[i];
        held[i] = down[i].source;
      }
#pragma unroll
      for (int tap = 0; has_moved && tap < kDown * kAcross; ++tap) {
        const int source =
            (image * height.input + held[tap / kAcross]) * width.input + across[tap % kAcross].source;
        const auto input = Input::load(args_.input, source, kRun * run, args_.channels);
#pragma unroll
        for (int c = 0; c < kRun; ++c)
          values[tap / kAcross][tap % kAcross][c] = input.centred(args_.input, c);
      }
      float sums[kRun]{};
#pragma unroll
      for (int i = 0; i < kDown * kAcross * kRun; ++i) {
        const int tap_y = i / kRun / kAcross, tap_x = i / kRun % kAcross;
        sums[i % kRun] =
            fmaf(values[tap_y][tap_x][i % kRun], down[tap_y].weight * across[tap_x].weight, sums[i % kRun]);
      }
      epilogue.scale(sums);
      epilogue.finish(row, sums, operand);
    }
  }

 private:
  static constexpr int kRun = ResampleForm::kRun, kDown = kForm.height_taps, kAcross = kForm.width_taps;
  using Input = Elements<kForm.input, kRun, kRun>;

  static OCTAVO_DEVICE ir::ResampleTap tap_of(const Args::Axis& axis, int index) {
    const int2 bits = __ldg(reinterpret_cast<const int2*>(axis.taps) + index);
    return {bits.x, __int_as_float(bits.y)};
  }

  const Args& args_;
};

}  // namespace octavo::cuda

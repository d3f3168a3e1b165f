#pragma once

// A depthwise convolution with code for exactly its window and its epilogue. A thread keeps its channels'
// tables in registers, and finds its pixels' border classes while the kernel before it is still running.

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/kernels/depthwise.cuh"

namespace octavo::cuda {

template <DepthwiseForm kForm>
class DepthwiseBlock : DepthwiseSums<kForm.tile, kForm.pitch> {
 public:
  using Args = DepthwiseArgs;
  static constexpr int kThreads = kDepthwiseThreads,
                       kBlocksPerMultiprocessor = DepthwiseTile(kForm.tile).blocks_per_multiprocessor();

  OCTAVO_DEVICE DepthwiseBlock(const Args& args, uint8_t*) : Sums(args, item_of(args)) {}

  OCTAVO_DEVICE void run() {
    release_next_kernel();
    if (item_of(args_) >= args_.items) return;
    const Epilogue epilogue(args_.epilogue, 4 * quad_, args_.shape.columns);
    const int height = args_.shape.height.output.value();
    int row_classes[kLines], column_classes[kPixels];
    load_classes(args_.epilogue.row_class + first_.y, height - first_.y, row_classes);
    load_classes(args_.epilogue.column_class + first_.x, pixels(), column_classes);
    await_previous_kernel();

    this->template add_taps<kForm.is_signed != 0>(0, 0);
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      int first = first_row(first_.y + line), inside = first_.y + line < height ? pixels() : 0;
      // Or the compiler works them out again for each pixel.
      asm volatile("" : "+r"(first), "+r"(inside));
#pragma unroll
      for (int p = 0; p < kPixels; ++p) {
        __builtin_assume(first + p != kNoRow);
        const int row = p < inside ? first + p : kNoRow;
        float values[4];
#pragma unroll
        for (int c = 0; c < 4; ++c) values[c] = static_cast<float>(sums_[line].at[p][c]);
        epilogue.scale(values, row_classes[line] + column_classes[p]);
        epilogue.finish(row, values, epilogue.fetch(row));
      }
    }
  }

 private:
  using Sums = DepthwiseSums<kForm.tile, kForm.pitch>;
  using Sums::args_, Sums::first_, Sums::first_row, Sums::kLines, Sums::kPixels, Sums::pixels, Sums::quad_,
      Sums::sums_;
  using Epilogue = FormedEpilogue<kForm.epilogue, 4, HeldTables<kForm.epilogue, 4>>;

  static OCTAVO_DEVICE int item_of(const Args& args) {
    return (args.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * kThreads + threadIdx.x;
  }

  template <int kCount>
  static OCTAVO_DEVICE void load_classes(const int32_t* first, int inside, int (&classes)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      classes[i] = kForm.epilogue.has_border_classes && i < inside ? first[i] : 0;
  }
};

}  // namespace octavo::cuda

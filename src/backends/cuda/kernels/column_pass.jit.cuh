#pragma once

// A pointwise layer that keeps its layout. Its per-channel tables can be several times the bytes of the data,
// so a thread reads them once for the same channels of several rows.

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/kernels/column_pass.h"

namespace octavo::cuda {

template <ColumnPassForm kForm>
class ColumnPass {
 public:
  using Args = ColumnPassArgs;
  static constexpr int kThreads = kItemThreads, kBlocksPerMultiprocessor = ColumnPassForm::kBlocks;

  OCTAVO_DEVICE ColumnPass(const Args& args, uint8_t*) : args_(args) {}

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    const int item = (args_.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * kThreads + threadIdx.x;
    if (item >= args_.items) return;
    const auto [lines, run] = args_.runs.divide(item);
    const auto [band, line] = args_.lines.divide(lines);
    const int end = min((band + 1) * args_.band_rows, args_.rows);
    const Epilogue epilogue(args_.epilogue, kRun * run, args_.channels);
    await_previous_kernel();

    const Operand shared = kSharesOperand ? epilogue.fetch(band * args_.band_rows) : Operand{};
#pragma unroll 1
    for (int first = band * args_.band_rows + line; first < end; first += kRows * args_.lines.value()) {
      int rows[kRows];
      Input inputs[kRows];
      Operand operands[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const int row = first + r * args_.lines.value();
        rows[r] = row < end ? row : kNoRow;
        inputs[r] = Input::load(args_.input, rows[r], kRun * run, args_.channels);
        operands[r] = kSharesOperand ? shared : epilogue.fetch(rows[r]);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float values[kRun];
#pragma unroll
        for (int c = 0; c < kRun; ++c) values[c] = inputs[r].centred(args_.input, c);
        epilogue.scale(values);
        epilogue.finish(rows[r], values, operands[r]);
      }
      if constexpr (!kForm.loops) break;
    }
  }

 private:
  static constexpr int kRun = ColumnPassForm::kRun, kRows = ColumnPassForm::kRows;
  using Input = Elements<kForm.input, kRun, kRun>;
  using Epilogue = FormedEpilogue<kForm.epilogue, kRun, HeldTables<kForm.epilogue, kRun>>;
  using Operand = typename Epilogue::Operand;
  static constexpr bool kSharesOperand = kForm.epilogue.shares_operand;

  const Args& args_;
};

}  // namespace octavo::cuda

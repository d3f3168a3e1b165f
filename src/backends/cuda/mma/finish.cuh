#pragma once

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/mma/fragment.cuh"

namespace octavo::cuda {

/// Where one of a thread's rows goes. The row may be kNoRow.
struct Destination {
  int row, border_class;
};

/// A row may be kNoRow, whose class is 0.
template <EpilogueForm kForm>
OCTAVO_DEVICE int border_class_of(const ir::EpilogueArgs& args, int row, int y, int x) {
  return kForm.has_border_classes && row != kNoRow ? __ldg(args.row_class + y) + __ldg(args.column_class + x)
                                                   : 0;
}

/// Has kThreads neighbouring threads ask for a rectangle of the epilogue's operand, which then waits in the
/// L2 cache.
template <EpilogueForm kForm, int kThreads>
OCTAVO_DEVICE void prefetch_operand(const ir::EpilogueArgs& args, int row, int rows, int column,
                                    int columns) {
  constexpr int kSize = kForm.operand.element_bytes();
  if (kForm.combine == ir::Combine::None || kForm.shares_operand) return;
#pragma unroll 1
  for (int i = threadIdx.x % kThreads; i < rows; i += kThreads) {
    const uint8_t* first =
        static_cast<const uint8_t*>(args.operand.data) + ((row + i) * args.operand.pitch + column) * kSize;
#pragma unroll 1
    for (int at = 0; at < columns * kSize; at += 128)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
  }
}

/// Finishes a warp's fragments, each of 16 pixels by the channels from `column` on.
/// destination_of(fragment, half) places a thread's two rows of each, and tables_of(its first channel) gives
/// its tables. Operands wait in up to kOperandRegisters.
template <EpilogueForm kForm, int kOperandRegisters = 16, int kFragments, int kSums, class Sum,
          class DestinationOf, class TablesOf>
OCTAVO_DEVICE void finish_pixels(const ir::EpilogueArgs& args, const Sum (&sums)[kFragments][kSums],
                                 int column, int columns, DestinationOf destination_of, TablesOf tables_of) {
  constexpr int kCount = kSums / 2, kRows = 2 * kFragments;
  using Epilogue = FormedEpilogue<kForm, kCount, decltype(tables_of(0))>;
  constexpr int kAhead = std::clamp(kOperandRegisters / Epilogue::Operand::kWords, 1, kRows);
  int channel = Epilogue::first_channel(column);
  // Or the compiler loads the tables ahead of the products, which need the registers.
  asm volatile("" : "+r"(channel));
  const Epilogue epilogue(args, channel, columns, tables_of(channel));

  Destination to[kRows];
  typename Epilogue::Operand operands[kRows];
  float values[kRows][kCount];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    to[r] = destination_of(r / 2, r % 2);
    if (r < kAhead) operands[r] = epilogue.fetch(to[r].row);
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[r][i] = static_cast<float>(sums[r / 2][sum_index(r % 2, i)]);
    epilogue.scale(values[r], to[r].border_class);
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    epilogue.finish(to[r].row, values[r], operands[r]);
    if (r + kAhead < kRows) operands[r + kAhead] = epilogue.fetch(to[r + kAhead].row);
  }
}

}  // namespace octavo::cuda

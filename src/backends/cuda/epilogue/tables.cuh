#pragma once

// Where a formed epilogue finds its per-channel tables. Each kind has load(table, border class, values),
// which gives a thread's entries. A kernel that reads global memory only after its products waits for the L2
// cache, which is a tenth of a small layer's time.

#include <algorithm>

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {

OCTAVO_DEVICE const float* address_of(const ir::EpilogueArgs& args, Table table, int border) {
  if (table == Table::Multiplier) return args.multiplier;
  if (table == Table::Bias) return args.bias + border * args.channel_pitch;
  const ir::OutputArgs& to = args.outputs[table >= Table::SecondScale];
  return table == Table::FirstScale || table == Table::SecondScale ? to.channel_scale : to.channel_offset;
}

/// Reads a thread's entries, which come in runs as EpilogueForm::run says, with read(address of a vector).
template <int kRun, int kCount, class Read>
OCTAVO_DEVICE void load_entries(const float* first, float (&values)[kCount], Read read) {
#pragma unroll
  for (int i = 0; i < kCount; i += std::min(kRun, 4)) {
    const float* own = first + i / kRun * 4 * kRun + i % kRun;
    if constexpr (kRun >= 4) {
      const float4 v = read(reinterpret_cast<const float4*>(own));
      values[i] = v.x, values[i + 1] = v.y, values[i + 2] = v.z, values[i + 3] = v.w;
    } else {
      const float2 v = read(reinterpret_cast<const float2*>(own));
      values[i] = v.x, values[i + 1] = v.y;
    }
  }
}

template <int kRun, int kCount>
OCTAVO_DEVICE void load_global_entries(const float* first, float (&values)[kCount]) {
  load_entries<kRun>(first, values, [](const auto* vector) { return __ldg(vector); });
}

template <EpilogueForm kForm>
struct GlobalTables {
  const ir::EpilogueArgs& args;
  /// The thread's first.
  int channel;

  template <int kCount>
  OCTAVO_DEVICE void load(Table table, int border, float (&values)[kCount]) const {
    const float* first = address_of(args, table, 0) + channel;
    if (kForm.has_border_classes && table == Table::Bias)
      first = step_from(first, border, sizeof(float) * args.channel_pitch);
    load_global_entries<kForm.run>(first, values);
  }
};

/// In registers, but for the biases of an epilogue with border classes.
template <EpilogueForm kForm, int kCount>
class HeldTables {
 public:
  OCTAVO_DEVICE HeldTables(const ir::EpilogueArgs& args, int channel) : global_{args, channel} {
    constexpr EpilogueForm kOwn = kForm;
#pragma unroll
    for (int i = 0; i < kTables; ++i) {
      // Not as read-only data, whose loads the compiler would put off until they are needed.
      if (kOwn.reads(Table{i}))
        load_entries<kForm.run>(address_of(args, Table{i}, 0) + channel, entries_[i],
                                [](const auto* vector) { return *vector; });
    }
  }

  OCTAVO_DEVICE void load(Table table, int border, float (&values)[kCount]) const {
    if (kForm.has_border_classes && table == Table::Bias) return global_.load(table, border, values);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = entries_[static_cast<int>(table)][i];
  }

 private:
  static constexpr int kTables = static_cast<int>(Table::Bias) + 1;

  GlobalTables<kForm> global_;
  float entries_[kTables][kCount];
};

/// In shared memory, as rows of a block's kColumns channels, in the order of Table.
template <EpilogueForm kForm, int kColumns>
struct SharedTables {
  /// At the thread's first channel.
  const float* first;

  /// Has a block of `threads` start to copy them. `column` is its first channel.
  static OCTAVO_DEVICE void copy(float* rows, const ir::EpilogueArgs& args, int column, int border_classes,
                                 int threads) {
    constexpr EpilogueForm kOwn = kForm;
    constexpr int kBias = static_cast<int>(Table::Bias);
#pragma unroll 1
    for (int at = 4 * threadIdx.x; at < (kBias + border_classes) * kColumns; at += 4 * threads) {
      const int row = at / kColumns;
      const float* source = address_of(args, Table::Bias, row - kBias);
#pragma unroll
      for (int i = 0; i < kBias; ++i) {
        if (row == i) source = kOwn.reads(Table{i}) ? address_of(args, Table{i}, 0) : args.multiplier;
      }
      copy_async<uint4>(rows + at, source + column + at % kColumns, true);
    }
  }

  template <int kCount>
  OCTAVO_DEVICE void load(Table table, int border, float (&values)[kCount]) const {
    load_entries<kForm.run>(first + (static_cast<int>(table) + border) * kColumns, values,
                            [](const auto* vector) { return *vector; });
  }
};

}  // namespace octavo::cuda

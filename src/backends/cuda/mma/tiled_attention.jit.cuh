#pragma once

// Attention over any number of keys, in the manner of FlashAttention-2. A warp keeps one or two tiles of
// queries in registers. The block takes them through a head's keys and values a stage at a time, and copies
// the next stage meanwhile.

#include "backends/cuda/mma/attend.cuh"
#include "backends/cuda/mma/tiled_attention.h"

namespace octavo::cuda {

template <TiledAttentionForm kForm>
class TiledAttention {
 public:
  using Args = AttentionArgs;
  static constexpr int kThreads = 32 * kForm.warps, kBlocksPerMultiprocessor = kForm.blocks;

  OCTAVO_DEVICE TiledAttention(const Args& args, uint8_t* shared)
      : args_(args), head_(Head::of(args, blockIdx.x, gridDim.x)), shared_(shared) {}

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    const int first_query = (head_.part * kForm.warps + warp_index()) * kTiles * kAttentionTile;
    const auto tile = [&](int t) { return Tile(args_, head_, first_query + t * kAttentionTile); };
    if constexpr (kTiles == 1) {
      Tile tiles[]{tile(0)};
      take_through(tiles);
    } else {
      Tile tiles[]{tile(0), tile(1)};
      take_through(tiles);
    }
  }

 private:
  static constexpr int kTiles = kForm.tiles, kKeys = kForm.keys, kStageBytes = kForm.stage_bytes();
  static constexpr int kValuesOffset = kKeys * resident_row_bytes(kForm.head_size);
  // Eight neighbouring threads copy one token.
  static constexpr int kTokensAtOnce = kThreads / 8, kPasses = kKeys / kTokensAtOnce;
  using Tile = QueryTile<kForm.value_size, kForm.is_plain != 0>;

  // Where a thread's tokens of a stage start. They are read a stage before their copies, which need not wait.
  struct Starts {
    int64_t keys[kPasses], values[kPasses];
  };

  OCTAVO_DEVICE Starts starts_of(int first) const {
    Starts starts;
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const int token = head_.sequence * args_.keys + min(first + row_of(i), args_.keys - 1);
      starts.keys[i] = __ldg(args_.key.tokens + token);
      starts.values[i] = __ldg(args_.value.tokens + token);
    }
    return starts;
  }

  static OCTAVO_DEVICE int row_of(int pass) { return threadIdx.x / 8 + pass * kTokensAtOnce; }

  // What lies past the last token, or past `size` elements, is zero.
  template <int kPaddedSize>
  OCTAVO_DEVICE void load_tokens(const AttentionArgs::Operand& from, const int64_t (&starts)[kPasses],
                                 int first, int size, uint8_t* rows) const {
    const uint16_t* head = static_cast<const uint16_t*>(from.data) + head_.index * from.head_stride;
#pragma unroll
    for (int i = 0; i < kPasses * ceil_div(kPaddedSize, 64); ++i) {
      const int pass = i % kPasses, column = i / kPasses * 64 + threadIdx.x % 8 * 8;
      if (column < kPaddedSize)
        copy_async<uint4>(rows + row_of(pass) * resident_row_bytes(kPaddedSize) + 2 * column,
                          head + starts[pass] + column, first + row_of(pass) < args_.keys && column < size);
    }
  }

  OCTAVO_DEVICE uint8_t* stage_of(int first) const { return shared_ + first / kKeys % 2 * kStageBytes; }

  OCTAVO_DEVICE void load_stage(int first, Starts& starts) const {
    load_tokens<kForm.head_size>(args_.key, starts.keys, first, args_.head_size, stage_of(first));
    load_tokens<kForm.value_size>(args_.value, starts.values, first, args_.value_size,
                                  stage_of(first) + kValuesOffset);
    commit_copies();
    starts = starts_of(first + kKeys);
  }

  OCTAVO_DEVICE void take_through(Tile (&tiles)[kTiles]) const {
    Starts starts = starts_of(0);
    await_previous_kernel();
    load_stage(0, starts);
    uint4 queries[kTiles][kForm.head_size / 16];
#pragma unroll
    for (int t = 0; t < kTiles; ++t) tiles[t].template load_queries<uint32_t>(queries[t], args_.head_size);
#pragma unroll 1
    for (int first = 0; first < args_.keys; first += kKeys) {
      await_copies<0>();
      __syncthreads();
      if (first + kKeys < args_.keys) load_stage(first + kKeys, starts);
      const uint32_t stage = shared_address(stage_of(first));
      if (tiles[0].has_queries())
        attend<kKeys / 16>(tiles, queries, stage, stage + kValuesOffset, first,
                           min(first + kKeys, args_.keys));
    }
#pragma unroll
    for (Tile& tile : tiles) {
      if (tile.has_queries())
        tile.finish(tile.output_row(), args_.value_size,
                    [&](const Run& run, const float(&sums)[16]) { finish_run(args_.epilogue, run, sums); });
    }
  }

  const Args& args_;
  Head head_;
  uint8_t* shared_;
};

}  // namespace octavo::cuda

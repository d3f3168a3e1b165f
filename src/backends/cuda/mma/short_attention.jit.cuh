#pragma once

// Attention with whole rows of scores (score_rows.cuh), for tokens in any order. A block of four warps copies
// one head's keys and values to shared memory, and takes tiles of 64 queries through them. It has no pipeline
// of its own: several blocks share a multiprocessor, and one's loads and softmax overlap another's products.

#include "backends/cuda/mma/half_mma.cuh"
#include "backends/cuda/mma/score_rows.cuh"
#if __CUDA_ARCH__ == 900
#include "backends/cuda/hopper/async.cuh"
#include "backends/cuda/hopper/wgmma.cuh"
#endif

namespace octavo::cuda {

template <ShortAttentionForm kForm>
class ShortAttention {
 public:
  using Args = ShortAttentionArgs;
  static constexpr int kThreads = ShortAttentionForm::kThreads;
  static constexpr int kBlocksPerMultiprocessor = kForm.blocks;

  OCTAVO_DEVICE ShortAttention(const Args& args, uint8_t* shared)
      : args_(args),
        layer_(args.layer),
        head_(Head::of(args.layer, blockIdx.x, gridDim.x)),
        shared_(shared) {}

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    int first = (head_.part * layer_.rounds * 4 + warp_index()) * kAttentionTile;
    const int end =
        min((head_.part + 1) * layer_.rounds * kTileQueries, round_up(layer_.queries, kTileQueries));
    await_previous_kernel();
    load_queries(first);
    load_tokens<kKeyMatrix, kKeys, kThreads>(layer_.key, layer_.keys, 0, layer_.head_size, 0, 0);
    load_tokens<kValueMatrix, kKeys, kThreads>(layer_.value, layer_.keys, 0, layer_.value_size, kValuesOffset,
                                               0);
    commit_copies();
    await_copies<0>();
#if __CUDA_ARCH__ == 900
    if constexpr (kForm.uses_wgmma) publish_shared_writes();
#endif
    __syncthreads();

#pragma unroll 1
    for (; first < end; first += kTileQueries) {
      ScoreRows<kForm> rows(args_, head_, first);
      if (!rows.has_queries() && !kForm.uses_wgmma) return;
      float scores[kKeys / 2]{}, results[kValueSize / 2]{};
      multiply_keys(scores);
      __syncwarp();
      if (first + kTileQueries < end) load_queries(first + kTileQueries);
      commit_copies();
      if (rows.has_queries()) rows.weigh(scores);
      multiply_values(scores, results);
      if (rows.has_queries()) rows.finish(results);
      await_copies<0>();
      __syncwarp();
    }
  }

 private:
  using Matrix = ShortAttentionForm::Matrix;
  static constexpr int kKeys = kForm.keys, kValueSize = kForm.value_size, kSteps = kForm.head_size / 16;
  static constexpr int kTileQueries = ShortAttentionForm::kTileQueries;
  static constexpr Matrix kKeyMatrix = kForm.key_matrix(), kValueMatrix = kForm.value_matrix(),
                          kQueryMatrix = kForm.query_matrix();
  static constexpr int kValuesOffset = kKeyMatrix.bytes(),
                       kQueriesOffset = kValuesOffset + kValueMatrix.bytes();

  template <Matrix kMatrix>
  static OCTAVO_DEVICE uint32_t offset_of(uint32_t row, uint32_t chunk) {
    constexpr Matrix kOwn = kMatrix;
    return kOwn.offset_of(row, chunk);
  }

  // Has kWorkers neighbouring threads copy kRows tokens from `first` on, of the sequence's `count`, to the
  // rows from `first_row` on. What lies past the last token, or past `size` elements, is zero.
  template <Matrix kMatrix, int kRows, int kWorkers>
  OCTAVO_DEVICE void load_tokens(const AttentionArgs::Operand& from, int count, int first, int size,
                                 int offset, int first_row) const {
    constexpr int kWidth = kMatrix.row_chunks(), kRowsAtOnce = kWorkers / kWidth,
                  kPasses = ceil_div(kRows, kRowsAtOnce);
    const int own_row = threadIdx.x % kWorkers / kWidth, own_chunk = threadIdx.x % kWidth;
    const uint16_t* head =
        static_cast<const uint16_t*>(from.data) + head_.index * from.head_stride + 8 * own_chunk;
    int64_t starts[kPasses];
#pragma unroll
    for (int i = 0; i < kPasses; ++i)
      starts[i] =
          __ldg(from.tokens + head_.sequence * count + min(first + own_row + i * kRowsAtOnce, count - 1));
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const int row = own_row + i * kRowsAtOnce;
#pragma unroll
      for (int chunk = 0; chunk < kMatrix.size / 8 && (kRows % kRowsAtOnce == 0 || row < kRows);
           chunk += kWidth)
        copy_async<uint4>(shared_ + offset + offset_of<kMatrix>(first_row + row, chunk + own_chunk),
                          head + starts[i] + 8 * chunk,
                          first + row < count && 8 * (chunk + own_chunk) < size);
    }
  }

  // A warp's queries are its own, so it needs no barrier to replace them.
  OCTAVO_DEVICE void load_queries(int first) const {
    load_tokens<kQueryMatrix, kAttentionTile, 32>(layer_.query, layer_.queries, first, layer_.head_size,
                                                  kQueriesOffset, threadIdx.x / 32 * kAttentionTile);
  }

  OCTAVO_DEVICE void multiply_keys(float (&scores)[kKeys / 2]) const {
    const uint32_t base = shared_address(shared_), lane = lane_index();
    uint4 queries[kSteps];
#pragma unroll
    for (int k = 0; k < kSteps; ++k)
      queries[k] = load_matrices(
          base + kQueriesOffset +
          offset_of<kQueryMatrix>(threadIdx.x / 32 * kAttentionTile + lane % 16, 2 * k + lane / 16));
#if __CUDA_ARCH__ == 900
    if constexpr (kForm.uses_wgmma) {
      begin_products();
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        const SharedMatrix keys = SharedMatrix::at(base) + offset_of<kKeyMatrix>(0, 2 * k);
#pragma unroll
        for (int key = 0; key < kKeys / 64 * 64; key += 64)
          wgmma_halves<64>(scores + key / 2, queries[k], keys + 128 * key, k > 0);
#pragma unroll
        for (int key = kKeys / 64 * 64; key < kKeys; key += 16)
          wgmma_halves<16>(scores + key / 2, queries[k], keys + 128 * key, k > 0);
      }
      commit_products();
      await_products<0>();
      return pin(scores);
    }
#endif
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      const uint32_t first = base + offset_of<kKeyMatrix>(lane % 8 + lane / 16 * 8, 2 * k + lane / 8 % 2);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const uint4 b = load_matrices(first + offset_of<kKeyMatrix>(key, 0));
        mma_halves(scores + key / 2, queries[k], b.x, b.y);
        mma_halves(scores + key / 2 + 4, queries[k], b.z, b.w);
      }
    }
  }

  OCTAVO_DEVICE void multiply_values(const float (&scores)[kKeys / 2],
                                     float (&results)[kValueSize / 2]) const {
    const uint32_t base = shared_address(shared_) + kValuesOffset, lane = lane_index();
    uint4 weights[kKeys / 16];
#pragma unroll
    for (int k = 0; k < kKeys / 16; ++k) weights[k] = pack_weights(scores + 8 * k);
#if __CUDA_ARCH__ == 900
    if constexpr (kForm.uses_wgmma) {
      begin_products();
#pragma unroll
      for (int k = 0; k < kKeys / 16; ++k)
        wgmma_halves_transposed(results, weights[k], SharedMatrix::at(base) + 16 * 128 * k, k > 0);
      commit_products();
      await_products<0>();
      return pin(results);
    }
#endif
#pragma unroll
    for (int k = 0; k < kKeys / 16; ++k) {
#pragma unroll
      for (int column = 0; column < kValueSize; column += 16) {
        const uint4 b =
            load_transposed_matrices(base + offset_of<kValueMatrix>(lane % 16, column / 8 + lane / 16) +
                                     offset_of<kValueMatrix>(16 * k, 0));
        mma_halves(results + column / 2, weights[k], b.x, b.y);
        mma_halves(results + column / 2 + 4, weights[k], b.z, b.w);
      }
    }
  }

  const Args& args_;
  const AttentionArgs& layer_;
  Head head_;
  uint8_t* shared_;
};

}  // namespace octavo::cuda

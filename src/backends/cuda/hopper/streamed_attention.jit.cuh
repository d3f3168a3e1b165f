#pragma once

// Attention with whole rows of scores (score_rows.cuh), fed by the copy engine. Blocks are persistent. Three
// threads each keep a ring full: of tiles of queries, of heads' keys, and of their values. The warpgroups
// take the tiles in turn, on from one head to the next, so all are busy however many tiles a head has, and
// one's softmax overlaps another's products.

#include "backends/cuda/hopper/async.cuh"
#include "backends/cuda/hopper/streamed_attention.h"
#include "backends/cuda/hopper/wgmma.cuh"
#include "backends/cuda/mma/score_rows.cuh"

namespace octavo::cuda {

template <StreamedAttentionForm kForm>
class StreamedAttention {
 public:
  using Args = StreamedAttentionArgs;
  static constexpr int kThreads = kForm.threads(), kBlocksPerMultiprocessor = 1;

  OCTAVO_DEVICE StreamedAttention(const Args& args, uint8_t* shared)
      : args_(args),
        layer_(args.rows.layer),
        shared_(shared_address(shared)),
        queries_(barrier(0), args.query_slots),
        keys_(barrier(2 * args.query_slots), args.key_slots),
        values_(barrier(2 * (args.query_slots + args.key_slots)), args.value_slots) {}

  OCTAVO_DEVICE void run() {
    queries_.initialize(1, 4);
    keys_.initialize(1, 4 * kGroups);
    values_.initialize(1, 4 * kGroups);
    if (threadIdx.x == 32) prefetch_map(args_.queries), prefetch_map(args_.keys), prefetch_map(args_.values);
    publish_barriers();
    __syncthreads();
    release_next_kernel();

    const int warp = warp_index();
    if (warp < 4) {
      shrink_registers<Registers::kProducer>();
      if (threadIdx.x == 0) load_queries();
      if (threadIdx.x == 32) load_heads(args_.keys, keys_, args_.keys_offset());
      if (threadIdx.x == 64) load_heads(args_.values, values_, args_.values_offset(kHeadBytes));
    } else {
      grow_registers<Registers::kConsumer>();
      compute(warp / 4 - 1, warp % 4);
    }
  }

 private:
  using Form = StreamedAttentionForm;
  static constexpr int kGroups = kForm.groups, kKeys = kForm.rows.keys, kHeadBytes = kForm.head_bytes();
  using Registers = RegisterBudget<kGroups, 1>;

  OCTAVO_DEVICE Barrier barrier(int index) const {
    return Barrier{shared_ + args_.barriers_offset(kHeadBytes)}[index];
  }
  OCTAVO_DEVICE uint32_t query_slot() const { return shared_ + queries_.slot() * Form::kTileBytes; }
  OCTAVO_DEVICE uint32_t head_slot(int offset, const Ring& ring) const {
    return shared_ + offset + ring.slot() * kHeadBytes;
  }

  // Calls body(head, its item's first query, the end of its queries).
  template <class Body>
  OCTAVO_DEVICE void for_each_item(Body body) const {
    await_previous_kernel();
#pragma unroll 1
    for (int item = blockIdx.x; item < args_.items; item += gridDim.x) {
      const Head head = Head::of(layer_, item, args_.items);
      const int size = layer_.rounds * Form::kTileQueries;
      body(head, head.part * size, min((head.part + 1) * size, round_up(layer_.queries, Form::kTileQueries)));
    }
  }

  OCTAVO_DEVICE void load_queries() {
    for_each_item([&](Head head, int first, int end) {
#pragma unroll 1
      for (; first < end; first += Form::kTileQueries, queries_.advance()) {
        queries_.await_emptied();
        queries_.filled().arrive_expecting(Form::kTileBytes);
        load_tokens(query_slot(), args_.queries, 0, first, head.index, head.sequence, queries_.filled());
      }
    });
  }

  OCTAVO_DEVICE void load_heads(const CUtensorMap& map, Ring ring, int offset) const {
    for_each_item([&](Head head, int, int) {
      ring.await_emptied();
      ring.filled().arrive_expecting(kHeadBytes);
#pragma unroll
      for (int half = 0; half < 2; ++half)
        load_tokens(head_slot(offset, ring) + half * kHeadBytes / 2, map, 0, half * kKeys / 2, head.index,
                    head.sequence, ring.filled());
      ring.advance();
    });
  }

  // In the widest products that there are, since each reads the queries again.
  template <int kFirst>
  static OCTAVO_DEVICE void start_scores(float* scores, SharedMatrix queries, SharedMatrix keys, bool adds) {
    constexpr int kLeft = kKeys - kFirst, kColumns = kLeft >= 128 ? 128 : kLeft >= 64 ? 64 : 16;
    wgmma_halves<kColumns>(scores + kFirst / 2, queries, keys + kFirst * Form::kTokenBytes, adds);
    if constexpr (kLeft > kColumns) start_scores<kFirst + kColumns>(scores, queries, keys, adds);
  }

  OCTAVO_DEVICE void multiply_keys(float (&scores)[kKeys / 2]) const {
    const SharedMatrix queries = SharedMatrix::at(query_slot()),
                       keys = SharedMatrix::at(head_slot(args_.keys_offset(), keys_));
    queries_.await_filled();
    begin_products();
#pragma unroll
    for (int k = 0; k < kForm.rows.head_size / 16; ++k)
      start_scores<0>(scores, queries + 32 * k, keys + 32 * k, k > 0);
    commit_products();
    await_products<0>();
    pin(scores);
    queries_.emptied().arrive();
  }

  OCTAVO_DEVICE void multiply_values(const uint4 (&weights)[kKeys / 16], float (&results)[32]) const {
    const SharedMatrix values = SharedMatrix::at(head_slot(args_.values_offset(kHeadBytes), values_));
    values_.await_filled();
    begin_products();
#pragma unroll
    for (int k = 0; k < kKeys / 16; ++k)
      wgmma_halves_transposed(results, weights[k], values + 16 * k * Form::kTokenBytes, k > 0);
    commit_products();
    await_products<0>();
    pin(results);
  }

  // `is_last` says that the warpgroup has no other tile of this item.
  OCTAVO_DEVICE void attend(ScoreRows<kForm.rows> rows, bool is_last) const {
    float scores[kKeys / 2], results[32];
    uint4 weights[kKeys / 16];
    multiply_keys(scores);
    if (is_last) keys_.emptied().arrive();
    if (rows.has_queries()) rows.weigh(scores);
#pragma unroll
    for (int k = 0; k < kKeys / 16; ++k) weights[k] = pack_weights(scores + 8 * k);
    multiply_values(weights, results);
    if (is_last) values_.emptied().arrive();
    if (rows.has_queries()) rows.finish(results);
  }

  OCTAVO_DEVICE void compute(int group, int warp) {
    constexpr int kStep = kGroups * Form::kTileQueries;
    // The queries of an item that come before this warpgroup's first.
    int skipped = group * Form::kTileQueries;
    queries_.skip(group);
    for_each_item([&](Head head, int first, int end) {
      keys_.await_filled();
      first += skipped;
      // A barrier's parity tells only one lap from the next, so a warpgroup follows the items that it skips.
      if (first >= end) {
        keys_.emptied().arrive();
        values_.await_filled();
        values_.emptied().arrive();
      }
#pragma unroll 1
      for (; first < end; first += kStep, queries_.skip(kGroups))
        attend({args_.rows, head, first + warp * kAttentionTile}, first + kStep >= end);
      skipped = first - end;
      keys_.advance();
      values_.advance();
    });
  }

  const Args& args_;
  const AttentionArgs& layer_;
  uint32_t shared_;
  Ring queries_, keys_, values_;
};

}  // namespace octavo::cuda

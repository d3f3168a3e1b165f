#pragma once

#include <cuda.h>

#include "backends/cuda/mma/short_attention.h"

namespace octavo::cuda {

/// Heads and values are at most 64 long, so that a token is one row of wgmma's 128-byte swizzle.
struct StreamedAttentionForm {
  static constexpr int kTokenBytes = 128, kTileQueries = ShortAttentionForm::kTileQueries,
                       kTileBytes = kTileQueries * kTokenBytes;

  ShortAttentionForm rows;
  /// The warpgroups that compute.
  int groups = 3;

  constexpr int threads() const { return 128 * (groups + 1); }
  /// Of a head's keys, and as much for its values.
  constexpr int head_bytes() const { return rows.keys * kTokenBytes; }
};

/// An item is AttentionArgs::rounds tiles of one head's queries.
struct StreamedAttentionArgs {
  /// [sequence][head][token][channel]. A box is a tile of queries, or half of the keys or values.
  CUtensorMap queries, keys, values;
  ShortAttentionArgs rows;
  int items = 0;
  /// The slots of three rings. Those of the queries are a multiple of the warpgroups.
  int query_slots = 1, key_slots = 1, value_slots = 1;

  // Shared memory holds the queries, the keys, the values and the barriers.
  constexpr int keys_offset() const { return query_slots * StreamedAttentionForm::kTileBytes; }
  constexpr int values_offset(int head_bytes) const { return keys_offset() + key_slots * head_bytes; }
  constexpr int barriers_offset(int head_bytes) const {
    return values_offset(head_bytes) + value_slots * head_bytes;
  }
  constexpr int shared_bytes(int head_bytes) const {
    return barriers_offset(head_bytes) + 16 * (query_slots + key_slots + value_slots);
  }
};

}  // namespace octavo::cuda

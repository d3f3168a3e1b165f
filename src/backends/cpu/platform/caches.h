#pragma once

#include <cstdint>

namespace octavo::cpu {

int64_t l2_cache_bytes();

bool is_amd();

/// For Product::chunk_bytes.
int64_t weight_chunk_bytes();

inline void fetch_to_l2(const void* line) {
  __builtin_prefetch(line, 0, 2);
  // Or GCC takes a function that only fetches to have no effect, and drops its calls.
  asm volatile("");
}

}  // namespace octavo::cpu

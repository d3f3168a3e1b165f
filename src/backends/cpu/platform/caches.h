#pragma once

#include <cstdint>

namespace octavo::cpu {

int64_t l2_cache_bytes();

bool is_amd();

/// For Product::chunk_bytes.
int64_t weight_chunk_bytes();

}  // namespace octavo::cpu

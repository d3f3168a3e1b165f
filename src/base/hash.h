#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace octavo {

/// XXH3-64. Its values are stored in files, so the function may never change.
uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace octavo

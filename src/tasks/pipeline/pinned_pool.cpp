#include "tasks/pipeline/pinned_pool.h"

#include <algorithm>
#include <bit>

namespace octavo::tasks {

runtime::Buffer PinnedPool::take(size_t bytes) {
  constexpr size_t kSmallestBlock = size_t{64} << 10, kSlabBytes = size_t{8} << 20, kMostBlocksOfSlab = 16;
  const size_t size = std::bit_ceil(std::max(bytes, kSmallestBlock));
  std::unique_lock lock(mutex_);
  std::vector<std::byte*>& idle = idle_[size];
  if (idle.empty()) {
    const size_t blocks = std::clamp<size_t>(kSlabBytes / size, 1, kMostBlocksOfSlab);
    std::byte* slab = slabs_.emplace_back(backend_.allocate_pinned(blocks * size)).data();
    for (size_t i = 0; i < blocks; ++i) idle.push_back(slab + i * size);
  }
  std::byte* block = idle.back();
  idle.pop_back();
  lock.unlock();
  const auto give_back = [this, &idle](std::byte* used) {
    const std::scoped_lock returning(mutex_);
    idle.push_back(used);
  };
  return {{block, give_back}, bytes};
}

}  // namespace octavo::tasks

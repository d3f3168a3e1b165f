#include "ops/weight_memo.h"

#include <array>

namespace octavo::ops {

WeightMemo::Result WeightMemo::find_or_make(uint64_t question, std::span<const Tensor> weights,
                                            const std::function<Result()>& make) {
  uint64_t key = question;
  for (const Tensor& tensor : weights) {
    const std::array place{reinterpret_cast<uintptr_t>(tensor.bytes().data()),
                           static_cast<uintptr_t>(tensor.type())};
    key = hash_bytes(std::as_bytes(std::span(tensor.shape())),
                     hash_bytes(std::as_bytes(std::span(place)), key));
  }
  std::unique_lock lock(mutex_);
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    lock.unlock();
    Entry entry{{weights.begin(), weights.end()}, make()};
    lock.lock();
    found = entries_.try_emplace(key, std::move(entry)).first;
  }
  found->second.last_use = clock_;
  return found->second.result;
}

void WeightMemo::age() {
  // Shapes of several kinds come in turn, and each kind may have some weights of its own.
  constexpr uint64_t kMostIdle = 32;
  // Freeing may wait for a device, so it comes after the lock has gone.
  std::vector<Entry> dropped;
  const std::scoped_lock lock(mutex_);
  ++clock_;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (clock_ - entry->second.last_use <= kMostIdle) {
      ++entry;
    } else {
      dropped.push_back(std::move(entry->second));
      entry = entries_.erase(entry);
    }
  }
}

}  // namespace octavo::ops

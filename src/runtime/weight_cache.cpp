#include "runtime/weight_cache.h"

#include "base/hash.h"

namespace octavo::runtime {

Buffer WeightCache::find(uint64_t key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? Buffer{} : Buffer{found->second.memory.lock(), found->second.size};
}

// Packing takes long, so it is done outside the lock. Of two threads that pack the same, the first wins.
Buffer WeightCache::find_or_make(uint64_t key, bool packed, const std::function<Buffer()>& make) {
  {
    const std::scoped_lock lock(mutex_);
    if (Buffer known = find(key); known.memory) return known;
  }
  Buffer buffer = make();
  const std::scoped_lock lock(mutex_);
  if (Buffer known = find(key); known.memory) return known;
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.memory.expired(); });
    next_sweep_ = 2 * entries_.size() + 64;
  }
  entries_[key] = {buffer.memory, buffer.size, packed};
  return buffer;
}

Buffer WeightCache::packed(std::string_view format, uint64_t content,
                           const std::function<std::vector<std::byte>()>& pack) {
  return packed_in_place(format, content, [&](const Backend& backend) { return backend.store(pack()); });
}

Buffer WeightCache::packed_in_place(std::string_view format, uint64_t content,
                                    const std::function<Buffer(const Backend&)>& pack) {
  const uint64_t key = hash_bytes(as_bytes(format), content);
  return find_or_make(key, true, [&] {
    const auto offered = offers_.find(key);
    if (offered == offers_.end()) return pack(*backend_);
    // An owner of its own, so that the entry expires with its last kernel and not with the offer.
    const Buffer& stored = offered->second;
    return Buffer{{std::make_shared<Buffer>(stored), stored.data()}, stored.size};
  });
}

Buffer WeightCache::copy_of(Bytes bytes) {
  return find_or_make(hash_bytes(bytes), false, [&] { return backend_->store(bytes); });
}

void WeightCache::offer(uint64_t key, Buffer stored) { offers_[key] = std::move(stored); }

std::map<uint64_t, Buffer> WeightCache::packed_in_use() const {
  std::map<uint64_t, Buffer> buffers;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, entry] : entries_) {
    if (auto memory = entry.memory.lock(); memory && entry.packed)
      buffers[key] = {std::move(memory), entry.size};
  }
  return buffers;
}

}  // namespace octavo::runtime

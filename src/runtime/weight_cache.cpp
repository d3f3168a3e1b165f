#include "runtime/weight_cache.h"

#include "base/hash.h"

namespace octavo::runtime {

Buffer WeightCache::find_or_make(uint64_t key, bool packed, const std::function<Buffer()>& make) {
  if (const auto found = entries_.find(key); found != entries_.end()) {
    if (auto memory = found->second.memory.lock()) return {std::move(memory), found->second.size};
  }
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.memory.expired(); });
    next_sweep_ = 2 * entries_.size() + 64;
  }
  Buffer buffer = make();
  entries_[key] = {buffer.memory, buffer.size, packed};
  return buffer;
}

Buffer WeightCache::packed(std::string_view format, uint64_t content,
                           const std::function<std::vector<std::byte>()>& pack) {
  const uint64_t key = hash_bytes(as_bytes(format), content);
  return find_or_make(key, true, [&] {
    const auto offered = offers_.find(key);
    if (offered == offers_.end()) return backend_->store(pack(), nullptr);
    // An owner of its own, so that the entry expires with its last kernel and not with the file.
    return backend_->store(offered->second.bytes, std::make_shared<Offer>(offered->second));
  });
}

Buffer WeightCache::copy_of(Bytes bytes) {
  return find_or_make(hash_bytes(bytes), false, [&] { return backend_->store(bytes, nullptr); });
}

void WeightCache::offer(uint64_t key, Bytes bytes, std::shared_ptr<const void> owner) {
  offers_[key] = {bytes, std::move(owner)};
}

std::map<uint64_t, Buffer> WeightCache::packed_in_use() const {
  std::map<uint64_t, Buffer> buffers;
  for (const auto& [key, entry] : entries_) {
    if (auto memory = entry.memory.lock(); memory && entry.packed)
      buffers[key] = {std::move(memory), entry.size};
  }
  return buffers;
}

}  // namespace octavo::runtime

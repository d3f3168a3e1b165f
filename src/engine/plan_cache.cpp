#include "engine/plan_cache.h"

namespace octavo::engine {

PlanCache::PlanPointer PlanCache::find_or_make(const NamedShapes& shapes, Keep keep,
                                               const std::function<PlanPointer()>& make) {
  std::unique_lock lock(mutex_);
  const auto [place, is_new] = entries_.try_emplace(shapes);
  Entry& entry = place->second;
  entry.last_use = ++clock_;
  entry.is_pinned |= keep == Keep::Always;
  if (!is_new) {
    const std::shared_future<PlanPointer> known = entry.plan;
    lock.unlock();
    return known.get();
  }

  std::promise<PlanPointer> promise;
  entry.plan = promise.get_future().share();
  lock.unlock();
  PlanPointer plan;
  try {
    plan = make();
  } catch (...) {
    promise.set_exception(std::current_exception());
    lock.lock();
    entries_.erase(place);
    throw;
  }
  promise.set_value(plan);
  lock.lock();
  entry.is_made = true;
  // Freeing a plan's memory may wait for the device, so the lock goes first.
  const Entries::node_type evicted = evict();
  lock.unlock();
  return plan;
}

PlanCache::Entries::node_type PlanCache::evict() {
  size_t count = 0;
  auto oldest = entries_.end();
  for (auto place = entries_.begin(); place != entries_.end(); ++place) {
    const Entry& entry = place->second;
    if (!entry.is_made || entry.is_pinned) continue;
    if (count++ == 0 || entry.last_use < oldest->second.last_use) oldest = place;
  }
  return count > capacity_ ? entries_.extract(oldest) : Entries::node_type();
}

bool PlanCache::is_pinned(const NamedShapes& shapes) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(shapes);
  return found != entries_.end() && found->second.is_pinned;
}

void PlanCache::clear() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.is_made; });
}

}  // namespace octavo::engine

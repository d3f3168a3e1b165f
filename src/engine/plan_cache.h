#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "octavo/shape_range.h"
#include "runtime/plan.h"

namespace octavo::engine {

/// An engine's plans, by their input shapes. Thread-safe: a thread waits only for the plan that it asked for,
/// and threads that ask for the same one share the work.
class PlanCache {
 public:
  using PlanPointer = std::shared_ptr<const runtime::Plan>;
  enum class Keep { WhileRecent, Always };

  /// `capacity` counts the plans that are kept while they are recent.
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  /// What `make` throws reaches each thread that waits for it, and is not kept.
  PlanPointer find_or_make(const NamedShapes& shapes, Keep keep, const std::function<PlanPointer()>& make);
  /// Whether the plan was asked for with Keep::Always.
  bool is_pinned(const NamedShapes& shapes);
  void clear();

 private:
  struct Entry {
    std::shared_future<PlanPointer> plan;
    bool is_made = false;
    bool is_pinned = false;
    uint64_t last_use = 0;
  };
  using Entries = std::map<NamedShapes, Entry>;

  Entries::node_type evict();

  size_t capacity_;
  std::mutex mutex_;
  Entries entries_;
  uint64_t clock_ = 0;
};

}  // namespace octavo::engine

#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/parallel.h"

namespace octavo::data {

/// A queue of numbered items that threads load in any order, and one consumer takes in theirs.
template <class Item>
class Prefetcher {
 public:
  /// How far the threads may run ahead, beyond an item for each.
  struct Lead {
    int64_t items = 0;
    size_t bytes = SIZE_MAX;
    size_t (*bytes_of)(const Item&) = [](const Item&) { return size_t{0}; };
  };

  Prefetcher(int64_t size, std::function<Item(int64_t)> load, Lead lead)
      : size_(size), threads_(std::min<int64_t>(thread_count(), size)), load_(std::move(load)), lead_(lead) {
    slots_.resize(std::min(lead.items, size_) + threads_);
    if (size_ == 1) {
      // A lone item should not wait for a thread to start.
      slots_[0] = loaded(claimed_++);
      return;
    }
    for (int64_t i = 0; i < threads_; ++i)
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  ~Prefetcher() {
    for (std::jthread& worker : workers_) worker.request_stop();
  }

  int64_t position() const { return consumed_; }
  bool exhausted() const { return consumed_ == size_; }

  /// Waits for the next item, which stays in place until pop(). Throws what loading it threw.
  Item& front() {
    std::unique_lock lock(mutex_);
    Slot& slot = slot_of(consumed_);
    loaded_.wait(lock, [&] { return slot.item || slot.error; });
    if (slot.error) std::rethrow_exception(slot.error);
    return *slot.item;
  }

  void pop() {
    const std::scoped_lock lock(mutex_);
    held_bytes_ -= slot_of(consumed_).bytes;
    slot_of(consumed_++) = {};
    freed_.notify_one();
  }

 private:
  struct Slot {
    std::optional<Item> item;
    std::exception_ptr error;
    size_t bytes = 0;
  };

  Slot& slot_of(int64_t index) { return slots_[index % std::ssize(slots_)]; }

  Slot loaded(int64_t index) const try { return {load_(index)}; } catch (...) {
    return {.error = std::current_exception()};
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto has_work = [&] {
      return claimed_ <
             std::min(size_, consumed_ + (held_bytes_ < lead_.bytes ? std::ssize(slots_) : threads_));
    };
    while (freed_.wait(lock, stop, has_work) && !stop.stop_requested()) {
      const int64_t index = claimed_++;
      lock.unlock();
      Slot result = loaded(index);
      if (result.item) result.bytes = lead_.bytes_of(*result.item);
      lock.lock();
      held_bytes_ += result.bytes;
      slot_of(index) = std::move(result);
      if (index == consumed_) loaded_.notify_one();
    }
  }

  const int64_t size_, threads_;
  const std::function<Item(int64_t)> load_;
  const Lead lead_;
  std::mutex mutex_;
  std::condition_variable loaded_;
  std::condition_variable_any freed_;
  std::vector<Slot> slots_;
  int64_t claimed_ = 0;
  int64_t consumed_ = 0;
  size_t held_bytes_ = 0;
  std::vector<std::jthread> workers_;  // Last, so that they end before what they use.
};

}  // namespace octavo::data

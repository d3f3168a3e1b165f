#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

namespace octavo {

/// A table of names that only grows, for passes over a whole graph. Entries lie in the order in which they
/// came, and never move. A pass meets them in about that order, where std::unordered_map would miss the cache
/// several times a name once a graph is large.
template <class Value, class Key = std::string>
class NameMap {
 public:
  using Entry = std::pair<const Key, Value>;

  /// Null, as end() is, if there is none.
  const Entry* find(std::string_view name) const {
    const uint32_t number = slots_.empty() ? 0 : slots_[place_of(name, hash_of(name))].number;
    return number ? &entries_[number - 1] : nullptr;
  }
  const Entry* end() const { return nullptr; }
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  const Value& at(std::string_view name) const {
    const Entry* entry = find(name);
    if (!entry) fail_internal("nothing is known of '{}'", name);
    return entry->second;
  }

  /// Returns whether the name is new.
  bool insert(std::string_view name) {
    const size_t count = entries_.size();
    (*this)[name];
    return entries_.size() > count;
  }
  Value& operator[](std::string_view name) {
    if (2 * entries_.size() >= slots_.size()) grow();
    const uint32_t hash = hash_of(name);
    Slot& slot = slots_[place_of(name, hash)];
    if (!slot.number) {
      entries_.emplace_back(name, Value());
      slot = {hash, static_cast<uint32_t>(entries_.size())};
    }
    return entries_[slot.number - 1].second;
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    /// Of its entry, from 1.
    uint32_t number = 0;
  };

  static uint32_t hash_of(std::string_view name) {
    return static_cast<uint32_t>(std::hash<std::string_view>()(name));
  }

  // The slot that holds the name, or the free one that would.
  size_t place_of(std::string_view name, uint32_t hash) const {
    const size_t mask = slots_.size() - 1;
    for (size_t place = hash & mask;; place = (place + 1) & mask) {
      const Slot slot = slots_[place];
      if (!slot.number || (slot.hash == hash && entries_[slot.number - 1].first == name)) return place;
    }
  }

  void grow() {
    std::vector<Slot> slots(slots_.empty() ? 16 : 2 * slots_.size());
    const size_t mask = slots.size() - 1;
    for (const Slot slot : slots_) {
      if (!slot.number) continue;
      size_t place = slot.hash & mask;
      while (slots[place].number) place = (place + 1) & mask;
      slots[place] = slot;
    }
    slots_ = std::move(slots);
  }

  std::deque<Entry> entries_;
  std::vector<Slot> slots_;
};

using NameSet = NameMap<std::monostate>;

}  // namespace octavo

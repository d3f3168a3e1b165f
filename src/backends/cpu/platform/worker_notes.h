#pragma once

#include <cstdint>
#include <new>

#include "base/arithmetic.h"
#include "ir/value.h"

namespace octavo::cpu {

/// What each worker prepared for its last task, which its next one may use again. Tasks can then be small, so
/// that workers of unequal speed end together. It lives at the start of a kernel's workspace for one run.
template <class Prepared>
class WorkerNotes {
 public:
  static size_t bytes(int workers) { return round_up(workers * sizeof(Note), ir::kBufferAlignment); }

  WorkerNotes(std::byte* workspace, int workers) : notes_(reinterpret_cast<Note*>(workspace)) {
    for (int i = 0; i < workers; ++i) new (notes_ + i) Note;
  }

  bool holds(int worker, int64_t key) const { return notes_[worker].key == key; }

  /// Calls prepare() unless the worker holds that key, which is not negative.
  template <class Prepare>
  Prepared& get(int worker, int64_t key, const Prepare& prepare) const {
    Note& note = notes_[worker];
    if (note.key != key) note.prepared = prepare(), note.key = key;
    return note.prepared;
  }

 private:
  struct alignas(64) Note {
    int64_t key = -1;
    Prepared prepared;
  };

  Note* notes_;
};

}  // namespace octavo::cpu

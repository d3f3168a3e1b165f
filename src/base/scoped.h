#pragma once

#include <utility>

namespace octavo {

/// Offers a value to all that this thread calls while the object lives. It is how a host language adds to a
/// workflow what the options cannot name: its own samples, metrics and signals.
template <class T>
class Scoped {
 public:
  explicit Scoped(T value) : value_(std::move(value)), outer_(std::exchange(innermost_, &value_)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { innermost_ = outer_; }

  /// Null if there is none.
  static const T* current() { return innermost_; }

 private:
  static inline thread_local const T* innermost_ = nullptr;

  T value_;
  const T* outer_;
};

}  // namespace octavo

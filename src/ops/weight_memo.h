#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "base/scoped.h"
#include "octavo/tensor.h"

namespace octavo::ops {

/// What compiling works out from a model's weights, kept so that other input shapes need not read them again.
/// Weights are told apart by where they lie, so they must never change. Thread-safe.
class WeightMemo {
 public:
  using Result = std::shared_ptr<const void>;

  Result find_or_make(uint64_t question, std::span<const Tensor> weights,
                      const std::function<Result()>& make);
  /// Call it after each compilation. It drops what the last few did not ask for, which is how the constants
  /// of one shape go.
  void age();

 private:
  struct Entry {
    /// Held, so that no others come to lie there.
    std::vector<Tensor> weights;
    Result result;
    uint64_t last_use = 0;
  };

  std::mutex mutex_;
  std::unordered_map<uint64_t, Entry> entries_;
  uint64_t clock_ = 0;
};

/// What `make` returns, from the WeightMemo that is Scoped if there is one. `what` names the computation, and
/// `parameters` is a hash of all that it depends on but the weights.
template <class Make>
auto remembered(std::string_view what, uint64_t parameters, std::span<const Tensor> weights,
                const Make& make) {
  using Made = decltype(make());
  const auto make_shared = [&] { return std::make_shared<const Made>(make()); };
  WeightMemo* const* memo = Scoped<WeightMemo*>::current();
  if (!memo) return make_shared();
  const uint64_t question = hash_bytes(std::as_bytes(std::span(what)), parameters);
  return std::static_pointer_cast<const Made>((*memo)->find_or_make(question, weights, make_shared));
}

}  // namespace octavo::ops

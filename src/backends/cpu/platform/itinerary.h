#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace octavo::cpu {

/// A kernel whose weights the one before it can start to fetch.
class WeightReader {
 public:
  virtual std::span<const int8_t> first_weights(int worker) const = 0;

 protected:
  ~WeightReader() = default;
};

/// Returns a function that calls `kernels`, and learns the order of their readers at its first call.
std::function<void()> with_itinerary(std::function<void()> kernels);

/// A reader calls this each time it runs. Inside with_itinerary it returns the next one to run, or else null.
const WeightReader* announce(const WeightReader& reader);

}  // namespace octavo::cpu

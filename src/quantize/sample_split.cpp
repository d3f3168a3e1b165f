#include "quantize/sample_split.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"

namespace octavo::quantization {

SampleSplit split_samples(const std::shared_ptr<const data::Dataset>& samples, SplitNeeds needs,
                          uint64_t seed) {
  constexpr int64_t kMostHeldOut = 64;
  const int64_t size = samples->size();
  if (needs.fitting && size < kFewestToSplit) return {samples};

  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  Random(seed).shuffle(order);
  const auto take = [&](int64_t count) -> std::shared_ptr<const data::Dataset> {
    if (count == 0) return nullptr;
    std::vector<int64_t> indices(order.end() - count, order.end());
    order.resize(order.size() - count);
    // In the data set's own order, so that files are read in turn and samples of one size stay together.
    std::ranges::sort(indices);
    return data::subset(samples, std::move(indices));
  };

  SampleSplit split;
  if (needs.selection) split.selection = take(std::min(size / (needs.fitting ? 4 : 2), kMostHeldOut));
  // With fewer, the reserve would leave too few to fit on.
  constexpr int64_t kFewestToReserve = 64;
  if (needs.reserve && size >= kFewestToReserve) split.reserve = take(std::min(size / 8, kMostHeldOut));
  if (needs.verdict)
    split.verdict = take(needs.fitting ? std::clamp<int64_t>(size / 8, 4, kMostHeldOut) : std::ssize(order));
  if (needs.fitting) split.fitting = take(std::ssize(order));
  return split;
}

}  // namespace octavo::quantization

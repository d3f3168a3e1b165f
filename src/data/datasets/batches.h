#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "data/datasets/dataset.h"

namespace octavo::data {

template <class Item>
class Prefetcher;

struct BatchSizes {
  int64_t preferred = 1;
  /// The least that the model takes. A shorter batch is filled up by repeating its last sample.
  int64_t smallest = 1;
};

struct Batch {
  NamedTensors inputs;
  /// The real samples are [first, first + count) of the data set; any further rows are filling.
  int64_t first = 0;
  int64_t count = 0;
  std::vector<SampleInfo> samples;
  /// Whether the inputs are one sample, whatever their first axes.
  bool is_call = false;
};

/// One pass over a data set, in its order. Threads load a bounded number of samples ahead of the consumer,
/// and join the next batch while it works on the last.
class BatchReader {
 public:
  BatchReader(std::shared_ptr<const Dataset> dataset, BatchSizes sizes);
  BatchReader(const BatchReader&) = delete;
  BatchReader& operator=(const BatchReader&) = delete;
  ~BatchReader();

  /// A sample of another shape ends a batch early. Throws the error of the first sample that fails to load.
  /// A sample with a `failure` keeps its row, filled from another, so that it costs no plan for another size.
  /// A batch of such samples alone has no inputs.
  std::optional<Batch> next();

 private:
  Batch assemble();

  BatchSizes sizes_;
  bool holds_calls_;
  std::unique_ptr<Prefetcher<Sample>> prefetcher_;
  std::future<Batch> ahead_;  // Last, so that it ends before what it uses.
};

}  // namespace octavo::data

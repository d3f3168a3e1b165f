#include "data/datasets/batches.h"

#include <algorithm>

#include "base/error.h"
#include "data/datasets/prefetcher.h"
#include "tensor/convert.h"

namespace octavo::data {

BatchReader::BatchReader(std::shared_ptr<const Dataset> dataset, BatchSizes sizes)
    : sizes_(sizes), holds_calls_(dataset->holds_calls()) {
  if (sizes.preferred < 1) fail_input("a batch cannot hold {} samples", sizes.preferred);
  sizes_.preferred = std::max(sizes.preferred, sizes.smallest);
  if (holds_calls_) sizes_ = {};
  const int64_t size = dataset->size();
  // A whole batch can be ready when it is asked for, with no thread idle until then.
  prefetcher_ = std::make_unique<Prefetcher<Sample>>(
      size, [dataset = std::move(dataset)](int64_t index) { return dataset->load(index); },
      Prefetcher<Sample>::Lead{sizes_.preferred});
}

BatchReader::~BatchReader() = default;

std::optional<Batch> BatchReader::next() {
  if (!ahead_.valid() && prefetcher_->exhausted()) return std::nullopt;
  Batch batch = ahead_.valid() ? ahead_.get() : assemble();
  // A lone sample needs no joining.
  if (sizes_.preferred > 1 && !prefetcher_->exhausted())
    ahead_ = std::async(std::launch::async, [this] { return assemble(); });
  return batch;
}

Batch BatchReader::assemble() {
  Batch batch{.first = prefetcher_->position(), .is_call = holds_calls_};
  std::map<std::string, std::vector<Tensor>> rows;
  for (; batch.count < sizes_.preferred && !prefetcher_->exhausted(); ++batch.count) {
    const Sample& sample = prefetcher_->front();
    const auto has_same_shape = [&](const auto& input) {
      return input.second[0].shape() == sample.inputs.at(input.first).shape();
    };
    if (sample.failure.empty() && !std::ranges::all_of(rows, has_same_shape)) break;
    for (const auto& [name, tensor] : sample.inputs) rows[name].resize(batch.count + 1, tensor);
    batch.samples.push_back(static_cast<const SampleInfo&>(sample));
    prefetcher_->pop();
  }
  for (auto& [name, tensors] : rows) {
    tensors.resize(std::max(batch.count, sizes_.smallest), Tensor(tensors.back()));
    batch.inputs[name] = tensors.size() == 1 ? tensors[0] : concatenate(tensors);
  }
  return batch;
}

}  // namespace octavo::data

#include "data/datasets/batches.h"

#include <atomic>

#include "base/parallel.h"
#include "fixtures.h"

namespace octavo::data {
namespace {

// Sample i holds i, widths[i] times. A width of 0 fails to load.
class CountingDataset final : public Dataset {
 public:
  explicit CountingDataset(std::vector<int64_t> widths) : widths_(std::move(widths)) {}

  int64_t size() const override { return std::ssize(widths_); }
  std::string name(int64_t index) const override { return fmt::format("sample {}", index); }
  Sample load(int64_t index) const override {
    ++loads;
    if (widths_[index] == 0) fail_input("{} is damaged", name(index));
    return {{name(index)}, {{"x", make_tensor({1, widths_[index]}, std::vector(widths_[index], index))}}};
  }

  mutable std::atomic<int64_t> loads = 0;

 private:
  std::vector<int64_t> widths_;
};

using Rows = std::vector<std::vector<int64_t>>;

Rows batches_of(std::vector<int64_t> widths, BatchSizes sizes) {
  BatchReader reader(std::make_shared<CountingDataset>(std::move(widths)), sizes);
  Rows rows;
  int64_t seen = 0;
  while (const std::optional<Batch> batch = reader.next()) {
    EXPECT_EQ(batch->first, seen);
    seen += batch->count;
    EXPECT_EQ(batch->samples.at(batch->count - 1).name, fmt::format("sample {}", seen - 1));
    rows.push_back(to_integers(batch->inputs.at("x")));
  }
  return rows;
}

TEST(Batches, KeepTheOrderAndFillUpToTheSmallestSize) {
  EXPECT_EQ(batches_of({1, 1, 1, 1}, {3, 1}), (Rows{{0, 1, 2}, {3}}));
  EXPECT_EQ(batches_of({1, 1, 1, 1, 1}, {3, 3}), (Rows{{0, 1, 2}, {3, 4, 4}}));
  EXPECT_EQ(batches_of({}, {3, 1}), Rows{});
  int64_t expected = 0;
  for (const auto& batch : batches_of(std::vector<int64_t>(2000, 1), {7, 1})) {
    for (const int64_t value : batch) ASSERT_EQ(value, expected++);
  }
  EXPECT_EQ(expected, 2000);
}

TEST(Batches, AnotherShapeEndsABatch) {
  EXPECT_EQ(batches_of({1, 1, 2, 1}, {4, 1}), (Rows{{0, 1}, {2, 2}, {3}}));
}

TEST(Batches, TheFirstErrorSurfacesInItsTurn) {
  BatchReader reader(std::make_shared<CountingDataset>(std::vector<int64_t>{1, 1, 0, 0}), {2, 1});
  EXPECT_EQ(reader.next()->count, 2);
  EXPECT_TRUE(refuses([&] { reader.next(); }, {"sample 2"}));
}

TEST(Batches, ReadingAheadIsBoundedAndMayBeAbandoned) {
  const auto data = std::make_shared<CountingDataset>(std::vector<int64_t>(10000, 1));
  EXPECT_EQ(BatchReader(data, {4, 1}).next()->count, 4);
  // The batch that was taken, the one that is joined ahead, and the samples for a third.
  EXPECT_LE(data->loads, 3 * 4 + thread_count());
}

}  // namespace
}  // namespace octavo::data

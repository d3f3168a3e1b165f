#include "finetune/samples.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/random.h"
#include "quantize/sample_split.h"
#include "tensor/shape.h"

namespace octavo::finetuning {
namespace {

enum Purpose : uint64_t { kDivision, kOrder, kVariation };

Random random_for(uint64_t seed, Purpose purpose, int64_t number) {
  const std::array<uint64_t, 2> key{purpose, static_cast<uint64_t>(number)};
  return Random(hash_bytes(std::as_bytes(std::span(key)), seed));
}

std::vector<int64_t> shuffled_indices(int64_t count, Random random) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  return order;
}

// Part of an axis, which may reach over either end into the mirror image.
struct Cut {
  int64_t first = 0, length = 0;
  bool reversed = false;

  /// The same part of a picture that is `factor` times as large.
  Cut times(double factor) const {
    return {std::llround(static_cast<double>(first) * factor),
            std::llround(static_cast<double>(length) * factor), reversed};
  }
  int64_t source(int64_t position, int64_t extent) const {
    const int64_t period = 2 * extent;
    const int64_t at = ((first + (reversed ? length - 1 - position : position)) % period + period) % period;
    return at < extent ? at : period - 1 - at;
  }
};

// An image that has no room for a crop is shifted by up to an eighth.
Cut choose_cut(int64_t extent, int64_t length, bool at_random, Random& random) {
  const int64_t room = extent - length, margin = std::max<int64_t>(length / 8 - std::abs(room) / 2, 0);
  return {at_random ? random.integer(std::min<int64_t>(room, 0) - margin, std::max<int64_t>(room, 0) + margin)
                    : room / 2,
          length};
}

Tensor cut_image(const Tensor& image, const Cut& rows, const Cut& columns) {
  const int64_t axis = row_axis(image), height = image.dim(axis), width = image.dim(axis + 1);
  Shape shape = image.shape(), sources(columns.length);
  shape[axis] = rows.length;
  shape[axis + 1] = columns.length;
  Tensor result(image.type(), shape);
  const size_t pixel = strides_of(shape)[axis + 1] * size_of(image.type());
  for (int64_t x = 0; x < columns.length; ++x) sources[x] = columns.source(x, width);
  std::byte* to = result.bytes().data();
  for (int64_t line = 0; line < element_count(std::span(shape).first(axis + 1)); ++line) {
    const int64_t row = line / rows.length * height + rows.source(line % rows.length, height);
    const std::byte* from = image.bytes().data() + row * width * pixel;
    for (const int64_t x : sources) to = std::copy_n(from + x * pixel, pixel, to);
  }
  return result;
}

class TrainingSeries final : public data::Dataset {
 public:
  TrainingSeries(Samples samples, Augmentation augmentation, uint64_t seed, int64_t first, int64_t end)
      : samples_(std::move(samples)),
        augmentation_(augmentation),
        seed_(seed),
        first_(first),
        end_(end),
        example_(samples_->load(0).inputs) {}

  int64_t size() const override { return end_ - first_; }
  std::string name(int64_t index) const override { return samples_->name(source_of(index)); }

  data::Sample load(int64_t index) const override {
    data::Sample sample = samples_->load(source_of(index));
    if (is_one_image(example_)) vary(sample.inputs, random_for(seed_, kVariation, first_ + index));
    for (const auto& [name, tensor] : sample.inputs) {
      if (tensor.shape() == example_.at(name).shape()) continue;
      fail_input("{}: is {}, but training takes one shape, and the first sample is {}", sample.name,
                 format_shape(tensor.shape()), format_shape(example_.at(name).shape()));
    }
    return sample;
  }

 private:
  int64_t source_of(int64_t index) const {
    const auto [pass, position] = std::div(first_ + index, samples_->size());
    const std::scoped_lock lock(mutex_);
    if (std::exchange(pass_, pass) != pass)
      order_ = shuffled_indices(samples_->size(), random_for(seed_, kOrder, pass));
    return order_[position];
  }

  void vary(NamedTensors& tensors, Random random) const {
    const auto& [input, example] = *example_.rbegin();
    const int64_t axis = row_axis(example), height = tensors.at(input).dim(axis),
                  width = tensors.at(input).dim(axis + 1);
    const Cut rows = choose_cut(height, example.dim(axis), augmentation_.crop, random);
    Cut columns = choose_cut(width, example.dim(axis + 1), augmentation_.crop, random);
    columns.reversed = augmentation_.flip && random.integer(0, 1) == 1;
    for (auto& [name, image] : tensors) {
      if (image.rank() != 4) continue;
      const Tensor& wanted = example_.at(name);
      const auto factor = [&](int64_t i) {
        return static_cast<double>(wanted.dim(row_axis(wanted) + i)) /
               static_cast<double>(example.dim(axis + i));
      };
      image = cut_image(image, rows.times(factor(0)), columns.times(factor(1)));
    }
  }

  Samples samples_;
  Augmentation augmentation_;
  uint64_t seed_;
  int64_t first_, end_;
  NamedTensors example_;
  mutable std::mutex mutex_;
  mutable int64_t pass_ = -1;
  mutable std::vector<int64_t> order_;
};

}  // namespace

SampleUses divide_samples(const Samples& samples, const Samples& validation, uint64_t seed) {
  if (samples->size() < quantization::kFewestToSplit)
    return {samples, samples, validation ? validation : samples};
  std::vector<int64_t> order = shuffled_indices(samples->size(), random_for(seed, kDivision, 0));
  const auto take = [&](int64_t count) {
    std::vector<int64_t> indices(order.end() - count, order.end());
    order.resize(order.size() - count);
    std::ranges::sort(indices);
    return data::subset(samples, std::move(indices));
  };
  const int64_t held_out = std::clamp<int64_t>(samples->size() / 12, 4, 1000);
  SampleUses uses{.selection = take(held_out)};
  uses.verdict = validation ? validation : take(held_out);
  uses.fitting = take(std::ssize(order));
  return uses;
}

int64_t row_axis(const Tensor& image) { return image.dim(1) > 4 && image.dim(3) <= 4 ? 1 : 2; }

bool is_one_image(const NamedTensors& inputs) {
  const Tensor& last = inputs.rbegin()->second;
  return inputs.size() - inputs.count(kTargetKey) == 1 && last.rank() == 4 && last.size() > 0;
}

Samples training_series(Samples samples, Augmentation augmentation, uint64_t seed, int64_t first,
                        int64_t end) {
  return std::make_shared<TrainingSeries>(std::move(samples), augmentation, seed, first, end);
}

}  // namespace octavo::finetuning

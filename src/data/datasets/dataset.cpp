#include "data/datasets/dataset.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/error.h"
#include "base/random.h"
#include "data/datasets/lent.h"
#include "data/datasets/listing.h"
#include "data/datasets/sources.h"
#include "data/labels/labels.h"

namespace octavo::data {
namespace {

using DatasetPointer = std::shared_ptr<const Dataset>;

class LabelledDataset final : public Dataset {
 public:
  LabelledDataset(DatasetPointer samples, Labels labels)
      : samples_(std::move(samples)), labels_(std::move(labels)) {}

  int64_t size() const override { return samples_->size(); }
  Sample load(int64_t index) const override { return samples_->load(index); }
  std::string name(int64_t index) const override { return samples_->name(index); }
  bool holds_calls() const override { return samples_->holds_calls(); }
  std::optional<int64_t> label(int64_t index) const override { return labels_.indices.at(index); }
  std::vector<std::string> class_names() const override { return labels_.class_names; }

 private:
  DatasetPointer samples_;
  Labels labels_;
};

class AnnotatedDataset final : public Dataset {
 public:
  AnnotatedDataset(DatasetPointer samples, const std::string& path, std::span<const std::string> names)
      : samples_(std::move(samples)) {
    if (kind_of_labels(path) == LabelKind::Targets) {
      targets_ = open_targets(path, names);
    } else {
      objects_ =
          std::filesystem::is_directory(path) ? read_yolo_labels(path, names) : read_coco_labels(path, names);
    }
  }

  int64_t size() const override { return samples_->size(); }
  Sample load(int64_t index) const override { return samples_->load(index); }
  std::string name(int64_t index) const override { return samples_->name(index); }
  bool holds_calls() const override { return samples_->holds_calls(); }
  std::optional<TargetFile> target(int64_t index) const override {
    return targets_ ? std::optional(targets_->load(index)) : std::nullopt;
  }
  const ImageObjects* objects(int64_t index) const override {
    return targets_ ? nullptr : &objects_.images.at(index);
  }
  std::vector<int64_t> categories() const override { return objects_.categories; }

 private:
  DatasetPointer samples_;
  std::unique_ptr<const Targets> targets_;
  ObjectLabels objects_;
};

class Subset final : public Dataset {
 public:
  Subset(DatasetPointer whole, std::vector<int64_t> indices)
      : whole_(std::move(whole)), indices_(std::move(indices)) {}

  int64_t size() const override { return std::ssize(indices_); }
  Sample load(int64_t index) const override { return whole_->load(indices_.at(index)); }
  std::string name(int64_t index) const override { return whole_->name(indices_.at(index)); }
  std::optional<int64_t> label(int64_t index) const override { return whole_->label(indices_.at(index)); }
  std::vector<std::string> class_names() const override { return whole_->class_names(); }
  std::optional<TargetFile> target(int64_t index) const override {
    return whole_->target(indices_.at(index));
  }
  const ImageObjects* objects(int64_t index) const override { return whole_->objects(indices_.at(index)); }
  std::vector<int64_t> categories() const override { return whole_->categories(); }
  bool is_random() const override { return whole_->is_random(); }
  bool holds_calls() const override { return whole_->holds_calls(); }

 private:
  DatasetPointer whole_;
  std::vector<int64_t> indices_;
};

DatasetPointer open_listed(const Listing& listing, const DataSpec& spec, std::span<const Port> inputs) {
  if (listing.kind == FileKind::Array && listing.columns == 1)
    return open_array_files(listing.files, inputs, spec.unbatched);
  return open_files(listing, spec, inputs);
}

DatasetPointer add_labels(DatasetPointer samples, const Listing& listing, const DataSpec& spec) {
  const std::string file = spec.labels.empty() && listing.lists_labels ? spec.path : spec.labels;
  if (file.empty() && listing.subfolders.empty()) return samples;
  std::vector<std::string> names(samples->size());
  for (int64_t i = 0; i < samples->size(); ++i) names[i] = samples->name(i);
  if (kind_of_labels(spec.labels) != LabelKind::Classes)
    return std::make_shared<AnnotatedDataset>(samples, spec.labels, names);
  if (!file.empty())
    return std::make_shared<LabelledDataset>(samples, read_labels(file, names, listing.ordered));

  for (std::string& name : names) {
    const size_t start = name.find_first_not_of('/', spec.path.size());
    name = name.substr(start, name.find('/', start) - start);
  }
  return std::make_shared<LabelledDataset>(samples, number_classes(names, listing.subfolders));
}

// Ascending, so that files are still read from front to back.
std::vector<int64_t> draw_indices(int64_t count, int64_t size, uint64_t seed) {
  std::vector<int64_t> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  Random(seed).shuffle(indices);
  indices.resize(count);
  indices.shrink_to_fit();
  std::ranges::sort(indices);
  return indices;
}

}  // namespace

DatasetPointer open_dataset(const DataSpec& spec, std::span<const Port> inputs) {
  if (inputs.empty()) fail_input("the model has no inputs to give samples to");
  if (spec.path.empty()) fail_input("no data was given; --data takes a folder, a file or 'random'");
  if (spec.samples < 0) fail_input("cannot draw {} samples", spec.samples);
  if (spec.path == "random") {
    if (!spec.labels.empty()) fail_input("{}: random samples have no labels", spec.labels);
    constexpr int64_t kMostRandomSamples = 1 << 20;
    if (spec.samples > kMostRandomSamples)
      fail_input("--samples may be up to {} for random data, not {}", kMostRandomSamples, spec.samples);
    return open_random(spec, inputs);
  }
  const bool lent = is_lent(spec.path);
  const Listing listing = lent ? Listing() : list_files(spec.path, inputs.size());
  DatasetPointer whole =
      add_labels(lent ? open_lent(spec, inputs) : open_listed(listing, spec, inputs), listing, spec);
  if (spec.samples == 0 || spec.samples >= whole->size()) return whole;
  return subset(whole, draw_indices(spec.samples, whole->size(), spec.seed));
}

DatasetPointer subset(DatasetPointer dataset, std::vector<int64_t> indices) {
  for (const int64_t index : indices) {
    if (index < 0 || index >= dataset->size())
      fail_internal("there is no sample {} among {}", index, dataset->size());
  }
  return std::make_shared<Subset>(std::move(dataset), std::move(indices));
}

DatasetPointer spread_subset(DatasetPointer dataset, int64_t most) {
  const int64_t count = std::min(dataset->size(), most);
  std::vector<int64_t> indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = i * dataset->size() / count;
  return subset(std::move(dataset), std::move(indices));
}

}  // namespace octavo::data

#include "quantize/data_survey.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "tasks/classes.h"
#include "tasks/output_origin.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::quantization {
namespace {

bool has_image_depth(int64_t channels) { return channels == 1 || channels == 3; }

// The typical size of what the model's first layer gives. Trained layers keep it near 1 for the input that
// they expect.
double level_after_first_layer(const Placement& placement, const calibrate::Statistics& statistics) {
  const size_t input_site = placement.products.at(0).site;
  const auto next = std::ranges::find_if(placement.products,
                                         [&](const Product& product) { return product.site != input_site; });
  if (next == placement.products.end()) return 0;
  const auto found = statistics.tensors.find(placement.sites[next->site].tensor);
  if (found == statistics.tensors.end()) return 0;
  double level = 0;
  for (const auto& channel : found->second.channels) level += std::max(channel.max, -channel.min);
  return level / static_cast<double>(found->second.channels.size());
}

}  // namespace

double DataSurvey::Input::deviation() const {
  return std::sqrt(std::max(squares / count - mean() * mean(), 0.0));
}

void DataSurvey::add_input(const std::string& name, const Tensor& samples) {
  if (!is_float(samples.type()) || samples.size() == 0) return;
  Input& input = inputs_[name];
  input.is_image =
      samples.rank() == 4 && (has_image_depth(samples.dim(1)) || has_image_depth(samples.dim(3)));
  const Tensor wide = cast(samples, DType::Float32);
  const size_t plane = samples.rank() == 4 ? samples.dim(2) * samples.dim(3) : samples.size();
  for (auto rest = wide.values<float>(); !rest.empty(); rest = rest.subspan(plane)) {
    const auto [low, high] = std::ranges::minmax(rest.first(plane));
    input.min = std::min(input.min, low);
    input.max = std::max(input.max, high);
    input.contrast = std::max(input.contrast, high - low);
    for (const double value : rest.first(plane)) {
      input.sum += value;
      input.squares += value * value;
    }
  }
  input.count += static_cast<double>(samples.size());
}

void DataSurvey::add(const data::Batch& batch, const NamedTensors& outputs) {
  constexpr int64_t kMostHashed = 4096;
  samples_ += batch.count;
  for (const auto& [name, tensor] : batch.inputs)
    add_input(name, tasks::part_of(tensor, batch, 0, batch.count));

  const Tensor& first = batch.inputs.begin()->second;
  for (int64_t i = 0; i < batch.count; ++i) {
    const data::SampleInfo& sample = batch.samples[i];
    if (sample.source_height > 0 && first.rank() == 4) {
      const int64_t height = first.dim(has_image_depth(first.dim(1)) ? 2 : 1),
                    width = first.dim(has_image_depth(first.dim(1)) ? 3 : 2);
      // By area, so that letterboxing does not count: enlarged more than 2.5 times each way.
      if (sample.source_height * sample.source_width * 25 < height * width * 4 && small_images_++ == 0) {
        small_example_ = fmt::format("{}x{} for an input of {}x{}", sample.source_width, sample.source_height,
                                     width, height);
      }
    }
    if (hashed_ == kMostHashed) continue;
    uint64_t hash = 0;
    for (const auto& [name, tensor] : batch.inputs)
      hash = hash_bytes(tasks::part_of(tensor, batch, i, 1).bytes(), hash);
    hashes_.insert(hash);
    ++hashed_;
  }

  for (const auto& [name, tensor] : outputs) {
    if (is_float(tensor.type()) &&
        !std::ranges::all_of(to_floats(tensor), [](float value) { return std::isfinite(value); }))
      not_finite_ = name;
  }
  const Tensor& output = outputs.begin()->second;
  classes_ = outputs.size() == 1 ? tasks::class_count(output) : 0;
  if (classes_ == 0 || output.dim(0) != tasks::rows_of(batch)) return;
  for (int64_t i = 0; i < batch.count; ++i)
    ++predictions_[tasks::top_classes(to_floats(output.slice(i, i + 1)), 1)[0]];
}

std::optional<std::string> DataSurvey::warning_about_values(const std::string& name, const Input& input,
                                                            double next_level) {
  if (!input.is_image) return std::nullopt;
  const std::string range =
      fmt::format("input '{}' has values from {:.3g} to {:.3g}", name, input.min, input.max);
  if (input.max > 50 && input.deviation() > 10 && next_level > 150) {
    return range +
           ", which look unscaled: the model's first layer turns them into far larger values than trained "
           "layers give. "
           "It probably expects normalised input; add scale=1/255, mean and std to --preprocess, or apply "
           "them to the arrays";
  }
  if (input.contrast < 0.05f) {
    return range +
           ", and next to no contrast: the images are blank, or were scaled by 1/255 twice. Arrays are taken "
           "as already preprocessed";
  }
  // Pixels normalised by the usual mean and deviation stay within 3 of zero; done again, they reach 9 to 12.
  if (input.min < -7 && input.min > -16 && input.max < 16 && input.deviation() > 3) {
    return range + ", which look normalised twice. Subtract the mean and divide by the deviation once only";
  }
  return std::nullopt;
}

std::vector<std::string> DataSurvey::warnings(const Graph& model, const Placement& placement,
                                              const calibrate::Statistics& statistics) const {
  constexpr uint64_t kFewSamples = 32;
  std::vector<std::string> found;
  if (2 * small_images_ > samples_) {
    found.push_back(
        fmt::format("{} of {} images are far smaller than the model's input (one is {}). Enlarged thumbnails "
                    "lack the detail of real "
                    "images, so the ranges will be wrong for those; calibrate on images like the ones that "
                    "the model will see",
                    small_images_, samples_, small_example_));
  }
  for (const auto& [name, input] : inputs_) {
    if (auto warning = warning_about_values(name, input, level_after_first_layer(placement, statistics)))
      found.push_back(std::move(*warning));
  }
  if (!not_finite_.empty()) {
    found.push_back(
        fmt::format("the float model itself gives NaN or infinity in output '{}', which no figure of error "
                    "can describe; if that is expected, cut the graph before it with --outputs",
                    not_finite_));
  }
  if (statistics.samples < kFewSamples) {
    found.push_back(
        fmt::format("only {} samples were fitted on, which is too few to see the ranges that real data "
                    "reaches; give 128 or more",
                    statistics.samples));
  }
  if (const int64_t repeats = hashed_ - std::ssize(hashes_); 10 * repeats > hashed_) {
    found.push_back(
        fmt::format("{} of {} samples are duplicates of others. They add nothing, and they flatter the "
                    "verdict; give distinct samples",
                    repeats, hashed_));
  }
  // An embedding's largest element is no class, and is often the same one.
  if (predictions_.empty() ||
      tasks::origin_of(model, placement.judged_in_head.at(0)) == tasks::OutputOrigin::Features)
    return found;
  for (const auto& [label, count] : predictions_) {
    if (classes_ > 2 && samples_ >= 16 && 10 * count >= 9 * samples_) {
      found.push_back(
          fmt::format("the float model puts {} of {} samples in one class, {}. Either they are all of one "
                      "class, and other classes may "
                      "suffer, or the preprocessing is wrong",
                      count, samples_, label));
    }
  }
  return found;
}

std::optional<std::string> DataSurvey::overlap_with(const DataSurvey& validation) const {
  const int64_t distinct = std::ssize(validation.hashes_),
                shared = std::ranges::count_if(validation.hashes_,
                                               [&](uint64_t hash) { return hashes_.contains(hash); });
  if (10 * shared <= distinct) return std::nullopt;
  return fmt::format(
      "{} of the {} samples of --val are in --data too and were fitted on, so the verdict flatters the "
      "result. "
      "Give other samples",
      shared, distinct);
}

std::optional<std::string> DataSurvey::warning_about(const DataSurvey& validation) const {
  for (const auto& [name, own] : inputs_) {
    const auto other = validation.inputs_.find(name);
    if (other == validation.inputs_.end()) continue;
    const auto [narrow, wide] = std::minmax({own.deviation(), other->second.deviation()});
    if (std::fabs(own.mean() - other->second.mean()) <= 0.75 * wide && wide <= 2 * narrow) continue;
    return fmt::format(
        "--val is distributed unlike --data: input '{}' has mean {:.3g} and deviation {:.3g} there, against "
        "{:.3g} and {:.3g}. "
        "Calibrate on samples like those that the model will see, prepared in the same way",
        name, other->second.mean(), other->second.deviation(), own.mean(), own.deviation());
  }
  return std::nullopt;
}

}  // namespace octavo::quantization

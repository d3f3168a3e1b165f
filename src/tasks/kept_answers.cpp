#include "tasks/kept_answers.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/name_map.h"
#include "base/text.h"
#include "tasks/batching.h"
#include "tasks/classes.h"
#include "tasks/cosine.h"
#include "tasks/kept_choices.h"
#include "tasks/kept_detections.h"
#include "tasks/output_origin.h"
#include "tasks/overlay.h"
#include "tensor/dtype.h"

namespace octavo::tasks {
namespace {

// DETR keeps about 93% of its detections where it loses no mAP, and about 74% where it loses four points.
constexpr double kGoodPercent = 90;
constexpr double kGoodCosine = 0.99;

KeptAnswers answers_of(const std::string& output, const char* measure, const Estimate& estimate,
                       double good) {
  return {output, measure, estimate.value, estimate.low, estimate.high, good};
}

bool takes_tokens(const Graph& model) {
  return std::ranges::none_of(model.inputs,
                              [](const Port& port) { return is_float(port.type) || is_8_bit(port.type); });
}

// The tokens as one row of pixels, so that the commonest tag counts as background.
SampleOutput as_row_of_pixels(const SampleOutput& output) {
  const Shape shape{1, 1, output.expected.dim(1), output.expected.dim(2)};
  return {output.name, output.actual.reshaped(shape), output.expected.reshaped(shape), true};
}

}  // namespace

KeptAnswersMeter::KeptAnswersMeter(const Graph& reference, std::vector<std::string> outputs,
                                   std::vector<std::string> judged, std::vector<Metric> metrics,
                                   const data::Dataset& dataset)
    : reference_(reference),
      notes_(reference.info.metadata),
      padding_(reference),
      real_outputs_(std::move(outputs)),
      judged_(std::move(judged)),
      metrics_(std::move(metrics)),
      dataset_(dataset) {}

KeptAnswersMeter::Meaning KeptAnswersMeter::meaning_of(const SampleOutput& output) const {
  constexpr int64_t kLeastEmbedding = 16, kMostMaskClasses = 255;
  const Tensor& truth = output.expected;
  if (!is_float(truth.type()) || truth.rank() < 2 || truth.size() < 2) return Meaning::Other;
  const auto is_asked = [&](std::string_view name) {
    return std::ranges::any_of(metrics_, [&](const Metric& metric) {
      return metric.name == name && (metric.output.empty() ? real_outputs_[0] : metric.output) == output.name;
    });
  };
  if (is_asked("cosine")) return Meaning::Embedding;
  if (is_asked("psnr") || truth.dim(0) != 1) return Meaning::Other;
  if (is_asked("miou") && is_pixel_map(truth)) return Meaning::Mask;

  const OutputOrigin origin = origin_of(reference_, output.name);
  if (class_count(truth) > 0) {
    if (origin != OutputOrigin::Features || is_asked("top1") || (dataset_.label(0) && judged_.size() == 1))
      return Meaning::Classes;
    return truth.size() >= kLeastEmbedding ? Meaning::Embedding : Meaning::Other;
  }
  if (origin == OutputOrigin::Features)
    return truth.rank() == 3 && truth.dim(2) >= kLeastEmbedding ? Meaning::Embedding : Meaning::Other;
  // A projection of each token, as for retrieval, ends as a tagger does, so only the name tells them apart.
  if (truth.rank() == 3 && truth.dim(2) > 1 && takes_tokens(reference_) &&
      (origin == OutputOrigin::Probabilities || matches_glob(to_lower(output.name), "*logits*")))
    return Meaning::Tags;
  // Several maps are more likely a detector's raw heads, and three planes a picture.
  if (truth.rank() != 4 || judged_.size() > 2) return Meaning::Other;
  const int64_t planes = truth.dim(output.channels_last ? 3 : 1);
  if (planes == 1) return is_binary_mask(truth) ? Meaning::Mask : Meaning::Other;
  const bool are_classes =
      origin == OutputOrigin::Probabilities || (planes != 3 && planes <= kMostMaskClasses);
  return are_classes ? Meaning::Mask : Meaning::Other;
}

void KeptAnswersMeter::add_detections(const ScoredSample& sample) try {
  if (!layout_) layout_ = DetectionLayout::find(sample);
  may_detect_ = layout_.has_value();
  if (!layout_) return;
  const DetectionFilter shown{.min_candidate_score = kShownScore, .min_oriented_score = kShownScore};
  count_kept_detections(layout_->read(sample, &SampleOutput::actual, shown),
                        layout_->read(sample, &SampleOutput::expected, shown), detections_);
} catch (const Error& error) {
  // The outputs only looked like a detector's, and nobody asked for boxes.
  if (error.kind() != Error::Kind::BadInput) throw;
  may_detect_ = false;
  layout_.reset();
}

void KeptAnswersMeter::add(const data::Batch& batch, const NamedTensors& actual,
                           const NamedTensors& expected) {
  for (int64_t i = 0; i < batch.count; ++i) {
    if (may_detect_) {
      ScoredSample sample = sample_of(dataset_, batch, i);
      sample.notes = &notes_;
      for (const std::string& name : real_outputs_)
        sample.outputs.push_back(
            {name, part_of(actual.at(name), batch, i, 1), part_of(expected.at(name), batch, i, 1)});
      add_detections(sample);
    }
    for (const std::string& name : judged_) {
      SampleOutput output{name, padding_.unpadded_part(name, actual, batch, i),
                          padding_.unpadded_part(name, expected, batch, i)};
      output.channels_last = has_channels_last(output.expected, batch);
      const auto [entry, is_new] = outputs_.try_emplace(name);
      auto& [meaning, meter, choices] = entry->second;
      if (is_new && !layout_) meaning = meaning_of(output);
      if (output.actual.shape() != output.expected.shape() || output.actual.size() == 0) continue;
      if (meaning == Meaning::Classes) ++choices[count_kept_class(output, meter)];
      if (meaning == Meaning::Tags) count_kept_pixels(as_row_of_pixels(output), meter);
      if (meaning == Meaning::Mask && is_pixel_map(output.actual)) count_kept_pixels(output, meter);
      if (meaning == Meaning::Embedding) meter.add(1 - cosine_of(output.actual, output.expected), 1);
    }
  }
}

std::optional<KeptAnswers> KeptAnswersMeter::result_of(const std::string& name,
                                                       const Evaluation& evaluation) const {
  const auto& [meaning, meter, choices] = outputs_.at(name);
  // A choice that is nearly always the same is kept whatever happens, and the row may be no scores at all.
  const double samples = meter.whole();
  const bool is_foregone =
      std::ranges::any_of(choices, [&](const auto& choice) { return choice.second >= 0.9 * samples; });
  if (meter.whole() > 0 && meaning == Meaning::Embedding) {
    const Estimate gap = meter.ratio();
    return answers_of(name, "cosine", {1 - gap.value, std::max(1 - gap.high, -1.0), 1 - gap.low},
                      kGoodCosine);
  }
  if (meter.whole() > 0 && !is_foregone)
    return answers_of(name, meaning == Meaning::Mask ? "mask_kept" : "classes_kept", meter.percent(),
                      kGoodPercent);
  const OutputScores& scores = evaluation.outputs.at(name);
  if (!scores.sqnr_db) return std::nullopt;
  const double sqnr = *scores.sqnr_db;
  const double reach = errors_in_interval(evaluation.samples) * scores.sqnr_error_db.value_or(0);
  return answers_of(name, "sqnr_db", {sqnr, sqnr - reach, sqnr + reach}, kGoodSqnrDb);
}

std::vector<KeptAnswers> KeptAnswersMeter::result(const Evaluation& evaluation) const {
  std::vector<KeptAnswers> answers;
  std::vector<std::string> others = judged_;
  if (layout_ && detections_.whole() > 0) {
    answers.push_back(answers_of(real_outputs_[layout_->outputs[0]], "detections_kept", detections_.percent(),
                                 kGoodPercent));
    // The detections speak for the tensors that they were made from.
    NameSet sources;
    for (const size_t position : layout_->outputs) sources.insert(real_outputs_[position]);
    for (const Node& node : std::views::reverse(reference_.nodes)) {
      if (std::ranges::any_of(node.outputs,
                              [&](const std::string& output) { return sources.contains(output); }))
        node.for_each_read([&](const std::string& tensor) { sources.insert(tensor); });
    }
    std::erase_if(others, [&](const std::string& name) {
      const size_t position = std::ranges::find(real_outputs_, name) - real_outputs_.begin();
      return position == real_outputs_.size() ? sources.contains(name)
                                              : std::ranges::count(layout_->outputs, position) > 0;
    });
  }
  for (const std::string& name : others) {
    if (auto kept = outputs_.contains(name) ? result_of(name, evaluation) : std::nullopt)
      answers.push_back(std::move(*kept));
  }
  return answers;
}

}  // namespace octavo::tasks

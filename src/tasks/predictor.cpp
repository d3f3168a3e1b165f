#include "tasks/predictor.h"

#include <algorithm>
#include <deque>
#include <future>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "tasks/batch_axis.h"
#include "tasks/batching.h"

namespace octavo::tasks {
namespace {

// An engine was tuned at its opt shape, so a job takes no smaller batch unless it is asked to.
data::BatchSizes picture_batch_sizes(const engine::Engine& engine, const data::PictureFeed& feed,
                                     int64_t requested) {
  data::BatchSizes sizes = batch_sizes(engine, feed.sample_bytes(), requested);
  if (const auto& range = engine.options().range; range && requested == 0) {
    const Shape& usual = range->opt.at(engine.graph().inputs[0].name);
    if (!usual.empty()) sizes.preferred = std::max(sizes.preferred, usual[0]);
  }
  sizes.preferred = std::max(sizes.preferred, sizes.smallest);
  return feed.holds_calls() ? data::BatchSizes() : sizes;
}

}  // namespace

/// One call of run().
class Predictor::Pass {
 public:
  Pass(Predictor& predictor, const data::PictureSource& pictures, const Consumer& consume)
      : predictor_(predictor),
        pictures_(pictures),
        consume_(consume),
        dataset_(predictor.feed_.open(pictures)),
        progress_("Running", pictures.size) {}

  // The lanes of a pass that throws end with it.
  void run() {
    predictor_.stager_ ? run_on_device(*predictor_.stager_) : run_on_host();
    const std::scoped_lock lock(predictor_.mutex_);
    predictor_.idle_lanes_.splice(predictor_.idle_lanes_.begin(), lanes_);
  }

 private:
  using Deliveries = std::vector<std::function<void()>>;

  struct Computed {
    data::SampleInfo info;
    ScoredSample sample;
    std::optional<KeptRows> kept;
  };

  void run_on_host() {
    data::BatchReader batches(dataset_, predictor_.sizes_);
    Lane& lane = add_lane();
    while (std::optional<data::Batch> batch = batches.next()) {
      start(lane, std::move(*batch));
      finish(lane);
    }
  }

  void run_on_device(Stager& stager) {
    // Beyond a batch, enough that no thread is idle while this one waits for a core.
    const int64_t lead = std::min(predictor_.sizes_.preferred, pictures_.size) + 4 * thread_count();
    PictureQueue queue(pictures_.size,
                       [&](int64_t index) { return stager.stage(pictures_.at(index), index); },
                       {lead, kMostStagedBytes, [](const StagedPicture& one) { return one.block.size; }});
    Lane *running = nullptr, *idle = nullptr;
    for (Shape earlier; !queue.exhausted(); std::swap(running, idle)) {
      if (!idle) idle = &add_lane();
      start(*idle, idle->gatherer().next(queue, predictor_.sizes_, earlier));
      if (const NamedTensors& inputs = idle->batch().inputs; !inputs.empty())
        earlier = inputs.at(predictor_.feed_.port().name).shape();
      if (running) finish(*running);
    }
    if (running) finish(*running);
  }

  Lane& add_lane() {
    if (const std::scoped_lock lock(predictor_.mutex_); !predictor_.idle_lanes_.empty()) {
      lanes_.splice(lanes_.end(), predictor_.idle_lanes_, predictor_.idle_lanes_.begin());
      return lanes_.back();
    }
    return lanes_.emplace_back(predictor_.engine_, predictor_.stager_ ? &*predictor_.stager_ : nullptr);
  }

  const AnswerReader* known_reader() const {
    const std::scoped_lock lock(predictor_.mutex_);
    return predictor_.reader_ ? &*predictor_.reader_ : nullptr;
  }

  void start(Lane& lane, data::Batch batch) {
    lane.runs_alone = runs_alone_;
    lane.start(std::move(batch), known_reader());
  }

  void finish(Lane& lane) {
    std::vector<Computed> computed = collect(lane);
    runs_alone_ |= lane.runs_alone;
    const size_t most_pending = pending_limit(computed);
    // The last batch has nothing to overlap with, and a lone picture should not wait for a thread to start.
    const bool is_last = lane.batch().first + lane.batch().count == pictures_.size;
    pending_.push_back(std::async(is_last ? std::launch::deferred : std::launch::async,
                                  [this, computed = std::move(computed)] { return answer(computed); }));
    lane.forget_batch();
    while (!pending_.empty() && (is_last || pending_.size() > most_pending || is_ready(pending_.front())))
      deliver();
  }

  static bool is_ready(const std::future<Deliveries>& future) {
    return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  // A batch for each thread, as far as their outputs fit in a budget.
  static size_t pending_limit(std::span<const Computed> computed) {
    constexpr size_t kBudget = size_t{256} << 20;
    size_t bytes = 1;
    for (const Computed& one : computed) {
      for (const SampleOutput& output : one.sample.outputs) bytes += output.actual.byte_size();
      if (one.kept) bytes += one.kept->rows.byte_size() + one.kept->prototypes.byte_size();
    }
    return std::clamp<size_t>(kBudget / bytes, 1, thread_count());
  }

  std::vector<Computed> collect(Lane& lane) {
    std::vector<PictureResult> results = lane.finish(known_reader(), predictor_.sizes_.smallest);
    const data::Batch& batch = lane.batch();
    std::vector<Computed> computed;
    for (int64_t i = 0; i < batch.count; ++i) {
      const data::SampleInfo& info = batch.samples[i];
      computed.push_back(
          {info,
           {*dataset_, batch.first + i, info.frame.value_or(data::Frame()), {}, &predictor_.notes_},
           std::move(results[i].kept)});
      if (!info.failure.empty() || computed.back().kept) continue;
      ScoredSample& sample = computed.back().sample;
      for (const Port& port : predictor_.engine_->graph().outputs) {
        const Tensor& output = results[i].outputs.at(port.name);
        sample.outputs.push_back({port.name, output, {}, has_channels_last(output, batch)});
      }
      const std::scoped_lock lock(predictor_.mutex_);
      if (!predictor_.reader_) predictor_.reader_.emplace(sample, predictor_.options_);
    }
    return computed;
  }

  Deliveries answer(std::span<const Computed> computed) const {
    Deliveries deliveries;
    for (const Computed& one : computed) {
      const data::SampleInfo& info = one.info;
      Prediction answer{.error = info.failure, .height = info.source_height, .width = info.source_width};
      if (std::holds_alternative<std::string>(pictures_.at(one.sample.index))) answer.file = info.name;
      const auto read = [&] {
        const AnswerReader& reader = predictor_.reader();
        one.kept ? reader.read(*one.kept, one.sample.frame, answer) : reader.read(one.sample, answer);
      };
      if (answer.error.empty()) answer.error = refusal_of([&] { with_context(info.name, read); });
      deliveries.push_back(consume_(one.sample.index, std::move(answer)));
    }
    return deliveries;
  }

  void deliver() {
    const Deliveries deliveries = pending_.front().get();
    pending_.pop_front();
    for (const auto& delivery : deliveries) delivery();
    progress_.advance(std::ssize(deliveries));
  }

  Predictor& predictor_;
  const data::PictureSource& pictures_;
  const Consumer& consume_;
  const std::shared_ptr<const data::Dataset> dataset_;
  Progress progress_;
  std::list<Lane> lanes_;
  bool runs_alone_ = false;
  std::deque<std::future<Deliveries>> pending_;  // Last, so that they end before what they use.
};

Predictor::Predictor(std::shared_ptr<engine::Engine> engine, std::span<const Port> inputs,
                     std::optional<data::Preprocess> preprocess, PredictOptions options)
    : engine_(std::move(engine)),
      options_(std::move(options)),
      notes_(engine_->graph().info.metadata),
      feed_(inputs, std::move(preprocess), !unbatched_inputs(engine_->graph(), options_.batch).empty()),
      sizes_(picture_batch_sizes(*engine_, feed_, options_.batch)) {
  DetectionFilter::of(options_.thresholds);  // Refuses bad values before any work.
  const runtime::Backend& backend = engine_->device()->backend();
  if (const auto* device = dynamic_cast<const runtime::PictureDevice*>(&backend))
    stager_.emplace(feed_, backend, *device);
}

void Predictor::run(const data::PictureSource& pictures, const Consumer& consume) {
  Pass(*this, pictures, consume).run();
}

}  // namespace octavo::tasks

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/conv/bands.h"
#include "backends/cpu/conv/fetch_plan.h"
#include "backends/cpu/conv/packed_weights.h"
#include "backends/cpu/conv/runs.h"
#include "backends/cpu/conv/work_split.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/platform/caches.h"
#include "backends/cpu/platform/itinerary.h"
#include "backends/cpu/platform/worker_notes.h"
#include "base/error.h"
#include "base/parallel.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

bool has_small_results(const Epilogue& epilogue) {
  const float scale = std::max(std::abs(epilogue.outputs[0].scale), 1.0f);
  const auto under = [=](float limit) {
    return [=](float value) { return std::abs(value) * scale < limit; };
  };
  return std::ranges::all_of(epilogue.multiplier, under(0x1p-2f)) &&
         std::ranges::all_of(epilogue.bias, under(0x1p28f)) && under(0x1p20f)(epilogue.operand_scale);
}

class DirectConvKernel final : public Kernel, WeightReader {
 public:
  DirectConvKernel(const Setting& setting, const ConvLayer& layer, const Multiplier& multiplier)
      : routines_(setting.routines),
        input_(layer.input),
        form_(layer.geometry, setting.program[input_], multiplier),
        bands_(form_, setting.program[input_], routines_, !layer.epilogue.row_class.empty()),
        weights_(form_, layer.weights, setting.cache),
        epilogue_(setting.program, layer.epilogue, setting.cache),
        workers_(thread_count()),
        split_(split_work(workload(), workers_)),
        band_lines_(ceil_div(bands_.line_count(), split_.bands)) {
    const bool is_small = has_small_results(layer.epilogue);
    for (size_t i = 0; i < form_.panels.size(); ++i)
      products_.emplace_back(outline_product(i)).has_small_results = is_small;
  }

  size_t workspace_bytes() const override { return Staged::bytes(workers_) + workers_ * worker_bytes(); }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const WeightReader* next_layer = announce(*this);
    const size_t bytes = worker_bytes();
    const Staged staged(launch.workspace, workers_);
    const auto run_task = [&](int64_t task, int worker) {
      const int64_t lines = bands_.line_count(), band = task % split_.bands, slice = task / split_.bands;
      std::span<const int8_t> later_weights;
      if (task + 1 == share_start(task_count(), workers_, worker + 1)) {
        if (next_layer) later_weights = next_layer->first_weights(worker);
      } else if (task + 1 < task_count()) {
        later_weights = task_weights(task + 1);
      }
      std::byte* scratch = launch.workspace + Staged::bytes(workers_) + worker * bytes;
      const bool is_new = !staged.holds(worker, band);
      const auto stage = [&] {
        return bands_.stage(launch.address<uint8_t>(input_), lines * band / split_.bands,
                            lines * (band + 1) / split_.bands, scratch + place_bytes());
      };
      const Task work{epilogue,
                      first_strip(slice),
                      first_strip(slice + 1),
                      later_weights,
                      staged.get(worker, band, stage),
                      is_new,
                      reinterpret_cast<int64_t*>(scratch),
                      reinterpret_cast<int32_t*>(scratch + bands_.most_rows(band_lines_) * sizeof(int64_t))};
      if (is_new && work.band.stops && phase_count() == 1) place_rows(work, 0, 0, work.band.row_count);
      if (form_.multiplier.begin) form_.multiplier.begin();
      for (size_t strip = work.first_strip; strip < work.end_strip; ++strip) run_strip(work, strip);
      if (form_.multiplier.end) form_.multiplier.end();
    };
    parallel_for(task_count(), run_task, workers_);
  }

 private:
  using Staged = WorkerNotes<Band>;
  static constexpr int64_t kMostBlockRows = 64;

  struct Task {
    const EpilogueArgs& epilogue;
    size_t first_strip, end_strip;
    // What this worker will probably need after the last strip.
    std::span<const int8_t> later_weights;
    const Band& band;
    // False if the worker's last task had this band too, and so has fetched the first weights.
    bool is_new;
    // For each row of the band, as in Block.
    int64_t* rows;
    int32_t* borders;
  };

  Workload workload() const {
    // Neighbouring bands of windows both stage the lines between them, so each should have several.
    const int64_t least_lines = form_.height.reach > 1 ? 8 : 0;
    return {.lines = bands_.line_count(),
            .line_rows = bands_.line_rows(),
            .strips = std::ssize(form_.strips),
            .row_bytes = form_.staged_pixel_bytes() * form_.height.step * form_.width.step,
            .weight_bytes = static_cast<int64_t>(weights_.size()),
            .stages = !form_.geometry.is_matrix_product() || form_.converts_input(),
            .most_rows = std::max<int64_t>(512, least_lines * bands_.line_rows()),
            .keeps_band = true};
  }
  int64_t task_count() const { return split_.bands * split_.slices; }
  size_t first_strip(int64_t slice) const { return form_.strips.size() * slice / split_.slices; }
  std::span<const int8_t> task_weights(int64_t task) const {
    return weights_.bytes(form_.strips[first_strip(task / split_.bands)]);
  }
  std::span<const int8_t> first_weights(int worker) const override {
    const int64_t task = share_start(task_count(), workers_, worker);
    return task < task_count() ? task_weights(task) : std::span<const int8_t>();
  }
  int64_t phase_count() const { return form_.height.phase_count() * form_.width.phase_count(); }
  size_t place_bytes() const {
    return round_up(bands_.most_rows(band_lines_) * (sizeof(int64_t) + sizeof(int32_t)), kBufferAlignment);
  }
  size_t worker_bytes() const { return place_bytes() + bands_.scratch_bytes(band_lines_); }

  // All of a panel's product that does not depend on the pixels.
  Product outline_product(size_t index) {
    const Panel& panel = form_.panels[index];
    const auto& steps = form_.footprints[panel.footprint].steps;
    const Panel* previous = index > 0 ? &form_.panels[index - 1] : nullptr;
    const bool same =
        previous && previous->footprint == panel.footprint && previous->first_input == panel.first_input;
    if (!same) {
      std::vector<int32_t>& table = tables_.emplace_back();
      for (const Footprint::Step& step : steps) {
        const int64_t offset = panel.first_input * form_.staged_size + bands_.offset(step);
        if (offset > INT32_MAX) fail_input("a convolution's window spans more than 2 GiB of its input");
        table.push_back(static_cast<int32_t>(offset));
      }
    }
    const int32_t* offsets = same ? products_.back().offsets : tables_.back().data();
    const PackedWeights::PanelData data = weights_.panel(index);
    std::vector<int32_t>& extra_offsets = tables_.emplace_back();
    for (const int32_t step : data.extra_steps) extra_offsets.push_back(offsets[step]);
    return {.pixel_step = form_.staged_pixel_bytes(),
            .offsets = offsets,
            .steps = std::ssize(steps),
            .vectors = panel.vectors,
            .weights = data.weights,
            .initial = data.initial,
            .chunk_bytes = weight_chunk_bytes(),
            .run_lengths = data.run_lengths.data(),
            .run_count = std::ssize(data.run_lengths),
            .extra_offsets = extra_offsets.data(),
            .extra_steps = std::ssize(extra_offsets),
            .first_channel = panel.first_column,
            .channel_count = panel.columns};
  }

  void place_rows(const Task& task, int64_t phase, int64_t first, int64_t count) const {
    const int64_t height = form_.geometry.height.output, width = form_.geometry.width.output;
    const int64_t y_phases = form_.height.phase_count(), x_phases = form_.width.phase_count();
    const int64_t y_phase = phase / x_phases, x_phase = phase % x_phases;
    for (int64_t r = first; r < first + count; ++r) {
      const Band::Stop stop = task.band.stops[r];
      const int64_t y = stop.y * y_phases + y_phase, x = stop.x * x_phases + x_phase;
      const bool exists = stop.image >= 0 && y < height && x < width;
      task.rows[r] = exists ? (stop.image * height + y) * width + x : -1;
      task.borders[r] = exists ? border_class(task.epilogue, y, x) : 0;
    }
  }

  // They were last used a whole network ago, and the first tile would wait for them.
  static void fetch_constants(const EpilogueArgs& epilogue, const Strip& strip) {
    for (int64_t column = strip.first_column; column < strip.end_column + kChannelGroup; column += 16) {
      __builtin_prefetch(epilogue.multiplier + column);
      __builtin_prefetch(epilogue.bias + column);
    }
  }

  void run_strip(const Task& task, size_t index) const {
    alignas(64) std::array<int32_t, kMostBlockRows * kSumPitch> sums;
    const Strip& strip = form_.strips[index];
    const Multiplier& multiplier = form_.multiplier;
    fetch_constants(task.epilogue, strip);
    const bool in_registers = !task.band.stops && multiplier.can_finish &&
                              multiplier.can_finish(task.epilogue, products_[strip.first_panel]);
    const bool needs_sums = !in_registers || std::ssize(weights_.bytes(strip)) > kLeastChunkBytes;
    const int64_t block_rows = multiplier.block_rows * (needs_sums ? 1 : 4);
    const FetchPlan fetches{
        task.band,
        strip,
        block_rows,
        task.is_new && index == task.first_strip,
        weights_.bytes(strip),
        index + 1 < task.end_strip ? weights_.bytes(form_.strips[index + 1]) : task.later_weights};

    for (int64_t first = 0, count = 0; first < task.band.row_count; first += count) {
      count = task.band.row_count - first;
      if (count > (needs_sums ? kMostBlockRows : block_rows + multiplier.block_rows)) count = block_rows;
      int64_t output_row = task.band.first_row + first;
      if (task.band.stops) output_row = phase_count() == 1 ? task.rows[first] : -1;
      // In order, since a panel's last vector may spill into the columns of the next.
      for (size_t i = strip.first_panel; i < strip.end_panel; ++i) {
        Product product = products_[i];
        product.sources = task.band.sources + first;
        product.row_count = count;
        product.source_step = task.band.source_step;
        product.sums = &sums[form_.panels[i].first_column - strip.first_column];
        if (in_registers) product.epilogue = &task.epilogue, product.first_row = output_row;
        fetches.add_weights_and_input(product, static_cast<int64_t>(i - strip.first_panel), first);
        if (i == strip.first_panel && output_row >= 0)
          fetches.add_epilogue(product, task.epilogue, output_row);
        multiplier.multiply(product);
      }
      if (!in_registers) finish_block(task, strip, first, count, sums.data());
    }
  }

  void finish_block(const Task& task, const Strip& strip, int64_t first, int64_t count,
                    const int32_t* sums) const {
    const int64_t channels = form_.geometry.output_channels;
    Block block{.pitch = kSumPitch,
                .are_integers = !form_.multiplier.takes_floats,
                .element = Element::Float32,
                .row_count = count};
    if (task.band.stops) {
      block.rows = task.rows + first;
      block.borders = task.borders + first;
    } else {
      block.first_row = task.band.first_row + first;
    }
    for (int64_t column = strip.first_column; column < strip.end_column; column += block.channel_count) {
      if (phase_count() > 1) place_rows(task, column / channels, first, count);
      block.sums = sums + (column - strip.first_column);
      block.first_channel = column % channels;
      block.channel_count = std::min(channels - block.first_channel, strip.end_column - column);
      routines_.finish(task.epilogue, block);
    }
  }

  const Routines& routines_;
  ValueId input_;
  ConvForm form_;
  Bands bands_;
  PackedWeights weights_;
  LoadedEpilogue epilogue_;
  int workers_;
  WorkSplit split_;
  int64_t band_lines_;
  // The products point into the tables.
  std::vector<std::vector<int32_t>> tables_;
  std::vector<Product> products_;
};

}  // namespace

KernelPointer make_float_conv(const Setting& setting, const ConvLayer& layer) {
  const Routines& routines = setting.routines;
  return std::make_unique<DirectConvKernel>(
      setting, layer, is_depthwise(layer.geometry) ? routines.float_depthwise : routines.float_dense);
}

KernelPointer make_int8_conv(const Setting& setting, const ConvLayer& layer) {
  const Routines& routines = setting.routines;
  return std::make_unique<DirectConvKernel>(
      setting, layer, is_depthwise(layer.geometry) ? routines.depthwise : routines.dense);
}

bool suits_widening(const Routines& routines, const Program& program, const ConvLayer& layer) {
  return routines.widening && !is_depthwise(layer.geometry) &&
         !runs_pay(layer, highest_lifted_input(program[layer.input]));
}

KernelPointer make_widening_conv(const Setting& setting, const ConvLayer& layer) {
  return std::make_unique<DirectConvKernel>(setting, layer, *setting.routines.widening);
}

}  // namespace octavo::cpu

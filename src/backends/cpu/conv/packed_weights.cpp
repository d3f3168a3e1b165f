#include "backends/cpu/conv/packed_weights.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/cpu/conv/runs.h"
#include "base/parallel.h"

namespace octavo::cpu {
namespace {

constexpr size_t kPartAlignment = 64;

// The buffer starts with one of these for each panel: where its parts lie, in bytes. A change to the layout
// needs a new version in ConvForm::format.
struct PanelEntry {
  uint64_t initial, weights, run_lengths, extra_steps, end;
  uint64_t run_count, extra_step_count;
};

struct PackedPanel {
  std::vector<int32_t> initial;
  Runs parts;
};

// Copies one column's weights for one tap, from `depth` on, into [depth / 4][column][4].
void place_channels(const int8_t* from, int64_t from_step, int64_t count, int8_t* column, int64_t quad_step,
                    int64_t depth) {
  int64_t c = 0;
  if (depth % 4 == 0) {
    for (int8_t* to = column + depth / 4 * quad_step; c + 4 <= count; c += 4, to += quad_step) {
      const int8_t* four = from + c * from_step;
      const std::array quad{four[0], four[from_step], four[2 * from_step], four[3 * from_step]};
      std::memcpy(to, from_step == 1 ? four : quad.data(), sizeof quad);
    }
  }
  for (; c < count; ++c) column[(depth + c) / 4 * quad_step + (depth + c) % 4] = from[c * from_step];
}

// Calls place(column, depth, index) for each tap of each column: where its first channel comes in the
// reduction, and in the model's weights.
template <class Place>
void for_each_filter_tap(const ConvForm& form, const Panel& panel, const ir::ConvWeights& weights,
                         const Place& place) {
  const ir::ConvGeometry& g = form.geometry;
  for (int64_t n = 0; n < panel.columns; ++n) {
    const int64_t phase = (panel.first_column + n) / g.output_channels;
    const int64_t channel = (panel.first_column + n) % g.output_channels, group = channel / g.group_outputs();
    const int64_t first_channel = is_depthwise(g) ? 0 : group * g.group_inputs() - panel.first_input;
    const auto& ys = form.height.phases[phase / form.width.phase_count()];
    const auto& xs = form.width.phases[phase % form.width.phase_count()];
    for (const Footprint::Tap& tap : form.footprints[panel.footprint].taps) {
      const auto y = std::ranges::find(ys, tap.y, &SlidingWindow::Tap::offset);
      const auto x = std::ranges::find(xs, tap.x, &SlidingWindow::Tap::offset);
      if (y == ys.end() || x == xs.end()) continue;
      place(n, tap.depth + first_channel,
            weights.index(group, channel % g.group_outputs(), 0, y->index * g.width.kernel + x->index));
    }
  }
}

std::vector<int8_t> dense_weights(const ConvForm& form, const Panel& panel, const ir::ConvWeights& weights) {
  const int64_t width = panel.vectors * form.multiplier.lanes,
                steps = std::ssize(form.footprints[panel.footprint].steps);
  const int8_t* model = weights.tensor.values<int8_t>().data();
  std::vector<int8_t> packed(round_up(steps * form.multiplier.step_elements, 4) * width);
  for_each_filter_tap(form, panel, weights, [&](int64_t column, int64_t depth, int64_t index) {
    place_channels(model + index, weights.input_stride, form.geometry.group_inputs(), &packed[4 * column],
                   4 * width, depth);
  });
  return packed;
}

// [depth][column]
PackedPanel pack_floats(const ConvForm& form, const Panel& panel, const ir::ConvWeights& weights) {
  const int64_t width = panel.vectors * form.multiplier.lanes, channels = form.geometry.group_inputs(),
                stride = weights.input_stride;
  const float* model = weights.tensor.values<float>().data();
  PackedPanel packed{std::vector<int32_t>(width)};
  packed.parts.stream.resize(form.footprints[panel.footprint].steps.size() * width * sizeof(float));
  int8_t* stream = packed.parts.stream.data();
  for_each_filter_tap(form, panel, weights, [=](int64_t column, int64_t depth, int64_t index) {
    for (int64_t c = 0; c < channels; ++c)
      std::memcpy(stream + ((depth + c) * width + column) * sizeof(float), model + index + c * stride,
                  sizeof(float));
  });
  return packed;
}

// From [depth / 4][column][4] to [depth / kRun][column][kRun].
template <size_t kRun>
void regroup(std::span<int8_t> weights, size_t width) {
  constexpr size_t kDepth = std::max<size_t>(kRun, 4), kPiece = std::min<size_t>(kRun, 4);
  std::array<int8_t, kDepth * kChannelGroup> quads;
  for (int8_t* block = weights.data(); block != weights.data() + weights.size(); block += kDepth * width) {
    std::memcpy(quads.data(), block, kDepth * width);
    for (size_t k = 0; k < kDepth; k += kPiece) {
      for (size_t n = 0; n < width; ++n)
        std::memcpy(block + (k / kRun * width + n) * kRun + k % kRun, &quads[(k / 4 * width + n) * 4 + k % 4],
                    kPiece);
    }
  }
}

PackedPanel pack_dense(const ConvForm& form, const Panel& panel, const ir::ConvWeights& weights) {
  const size_t width = panel.vectors * form.multiplier.lanes;
  PackedPanel packed{std::vector<int32_t>(width), {.stream = dense_weights(form, panel, weights)}};
  if (form.lift != 0) {
    std::array<int32_t, 4 * kChannelGroup> totals{};
    for (size_t at = 0; at < packed.parts.stream.size(); at += 4 * width) {
      const int8_t* quads = &packed.parts.stream[at];
      for (size_t i = 0; i < 4 * width; ++i) totals[i] += quads[i];
    }
    for (size_t n = 0; n < width; ++n)
      packed.initial[n] =
          static_cast<int32_t>(std::reduce(&totals[4 * n], &totals[4 * n] + 4, int64_t{0}) * -form.lift);
  }
  if (form.multiplier.step_elements == 2) regroup<2>(packed.parts.stream, width);
  if (form.multiplier.step_elements == 8) regroup<8>(packed.parts.stream, width);
  if (form.multiplier.sums_in_runs)
    packed.parts = split_into_runs(packed.parts.stream, form.highest_input, packed.initial);
  return packed;
}

// [step][lane][tap], with the lanes in the order in which zipping four vectors of bytes leaves the channels.
PackedPanel pack_depthwise(const ConvForm& form, const Panel& panel, const ir::ConvWeights& weights) {
  const ir::ConvGeometry& g = form.geometry;
  const Footprint& footprint = form.footprints[panel.footprint];
  const int64_t lanes = form.multiplier.lanes, step_taps = form.multiplier.step_elements;
  const int8_t* model = weights.tensor.values<int8_t>().data();
  PackedPanel packed{std::vector<int32_t>(4 * lanes)};
  packed.parts.stream.resize(footprint.steps.size() / step_taps * 4 * lanes * 4);
  for (int64_t c = 0; c < panel.columns; ++c) {
    const int64_t lane = c % 16 / 4 * lanes + c / 16 * 4 + c % 4, weight_bytes = 4 / step_taps;
    for (const auto [y, x, depth] : footprint.taps) {
      const int64_t tap = y / g.height.dilation * g.width.kernel + x / g.width.dilation;
      const int16_t weight = model[weights.index(panel.first_column + c, 0, 0, tap)];
      int8_t* to =
          &packed.parts.stream[(depth / step_taps * 4 * lanes + lane) * 4 + depth % step_taps * weight_bytes];
      std::memcpy(to, &weight, weight_bytes);
      packed.initial[lane] -= weight * form.lift;
    }
  }
  return packed;
}

runtime::Buffer pack_panels(const ConvForm& form, const ir::ConvWeights& weights,
                            const runtime::Backend& backend) {
  std::vector<PackedPanel> panels(form.panels.size());
  const auto pack = form.multiplier.takes_floats  ? pack_floats
                    : is_depthwise(form.geometry) ? pack_depthwise
                                                  : pack_dense;
  parallel_for(std::ssize(panels), [&](int64_t i) { panels[i] = pack(form, form.panels[i], weights); });

  std::vector<PanelEntry> entries(panels.size());
  std::vector<Bytes> parts;
  size_t size = 0;
  const auto add = [&](const auto& part) {
    parts.push_back(std::as_bytes(std::span(part)));
    return std::exchange(size, size + round_up(parts.back().size(), kPartAlignment));
  };
  add(entries);
  for (size_t i = 0; i < panels.size(); ++i) {
    const Runs& runs = panels[i].parts;
    entries[i] = {
        add(panels[i].initial), add(runs.stream),       add(runs.lengths), add(runs.extra_steps), size,
        runs.lengths.size(),    runs.extra_steps.size()};
  }
  runtime::Buffer packed = backend.allocate(size);
  std::byte* next = packed.data();
  for (const Bytes part : parts) {
    const size_t padding = round_up(part.size(), kPartAlignment) - part.size();
    next = std::fill_n(std::ranges::copy(part, next).out, padding, std::byte{0});
  }
  return packed;
}

}  // namespace

PackedWeights::PackedWeights(const ConvForm& form, const ir::ConvWeights& weights,
                             runtime::WeightCache& cache)
    : buffer_(cache.packed_in_place(form.format(), weights.digest, [&](const runtime::Backend& backend) {
        return pack_panels(form, weights, backend);
      })) {}

PackedWeights::PanelData PackedWeights::panel(size_t index) const {
  const PanelEntry& entry = buffer_.data<PanelEntry>()[index];
  const auto words = [&](uint64_t at) { return reinterpret_cast<const int32_t*>(buffer_.data() + at); };
  return {words(entry.initial),
          buffer_.data<int8_t>() + entry.weights,
          {buffer_.data<uint8_t>() + entry.run_lengths, entry.run_count},
          {words(entry.extra_steps), entry.extra_step_count}};
}

std::span<const int8_t> PackedWeights::bytes(const Strip& strip) const {
  const PanelEntry* entries = buffer_.data<PanelEntry>();
  return {buffer_.data<int8_t>() + entries[strip.first_panel].initial,
          buffer_.data<int8_t>() + entries[strip.end_panel - 1].end};
}

}  // namespace octavo::cpu

#include "backends/cpu/conv/conv_form.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace octavo::cpu {
namespace {

using Offsets = std::set<int64_t>;

// The columns of one group in one phase are a section.
std::vector<int64_t> panel_widths(const ConvForm& form) {
  const ir::ConvGeometry& g = form.geometry;
  const int64_t lanes = form.multiplier.lanes, widest = lanes * form.multiplier.panel_vectors;
  const int64_t columns = form.height.phase_count() * form.width.phase_count() * g.output_channels;
  const int64_t section = is_depthwise(g) ? columns : g.group_outputs();
  // The weights of 0 in a shared panel would spread one section's NaN to the others.
  const bool shares = section < lanes && !form.multiplier.takes_floats;
  std::vector<int64_t> widths;
  for (int64_t column = 0; column < columns; column += widths.back()) {
    widths.push_back(shares ? std::min(lanes / section * section, columns - column)
                            : std::min(widest, section - column % section));
  }
  return widths;
}

Footprint dense_footprint(const ConvForm& form, const Offsets& rows, const Offsets& columns,
                          int64_t channels) {
  const int64_t step_elements = form.multiplier.step_elements,
                tap_elements =
                    std::min(round_up(channels, form.multiplier.takes_floats ? 1 : 4), form.staged_pitch);
  Footprint footprint;
  for (const int64_t y : rows) {
    for (auto next = columns.begin(); next != columns.end();) {
      // Taps that follow one another in memory share steps, which matters where a step is wider than a pixel.
      const int64_t x = *next, depth = std::ssize(footprint.steps) * step_elements;
      int64_t count = 0;
      do {
        footprint.taps.push_back({y, x + count, depth + count * tap_elements});
        ++count, ++next;
      } while (tap_elements == form.staged_pitch && next != columns.end() && *next == x + count);
      for (int64_t element = 0; element < count * tap_elements; element += step_elements)
        footprint.steps.push_back({y, x, element});
    }
  }
  // A phase may have no taps, and a multiplier takes at least one step.
  if (footprint.steps.empty()) footprint.steps.emplace_back();
  return footprint;
}

// A lane holds the taps of one column, and the next lane those of the next, so that neighbouring windows can
// share it. A last row on its own is taken along its length, which wastes less. A lane's spare places repeat
// a tap, with a weight of 0.
Footprint depthwise_footprint(const ConvForm& form) {
  const auto &rows = form.height.phases[0], &columns = form.width.phases[0];
  const size_t lane = form.multiplier.step_elements;
  Footprint footprint;
  const auto add = [&](size_t y, size_t x, bool is_new) {
    if (is_new) footprint.taps.push_back({rows[y].offset, columns[x].offset, std::ssize(footprint.steps)});
    footprint.steps.push_back({rows[y].offset, columns[x].offset, 0});
  };
  for (size_t y = 0; y < rows.size(); y += lane) {
    if (y + 1 < rows.size()) {
      for (size_t x = 0; x < columns.size(); ++x) {
        for (size_t i = y; i < y + lane; ++i) add(std::min(i, rows.size() - 1), x, i < rows.size());
      }
      continue;
    }
    for (size_t x = 0; x < columns.size(); x += lane) {
      const size_t first = std::min(x, std::max(columns.size(), lane) - lane);
      for (size_t i = first; i < first + lane; ++i)
        add(y, std::min(i, columns.size() - 1), i >= x && i < columns.size());
    }
  }
  return footprint;
}

void add_panels(ConvForm& form) {
  const ir::ConvGeometry& g = form.geometry;
  std::map<std::tuple<Offsets, Offsets, int64_t>, size_t> known;
  if (is_depthwise(g)) form.footprints.push_back(depthwise_footprint(form));
  int64_t end = 0;
  for (const int64_t columns : panel_widths(form)) {
    const int64_t first = std::exchange(end, end + columns);
    if (is_depthwise(g)) {
      form.panels.push_back({first, columns, form.multiplier.panel_vectors, first, 0});
      continue;
    }
    Offsets ys, xs;
    int64_t low_group = g.groups, high_group = 0;
    for (int64_t section = first / g.group_outputs(); section * g.group_outputs() < end; ++section) {
      const int64_t phase = section / g.groups, group = section % g.groups;
      for (const SlidingWindow::Tap& tap : form.height.phases[phase / form.width.phase_count()])
        ys.insert(tap.offset);
      for (const SlidingWindow::Tap& tap : form.width.phases[phase % form.width.phase_count()])
        xs.insert(tap.offset);
      low_group = std::min(low_group, group);
      high_group = std::max(high_group, group);
    }
    const int64_t channels = (high_group - low_group + 1) * g.group_inputs();
    const auto [found, is_new] = known.try_emplace({ys, xs, channels}, form.footprints.size());
    if (is_new) form.footprints.push_back(dense_footprint(form, ys, xs, channels));
    form.panels.push_back({first, columns, static_cast<int32_t>(ceil_div(columns, form.multiplier.lanes)),
                           low_group * g.group_inputs(), found->second});
  }
}

// With under four channels, neighbouring taps can share a step if the copy leaves no gaps between pixels.
int64_t pitch_of_copy(const ir::ConvGeometry& g, const Multiplier& multiplier) {
  if (multiplier.takes_floats) return g.input_channels;
  const bool is_dense =
      g.groups == 1 && !g.transposed && g.width.dilation == 1 && multiplier.step_elements <= 4;
  const bool saves_steps = ceil_div(g.width.kernel * g.input_channels, 4) < g.width.kernel;
  return is_dense && saves_steps ? g.input_channels : round_up(g.input_channels, 4);
}

// With few output channels, neighbouring pixels share a vector. Their windows overlap, so together they take
// fewer steps. It depends on no size of the image, since the packed weights serve every shape.
int64_t fold_for(const ir::ConvGeometry& g, const Multiplier& multiplier) {
  // With less depth, or less gain, it is lost in the epilogue, which takes each pixel apart.
  constexpr int64_t kLeastDepth = 128;
  constexpr double kLeastGain = 1.75;
  const ir::Window& window = g.width;
  const int64_t fold = multiplier.lanes / g.output_channels;
  const bool suits = fold > 1 && !g.transposed && g.groups == 1 && window.dilation == 1 &&
                     !multiplier.takes_floats && multiplier.tile_rows == 1 &&
                     g.taps() * g.input_channels >= kLeastDepth;
  const int64_t shared_taps = window.kernel + (fold - 1) * window.stride;
  return suits && static_cast<double>(fold * window.kernel) >= kLeastGain * static_cast<double>(shared_taps)
             ? fold
             : 1;
}

int32_t lift_for(const ir::Value& input, const Multiplier& multiplier) {
  if (multiplier.widen_pixels || multiplier.takes_floats) return 0;
  if (multiplier.takes_signed_input) return input.type == DType::Int8 ? 0 : -128;
  // Only runs gain by a small lift. The others' packed weights then serve whatever the input's scale is.
  const int32_t depth = depth_below_zero(input);
  return multiplier.sums_in_runs || depth == 0 ? depth : 128;
}

void add_strips(ConvForm& form) {
  for (size_t i = 0; i < form.panels.size(); ++i) {
    const Panel& panel = form.panels[i];
    const int64_t end = panel.first_column + panel.columns;
    if (i == 0 || end - form.strips.back().first_column > kChannelGroup)
      form.strips.push_back({.first_panel = i, .first_column = panel.first_column});
    form.strips.back().end_panel = i + 1;
    form.strips.back().end_column = end;
  }
}

}  // namespace

bool is_depthwise(const ir::ConvGeometry& g) {
  return g.groups > 1 && g.group_inputs() == 1 && g.group_outputs() == 1 && !g.transposed;
}

int32_t depth_below_zero(const ir::Value& input) {
  if (input.type != DType::Int8) return 0;
  // Coarse, so that the weights need not be packed again for each scale that a search tries.
  return round_up(static_cast<int32_t>(std::clamp(-input.lowest, 0.0f, 128.0f)), 4);
}

int32_t highest_lifted_input(const ir::Value& input) {
  return input.type == DType::Int8 ? 127 + depth_below_zero(input) : 255;
}

ConvForm::ConvForm(const ir::ConvGeometry& g, const ir::Value& input, const Multiplier& chosen)
    : geometry(g),
      multiplier(chosen),
      height(g.height, g.transposed),
      width(g.width, g.transposed, fold_for(g, multiplier)),
      lift(lift_for(input, multiplier)),
      highest_input(multiplier.sums_in_runs ? highest_lifted_input(input) : 0),
      staged_pitch(pitch_of_copy(g, multiplier)),
      staged_size(multiplier.takes_floats   ? 4
                  : multiplier.widen_pixels ? 2
                                            : 1) {
  add_panels(*this);
  add_strips(*this);
}

std::string ConvForm::format() const {
  const Multiplier& m = multiplier;
  const char* kind = m.takes_floats ? "fp32" : is_depthwise(geometry) ? "depthwise" : "int8";
  std::string text =
      fmt::format("cpu {} 3: {}x{}x{} {} {} {} {}", kind, m.lanes, m.panel_vectors, m.step_elements,
                  m.takes_signed_input, static_cast<uint8_t>(lift), highest_input, geometry.transposed);
  for (const ir::Window* window : {&geometry.height, &geometry.width})
    text += fmt::format(", {} {} {}", window->stride, window->dilation,
                        geometry.transposed ? window->pad_begin : 0);
  if (!geometry.transposed && width.phase_count() > 1) text += fmt::format(", fold {}", width.phase_count());
  return text;
}

}  // namespace octavo::cpu

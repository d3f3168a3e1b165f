#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "octavo/report.h"
#include "report/figures.h"
#include "report/table.h"

// What `compare` prints.

namespace octavo {
namespace {

using namespace report;

std::string side_text(const ComparedSide& side) {
  return side.device.empty() ? side.file : side.file + " on " + side.device;
}

std::string sqnr_text(const Difference& difference) {
  return difference.differing == 0 ? "same" : fmt::format("{:.1f} dB", difference.sqnr_db);
}

std::string extreme_text(const Extreme& extreme) {
  if (extreme.difference == 0) return "";
  std::vector<std::string> indices(extreme.position.size());
  std::ranges::transform(extreme.position, indices.begin(),
                         [](int64_t index) { return std::to_string(index); });
  return fmt::format("{:.3g} at [{}]", extreme.difference, join(indices, ","));
}

std::string channels_text(const Difference& difference) {
  std::vector<std::string> parts;
  for (const ChannelError& entry :
       std::span(difference.worst_channels).first(std::min<size_t>(difference.worst_channels.size(), 2)))
    parts.push_back(fmt::format("{} ({:.0f}%)", entry.channel, 100 * entry.error_share));
  return join(parts, ", ");
}

// Three digits, and never below the value, so that what is printed passes.
std::string rounded_up(double value) {
  if (value == 0) return "0";
  const double unit = std::pow(10.0, std::floor(std::log10(value)) - 2);
  return fmt::format("{:.3g}", std::ceil(value / unit * (1 + 1e-9)) * unit);
}

std::string layers_table(const Comparison& result) {
  constexpr size_t kMostShown = 12;
  Table table({"layer", "kind", ">isolated", ">accumulated", ">cosine", "largest difference", ">clipped",
               "worst channels", "cause"});
  size_t shown = 0, position = 0;
  for (const LayerComparison& layer : result.layers) {
    if (++position > kMostShown && !layer.kernel_disagrees && verbosity() < Verbosity::Verbose) continue;
    ++shown;
    table.add({shortened(layer.name, 48), layer.kind, sqnr_text(layer.isolated), sqnr_text(layer.accumulated),
               fmt::format("{:.5f}", layer.isolated.cosine), extreme_text(layer.isolated.largest_absolute),
               layer.clipped_share > 0 ? fmt::format("{:.3f}%", 100 * layer.clipped_share) : "",
               channels_text(layer.isolated), layer.kernel_disagrees ? "WRONG KERNEL" : layer.cause});
  }
  std::string text = "Layers by their own error, the worst first:\n" + table.text("  ");
  if (shown < result.layers.size())
    text += fmt::format("  and {} more: see --verbose, --json or --report.\n", result.layers.size() - shown);
  return text;
}

std::string kernels_text(const Comparison& result) {
  if (result.checked_samples == 0) return "";
  std::string text;
  size_t identical = 0;
  for (const LayerComparison& layer : result.layers) {
    identical += layer.kernel && layer.kernel->differing == 0;
    if (layer.kernel_disagrees) {
      text += fmt::format(
          "WRONG KERNEL: '{}' ({}) departs from its specification on {} of {} values, by up to {}.\n",
          layer.name, layer.tactic, layer.kernel->differing, layer.kernel->elements,
          layer.kernel->not_finite > 0 ? "a NaN or an infinity"
                                       : extreme_text(layer.kernel->largest_absolute));
    }
  }
  if (!text.empty())
    return text +
           "That is a fault in Octavo, not quantization noise. Please report it, with --extract DIR.\n";
  return fmt::format(
      "Every kernel meets its specification on {} sample{}, and {} of the {} give the same bytes.\n",
      result.checked_samples, result.checked_samples == 1 ? "" : "s", identical, result.layers.size());
}

std::string sparkline(const ValueSummary& values) {
  constexpr std::string_view kBars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<double> heights((values.counts.size() + 1) / 2);
  for (size_t i = 0; i < values.counts.size(); ++i) heights[i / 2] += static_cast<double>(values.counts[i]);
  std::string text;
  for (const double count : heights)
    text += kBars[static_cast<size_t>(
        std::ceil(8 * (std::log1p(count) / std::log1p(std::ranges::max(heights)))))];
  return text;
}

std::string output_text(const OutputComparison& output, const Comparison& result) {
  const Difference& difference = output.difference;
  std::string text = fmt::format("Output '{}' ({}): ", output.name, name_of(output.type));
  if (output.mismatched_samples > 0)
    text += fmt::format("the shapes differ for {} samples; otherwise ", output.mismatched_samples);
  if (difference.differing == 0)
    return text + (difference.elements == 0 ? "there are no elements.\n" : "the same on both sides.\n");
  text += fmt::format("SQNR {}, cosine {:.6f}; {} of {} elements differ.\n", sqnr_text(difference),
                      difference.cosine, difference.differing, difference.elements);
  Table table({"values", ">min", ">max", ">mean", ">std", "from min to max (log counts)"});
  for (const auto& [name, values] : {std::pair{"baseline", &output.baseline},
                                     {"subject", &output.subject},
                                     {"difference", &output.error}}) {
    if (values->counts.empty()) {
      table.add({name, "", "", "", "", "no finite values"});
      continue;
    }
    const auto number = [](double value) { return fmt::format("{:.4g}", value); };
    table.add({name, number(values->least), number(values->greatest), number(values->mean),
               number(values->deviation), sparkline(*values)});
  }
  text += table.text("  ");
  if (difference.not_finite > 0)
    text += fmt::format("  {} elements are NaN or infinite on one side.\n", difference.not_finite);
  if (difference.largest_absolute.difference > 0)
    text += fmt::format("  Largest difference: {}.", extreme_text(difference.largest_absolute));
  if (difference.largest_relative.difference > 0)
    text += fmt::format(" Relative: {}.", extreme_text(difference.largest_relative));
  if (!text.ends_with('\n')) text += '\n';
  if (!std::isfinite(output.needed_atol)) return text + "  No tolerance would pass.\n";
  const auto with = [](const char* flag, const std::optional<double>& given) {
    return given ? fmt::format(" {} {}", flag, *given) : "";
  };
  text += fmt::format("  It would pass with --atol {}{}", rounded_up(output.needed_atol),
                      with("--rtol", result.rtol));
  if (std::isfinite(output.needed_rtol))
    text += fmt::format(", or with --rtol {}{}", rounded_up(output.needed_rtol), with("--atol", result.atol));
  return text + ".\n";
}

}  // namespace

std::string to_text(const Comparison& result) {
  std::string text = fmt::format("Subject:  {}\nBaseline: {}\n{} samples.\n\n", side_text(result.subject),
                                 side_text(result.baseline), result.samples);
  if (!result.layers.empty())
    text += layers_table(result) + kernels_text(result) + most_harmful_text(result.most_harmful) + "\n";
  for (const OutputComparison& output : result.outputs) text += output_text(output, result);
  if (!result.files.empty()) text += fmt::format("Wrote {}\n", join(result.files, ", "));
  for (const OutputComparison& output : result.outputs) {
    if (!output.passed) text += fmt::format("FAILED: '{}' is outside the tolerance.\n", output.name);
  }
  if (result.passed && (result.atol || result.rtol))
    text += "Passed: every output is within the tolerance.\n";
  return printable(text);
}

}  // namespace octavo

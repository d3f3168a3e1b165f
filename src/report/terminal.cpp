#include <fmt/core.h>

#include "base/text.h"
#include "octavo/report.h"
#include "report/table.h"
#include "tensor/shape.h"

namespace octavo {
namespace {

using report::Table;

std::string figure(const std::optional<double>& value, std::string_view unit) {
  return value ? fmt::format("{:.2f}{}", *value, unit) : "";
}

std::string share_text(double share) {
  return fmt::format("{:.1f}% of multiply-accumulates in INT8", 100 * share);
}

std::string count_text(int64_t count) {
  const auto value = static_cast<double>(count);
  if (count == 0) return "";
  return value >= 1e9   ? fmt::format("{:.2f} G", value / 1e9)
         : value >= 1e6 ? fmt::format("{:.1f} M", value / 1e6)
                        : fmt::format("{:.1f} k", value / 1e3);
}

std::string tensors_text(const std::vector<TensorRecord>& tensors) {
  std::vector<std::string> parts;
  parts.reserve(tensors.size());
  for (const TensorRecord& tensor : tensors)
    parts.push_back(fmt::format("{} {}", name_of(tensor.type), format_shape(tensor.shape)));
  return join_some(parts, 2);
}

std::string scores_table(const Evaluation& evaluation) {
  Table table({"output", ">top-1", ">top-5", ">reference top-1", ">agreement", ">SQNR", ">other shape"});
  for (const auto& [name, scores] : evaluation.outputs) {
    table.add({name, figure(scores.top1, "%"), figure(scores.top5, "%"), figure(scores.reference_top1, "%"),
               figure(scores.agreement, "%"), figure(scores.sqnr_db, " dB"),
               scores.mismatched_samples > 0 ? fmt::format("{} samples", scores.mismatched_samples) : ""});
  }
  return table.text("  ");
}

// A short list is shown whole, and a search as the steps that it kept.
std::string trials_table(const std::vector<RecipeTrial>& trials) {
  constexpr size_t kMostShown = 8;
  const bool whole = trials.size() <= kMostShown;
  Table table({"recipe", ">SQNR", ">agreement"});
  for (const RecipeTrial& trial : trials) {
    if (whole || trial.accepted)
      table.add({trial.recipe, figure(trial.sqnr_db, " dB"), figure(trial.agreement, "%")});
  }
  return fmt::format("{} recipes were tried on samples kept for selection{}:\n{}\n", trials.size(),
                     whole ? "" : ", and these were kept", table.text("  "));
}

std::string profile_table(const std::vector<KernelTime>& profile) {
  double total = 0;
  for (const KernelTime& kernel : profile) total += kernel.milliseconds;
  Table table({"layer", "kind", "output", "tactic", ">ms", ">share", ">TOP/s", ">GB/s"});
  for (const KernelTime& kernel : profile) {
    double macs = 0, bytes = 0;
    std::vector<std::string> kinds;
    for (const LayerRecord& layer : kernel.layers) {
      macs += static_cast<double>(layer.macs);
      bytes += static_cast<double>(layer.bytes);
      kinds.push_back(layer.kind);
    }
    const double seconds = kernel.milliseconds / 1e3;
    table.add({kernel.layers[0].name, join(kinds, ", "), tensors_text(kernel.layers.back().outputs),
               kernel.layers[0].tactic, fmt::format("{:.4f}", kernel.milliseconds),
               fmt::format("{:.1f}%", 100 * kernel.milliseconds / total),
               macs > 0 ? figure(2 * macs / seconds / 1e12, "") : "",
               fmt::format("{:.0f}", bytes / seconds / 1e9)});
  }
  return table.text("  ") + fmt::format("  The kernels, each timed alone, sum to {:.4f} ms.\n", total);
}

void add_timing(Table& table, const std::string& title, const Timing& timing) {
  const auto row = [&](const std::string& name, const Latency& latency, const std::string& throughput) {
    const auto ms = [](double value) { return fmt::format("{:.4f}", value); };
    table.add({name, ms(latency.mean), ms(latency.p50), ms(latency.p95), ms(latency.p99), throughput});
  };
  row(title, timing.latency_ms, fmt::format("{:.1f}", timing.throughput));
  row("  with copies", timing.host_latency_ms, "");
}

}  // namespace

std::string to_text(const QuantizeResult& result) {
  std::string text;
  if (result.output.empty())
    return fmt::format("Gathered the ranges of {} samples.\n", result.fitted_samples);
  if (!result.trials.empty()) text += trials_table(result.trials);
  text += fmt::format("Recipe: {}, fitted on {} samples.\n", result.recipe, result.fitted_samples);
  if (result.evaluation.samples > 0) {
    text += fmt::format("Against the float model, on {} {} samples:\n{}", result.evaluation.samples,
                        result.verified ? "other" : "fitted or random", scores_table(result.evaluation));
  }
  text += share_text(result.int8_mac_share) + ".\n";
  constexpr size_t kMostListed = 8;
  for (size_t i = 0; i < std::min(result.float_layers.size(), kMostListed); ++i) {
    text += fmt::format("  In float: {}: {}\n", result.float_layers[i].name, result.float_layers[i].reason);
  }
  if (result.float_layers.size() > kMostListed)
    text += fmt::format("  and {} more; see `octavo inspect`.\n", result.float_layers.size() - kMostListed);
  for (const std::string& failure : result.failures) text += fmt::format("FAILED: {}.\n", failure);
  if (!result.blamed_layers.empty())
    text += fmt::format("  Most harmful layers: {}\n", join(result.blamed_layers, ", "));
  for (const std::string& advice : result.advice) text += fmt::format("  Try: {}\n", advice);
  text += fmt::format("{}. Wrote {}\n",
                      !result.passed()  ? "Rejected"
                      : result.verified ? "Passed"
                                        : "Unverified",
                      result.output);
  return printable(text);
}

std::string to_text(const BuildResult& result) {
  return printable(
      fmt::format("Built for {} in {:.1f} s: {} kernels, {}.\nShapes {} to {}, tuned at {}.\nWrote {}\n",
                  result.device, result.seconds, result.kernels, share_text(result.int8_mac_share),
                  format_named_shapes(result.range.min), format_named_shapes(result.range.max),
                  format_named_shapes(result.range.opt), result.output));
}

std::string to_text(const RunResult& result) {
  constexpr size_t kMostSamples = 16;
  std::string text;
  for (const RunOutput& output : result.outputs) {
    text += fmt::format(
        "{}: {} {}{}\n", output.name, name_of(output.tensor.type()), format_shape(output.tensor.shape()),
        output.files.empty() ? " (give -o DIR to save it)" : " -> " + join_some(output.files, 2));
    if (output.top_classes.empty()) continue;
    Table table({">sample", ">class", ">probability", "name"});
    for (size_t sample = 0; sample < std::min(output.top_classes.size(), kMostSamples); ++sample) {
      for (const ClassScore& entry : output.top_classes[sample]) {
        const bool heads_sample =
            output.top_classes.size() > 1 && &entry == output.top_classes[sample].data();
        table.add({heads_sample ? std::to_string(sample) : "", std::to_string(entry.index),
                   figure(100 * entry.probability, "%"), entry.name});
      }
    }
    text += table.text("  ");
  }
  return printable(text);
}

std::string to_text(const Evaluation& result) {
  return fmt::format("{} samples on {}\n{}", result.samples, result.device, scores_table(result));
}

std::string to_text(const Benchmark& result) {
  std::string text = printable(fmt::format("{} on {}, {} calls\n", format_named_shapes(result.shapes),
                                           result.device, result.timing.iterations));
  if (!result.timing.profile.empty()) text += profile_table(result.timing.profile) + "\n";
  if (result.reference && !result.reference->profile.empty())
    text += "The reference:\n" + profile_table(result.reference->profile) + "\n";
  Table table({"milliseconds", ">mean", ">p50", ">p95", ">p99", ">samples/s"});
  add_timing(table, "model", result.timing);
  if (result.reference) add_timing(table, "reference", *result.reference);
  text += table.text("  ");
  if (result.reference)
    text += fmt::format("{:.2f} times the reference's speed.\n",
                        result.reference->latency_ms.p50 / result.timing.latency_ms.p50);
  return text;
}

std::string to_text(const Inspection& result) {
  Table table({">step", "layer", "kind", "type", "output", "tactic", ">MACs", "note"});
  for (const LayerRecord& layer : result.layers) {
    table.add({std::to_string(layer.step), layer.name, layer.kind, layer.precision,
               tensors_text(layer.outputs), layer.tactic, count_text(layer.macs), layer.reason});
  }
  return printable(fmt::format("{} on {}\n{}{} layers, {}, {:.1f} MiB of activations.\n",
                               format_named_shapes(result.shapes), result.device, table.text("  "),
                               result.layers.size(), share_text(result.int8_mac_share),
                               static_cast<double>(result.activation_bytes) / (1 << 20)));
}

}  // namespace octavo

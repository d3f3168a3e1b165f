#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "octavo/report.h"
#include "report/figures.h"
#include "report/table.h"
#include "tensor/shape.h"

// What `bench` and `inspect` print.

namespace octavo {
namespace {

using namespace report;

constexpr size_t kWidestName = 56, kWidestTactic = 32;

// A reference kernel's time goes to the first kernel of the model that has one of its nodes.
std::vector<double> reference_times(const std::vector<KernelTime>& profile,
                                    const std::vector<KernelTime>& reference) {
  std::map<std::string, size_t> kernel_of;
  for (size_t i = 0; i < profile.size(); ++i) {
    for (const LayerRecord& layer : profile[i].layers) {
      for (const std::string& node : layer.nodes) kernel_of.emplace(node, i);
    }
  }
  std::vector<double> times(profile.size());
  for (const KernelTime& kernel : reference) {
    const std::vector<std::string>& nodes = kernel.layers[0].nodes;
    const auto shared =
        std::ranges::find_if(nodes, [&](const std::string& node) { return kernel_of.contains(node); });
    if (shared != nodes.end()) times[kernel_of[*shared]] += kernel.milliseconds;
  }
  return times;
}

double total_of(const std::vector<KernelTime>& profile) {
  double total = 0;
  for (const KernelTime& kernel : profile) total += kernel.milliseconds;
  return total;
}

// A kernel counts for the main work of its heaviest layer, whatever its epilogue adds.
const LayerRecord& main_layer(const KernelTime& kernel) {
  return *std::ranges::max_element(kernel.layers, {}, &LayerRecord::macs);
}

std::string profile_summary(const std::vector<KernelTime>& profile) {
  constexpr size_t kSlowest = 10;
  const double total = total_of(profile);
  const auto ms = [](double time) { return fmt::format("{:.4f}", time); };
  const auto share = [&](double time) { return fmt::format("{:.1f}%", 100 * time / total); };

  struct Kind {
    std::string name, precision;
    int kernels = 0;
    double milliseconds = 0;
  };
  std::vector<Kind> kinds;
  std::vector<const KernelTime*> slowest;
  for (const KernelTime& kernel : profile) {
    const LayerRecord& layer = main_layer(kernel);
    const std::string name = layer.kind.substr(0, layer.kind.find('+'));
    auto kind = std::ranges::find_if(
        kinds, [&](const Kind& one) { return one.name == name && one.precision == layer.precision; });
    if (kind == kinds.end()) kind = kinds.insert(kind, {name, layer.precision});
    ++kind->kernels;
    kind->milliseconds += kernel.milliseconds;
    slowest.push_back(&kernel);
  }
  std::ranges::stable_sort(kinds, std::greater<>(), &Kind::milliseconds);
  std::ranges::stable_sort(slowest, std::greater<>(), &KernelTime::milliseconds);
  slowest.resize(std::min(slowest.size(), kSlowest));

  Table by_kind({"kind", "type", ">kernels", ">ms", ">share"}),
      by_time({"module", "layer", "kind", "type", ">ms", ">share"});
  for (const Kind& kind : kinds)
    by_kind.add({kind.name, kind.precision, std::to_string(kind.kernels), ms(kind.milliseconds),
                 share(kind.milliseconds)});
  for (const KernelTime* kernel : slowest) {
    const LayerRecord& layer = main_layer(*kernel);
    by_time.add({shortened(layer.module_path, kWidestName), shortened(layer.name, kWidestName), layer.kind,
                 layer.precision, ms(kernel->milliseconds), share(kernel->milliseconds)});
  }
  return fmt::format("By kind of layer:\n{}The {} slowest kernels:\n{}Every kernel, in order:\n",
                     by_kind.text("  "), slowest.size(), by_time.text("  "));
}

std::string profile_table(const Benchmark& result) {
  const std::vector<KernelTime>& profile = result.timing.profile;
  const std::vector<double> beside = reference_times(profile, result.reference.value_or(Timing()).profile);
  const auto percent = [](double part, double whole) {
    return part > 0 && whole > 0 ? fmt::format("{:.0f}%", 100 * part / whole) : "";
  };
  const double total = total_of(profile);
  const DeviceLimits& limits = result.limits;
  Table table({"module", "layer", "kind", "output", "tactic", ">ms", ">share", ">TOP/s", ">of peak", ">GB/s",
               ">of peak", ">reference ms", ">speed-up"});
  bool any_saves_work = false;
  for (size_t i = 0; i < profile.size(); ++i) {
    const KernelTime& kernel = profile[i];
    const LayerRecord& first = kernel.layers[0];
    std::vector<std::string> kinds(kernel.layers.size());
    std::ranges::transform(kernel.layers, kinds.begin(), &LayerRecord::kind);
    const double tops = tops_of(kernel), rate = gigabytes_per_second_of(kernel);
    const bool in_cache = limits.gigabytes_per_second > 0 && rate > limits.gigabytes_per_second;
    const bool is_rated = first.precision == "int8" && limits.int8_tops > 0;
    const bool saves_work = is_rated && tops > limits.int8_tops && first.tactic.starts_with("winograd");
    any_saves_work = any_saves_work || saves_work;
    table.add({shortened(main_layer(kernel).module_path, kWidestName), shortened(first.name, kWidestName),
               join(kinds, ", "), tensors_text(kernel.layers.back().outputs), first.tactic,
               fmt::format("{:.4f}", kernel.milliseconds),
               fmt::format("{:.1f}%", 100 * kernel.milliseconds / total),
               tops > 0 ? fmt::format("{:.3f}", tops) : "",
               saves_work ? "saves work" : percent(is_rated ? tops : 0, limits.int8_tops),
               kernel.bytes > 0 ? fmt::format("{:.0f}", rate) : "",
               in_cache ? "in cache" : percent(rate, limits.gigabytes_per_second),
               beside[i] > 0 ? fmt::format("{:.4f}", beside[i]) : "",
               beside[i] > 0 ? figure(beside[i] / kernel.milliseconds, "x") : ""});
  }
  std::string text =
      table.text("  ") + fmt::format("  The kernels, each timed alone, sum to {:.4f} ms", total);
  if (result.reference)
    text += fmt::format(", and the reference's to {:.4f} ms", total_of(result.reference->profile));
  text += ".\n";
  if (limits.int8_tops > 0)
    text += fmt::format("  The device's peak in INT8 is {:.2f} TOP/s.\n", limits.int8_tops);
  if (any_saves_work)
    text +=
        "  Winograd's method can exceed that, as it skips some of the multiplications that are counted.\n";
  if (limits.gigabytes_per_second > 0)
    text +=
        fmt::format("  Its memory moves {:.0f} GB/s; a kernel whose data stays in a cache can exceed that.\n",
                    limits.gigabytes_per_second);
  return text;
}

void add_timing(Table& table, const std::string& title, const Timing& timing) {
  const auto row = [&](const std::string& name, const Latency& latency, const std::string& throughput) {
    const auto ms = [](double value) { return fmt::format("{:.4f}", value); };
    table.add({name, ms(latency.mean), ms(latency.p50), ms(latency.p95), ms(latency.p99), throughput});
  };
  row(title, timing.latency_ms, fmt::format("{:.1f}", timing.throughput));
  row("  with copies", timing.host_latency_ms, "");
  if (const auto& repeated = timing.repeated_host_latency_ms) row("  repeated, with copies", *repeated, "");
}

// Layers whose reasons differ only in the names that they quote share one note.
class Notes {
 public:
  std::string mark(const LayerRecord& layer) {
    if (layer.reason.empty()) return "";
    std::string pattern;
    const std::vector<std::string> pieces = split(layer.reason, '\'');
    for (size_t i = 0; i < pieces.size(); i += 2) pattern += pieces[i];
    const auto [entry, is_new] =
        numbers_.emplace(pattern + layer.cure.substr(0, layer.cure.find('\'')), notes_.size());
    if (is_new) notes_.emplace_back(&layer, 0);
    ++notes_[entry->second].second;
    return fmt::format("[{}]", entry->second + 1);
  }

  std::string text() const {
    std::string text;
    for (size_t i = 0; i < notes_.size(); ++i) {
      const auto [layer, count] = notes_[i];
      text += fmt::format("  [{}] {}{}: {}.\n", i + 1, shortened(layer->name, kWidestName),
                          count > 1 ? fmt::format(", and {} like it", count - 1) : "", layer->reason);
      if (!layer->cure.empty()) text += fmt::format("      Cure: {}.\n", layer->cure);
    }
    return text;
  }

 private:
  std::map<std::string, size_t> numbers_;
  std::vector<std::pair<const LayerRecord*, int>> notes_;
};

std::string layers_text(const Inspection& result) {
  Table table({">step", "module", "layer", "kind", "type", "output", "layout", "tactic", ">MACs", ">bytes",
               ">ms", ">est. ms", "why"});
  Notes notes;
  double total = 0;
  for (const LayerRecord& layer : result.layers) {
    total += layer.milliseconds.value_or(0);
    table.add({std::to_string(layer.step), shortened(layer.module_path, kWidestName),
               shortened(layer.name, kWidestName), layer.kind, layer.precision, tensors_text(layer.outputs),
               layer.outputs.empty() ? "" : shortened(layer.outputs[0].layout, kWidestTactic),
               shortened(layer.tactic, kWidestTactic), count_text(layer.macs), count_text(layer.bytes),
               layer.milliseconds ? fmt::format("{:.4f}", *layer.milliseconds) : "",
               layer.estimated_ms ? fmt::format("{:.4f}", *layer.estimated_ms) : "", notes.mark(layer)});
  }
  std::string text =
      fmt::format("{} on {}\n{}{}{} layers, {}", format_named_shapes(result.shapes), result.device,
                  table.text("  "), notes.text(), result.layers.size(), share_text(result.int8_mac_share));
  if (result.activation_bytes > 0)
    text +=
        fmt::format(", {:.1f} MiB of activations", static_cast<double>(result.activation_bytes) / (1 << 20));
  if (total > 0) text += fmt::format(", {:.4f} ms in all", total);
  if (result.host_steps && result.estimated_ms) {
    const bool is_whole = std::ranges::all_of(
        result.layers, [](const LayerRecord& layer) { return layer.estimated_ms.has_value(); });
    text += fmt::format(".\nHost steps: {}. Estimated time: roughly {:.3f} ms{}", *result.host_steps,
                        *result.estimated_ms,
                        is_whole ? "" : ", without the layers whose shapes depend on the data");
  }
  return text + ".\n";
}

std::string engine_text(const EngineRecord& engine) {
  std::string text = fmt::format("An engine of {:.2f} MB{}.\n  Shapes: {} to {}, tuned at {}\n",
                                 static_cast<double>(engine.file_bytes) / 1e6,
                                 engine.source.empty() ? "" : ", built from " + engine.source,
                                 format_named_shapes(engine.range.min), format_named_shapes(engine.range.max),
                                 format_named_shapes(engine.range.opt));
  text +=
      fmt::format("  Preprocessing: {}{}\n", engine.preprocess.empty() ? "none is stored" : engine.preprocess,
                  engine.image_input.empty() ? "" : ", and then in the engine " + engine.image_input);
  return text + fmt::format("  Recipe: {}\n", engine.recipe.empty() ? "none is recorded" : engine.recipe);
}

std::string findings_text(const Inspection& result) {
  if (result.target.empty() || result.target == "native") return "";
  std::string text =
      fmt::format("By the rules of target {}, the file would be {}{}\n", result.target,
                  result.accepted() ? "accepted" : "REJECTED", result.findings.empty() ? "." : ":");
  for (const Finding& finding : result.findings) {
    text += fmt::format("  {} ({}): {}.\n", finding.rejected ? "Rejected" : "Caution", finding.rule,
                        finding.message);
    if (!finding.nodes.empty()) text += fmt::format("      At {}.\n", join_some(finding.nodes, 3));
    text += fmt::format("      Cure: {}.\n", finding.cure);
  }
  return text;
}

}  // namespace

std::string to_text(const Benchmark& result) {
  const std::string shapes = result.timing.repeated_host_latency_ms ? "Random shapes from the engine's range"
                                                                    : format_named_shapes(result.shapes);
  std::string text =
      printable(fmt::format("{} on {}, {} calls\n", shapes, result.device, result.timing.iterations));
  if (!result.timing.profile.empty())
    text += profile_summary(result.timing.profile) + profile_table(result) + "\n";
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
  const std::string layers = result.not_compiled.empty()
                                 ? layers_text(result)
                                 : fmt::format("There are no layers to list: {}.\n", result.not_compiled);
  return printable((result.engine ? engine_text(*result.engine) : "") + layers + findings_text(result));
}

}  // namespace octavo

#include "quantize/job/settings.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/datasets/lent.h"
#include "engine/device.h"
#include "passes/portable/to_fp16.h"

namespace octavo::quantization {
namespace {

std::vector<calibrate::RangeMethod> parse_methods(const std::vector<std::string>& names) {
  const bool automatic = std::ranges::count(names, "auto") > 0;
  if (automatic && names.size() > 1)
    fail_input("--method auto tries the other methods itself; give it alone");
  std::vector<calibrate::RangeMethod> methods;
  if (!automatic) std::ranges::transform(names, std::back_inserter(methods), calibrate::RangeMethod::parse);
  return methods;
}

void check_outputs(const QuantizeOptions& options) {
  if (options.output.empty() && options.save_statistics.empty() && options.save_cache.empty())
    fail_input("give -o OUT.onnx, the file to write");
  if (options.output.ends_with(".octavo"))
    fail_input("{}: quantize writes an ONNX file; `octavo build` makes an engine of that", options.output);
}

}  // namespace

Settings::Settings(const QuantizeOptions& options)
    : methods(parse_methods(options.methods)),
      steps(Steps::without(options.skip)),
      target(Target::parse(options.target)),
      requirements{options.min_sqnr_db, options.max_drop},
      metrics(tasks::parse_metrics(options.metrics, options.labels)),
      calibrates(options.statistics.empty() && options.cache.empty()),
      chooses(options.cache.empty() && methods.size() != 1),
      writes_fp16(engine::parse_float_type(options.device.float_type) == engine::FloatType::Fp16),
      records_half_ranges(engine::parse_float_type(options.device.float_type) == engine::FloatType::Auto) {
  check_outputs(options);
  if (options.max_slowdown) {
    if (!(*options.max_slowdown >= 0 && std::isfinite(*options.max_slowdown)))
      fail_input("--max-slowdown takes a percentage of 0 or more, not {}", *options.max_slowdown);
    budget = {*options.max_slowdown, true};
  } else if (!has_accuracy_target()) {
    budget = {.is_firm = target.has_own_prices};
  }
  if (has_accuracy_target()) steps.float_layers = false;
  if (writes_fp16 && target.newest_opset > 0 && target.newest_opset < passes::kHalfQdqOpset) {
    fail_input("--float-type fp16 needs opset {}, and target {} reads up to {}", passes::kHalfQdqOpset,
               target.name, target.newest_opset);
  }
  if (writes_fp16 && !options.cache.empty())
    fail_input(
        "--float-type fp16 checks for overflow, which a cache's clipped ranges would hide; give --data or "
        "--stats");
  if (target.has_own_prices && !options.planned_for.empty() && options.planned_for != "cpu")
    fail_input("target {} is for a CPU, so it cannot go with --for {}", target.name, options.planned_for);
  if (writes_fp16 && target.needs_quantized_results)
    fail_input("--float-type fp16 gives the scales the type FP16, and target {} fuses only Q/DQ in FP32",
               target.name);
  if (!options.cache.empty() && target.needs_quantized_results)
    fail_input("a cache holds symmetric ranges, and target {} needs others; give --data or --stats",
               target.name);
  if (options.data.path.empty() && calibrates) fail_input("give --data, the samples to calibrate on");
  if (!options.cache.empty() && (!options.statistics.empty() || !methods.empty() ||
                                 !options.save_statistics.empty() || !options.save_cache.empty())) {
    fail_input(
        "--cache gives the ranges, so it cannot go with --method, --stats, --save-stats or --save-cache");
  }
  for (const auto& [output, decibels] : options.min_sqnr_db) {
    if (!std::isfinite(decibels)) fail_input("--min-sqnr takes a number of decibels, not {}", decibels);
  }
  if (options.max_drop && (options.validation.empty() || !(*options.max_drop >= 0)))
    fail_input("--max-drop needs 0 or more points, and --val with labels to measure them on");
  if (options.max_drop && options.labels.empty() && !data::is_lent(options.validation) &&
      std::ranges::count(metrics, "psnr", &tasks::Metric::name) > 0)
    fail_input("--max-drop of PSNR needs target images as --labels; against the float model, use --min-sqnr");
  if (!options.labels.empty() && options.validation.empty())
    fail_input("--labels are those of --val; give that too");
}

calibrate::Detail Settings::detail() const {
  if (methods.empty()) return calibrate::Detail::ChannelHistograms;
  const bool only_max = std::ranges::count(methods, calibrate::RangeMethod::Kind::Max,
                                           &calibrate::RangeMethod::kind) == std::ssize(methods);
  return only_max ? calibrate::Detail::Extremes : calibrate::Detail::Histogram;
}

std::string rejected_path(const std::string& output) {
  return (output.ends_with(".onnx") ? output.substr(0, output.size() - 5) : output) + ".rejected.onnx";
}

}  // namespace octavo::quantization

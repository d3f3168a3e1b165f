#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"

namespace octavo::cli {
namespace {

void add_sqnr_target(QuantizeOptions& options, const std::string& text) {
  const size_t equals = text.rfind('=');
  const bool named = equals != std::string::npos;
  const auto decibels = parse_number(named ? text.substr(equals + 1) : text);
  if (!decibels || !std::isfinite(*decibels)) fail_input("'{}' is not DB or OUTPUT=DB", text);
  options.min_sqnr_db[named ? text.substr(0, equals) : ""] = *decibels;
}

// In "--keep-float GLOB model.onnx" the parser takes the model for one more pattern.
void find_model(QuantizeOptions& options) {
  if (!options.model.empty()) return;
  const auto is_file = [](const std::string& text) {
    std::error_code absent;
    return std::filesystem::is_regular_file(text, absent);
  };
  std::vector<std::string>& patterns = options.keep_float;
  const auto file = std::find_if(patterns.rbegin(), patterns.rend(), is_file);
  if (file == patterns.rend())
    fail_input("MODEL is required{}; see --help",
               patterns.size() > 1 ? ", and no value of --keep-float is a file" : "");
  options.model = *file;
  patterns.erase(std::next(file).base());
}

}  // namespace

Command quantize_command() {
  const auto options = std::make_shared<QuantizeOptions>();
  options->methods.clear();
  Command command{
      "quantize",
      "Make an INT8 model, and check it against the float one",
      {{"MODEL", "", "The float ONNX file (required)", &options->model},
       {"-o,--output", "OUT.onnx", "The Q/DQ file to write", &options->output},
       list_option("--method", "M,...",
                   "auto (the default), max, entropy, mse or percentile[:P]; of several, the best is kept",
                   options->methods),
       {"--target", "T",
        "tensorrt (the default), tensorrt:8.6, tensorrt:10, tensorrt:11, one release such as "
        "tensorrt:10.3.0, onnxruntime, or native",
        &options->target},
       {"--val", "PATH", "Samples for the verdict", &options->validation},
       {"--labels", "L", "The labels of --val, as eval takes them", &options->labels},
       metric_option(options->metrics),
       {"--max-drop", "POINTS",
        "Keep layers in float until top-1, or each --metric, on --val falls by no more than this. That "
        "selects on --val, so confirm on other samples",
        &options->max_drop},
       {"--min-sqnr", "[OUTPUT=]DB", "Keep layers in float until this SQNR is met",
        [&all = *options](const std::string& text) { add_sqnr_target(all, text); }},
       {"--max-slowdown", "PERCENT",
        "The estimated time that accuracy may cost, over a plain all-INT8 file. By default 10, or more where "
        "that would cost much accuracy",
        &options->max_slowdown},
       planned_for_option(options->planned_for),
       {"--keep-float", "GLOB|op:TYPE", "Leave these nodes in float; separate several with spaces or commas",
        &options->keep_float},
       list_option("--skip", "STEP,...",
                   "bias-correction, centring, smoothing, weight-clipping, compensated-rounding, refinement "
                   "or float-layers",
                   options->skip),
       list_option("--outputs", "TENSOR,...", "Cut the graph at these tensors", options->outputs),
       {"--cache", "F", "Take the ranges from a TensorRT calibration cache", &options->cache},
       {"--save-cache", "F", "Write the ranges as such a cache", &options->save_cache},
       {"--stats", "F", "Take the ranges from saved statistics, merged", &options->statistics},
       {"--save-stats", "F", "Write the statistics", &options->save_statistics},
       {"--force", "", "Write OUT.onnx even if a check fails", &options->force}},
      [options](const DeviceOptions& device) {
        options->device = device;
        find_model(*options);
        const QuantizeResult result = quantize(*options);
        return reported_outcome_of(*options, result, result.passed());
      },
      true};
  command.report_pictures = &options->report_pictures;
  add_data_options(command, options->data, false);
  return command;
}

}  // namespace octavo::cli

#include "octavo/report.h"

#include <algorithm>

#include "api/drawn_answers.h"
#include "base/error.h"
#include "base/log.h"

namespace octavo {
namespace {

// A page that lacks a part is better than none, above all for a model that has just failed its checks.
template <class Gather>
void try_to_add(Report& report, std::string_view part, Gather gather) {
  try {
    gather();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Internal) throw;
    log_warning("the report has no {}: {}", part, error.what());
    report.notes.push_back(fmt::format("There is no {}: {}.", part, error.what()));
  }
}

void add_inspection(Report& report, const InspectOptions& options) {
  try_to_add(report, "graph", [&] { report.inspection = inspect(options); });
}

void add_profile(Report& report, BenchOptions options) {
  if (options.device.name == "reference") return;
  options.profile = true;
  try_to_add(report, "profile", [&] { report.benchmark = bench(options); });
}

void add_pictures(Report& report, const DataOptions& data, const DeviceOptions& device) {
  try_to_add(report, "section of pictures", [&] {
    if (!report.comparison) fail_input("the models were not compared on samples");
    report.pictures =
        api::draw_answers(report.comparison->baseline, report.comparison->subject, data, device);
  });
}

}  // namespace

Report report_of(const QuantizeOptions& options, const QuantizeResult& result) {
  Report report{.title = result.output.empty() ? options.model : result.output, .quantization = result};
  if (result.output.empty()) return report;

  constexpr int64_t kSamplesByLayer = 16;
  DataOptions data = options.data;
  if (!options.validation.empty()) data.path = options.validation;
  data.samples = data.samples > 0 ? std::min(data.samples, kSamplesByLayer) : kSamplesByLayer;
  data.batch = 0;
  if (!data.path.empty())
    try_to_add(report, "error by layer",
               [&] { report.comparison = compare({options.model, result.output, data, options.device}); });
  if (options.report_pictures) add_pictures(report, data, options.device);
  const NamedShapes shapes = report.comparison ? report.comparison->shapes : NamedShapes();
  add_inspection(report, {result.output, shapes, options.device, options.target});
  // A model that has been cut does less work than its source.
  add_profile(report, {.model = result.output,
                       .shapes = shapes,
                       .reference = options.outputs.empty() ? options.model : "",
                       .device = options.device});
  return report;
}

Report report_of(const CompareOptions& options, const Comparison& result) {
  const bool runs_here = !result.subject.device.empty();
  const ComparedSide& shown = runs_here ? result.subject : result.baseline;
  Report report{.title = result.subject.file, .comparison = result};
  if (options.report_pictures) add_pictures(report, options.data, options.device);
  DeviceOptions device = options.device;
  device.name = shown.device_name;
  add_inspection(report, {shown.file, result.shapes, device});
  const bool has_reference = result.baseline.file != shown.file && result.baseline.device == shown.device;
  if (runs_here)
    add_profile(report, {.model = shown.file,
                         .shapes = result.shapes,
                         .reference = has_reference ? result.baseline.file : "",
                         .device = device});
  return report;
}

Report report_of(const BenchOptions& options, const Benchmark& result) {
  Report report{.title = options.model, .benchmark = result};
  add_inspection(report, {options.model, result.shapes, options.device});
  if (options.profile) return report;
  // The page's headline stays the one that was printed.
  Report profiled;
  BenchOptions brief = options;
  brief.iterations = brief.streams = 1;
  add_profile(profiled, brief);
  if (!profiled.benchmark) return report;
  report.benchmark->limits = profiled.benchmark->limits;
  report.benchmark->timing.profile = profiled.benchmark->timing.profile;
  if (result.reference) report.benchmark->reference->profile = profiled.benchmark->reference->profile;
  return report;
}

Report report_of(const InspectOptions& options, const Inspection& result) {
  return {.title = options.model.empty() ? options.trt_layers : options.model, .inspection = result};
}

}  // namespace octavo

#include "arguments.h"
#include "base/file.h"
#include "base/file_transaction.h"
#include "base/text.h"
#include "octavo/report.h"

namespace octavo::python {
namespace {

struct Outcome {
  std::string text;
  std::string json;
  /// What a notebook shows, where the result has a page.
  std::optional<Report> page;
};

/// Runs `job` without the GIL, with the call's samples and metrics on loan.
nb::tuple perform(const Arguments& arguments, const std::function<Outcome()>& job,
                  std::function<void()> check_signals = raise_pending_signal) {
  const Scoped data(lend_data(arguments.get("sources")));
  const Scoped metrics(lend_metrics(arguments.get("meters")));
  const Scoped interrupt(now_and_then(std::move(check_signals)));
  Outcome outcome;
  {
    const nb::gil_scoped_release no_gil;
    outcome = job();
  }
  const nb::object page = outcome.page ? nb::cast(std::move(*outcome.page)) : nb::none();
  return nb::make_tuple(to_python(outcome.text), to_python(outcome.json), page);
}

template <class Result>
Outcome outcome_of(const Result& result) {
  return {to_text(result), to_json(result)};
}

/// Without `report`, the page shows `part` alone, and nothing more is measured for it.
template <class Options, class Result>
nb::tuple perform_reported(Arguments& read, const Options& options, Result (*workflow)(const Options&),
                           std::optional<Result> Report::* part, const std::string& output_folder = {}) {
  std::string path;
  read("report", path);
  return perform(read, [&] {
    FileTransaction files;
    files.will_write_into(output_folder);
    files.will_write(path);
    const Result result = workflow(options);
    Outcome outcome = outcome_of(result);
    if (path.empty()) {
      outcome.page.emplace(Report{.title = options.model}).*part = result;
    } else {
      const Report& page = outcome.page.emplace(report_of(options, result));
      write_file(path, to_lower(path).ends_with(".svg") ? to_svg(page) : to_html(page));
      files.commit();
    }
    return outcome;
  });
}

nb::tuple call_quantize(const nb::dict& arguments) {
  QuantizeOptions o;
  Arguments read(arguments);
  read("model", o.model)("output", o.output)(o.data)(o.device);
  read("method", o.methods)("target", o.target)("skip", o.skip)("keep_float", o.keep_float)("outputs",
                                                                                            o.outputs);
  read("val", o.validation)("labels", o.labels)("metric", o.metrics);
  read("max_drop", o.max_drop)("min_sqnr", o.min_sqnr_db)("force", o.force);
  read("max_slowdown", o.max_slowdown)("for_", o.planned_for);
  read("stats", o.statistics)("save_stats", o.save_statistics)("cache", o.cache)("save_cache", o.save_cache);
  read("report_pictures", o.report_pictures);
  return perform_reported(read, o, quantize, &Report::quantization);
}

// Once training has begun, a first exception from Python waits until the checkpoint is saved.
nb::tuple call_finetune(const nb::dict& arguments) {
  FinetuneOptions o;
  Arguments read(arguments);
  read("float_model", o.float_model)("model", o.model)("output", o.output)(o.data)(o.device);
  read("labels", o.labels)("val", o.validation)("val_labels", o.validation_labels);
  read("loss", o.loss)("outputs", o.outputs)("epochs", o.epochs)("augment", o.augment);
  read("optimizer", o.optimizer)("lr", o.learning_rate)("momentum", o.momentum)("schedule", o.schedule);
  read("clip", o.clip)("accumulate", o.accumulate)("learn_scales", o.learn_scales)("keep_scales",
                                                                                   o.keep_scales);
  read("checkpoint", o.checkpoint)("resume", o.resume);

  bool training = false;
  std::exception_ptr postponed;
  const auto postponing = [&](const std::function<void()>& call) {
    try {
      call();
    } catch (const nb::python_error&) {
      if (!training || postponed) throw;
      postponed = std::current_exception();
    }
  };
  const nb::object on_step = read.get("on_step");
  o.on_step = [&](const FinetuneProgress& at) {
    const nb::gil_scoped_acquire gil;
    bool goes_on = training = true;
    postponing([&] {
      raise_pending_signal();
      if (!on_step.is_none()) goes_on = !on_step(at.step, at.steps, at.loss).is(nb::bool_(false));
    });
    return goes_on && !postponed;
  };
  nb::tuple outcome =
      perform(read, [&] { return outcome_of(finetune(o)); }, [&] { postponing(raise_pending_signal); });
  if (postponed) std::rethrow_exception(postponed);
  return outcome;
}

nb::tuple call_build(const nb::dict& arguments) {
  BuildOptions o;
  Arguments read(arguments);
  read("model", o.model)("output", o.output)(o.device);
  read("min_shapes", o.range.min)("opt_shapes", o.range.opt)("max_shapes", o.range.max);
  read("preprocess", o.preprocess)("timing_cache", o.timing_cache)("image_input", o.image_input);
  return perform(read, [&] { return outcome_of(build(o)); });
}

nb::tuple call_evaluate(const nb::dict& arguments) {
  EvaluateOptions o;
  Arguments read(arguments);
  read("model", o.model)("reference", o.reference)(o.data)(o.device)("labels", o.labels)("metric", o.metrics);
  return perform(read, [&] { return outcome_of(evaluate(o)); });
}

nb::tuple call_compare(const nb::dict& arguments) {
  CompareOptions o;
  Arguments read(arguments);
  read("model", o.model)("other", o.other)(o.data)(o.device);
  read("atol", o.atol)("rtol", o.rtol)("save_outputs", o.save_outputs)("extract", o.extract);
  read("report_pictures", o.report_pictures);
  return perform_reported(read, o, compare, &Report::comparison, o.extract);
}

nb::tuple call_inspect(const nb::dict& arguments) {
  InspectOptions o;
  Arguments read(arguments);
  read("model", o.model)("shapes", o.shapes)(o.device)("target", o.target);
  read("trt_layers", o.trt_layers)("trt_profile", o.trt_profile)("for_", o.planned_for);
  return perform_reported(read, o, inspect, &Report::inspection);
}

nb::tuple call_bench(const nb::dict& arguments) {
  BenchOptions o;
  Arguments read(arguments);
  read("model", o.model)("reference", o.reference)("shapes", o.shapes)(o.device);
  read("warmup", o.warmup)("iterations", o.iterations)("streams", o.streams)("profile", o.profile)("vary",
                                                                                                   o.vary);
  return perform_reported(read, o, bench, &Report::benchmark);
}

}  // namespace

void bind_workflows(nb::module_& module) {
  nb::class_<Report>(module, "Page").def("html", [](const Report& page) { return to_python(to_html(page)); });
  module.def("quantize", call_quantize)
      .def("finetune", call_finetune)
      .def("build", call_build)
      .def("evaluate", call_evaluate)
      .def("compare", call_compare)
      .def("inspect", call_inspect)
      .def("bench", call_bench);
}

}  // namespace octavo::python

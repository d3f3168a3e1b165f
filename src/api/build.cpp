#include "octavo/build.h"

#include <unistd.h>

#include <filesystem>

#include "api/image_input.h"
#include "base/error.h"
#include "base/file_transaction.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "data/preprocess/preprocess.h"
#include "engine/engine_file.h"
#include "engine/shapes.h"
#include "engine/timing_file.h"
#include "inspect/host_warnings.h"
#include "inspect/layer_records.h"
#include "quantize/metadata.h"
#include "tensor/shape.h"

namespace octavo {
namespace {

// An engine holds its model, so it may be built again in place.
engine::ModelFile read_source(const BuildOptions& options) {
  const auto read = [&] { return engine::read_model_file(options.model, nullptr); };
  std::error_code absent;
  const bool in_place = std::filesystem::equivalent(options.model, options.output, absent) &&
                        outside_transaction([&] { return engine::is_engine_file(options.model); });
  return in_place ? outside_transaction(read) : read();
}

// A GPU refuses what it cannot hold, but Linux promises any amount, and kills the process that uses it.
void check_memory(engine::Engine& engine) {
  const NamedShapes& largest = engine.options().range.value().max;
  const size_t working = engine.plan(largest)->memory.bytes;
  if (const runtime::Backend& backend = engine.device()->backend(); !backend.is_host()) {
    with_context(fmt::format("{}: the shapes {} do not fit; give smaller --max-shapes",
                             engine.options().source, format_named_shapes(largest)),
                 [&] { backend.allocate(working); });
    return;
  }
  double needed = static_cast<double>(working);
  for (const Port& input : engine.graph().inputs)
    needed += static_cast<double>(element_count(largest.at(input.name)) * size_of(input.type));
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed <= installed) return;
  fail_input(
      "{}: at the shapes {} it needs {:.1f} GB, and this machine has {:.1f} GB; give smaller --max-shapes",
      engine.options().source, format_named_shapes(largest), needed / 1e9, installed / 1e9);
}

}  // namespace

BuildResult build(const BuildOptions& options) {
  const Stopwatch clock;
  if (options.output.empty()) fail_input("the output path is empty");
  FileTransaction files;
  files.will_write(options.output);
  files.will_write(options.timing_cache);
  const auto device = engine::open_device(options.device);
  engine::ModelFile model = read_source(options);
  const bool is_engine = model.options.range.has_value();
  if (!is_engine)
    model.graph.info.metadata[quantization::kSourceKey] = std::filesystem::path(options.model).filename();
  if (!options.preprocess.empty())
    quantization::store_preprocess(model.graph, data::Preprocess::parse(options.preprocess).to_string());
  if (options.image_input) {
    with_context(options.model, [&] { api::take_8_bit_images(model.graph); });
    api::check_image_shapes(model.graph, options.range);
  }

  const ShapeRange& given = options.range;
  if (!is_engine || options.image_input || !given.min.empty() || !given.opt.empty() || !given.max.empty()) {
    model.options.range =
        with_context(options.model, [&] { return engine::complete_range(model.graph.inputs, given); });
  }
  const ShapeRange range = *model.options.range;
  const Graph permanent = model.graph;
  engine::Engine built(std::move(model.graph), device, std::move(model.options));
  check_memory(built);

  // Builds may share the timing cache, so it is read and extended under a lock of its own.
  const bool keeps_timings = !options.timing_cache.empty();
  compiler::Timings timings;
  if (keeps_timings)
    timings = outside_transaction([&] { return engine::read_timings(options.timing_cache, *device); });
  built.tune(timings);
  // A GPU's file then holds the code that loading will ask for. Most of this time goes to compiling it.
  constexpr double kMostPreparingSeconds = 20;
  if (!device->backend().is_host()) built.prepare_tuned_shapes(kMostPreparingSeconds);
  engine::save_engine(options.output, built, permanent);
  // Only now on a CPU, whose file would hold the packed weights of all those plans. It gives context_bytes.
  if (device->backend().is_host()) built.prepare_tuned_shapes();
  for (const std::string& warning : inspection::host_warnings(built, {range.opt, range.min, range.max}))
    log_warning("{}.", warning);
  if (keeps_timings)
    outside_transaction([&] { engine::write_timings(options.timing_cache, *device, timings); });
  files.commit();

  const auto plan = built.plan(range.opt);
  return {options.output,
          device->label(),
          range,
          std::ssize(plan->steps),
          inspection::int8_mac_share(inspection::layer_records(*plan)),
          clock.seconds(),
          built.context_bytes()};
}

}  // namespace octavo

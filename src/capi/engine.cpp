#include "capi/engine.h"

#include "capi/boundary.h"
#include "capi/tensors.h"
#include "engine/engine_file.h"
#include "engine/preprocess_key.h"
#include "tensor/shape.h"

namespace octavo::capi {
namespace {

std::vector<octavo_port> describe(std::span<const Port> ports, const std::optional<ShapeRange>& range) {
  std::vector<octavo_port> described;
  for (const Port& port : ports) {
    const auto bound = [&](NamedShapes ShapeRange::* which) {
      return range ? to_c(((*range).*which).at(port.name), port) : kUnknownShape;
    };
    described.push_back({.name = port.name.c_str(),
                         .type = to_c(port.type),
                         .shape = port.shape ? to_c(*port.shape, port) : kUnknownShape,
                         .min = bound(&ShapeRange::min),
                         .opt = bound(&ShapeRange::opt),
                         .max = bound(&ShapeRange::max)});
  }
  return described;
}

// `open` makes the engine on a device.
template <class Open>
octavo_status load(const octavo_engine_options* given, octavo_engine** result, const Open& open) {
  return guarded([&] {
    *required(result, "engine") = nullptr;
    if (given && (given->api_version < 1 || given->api_version > OCTAVO_API_VERSION)) {
      fail_input("the options' api_version is {}, and this library knows 1 to {}", given->api_version,
                 OCTAVO_API_VERSION);
    }
    const octavo_engine_options options = given ? *given : octavo_engine_options{};
    DeviceOptions device;
    if (options.device) device.name = options.device;
    if (options.float_type) device.float_type = options.float_type;
    const ThreadLimit threads(options.threads);
    const Scoped limit(threads);
    std::shared_ptr<engine::Engine> loaded = open(engine::open_device(device));
    loaded->prepare_tuned_shapes();
    *result = new octavo_engine(std::move(loaded), threads);
  });
}

octavo_tensor describe_output(const std::optional<NamedShapes>& shapes, const Port& port) {
  if (!shapes) return {.type = to_c(port.type), .shape = kUnknownShape};
  const Shape& shape = shapes->at(port.name);
  return {.type = to_c(port.type),
          .shape = to_c(shape, port),
          .bytes = element_count(shape) * size_of(port.type)};
}

}  // namespace
}  // namespace octavo::capi

using namespace octavo;
using namespace octavo::capi;

octavo_engine::octavo_engine(std::shared_ptr<engine::Engine> loaded, ThreadLimit limit)
    : engine(std::move(loaded)),
      threads(limit),
      inputs(describe(engine->graph().inputs, engine->options().range)),
      outputs(describe(engine->graph().outputs, std::nullopt)),
      device(engine->device()->label()) {
  const auto& metadata = engine->graph().info.metadata;
  const auto preprocess = metadata.find(engine::kPreprocessKey);
  info = {.inputs = inputs.data(),
          .input_count = inputs.size(),
          .outputs = outputs.data(),
          .output_count = outputs.size(),
          .preprocess = preprocess == metadata.end() ? "" : preprocess->second.c_str(),
          .device = device.c_str(),
          .gpu = engine->device()->backend().gpu().value_or(-1),
          .context_bytes = engine->context_bytes()};
}

octavo_status octavo_engine_load(const char* path, const octavo_engine_options* options,
                                 octavo_engine** engine) {
  return load(options, engine, [&](std::shared_ptr<engine::Device> device) {
    return engine::open_engine(required(path, "path"), std::move(device));
  });
}

octavo_status octavo_engine_load_memory(const void* data, size_t bytes, const octavo_engine_options* options,
                                        octavo_engine** engine) {
  return load(options, engine, [&](std::shared_ptr<engine::Device> device) {
    const Bytes contents(static_cast<const std::byte*>(required(data, "data")), bytes);
    return engine::parse_engine(contents, "the model", std::move(device));
  });
}

void octavo_engine_destroy(octavo_engine* engine) { delete engine; }

octavo_status octavo_engine_describe(const octavo_engine* engine, const octavo_engine_info** info) {
  return guarded([&] { *required(info, "info") = &required(engine, "engine")->info; });
}

octavo_status octavo_engine_prepare(octavo_engine* engine, const octavo_tensor* inputs, size_t input_count,
                                    octavo_tensor* outputs, size_t output_count) {
  return guarded([&] {
    const Graph& model = required(engine, "engine")->engine->graph();
    const auto given = one_for_each(model.inputs.size(), inputs, input_count, "inputs");
    const auto results = one_for_each(model.outputs.size(), outputs, output_count, "outputs");
    NamedShapes shapes;
    for (size_t i = 0; i < given.size(); ++i)
      shapes[model.inputs[i].name] = checked_shape(given[i], model.inputs[i]);

    const Scoped limit(engine->threads);
    const auto output_shapes = engine->engine->output_shapes(shapes);
    for (size_t i = 0; i < results.size(); ++i) {
      void* const data = results[i].data;
      results[i] = describe_output(output_shapes, model.outputs[i]);
      results[i].data = data;
    }
  });
}

octavo_status octavo_engine_allocate(octavo_engine* engine, octavo_memory_kind kind, size_t bytes,
                                     void** data) {
  return guarded([&] {
    *required(data, "data") = nullptr;
    const runtime::Backend& backend = required(engine, "engine")->engine->device()->backend();
    if (kind != OCTAVO_MEMORY_DEVICE && kind != OCTAVO_MEMORY_PINNED)
      fail_input("{} is no kind of memory", kind);
    if (bytes > kMostElements * sizeof(double)) fail_input("{} bytes are more than any tensor has", bytes);
    const runtime::Buffer buffer =
        kind == OCTAVO_MEMORY_DEVICE ? backend.allocate(bytes) : backend.allocate_pinned(bytes);
    const std::scoped_lock lock(engine->buffers_mutex);
    engine->buffers[buffer.data()] = buffer;
    *data = buffer.data();
  });
}

octavo_status octavo_engine_free(octavo_engine* engine, void* data) {
  return guarded([&] {
    const std::scoped_lock lock(required(engine, "engine")->buffers_mutex);
    if (engine->buffers.erase(required(data, "data")) == 0)
      fail_input("`data` was not allocated by this engine, or has been freed");
  });
}

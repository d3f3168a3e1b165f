#include "octavo/engine.h"

#include <list>
#include <mutex>

#include "bridge.h"

namespace octavo::python {
namespace {

/// An engine that any thread may call: each call borrows an idle context, or makes one.
class PooledEngine {
 public:
  PooledEngine(Engine loaded, size_t most_bytes) : engine(std::move(loaded)), most_bytes_(most_bytes) {}

  template <class Call>
  void with_context_of_own(const Call& call) {
    const nb::gil_scoped_release no_gil;
    std::list<Context> mine;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) mine.splice(mine.begin(), idle_, idle_.begin());
    if (mine.empty()) mine.push_back(engine.create_context(most_bytes_));
    call(mine.front());
    const std::scoped_lock lock(mutex_);
    idle_.splice(idle_.begin(), mine);
  }

  const Engine engine;

 private:
  const size_t most_bytes_;
  std::mutex mutex_;
  std::list<Context> idle_;
};

NamedDeviceTensors in_place(NamedTensors& tensors) {
  NamedDeviceTensors views;
  for (auto& [name, tensor] : tensors) views[name] = {tensor.bytes().data(), tensor.type(), tensor.shape()};
  return views;
}

void open_engine(PooledEngine* self, nb::handle path, nb::handle device, nb::handle float_type,
                 size_t most_bytes) {
  const std::string file = string_from(path);
  const DeviceOptions options{string_from(device), string_from(float_type)};
  const nb::gil_scoped_release no_gil;
  new (self) PooledEngine(Engine(file, options), most_bytes);
}

nb::list run_on_host(PooledEngine& self, nb::handle arrays) {
  const NamedTensors inputs = tensors_from(arrays);
  NamedTensors outputs;
  self.with_context_of_own([&](Context& context) { context.run(inputs, outputs); });
  nb::list results;
  for (const Port& port : self.engine.outputs()) results.append(to_python(outputs.at(port.name)));
  return results;
}

void enqueue(PooledEngine& self, nb::handle input_arrays, nb::handle output_arrays, uintptr_t stream) {
  NamedTensors inputs = tensors_from(input_arrays), outputs = tensors_from(output_arrays);
  self.with_context_of_own([&](Context& context) {
    context.enqueue(in_place(inputs), in_place(outputs), reinterpret_cast<void*>(stream));
  });
}

NamedShapes shapes_from(const nb::dict& given) {
  NamedShapes inputs;
  for (const auto [name, extents] : given) {
    Shape& shape = inputs[string_from(name)];
    for (const nb::handle extent : extents) shape.push_back(nb::cast<int64_t>(extent));
  }
  return inputs;
}

void prepare(const PooledEngine& self, const nb::dict& given) {
  const NamedShapes inputs = shapes_from(given);
  const nb::gil_scoped_release no_gil;
  self.engine.prepare(inputs);
}

template <auto kShapes>
nb::object shapes_of_outputs(const PooledEngine& self, const nb::dict& given) {
  const NamedShapes inputs = shapes_from(given);
  std::optional<NamedShapes> outputs;
  {
    const nb::gil_scoped_release no_gil;
    outputs = (self.engine.*kShapes)(inputs);
  }
  return outputs ? nb::object(to_python(*outputs)) : nb::none();
}

nb::object shape_range(const PooledEngine& self) {
  const auto& range = self.engine.shape_range();
  if (!range) return nb::none();
  return nb::make_tuple(to_python(range->min), to_python(range->opt), to_python(range->max));
}

}  // namespace

const Engine& engine_from(nb::handle engine) { return nb::cast<const PooledEngine&>(engine).engine; }

void bind_engine(nb::module_& module) {
  nb::class_<PooledEngine>(module, "Engine")
      .def("__init__", open_engine)
      .def("inputs", [](const PooledEngine& self) { return to_python(self.engine.inputs()); })
      .def("outputs", [](const PooledEngine& self) { return to_python(self.engine.outputs()); })
      .def("gpu", [](const PooledEngine& self) { return self.engine.gpu().value_or(-1); })
      .def("context_bytes", [](const PooledEngine& self) { return self.engine.context_bytes(); })
      .def("shape_range", shape_range)
      .def("prepare", prepare)
      .def("output_shapes", shapes_of_outputs<&Engine::output_shapes>)
      .def("output_capacities", shapes_of_outputs<&Engine::output_capacities>)
      .def("run", run_on_host)
      .def("enqueue", enqueue);
}

}  // namespace octavo::python

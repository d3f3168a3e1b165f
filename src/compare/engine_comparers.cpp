#include <algorithm>

#include "base/error.h"
#include "compare/baseline.h"
#include "compare/comparers.h"
#include "compare/extract_layer.h"
#include "compare/find_probes.h"
#include "compare/twin.h"
#include "tensor/convert.h"

namespace octavo::comparison {
namespace {

// A comparer whose subject runs here.
class EngineComparer : public Comparer {
 public:
  EngineComparer(LayerMeters::Sides sides, std::shared_ptr<engine::Engine> subject)
      : Comparer(sides), subject_(std::move(subject)) {}

  Outputs add(const data::Batch& batch, SavedTensors* saved) final {
    Observation seen = observe(subject_, batch.inputs);
    if (std::exchange(plan_, seen.plan) != seen.plan) {
      edges_ = choose_edges(shapes_of(batch.inputs));
      meters_.select(*plan_, edges_);
    }
    NamedTensors expected = measure(batch, seen, saved);
    if (saved) {
      for (const auto& [id, stored] : seen.stored) {
        if (const std::string& name = plan_->program[id].name; !name.empty()) saved->add(name, batch, stored);
      }
    }
    return {std::move(expected), std::move(seen.outputs)};
  }

  std::vector<const engine::Engine*> engines() const override { return {&subject_.engine()}; }

  std::vector<std::string> extract(const LayerComparison& layer, const NamedTensors& inputs,
                                   const std::string& folder) final {
    return extract_layer(subject_, layer, inputs, folder);
  }

 protected:
  virtual std::vector<Probe> choose_edges(const NamedShapes& shapes) = 0;
  virtual NamedTensors measure(const data::Batch& batch, const Observation& seen, SavedTensors* saved) = 0;

  engine::Context subject_;
  std::shared_ptr<const runtime::Plan> plan_;
  std::vector<Probe> edges_;
};

class ModelComparer final : public EngineComparer {
 public:
  ModelComparer(engine::ModelFile baseline, std::shared_ptr<engine::Device> device,
                std::shared_ptr<engine::Engine> subject)
      : EngineComparer(LayerMeters::Sides::Models, std::move(subject)),
        baseline_(std::move(baseline), std::move(device), Baseline::Tokens::ThoseRead) {}

  std::vector<const engine::Engine*> engines() const override {
    return {&subject_.engine(), &baseline_.engine()};
  }

 private:
  std::vector<Probe> choose_edges(const NamedShapes& shapes) override {
    std::vector<Probe> edges = find_probes(subject_.engine(), shapes,
                                           [&](const std::string& name) { return baseline_.has_real(name); });
    compiler::TensorNames wanted;
    for (const Probe& edge : edges) wanted.insert(edge.tensor);
    baseline_.prepare(shapes, wanted, false);
    std::erase_if(edges, [&](const Probe& edge) {
      const Probe* counterpart = baseline_.probe_of(edge.tensor);
      return !counterpart || counterpart->shape != edge.shape;
    });
    return edges;
  }

  NamedTensors measure(const data::Batch& batch, const Observation& seen, SavedTensors* saved) override {
    // The reference kernels are slow, and one batch shows a kernel that is wrong.
    if (batch.first == 0 && subject_.engine().device()->backend().kind() != "reference") {
      Twin(subject_.engine(), engine::open_device({"reference"}))
          .run_on_same_bytes(batch.inputs, seen, [&](const Probe& probe, const Tensor& stored) {
            meters_.add_kernel(probe, batch, probe.decode(stored), seen.real(probe));
          });
      checked_samples_ = batch.count;
    }
    return baseline_.measure(batch, seen, edges_, meters_, saved);
  }

  Baseline baseline_;
};

class DeviceComparer final : public EngineComparer {
 public:
  DeviceComparer(std::shared_ptr<engine::Device> device, std::shared_ptr<engine::Engine> subject)
      : EngineComparer(LayerMeters::Sides::Devices, std::move(subject)),
        twin_(subject_.engine(), std::move(device)) {}

 private:
  std::vector<Probe> choose_edges(const NamedShapes& /*shapes*/) override {
    std::vector<Probe> edges = plain_probes(*plan_);
    std::erase_if(edges, [](const Probe& edge) { return edge.step < 0; });
    return edges;
  }

  NamedTensors measure(const data::Batch& batch, const Observation& seen, SavedTensors* saved) override {
    bool same_bytes = true;
    NamedTensors outputs =
        twin_.run_on_same_bytes(batch.inputs, seen, [&](const Probe& probe, const Tensor& stored) {
          same_bytes &= identical(stored, seen.stored.at(probe.id));
          const Tensor truth = probe.decode(stored), actual = seen.real(probe);
          meters_.add_isolated(probe, batch, truth, actual);
          meters_.add_kernel(probe, batch, truth, actual);
        });
    checked_samples_ += batch.count;

    const Twin::Visit accumulate = [&](const Probe& probe, const Tensor& stored) {
      const Tensor truth = probe.decode(stored), actual = seen.real(probe);
      meters_.add_accumulated(probe, batch, truth, actual);
      if (saved && !probe.tensor.empty()) saved->add_pair(probe.tensor, batch, truth, actual);
    };
    if (!same_bytes) return twin_.run_freely(batch.inputs, seen, accumulate);
    // Nothing was changed by being replaced, so that was the free run too.
    for (const Probe& edge : edges_) accumulate(edge, seen.stored.at(edge.id));
    return outputs;
  }

  Twin twin_;
};

}  // namespace

std::unique_ptr<Comparer> compare_models(engine::ModelFile baseline,
                                         std::shared_ptr<engine::Device> baseline_device,
                                         std::shared_ptr<engine::Engine> subject) {
  return std::make_unique<ModelComparer>(std::move(baseline), std::move(baseline_device), std::move(subject));
}

std::unique_ptr<Comparer> compare_devices(std::shared_ptr<engine::Device> baseline_device,
                                          std::shared_ptr<engine::Engine> subject) {
  return std::make_unique<DeviceComparer>(std::move(baseline_device), std::move(subject));
}

}  // namespace octavo::comparison

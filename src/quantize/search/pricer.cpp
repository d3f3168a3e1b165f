#include "quantize/search/pricer.h"

#include "base/error.h"
#include "base/log.h"
#include "base/thread_limit.h"
#include "engine/engine.h"
#include "inspect/onnxruntime_kernels.h"
#include "passes/pipeline.h"
#include "quantize/metadata.h"

namespace octavo::quantization {
namespace {

// At a batch of one a GPU mostly waits for launches, and float layers would look free. At 32, launches
// still hid over a third of what they cost MobileNetV3-L at 64.
constexpr int64_t kGpuBatch = 64;

// Plans as another back end does, but packs no weights and compiles no kernels.
class PlanningBackend final : public runtime::Backend {
 public:
  explicit PlanningBackend(std::shared_ptr<const runtime::Backend> real) : real_(std::move(real)) {}

  std::string kind() const override { return real_->kind(); }
  std::string description() const override { return real_->description(); }
  bool is_host() const override { return real_->is_host(); }
  bool stores_halves() const override { return real_->stores_halves(); }
  bool is_present() const override { return false; }
  // A CPU's rates grow with its threads, and the file must not depend on their number.
  runtime::Rates rates() const override {
    const Scoped<ThreadLimit> limit{ThreadLimit(1)};
    return real_->rates();
  }
  std::vector<runtime::Tactic> tactics(const ir::Program& program, size_t position) const override {
    const Scoped<ThreadLimit> limit{ThreadLimit(1)};
    return real_->tactics(program, position);
  }

  runtime::Buffer allocate(size_t /*bytes*/) const override { refuse(); }
  runtime::Buffer store(Bytes /*bytes*/) const override { refuse(); }
  std::unique_ptr<runtime::Stream> open_stream() const override { refuse(); }

 private:
  [[noreturn]] static void refuse() { fail_internal("a back end that only prices was asked to run"); }

  std::shared_ptr<const runtime::Backend> real_;
};

}  // namespace

Pricer::Pricer(Quantizer& quantizer, const engine::Device& device, NamedShapes shapes, bool is_batch_open)
    : quantizer_(quantizer),
      device_(std::make_shared<engine::Device>(std::make_shared<PlanningBackend>(device.primary.backend))),
      shapes_(shapes) {
  device_->float_type = device.float_type;
  const Recipe plain;
  if (!device.backend().is_host() && is_batch_open && !quantizer.target().has_own_prices) {
    batch_ = kGpuBatch;
    for (auto& [input, shape] : shapes_) shape.front() = batch_;
    try {
      plain_ms_ = ms(plain);
      return;
    } catch (const Error& error) {
      // Exporters often leave the batch open in the inputs and fix it in a Reshape.
      if (error.kind() != Error::Kind::BadInput) throw;
      log_verbose("pricing one sample, since the model does not take {}: {}", batch_, error.what());
    }
    batch_ = 1;
    shapes_ = std::move(shapes);
  }
  plain_ms_ = ms(plain);
}

double Pricer::planned_ms(const Graph& model) const {
  if (quantizer_.target().has_own_prices) {
    Graph sized = model;
    passes::specialise(sized, shapes_);
    return inspection::estimate_onnxruntime_ms(sized, ops::infer_types(sized));
  }
  const auto plan = engine::Engine(model, device_).plan(shapes_);
  double total = 0;
  for (const runtime::Step& step : plan->steps) {
    // Its estimate is that of a float body on the reference kernels.
    const auto* node = plan->program.layers[step.first_layer].as<ir::NodeLayer>();
    if (!node || std::ranges::count(quantizer_.placement().bodies, node->node.name, &Body::owner) == 0)
      total += step.estimated_ms;
  }
  return total;
}

// A float layer in a body, or behind a shape that depends on the data, would look free in the plan.
double Pricer::unplanned_ms(const Recipe& recipe) const {
  const Placement& placement = quantizer_.placement();
  const runtime::Rates rates = device_->backend().rates();
  double total = 0;
  for (size_t id = 0; id < placement.products.size(); ++id) {
    const Product& product = placement.products[id];
    if (product.is_outside_plan)
      total += static_cast<double>(product.macs * batch_) /
               (recipe.in_float.contains(id) ? rates.fp32_macs : rates.int8_macs);
  }
  return total;
}

double Pricer::ms(const Recipe& recipe, const Graph& model) {
  const uint64_t key = structure_hash(model);
  if (!known_.contains(key)) known_.emplace(key, planned_ms(model));
  return known_.at(key) + unplanned_ms(recipe);
}

}  // namespace octavo::quantization

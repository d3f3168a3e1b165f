#include "quantize/calibration.h"

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "engine/context.h"
#include "quantize/body_replay.h"

namespace octavo::quantization {
namespace {

using ir::Value;

// The window of a product for an input of another size than the one that it was placed at.
void resize_window(ir::Window& window, int64_t input) {
  window.input = input;
  window.output = std::max<int64_t>(
      (input + window.pad_begin + window.pad_end - (window.kernel - 1) * window.dilation - 1) /
              window.stride +
          1,
      1);
}

ir::ConvGeometry geometry_for(const Product& product, const Value& input) {
  ir::ConvGeometry geometry = product.form.geometry;
  if (geometry.is_matrix_product()) {
    geometry.height = {};
    resize_window(geometry.width, input.rows());
  } else {
    resize_window(geometry.height, input.shape.size() == 4 ? input.shape[2] : 1);
    resize_window(geometry.width, input.shape.back());
  }
  return geometry;
}

bool are_finite(const calibrate::Rows& rows) {
  bool finite = true;
  for (int64_t row = 0; row < rows.samples * rows.rows_per_sample; ++row) {
    for (const float value : std::span(rows.data + row * rows.pitch, rows.columns))
      finite &= std::isfinite(value);
  }
  return finite;
}

class Recorder {
 public:
  Recorder(const Placement& placement, const CalibrationRequest& request, int64_t sample_count)
      : placement_(placement), request_(request), sample_count_(sample_count) {
    for (const Site& site : placement.sites) sites_[site.tensor] = &site;
    // Enough for a stable estimate of a block's moments, and no more: they cost as much as the model itself.
    constexpr int64_t kPatches = 4096, kMostTaps = 128;
    for (size_t id = 0; request.moments && id < placement.products.size(); ++id) {
      const Product& product = placement.products[id];
      const ir::ConvGeometry& geometry = product.form.geometry;
      if (geometry.transposed || product.form.is_volume || geometry.taps() > kMostTaps ||
          placement.sites[product.site].axis < 0 || placement.sites[product.site].is_conditional())
        continue;
      result.moments.try_emplace(id, geometry, ceil_div(kPatches, sample_count));
    }
  }

  void record(const Value& value, const std::byte* bytes, const data::Batch& batch) {
    if (value.type != DType::Float32 || value.byte_size() == 0) return;
    const auto found = sites_.find(value.name);
    const Site* site = found == sites_.end() ? nullptr : found->second;
    if (site && site->axis >= 0 && site->axis != value.channel_axis) {
      const Value relaid = ir::channel_value(value.name, value.type, value.shape, site->axis);
      Tensor copy(value.type, value.shape);
      from_plain(relaid, to_plain(value, bytes), copy.bytes().data());
      return record(relaid, copy.bytes().data(), batch);
    }

    // Filling rows are left out wherever the rows divide among the samples.
    const bool divides = !(site && site->is_conditional()) && value.rows() % tasks::rows_of(batch) == 0;
    const calibrate::Rows rows{reinterpret_cast<const float*>(bytes), divides ? batch.count : 1,
                               value.rows() / (divides ? tasks::rows_of(batch) : 1), value.channels(),
                               value.pitch};
    // A mask is infinite by design.
    if (!site && (unbounded_.contains(value.name) || !are_finite(rows))) {
      result.statistics.tensors.erase(*unbounded_.insert(value.name).first);
      return;
    }
    with_context(fmt::format("near sample {}, tensor '{}'", batch.samples[0].name, value.name), [&] {
      result.statistics.tensors
          .try_emplace(value.name, site ? site->channels : 1,
                       site ? request_.detail : request_.others.value_or(request_.detail))
          .first->second.add(rows);
    });
    if (!site) return;
    if (request_.samples && site->axis >= 0)
      result.samples.try_emplace(value.name, site->channels, sample_count_).first->second.add(rows);
    for (const Reader& reader : site->readers) {
      const auto moments = result.moments.find(reader.product);
      if (reader.kind == Reader::Kind::Product && moments != result.moments.end())
        moments->second.add(rows, geometry_for(placement_.products[reader.product], value));
    }
  }

  Calibration result;

 private:
  const Placement& placement_;
  const CalibrationRequest& request_;
  int64_t sample_count_;
  std::set<std::string> unbounded_;
  std::map<std::string, const Site*> sites_;
};

compiler::TensorNames tensors_to_observe(const Graph& model, const Placement& placement, bool all) {
  compiler::TensorNames names;
  for (const Site& site : placement.sites) {
    if (!site.is_in_body) names.insert(site.tensor);
  }
  if (!all) return names;
  for (const Port& input : model.inputs) names.insert(input.name);
  for (const Node& node : model.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

}  // namespace

Calibration calibrate_on(const std::shared_ptr<const data::Dataset>& samples, const Graph& model,
                         const Placement& placement, const std::shared_ptr<engine::Device>& device,
                         const CalibrationRequest& request, const BatchVisitor& visit) {
  // No step observes a tail, so its sites come out as outputs.
  Graph exposed = BodyReplay::exposing_reads(model, placement);
  for (const Site& site : placement.sites) {
    if (site.is_in_tail && std::ranges::count(exposed.outputs, site.tensor, &Port::name) == 0)
      exposed.outputs.push_back({site.tensor});
  }
  engine::Context context(std::make_shared<engine::Engine>(
      std::move(exposed), device,
      engine::EngineOptions{.kept = tensors_to_observe(model, placement, request.others.has_value())}));
  Recorder recorder(placement, request, samples->size());
  BodyReplay bodies(placement, context.engine());
  Progress progress("Calibrating", samples->size());
  data::BatchReader reader(samples, tasks::batch_sizes(context.engine(), *samples, request.batch));
  while (const auto batch = reader.next()) {
    NamedTensors outputs =
        context.run(batch->inputs, [&](runtime::Executor& executor, const runtime::Step& step) {
          for (const ir::ValueId id : step.observed)
            recorder.record(executor.plan().program[id], executor.view(id), *batch);
        });
    const auto record = [&](const Site& site, const Tensor& tensor) {
      recorder.record(ir::plain_value(site.tensor, tensor.type(), tensor.shape()), tensor.bytes().data(),
                      *batch);
    };
    for (const Site& site : placement.sites) {
      if (site.is_in_tail) record(site, outputs.at(site.tensor));
    }
    outputs.insert(batch->inputs.begin(), batch->inputs.end());
    bodies.replay(model, outputs, record);
    std::erase_if(outputs, [&](const auto& output) {
      return std::ranges::count(model.outputs, output.first, &Port::name) == 0;
    });
    recorder.result.statistics.samples += batch->count;
    visit(*batch, outputs);
    progress.advance(batch->count);
  }
  return std::move(recorder.result);
}

}  // namespace octavo::quantization

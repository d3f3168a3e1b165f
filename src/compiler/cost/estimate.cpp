#include "compiler/cost/estimate.h"

#include <cmath>

#include "compiler/cost/traffic.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

// A copy over PCIe 4.0 x16 reaches about 25 GB/s, and a fallback waits for the device twice.
constexpr double kLinkBytesPerMs = 25e6, kRoundTripMs = 0.03;

double mac_rate(const runtime::Rates& rates, DType factors) {
  if (is_8_bit(factors)) return rates.int8_macs;
  return factors == DType::Float16 ? rates.fp16_macs : rates.fp32_macs;
}

// In the time of finishing one result on a GPU, as measured on an H100 with EfficientNet-B0 and
// MobileNetV3-L. A pointwise layer has no sums to convert, border classes make a kernel load its biases for
// each pixel, and a map by channel takes two more tables.
constexpr double kPointwiseShare = 0.33, kBorderShare = 0.15, kMapShare = 0.04;

// What centring and smoothing add to an epilogue. Nothing hides it, since it follows the last product.
double map_ms(const ir::Program& program, const runtime::Step& step, const runtime::Rates& rates) {
  double results = 0;
  for (const ir::Layer& layer : std::span(program.layers).subspan(step.first_layer, step.layer_count)) {
    const auto* conv = layer.as<ir::ConvLayer>();
    if (!conv) continue;
    double share = conv->epilogue.row_class.empty() ? 0 : kBorderShare;
    for (const ir::Epilogue::Output& output : conv->epilogue.outputs)
      share += output.channel_scale.empty() ? 0 : kMapShare;
    results += share * static_cast<double>(element_count(program[conv->epilogue.outputs[0].value].shape));
  }
  return results / rates.elements;
}

// On a GPU, a pass over elements starts at once, and attention waits for three stages in turn. The factors
// are fitted to whole models at batch 1 on an H100.
double launch_factor(const ir::Program& program, const runtime::Step& step) {
  const ir::Layer& layer = program.layers[step.first_layer];
  if (layer.as<ir::AttentionLayer>()) return 2;
  return step.layer_count == 1 && (layer.as<ir::RegionLayer>() || layer.as<ir::PointwiseLayer>()) ? 0.5 : 1;
}

double arithmetic_ms(const ir::Program& program, const runtime::Step& step, const runtime::Rates& rates,
                     bool is_gpu) {
  double time = 0;
  for (const ir::Layer& layer : std::span(program.layers).subspan(step.first_layer, step.layer_count)) {
    // A region may have simplified its products away, and then read nothing.
    if (layer.macs > 0 && !layer.reads().empty())
      time += static_cast<double>(layer.macs) / mac_rate(rates, program[layer.reads().front()].type);
    const double share = is_gpu && layer.as<ir::PointwiseLayer>() ? kPointwiseShare : 1;
    for (const ir::ValueId id : layer.writes())
      time += share * static_cast<double>(element_count(program[id].shape)) / rates.elements;
  }
  return time;
}

}  // namespace

double estimate_ms(const ir::Program& program, const runtime::Step& step, const runtime::Effort& effort,
                   const runtime::Backend& backend) {
  const runtime::Rates rates = step.is_fallback ? runtime::Rates{} : backend.rates();
  const Traffic traffic = traffic_of(program, step);
  const double memory_ms =
      static_cast<double>(traffic.read + effort.result_passes * traffic.written) / rates.bytes;
  const bool is_gpu = !step.is_fallback && !backend.is_host();
  const double compute_ms =
      effort.compute_ms ? *effort.compute_ms : arithmetic_ms(program, step, rates, is_gpu);
  const double launches = effort.launches * (is_gpu ? launch_factor(program, step) : 1);
  // The longer of the two hides the other, but least well where they are equal.
  const double time = launches * rates.launch_ms + std::hypot(compute_ms, memory_ms);
  if (is_gpu) return time + map_ms(program, step, rates);
  if (backend.is_host()) return time;
  return time + kRoundTripMs + static_cast<double>(traffic.total()) / kLinkBytesPerMs;
}

}  // namespace octavo::compiler

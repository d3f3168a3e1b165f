#include "backends/cpu/backend.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/nodes/kernels.h"
#include "backends/cpu/platform/instruction_set.h"
#include "backends/cpu/platform/itinerary.h"
#include "backends/cpu/platform/peak.h"
#include "backends/cpu/training/kernels.h"
#include "base/error.h"
#include "base/parallel.h"
#include "runtime/host_backend.h"

namespace octavo::cpu {
namespace {

// One thread would be slow, and the others would fall asleep meanwhile.
void copy_on_all_threads(std::byte* to, Bytes from) {
  constexpr int64_t kTaskBytes = 64 << 10;
  parallel_for(ceil_div(std::ssize(from), kTaskBytes), [&](int64_t task) {
    const int64_t at = task * kTaskBytes;
    std::memcpy(to + at, from.data() + at, std::min(kTaskBytes, std::ssize(from) - at));
  });
}

class CpuStream final : public runtime::HostStream {
 public:
  void upload(std::byte* device, Bytes host) override { copy_on_all_threads(device, host); }
  void download(std::span<std::byte> host, const std::byte* device) override {
    copy_on_all_threads(host.data(), {device, host.size()});
  }
  std::function<void()> record(std::function<void()> enqueue) override {
    return with_itinerary(std::move(enqueue));
  }
};

class CpuBackend final : public runtime::HostBackend, public runtime::RatedDevice {
 public:
  explicit CpuBackend(const InstructionSet& set) : set_(set) {}

  std::string kind() const override { return "cpu"; }
  std::string description() const override { return fmt::format("{}, {}", processor_name(), set_.name); }

  runtime::PeakRates peak_rates() const override { return measure_peak_rates(set_.name); }
  runtime::Rates rates() const override {
    const double giga = 1e6 * thread_count();
    // A core finishes about one result a cycle, and most activations stay in its caches.
    return {.int8_macs = giga * set_.int8_giga_macs,
            .fp16_macs = giga * set_.fp32_giga_macs,
            .fp32_macs = giga * set_.fp32_giga_macs,
            .elements = giga * 3,
            .bytes = giga * 20};
  }

  std::unique_ptr<runtime::Stream> open_stream() const override { return std::make_unique<CpuStream>(); }

  std::vector<runtime::Tactic> tactics(const ir::Program& program, size_t position) const override {
    const ir::Layer& layer = program.layers[position];
    const auto only = [&](const char* name, auto make, const auto* work) {
      return std::vector<runtime::Tactic>{
          {name, [&routines = *set_.routines, &program, make, work](runtime::WeightCache& cache) {
             return make({routines, program, cache}, *work);
           }}};
    };
    if (const auto* norm = layer.as<ir::NormLayer>()) return only("norm", make_norm, norm);
    if (const auto* attention = layer.as<ir::AttentionLayer>()) {
      return suits_short_attention(*set_.routines, program, *attention)
                 ? only("attention int16", make_short_attention, attention)
                 : only("attention", make_attention, attention);
    }
    if (layer.as<ir::RegionLayer>()) return only("region", make_region, &layer);
    if (const auto* pool = layer.as<ir::PoolLayer>()) return only("pool", make_pool, pool);
    if (const auto* resample = layer.as<ir::ResampleLayer>())
      return only("resample", make_resample, resample);
    if (const auto* pointwise = layer.as<ir::PointwiseLayer>())
      return only("pointwise", make_pointwise, pointwise);
    if (const auto* conv = layer.as<ir::ConvLayer>()) {
      if (conv->geometry.macs() == 0 || conv->geometry.output_rows() == 0) return {};
      if (conv->weights.tensor.type() != DType::Int8) return only("direct fp32", make_float_conv, conv);
      auto tactics = suits_widening(*set_.routines, program, *conv)
                         ? only("direct int16", make_widening_conv, conv)
                         : only("direct", make_int8_conv, conv);
      if (suits_winograd(*set_.routines, program, *conv)) {
        tactics.insert(favours_winograd(*set_.routines, *conv) ? tactics.begin() : tactics.end(),
                       only("winograd", make_winograd_conv, conv).front());
      }
      return tactics;
    }
    if (const auto* node = layer.as<ir::NodeLayer>()) {
      if (auto tactics = node_tactics(program, *node); !tactics.empty()) return tactics;
      return training_tactics(*set_.routines, program, *node);
    }
    return {};
  }

 private:
  const InstructionSet& set_;
};

}  // namespace

std::shared_ptr<const runtime::Backend> open_backend() {
  const char* forced = std::getenv("OCTAVO_CPU_ISA");
  return with_context("OCTAVO_CPU_ISA", [&] { return open_backend(forced && *forced ? forced : "auto"); });
}

std::shared_ptr<const runtime::Backend> open_backend(std::string_view instruction_set) {
  return std::make_shared<CpuBackend>(choose_instruction_set(instruction_set));
}

}  // namespace octavo::cpu

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/inspect.h"

namespace octavo {

struct BenchOptions {
  /// An ONNX file or an engine.
  std::string model;
  /// If empty, an engine's opt shapes, or the model's own with a batch of 1.
  NamedShapes shapes;
  /// A model to time beside it, usually the float one.
  std::string reference;
  /// Calls before and during the measurement. Left out, they follow from the time that a call takes.
  std::optional<int64_t> warmup;
  std::optional<int64_t> iterations;
  /// Contexts that run at once, each on its own thread.
  int streams = 1;
  /// Also time each kernel alone.
  bool profile = false;
  DeviceOptions device;
  /// Give each call another shape from the engine's range. The times then include what a new shape costs.
  bool vary = false;
};

struct Latency {
  double mean = 0;
  double p50 = 0;
  double p95 = 0;
  double p99 = 0;
};

struct KernelTime {
  /// The layers that the kernel runs: usually one.
  std::vector<LayerRecord> layers;
  double milliseconds = 0;
  /// Read and written, weights included, and without what stays inside the kernel.
  int64_t bytes = 0;
};

/// The most that a device can do. 0 where that is not known.
struct DeviceLimits {
  /// 10^12 operations a second, a multiply-accumulate being two.
  double int8_tops = 0;
  /// Of main memory. A layer whose data stays in a cache can exceed it.
  double gigabytes_per_second = 0;
};

struct Timing {
  int64_t iterations = 0;
  /// With the input already on the device.
  Latency latency_ms;
  /// With the copies from and to the host.
  Latency host_latency_ms;
  /// Samples a second, over all streams.
  double throughput = 0;
  std::vector<KernelTime> profile;
  /// With `vary`: as host_latency_ms, for each call made a second time.
  std::optional<Latency> repeated_host_latency_ms;
};

struct Benchmark {
  std::string device;
  NamedShapes shapes;
  Timing timing;
  std::optional<Timing> reference;
  /// Given with a profile.
  DeviceLimits limits;
};

Benchmark bench(const BenchOptions& options);

}  // namespace octavo

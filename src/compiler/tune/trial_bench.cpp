#include "compiler/tune/trial_bench.h"

#include <algorithm>

#include "base/random.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::compiler {
namespace {

using namespace ir;
using namespace runtime;

constexpr int kLargestNoise = 24;

// Of FP32, FP16 and bytes, each signed and then rectified: kernels may rely on Value::lowest.
std::vector<Tensor> make_noise() {
  constexpr int64_t kBytes = int64_t{1} << 20;
  Random random(1);
  Tensor floats(DType::Float32, {kBytes / 4}), bytes(DType::Int8, {kBytes});
  for (float& value : floats.values<float>()) value = static_cast<float>(random.uniform(-2, 2));
  // Small, as real activations are: full-range bytes would saturate every result, and a check would prove
  // little.
  for (int8_t& value : bytes.values<int8_t>())
    value = static_cast<int8_t>(random.integer(-kLargestNoise, kLargestNoise));
  const auto rectified = []<class T>(const Tensor& noise, T zero) {
    Tensor result(noise.type(), noise.shape());
    std::ranges::transform(noise.values<T>(), result.values<T>().begin(),
                           [&](T value) { return std::max(value, zero); });
    return result;
  };
  const Tensor positive = rectified(floats, 0.0f);
  return {floats,
          positive,
          cast(floats, DType::Float16),
          cast(positive, DType::Float16),
          bytes,
          rectified(bytes, int8_t{0})};
}

}  // namespace

TrialBench::TrialBench(const Program& program, LoadedBackend& primary)
    : program_(&program),
      primary_(&primary),
      stream_(primary.backend->open_stream()),
      addresses_(program.values.size()),
      noise_(make_noise()) {}

void TrialBench::fill(ValueId owner) {
  const Value& value = (*program_)[owner];
  // A kernel may have packed a constant, so it must be the real one.
  if (value.constant) {
    std::vector<std::byte> bytes(value.byte_size());
    from_plain(value, value.constant, bytes.data());
    stream_->upload(addresses_[owner], bytes);
    return stream_->synchronize();
  }
  const size_t kind = value.type == DType::Float16 ? 1 : is_float(value.type) ? 0 : 2;
  const Bytes noise = noise_[2 * kind + (value.lowest > -kLargestNoise)].bytes();
  for (size_t done = 0; done < value.byte_size(); done += noise.size()) {
    stream_->upload(addresses_[owner] + done, noise.first(std::min(noise.size(), value.byte_size() - done)));
  }
}

void TrialBench::focus(size_t first, size_t count) {
  const Program& program = *program_;
  first_ = first;
  std::map<ValueId, size_t> offsets;
  std::vector<ValueId> touched;
  size_t bytes = 0;
  for (const Layer& layer : std::span(program.layers).subspan(first, count)) {
    for (const auto& ids : {layer.reads(), layer.writes()})
      touched.insert(touched.end(), ids.begin(), ids.end());
  }
  for (const ValueId id : touched) {
    if (offsets.emplace(program.owner(id), bytes).second)
      bytes += round_up(program[program.owner(id)].byte_size(), kBufferAlignment);
  }
  stream_->synchronize();
  if (memory_.size < bytes) {
    memory_ = {};
    memory_ = primary_->backend->allocate(bytes);
  }
  for (const auto& [owner, offset] : offsets) addresses_[owner] = memory_.data() + offset;
  for (const ValueId id : touched) addresses_[id] = addresses_[program.owner(id)] + program[id].offset;
  for (const ValueId id : outline_step(program, first, count).reads) fill(program.owner(id));
}

std::unique_ptr<Kernel> TrialBench::make(const Tactic& tactic) {
  auto kernel = tactic.make(primary_->weights);
  if (workspace_.size < kernel->workspace_bytes()) {
    stream_->synchronize();
    workspace_ = primary_->backend->allocate(kernel->workspace_bytes());
  }
  return kernel;
}

double TrialBench::time(const Tactic& tactic, double to_beat) {
  const auto kernel = make(tactic);
  // A single launch is mostly overhead, so only a large loss rules a tactic out here.
  constexpr double kLaunchMilliseconds = 0.02, kRoundMilliseconds = 0.5, kLongMilliseconds = 20;
  const double most = std::min(1.5 * to_beat + kLaunchMilliseconds, kLongMilliseconds);
  // The first run is cold, and another program can hold up any one, so no verdict rests on fewer than three.
  double rough = INFINITY;
  for (int runs = 0; runs < (rough > most ? 3 : 2); ++runs)
    rough = std::min(rough, stream_->time([&] { run(*kernel); }));
  if (rough > most) return rough;

  const int repeats = static_cast<int>(std::clamp(kRoundMilliseconds / std::max(rough, 1e-4), 1.0, 20.0));
  const auto replay = stream_->record([&] {
    for (int i = 0; i < repeats; ++i) run(*kernel);
  });
  double best = INFINITY;
  for (int round = 0; round < 4; ++round) best = std::min(best, stream_->time(replay) / repeats);
  return best;
}

// Rows from the start, the middle and the end: the whole of a large result would take longer than the timing.
std::vector<float> TrialBench::sample(const std::vector<ValueId>& values) {
  std::vector<float> elements;
  for (const ValueId id : values) {
    const Value& value = (*program_)[id];
    const int64_t rows = std::clamp<int64_t>((1 << 15) / value.pitch, 1, value.rows());
    for (const int64_t first : {int64_t{0}, (value.rows() - rows) / 2, value.rows() - rows}) {
      Tensor block(value.type, {rows * value.pitch});
      const size_t used = ((rows - 1) * value.pitch + value.channels()) * size_of(value.type);
      stream_->download(block.bytes().first(used),
                        addresses_[id] + first * value.pitch * size_of(value.type));
      stream_->synchronize();
      const std::vector<float> floats = to_floats(block);
      for (int64_t row = 0; row < rows; ++row) {
        elements.insert(elements.end(), floats.begin() + row * value.pitch,
                        floats.begin() + row * value.pitch + value.channels());
      }
    }
  }
  return elements;
}

bool TrialBench::agrees(const Tactic& tactic, std::span<const Tactic> trusted) {
  const Program& program = *program_;
  const Step step = outline_step(program, first_, tactic.layer_count);
  const auto results_of = [&](std::span<const Tactic> tactics) {
    // Noise first, so that a result left by the other side cannot pass for one's own.
    for (const ValueId id : step.writes) fill(program.owner(id));
    for (const Tactic& one : tactics) {
      const auto kernel = make(one);
      run(*kernel);
      stream_->synchronize();
    }
    return sample(step.writes);
  };
  const std::vector<float> expected = results_of(trusted), actual = results_of({&tactic, 1});

  const auto layers = std::span(program.layers).subspan(first_, tactic.layer_count);
  if (std::ranges::all_of(layers, [&](const Layer& layer) { return is_exact(program, layer); }))
    return actual == expected;
  double signal = 0, error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    signal += double{expected[i]} * expected[i];
    error += double{actual[i] - expected[i]} * (actual[i] - expected[i]);
  }
  // Room for one step on 1% of 8-bit values, and for the order of a float sum.
  const bool has_bytes =
      std::ranges::any_of(step.writes, [&](ValueId id) { return is_8_bit(program[id].type); });
  return error <= 1e-5 * signal + (has_bytes ? 0.01 * static_cast<double>(expected.size()) : 0);
}

}  // namespace octavo::compiler

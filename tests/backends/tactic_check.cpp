#include "backends/tactic_check.h"

#include <algorithm>
#include <set>

#include "backends/reference/backend.h"
#include "runtime/weight_cache.h"
#include "support/checks.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::test {
namespace {

using namespace ir;
using namespace runtime;
using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;
using Contents = std::map<ValueId, Tensor>;

constexpr size_t kGuardBytes = 4 * kBufferAlignment;
// A large byte, and four of them a large float, so that reading it by mistake shows.
constexpr std::byte kPoison{0x7b};

struct GuardedBuffer {
  GuardedBuffer(const Backend& backend, size_t bytes)
      : host(bytes + 2 * kGuardBytes, kPoison), device(backend.allocate(host.size())) {}

  // Whether all is still poison but the first `used` bytes of each row of `pitch` bytes.
  bool intact_outside(size_t used, size_t pitch) const {
    for (size_t i = 0; i < host.size(); ++i) {
      const bool inside = i >= kGuardBytes && i < host.size() - kGuardBytes;
      if (host[i] != kPoison && !(inside && (i - kGuardBytes) % pitch < used)) return false;
    }
    return true;
  }

  std::vector<std::byte> host;
  Buffer device;
};

// Runs one tactic on `given`, and adds to `results` what later layers need of it.
AssertionResult run_tactic(const Backend& backend, const Program& program, size_t position,
                           const Tactic& tactic, const Contents& given, Contents& results) {
  std::map<ValueId, GuardedBuffer> buffers;
  std::set<ValueId> written;
  for (const Layer& layer : std::span(program.layers).subspan(position, tactic.layer_count)) {
    for (const ValueId id : layer.reads()) {
      if (written.contains(id)) continue;
      auto& buffer = buffers.try_emplace(id, backend, program[id].byte_size()).first->second;
      from_plain(program[id], given.at(id), buffer.host.data() + kGuardBytes);
    }
    for (const ValueId id : layer.writes()) {
      written.insert(id);
      if (program.is_needed_from(position + tactic.layer_count, id))
        buffers.try_emplace(id, backend, program[id].byte_size());
    }
  }

  WeightCache cache(backend);
  const auto kernel = tactic.make(cache);
  GuardedBuffer& workspace = buffers.try_emplace(kNoValue, backend, kernel->workspace_bytes()).first->second;
  const auto stream = backend.open_stream();
  std::vector<std::byte*> addresses(program.values.size());
  for (auto& [id, buffer] : buffers) {
    stream->upload(buffer.device.data(), buffer.host);
    if (id != kNoValue) addresses[id] = buffer.device.data() + kGuardBytes;
  }
  kernel->run({*stream, addresses, workspace.device.data() + kGuardBytes});
  for (auto& [id, buffer] : buffers) stream->download(buffer.host, buffer.device.data());
  stream->synchronize();

  if (!workspace.intact_outside(1, 1)) return AssertionFailure() << "wrote outside its workspace";
  for (const auto& [id, buffer] : buffers) {
    if (!written.contains(id)) continue;
    const Value& value = program[id];
    const size_t size = size_of(value.type);
    if (!buffer.intact_outside(padded_pitch(value.type, value.channels()) * size, value.pitch * size)) {
      return AssertionFailure() << "wrote outside value " << id;
    }
    results[id] = to_plain(value, buffer.host.data() + kGuardBytes);
  }
  return AssertionSuccess();
}

AssertionResult agrees(const Tensor& actual, const Tensor& expected, bool exact, double tolerance) {
  if (exact) return identical(actual, expected) ? AssertionSuccess() : close(actual, expected, 0, 0);
  if (is_float(expected.type())) return close(actual, expected, tolerance, tolerance);
  int64_t different = 0;
  for (size_t i = 0; i < actual.byte_size(); ++i) different += actual.bytes()[i] != expected.bytes()[i];
  if (different > std::max<int64_t>(actual.size() / 100, 1))
    return AssertionFailure() << different << " of " << actual.size() << " values differ";
  return close(actual, expected, 1, 0);
}

}  // namespace

AssertionResult every_tactic_agrees(const Backend& backend, ProgramMaker& maker) {
  const Program& program = maker.finish();
  const auto reference = reference::open_backend();
  // So that they compile side by side.
  for (size_t position = 0; position < program.layers.size(); ++position) {
    for (const Tactic& tactic : backend.tactics(program, position)) {
      if (tactic.compile && tactic.is_worth_timing) tactic.compile();
    }
  }
  Contents expected = maker.data;
  for (size_t position = 0; position < program.layers.size(); ++position) {
    auto ran = run_tactic(*reference, program, position, reference->tactics(program, position)[0], expected,
                          expected);
    if (!ran) return ran << " (the reference)";
  }

  for (size_t position = 0; position < program.layers.size(); ++position) {
    const std::string layer = signature(program, program.layers[position]);
    const std::vector<Tactic> tactics = backend.tactics(program, position);
    if (std::ranges::count(tactics, size_t{1}, &Tactic::layer_count) == 0)
      return AssertionFailure() << "no tactic for " << layer;
    for (const Tactic& tactic : tactics) {
      if (!tactic.is_worth_timing || (tactic.compile && !tactic.compile().valid())) continue;
      const bool exact =
          std::ranges::all_of(std::span(program.layers).subspan(position, tactic.layer_count),
                              [&](const Layer& covered) { return is_exact(program, covered); });
      // FP16 has 11 bits.
      const bool rounds_factors = tactic.name.find("fp16") != std::string::npos;
      Contents results;
      AssertionResult outcome = run_tactic(backend, program, position, tactic, expected, results);
      for (const auto& [id, actual] : results) {
        const double tolerance = rounds_factors ? 4e-3 : actual.type() == DType::Float16 ? 1e-3 : 1e-4;
        if (outcome) outcome = agrees(actual, expected.at(id), exact, tolerance);
      }
      if (!outcome) return outcome << "\n  tactic " << tactic.name << " on " << layer;
    }
  }
  return AssertionSuccess();
}

}  // namespace octavo::test

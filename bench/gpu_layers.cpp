// Times every tactic of every distinct layer of a network on the GPU, checks their bytes against each other
// at full size, and then times the whole network, tuned and untuned.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "backends/cuda/loader.h"
#include "base/error.h"
#include "base/text.h"
#include "gpu_networks.h"
#include "runtime/rated_device.h"
#include "runtime/weight_cache.h"
#include "tensor/dtype.h"

namespace octavo::bench {
namespace {

using namespace ir;
using namespace runtime;
using Kernels = std::vector<std::unique_ptr<Kernel>>;

class Sweep {
 public:
  Sweep(const Backend& backend, PeakRates peak, test::ProgramMaker& maker)
      : backend_(backend),
        peak_(peak),
        program_(maker.finish()),
        stream_(backend.open_stream()),
        cache_(backend) {
    for (const Value& value : program_.values) {
      buffers_.push_back(backend.allocate(value.byte_size()));
      addresses_.push_back(buffers_.back().data());
    }
    for (const auto& [id, tensor] : maker.data) {
      std::vector<std::byte> bytes(program_[id].byte_size());
      from_plain(program_[id], tensor, bytes.data());
      stream_->upload(addresses_[id], bytes);
      stream_->synchronize();
    }
  }

  /// Only times the first choices. A profiler sees each of their launches once before the graph's.
  void run_untuned() {
    const Kernels kernels = untuned();
    enqueue(kernels);
    fmt::print("whole network: {:.1f} us untuned\n", microseconds(kernels, 1, 101));
  }

  /// Returns whether every tactic agreed.
  bool run() {
    // So that they compile side by side.
    for (size_t position = 0; position < program_.layers.size(); ++position) {
      for (const Tactic& tactic : backend_.tactics(program_, position)) {
        if (tactic.compile && tactic.is_worth_timing) tactic.compile();
      }
    }
    // Every tactic is checked against what the layers give when they run one by one.
    const Kernels trusted = choose([](size_t, const std::vector<Tactic>& tactics) {
      return std::ranges::find(tactics, size_t{1}, &Tactic::layer_count);
    });
    enqueue(trusted);
    const std::vector<std::byte> expected = download(program_.outputs.back());

    // From the last layer back: the least time in which the rest of the network can run, and its first
    // tactic.
    const size_t count = program_.layers.size();
    std::vector<std::vector<double>> times(count);
    for (size_t position = 0; position < count; ++position) times[position] = measure_tactics(position);
    std::vector<double> rest(count + 1);
    std::vector<size_t> best(count);
    for (size_t position = count; position-- > 0;) {
      const std::vector<Tactic> tactics = backend_.tactics(program_, position);
      const auto total = [&](size_t i) {
        return times[position][i] + rest[position + tactics[i].layer_count];
      };
      for (size_t i = 0; i < tactics.size(); ++i)
        best[position] = total(i) < total(best[position]) ? i : best[position];
      rest[position] = total(best[position]);
    }

    fmt::print("\nthe fastest cover\n");
    const Kernels tuned = choose([&](size_t position, const std::vector<Tactic>& tactics) {
      print_tactic(position, tactics[best[position]], times[position][best[position]]);
      return tactics.begin() + static_cast<ptrdiff_t>(best[position]);
    });

    const double tuned_time = microseconds(tuned, 1, 101);
    agreed_ &= download(program_.outputs.back()) == expected;
    fmt::print("whole network: {:.1f} us tuned (its layers sum to {:.1f}), {:.1f} us untuned{}\n", tuned_time,
               rest[0], microseconds(untuned(), 1, 101), agreed_ ? "" : ", WRONG");
    return agreed_;
  }

 private:
  template <class Pick>
  Kernels choose(Pick pick) {
    Kernels kernels;
    for (size_t position = 0; position < program_.layers.size();) {
      const std::vector<Tactic> tactics = backend_.tactics(program_, position);
      const Tactic& tactic = *pick(position, tactics);
      kernels.push_back(tactic.make(cache_));
      position += tactic.layer_count;
    }
    return kernels;
  }

  Kernels untuned() {
    return choose([](size_t, const std::vector<Tactic>& tactics) { return tactics.begin(); });
  }

  void enqueue(const Kernels& kernels) {
    for (const auto& kernel : kernels) kernel->run({*stream_, addresses_});
  }

  // The median over replays of a graph that runs the kernels `repeats` times.
  double microseconds(const Kernels& kernels, int repeats, int replays) {
    const auto replay = stream_->record([&] {
      for (int i = 0; i < repeats; ++i) enqueue(kernels);
    });
    std::vector<double> times(replays);
    for (double& time : times) time = 1000 * stream_->time(replay) / repeats;
    std::ranges::sort(times);
    return times[replays / 2];
  }

  // With the padding of each row cleared, since a kernel may write anything there.
  std::vector<std::byte> download(ValueId id) {
    const Value& value = program_[id];
    std::vector<std::byte> bytes(value.byte_size());
    stream_->download(bytes, addresses_[id]);
    stream_->synchronize();
    const size_t used = value.channels() * size_of(value.type), pitch = value.pitch * size_of(value.type);
    for (size_t row = 0; used < pitch && row < bytes.size(); row += pitch)
      std::memset(&bytes[row + used], 0, pitch - used);
    return bytes;
  }

  std::span<const Layer> layers_of(size_t position, const Tactic& tactic) const {
    return std::span(program_.layers).subspan(position, tactic.layer_count);
  }

  std::vector<double> measure_tactics(size_t position) {
    std::vector<double> times;
    std::map<ValueId, std::vector<std::byte>> expected;
    for (const Tactic& tactic : backend_.tactics(program_, position)) {
      if (!tactic.is_worth_timing || (tactic.compile && !tactic.compile().valid())) {
        times.push_back(INFINITY);
        continue;
      }
      std::string key = tactic.name;
      for (const Layer& layer : layers_of(position, tactic)) key += signature(program_, layer);
      const auto [entry, is_new] = measured_.try_emplace(key);
      if (is_new) {
        if (expected.empty()) fmt::print("{}\n", signature(program_, program_.layers[position]));
        entry->second = check_and_time(position, tactic, expected);
        print_tactic(position, tactic, entry->second);
      }
      times.push_back(entry->second);
    }
    return times;
  }

  double check_and_time(size_t position, const Tactic& tactic,
                        std::map<ValueId, std::vector<std::byte>>& expected) {
    std::vector<ValueId> results;
    for (const Layer& layer : layers_of(position, tactic)) {
      if (program_.is_needed_from(position + tactic.layer_count, layer.writes()[0]))
        results.push_back(layer.writes()[0]);
    }
    for (const ValueId id : results) {
      if (!expected.contains(id)) expected[id] = download(id);
      // The right bytes in the wrong places, so that any left unwritten show.
      stream_->upload(addresses_[id], Bytes(expected[id]).subspan(1));
    }
    Kernels kernel;
    kernel.push_back(tactic.make(cache_));
    enqueue(kernel);
    for (const ValueId id : results) {
      if (download(id) == expected[id]) continue;
      fmt::print("WRONG: {}\n", tactic.name);
      agreed_ = false;
    }
    const double time = microseconds(kernel, 20, 5);
    for (const ValueId id : results) {
      if (!agreed_) stream_->upload(addresses_[id], expected[id]);
    }
    stream_->synchronize();
    return time;
  }

  void print_tactic(size_t position, const Tactic& tactic, double time) const {
    double macs = 0, bytes = 0;
    std::set<ValueId> counted;
    for (const Layer& layer : layers_of(position, tactic)) {
      macs += static_cast<double>(layer.macs);
      for (const ValueId id : layer.reads())
        bytes += counted.insert(id).second ? program_[id].byte_size() : 0;
      const ValueId result = layer.writes()[0];
      counted.insert(result);
      if (program_.is_needed_from(position + tactic.layer_count, result))
        bytes += program_[result].byte_size();
    }
    const auto at = [](double work, double rate) { return rate > 0 ? work / rate : 0; };
    fmt::print("  {:3} {:46}{:8.1f} us, floor {:6.1f},{:5.0f} TOP/s\n", position, tactic.name, time,
               std::max(at(2e-6 * macs, peak_.int8_tops), at(1e-3 * bytes, peak_.gigabytes_per_second)),
               2e-6 * macs / time);
  }

  const Backend& backend_;
  PeakRates peak_;
  const Program& program_;
  std::unique_ptr<Stream> stream_;
  WeightCache cache_;
  std::vector<Buffer> buffers_;
  std::vector<std::byte*> addresses_;
  std::map<std::string, double> measured_;
  bool agreed_ = true;
};

bool sweep_networks(std::span<char* const> arguments) {
  if (arguments.empty())
    fail_input("usage: bench_gpu_layers [--untuned] NETWORK:BATCH...; the networks are {}", kNetworkNames);
  const auto backend = cuda::open_backend(0);
  const PeakRates peak = dynamic_cast<const RatedDevice&>(*backend).peak_rates();
  bool agreed = true;
  const bool untuned = std::string_view(arguments[0]) == "--untuned";
  for (const char* argument : arguments.subspan(untuned)) {
    const std::vector<std::string> parts = split(argument, ':');
    const int64_t batch = parts.size() == 2 ? parse_integer(parts[1]).value_or(0) : 0;
    test::ProgramMaker maker(1);
    if (batch < 1 || !add_network(parts[0], batch, maker))
      fail_input("'{}' is not NETWORK:BATCH; the networks are {}", argument, kNetworkNames);
    fmt::print("\n== {} at batch {} on {}\n", parts[0], batch, backend->description());
    Sweep sweep(*backend, peak, maker);
    if (untuned)
      sweep.run_untuned();
    else
      agreed &= sweep.run();
  }
  return agreed;
}

}  // namespace
}  // namespace octavo::bench

int main(int count, char** arguments) {
  try {
    return octavo::bench::sweep_networks({arguments + 1, arguments + count}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputc('\n', stderr);
    return 2;
  }
}

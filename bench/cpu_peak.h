#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/stopwatch.h"

namespace octavo::bench {

struct Peak {
  std::string_view instruction = "no instruction";
  /// For one core.
  double giga_macs = 0;
};

/// The best rate of a body of independent instructions that together do `macs`.
template <class Body>
double giga_macs_of(int64_t macs, const Body& body) {
  constexpr int kRounds = 20, kRepeats = 20'000;
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const Stopwatch clock;
    for (int i = 0; i < kRepeats; ++i) body();
    best = std::max(best, static_cast<double>(macs) * kRepeats / clock.milliseconds() / 1e6);
  }
  return best;
}

// Twelve of them hide the latency of each. They are on registers alone, whatever those hold.
#define OCTAVO_TWELVE(instruction)                                                                     \
  [] {                                                                                                 \
    asm volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\\i\n.endr" ::                      \
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                       "xmm10", "xmm11");                                                              \
  }

/// For the instruction set that a CPU back end's description ends with.
inline Peak measure_peak([[maybe_unused]] std::string_view description) {
  Peak peak;
#if defined(__x86_64__)
  if (description.ends_with("avx2")) {
    peak = {"vpmaddubsw", giga_macs_of(12 * 32, OCTAVO_TWELVE("vpmaddubsw %%ymm14, %%ymm15, %%ymm"))};
  } else if (description.ends_with("avx_vnni")) {
    peak = {"vpdpbusd", giga_macs_of(12 * 32, OCTAVO_TWELVE("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm"))};
  } else if (description.ends_with("avx512_vnni")) {
    peak = {"vpdpbusd", giga_macs_of(12 * 64, OCTAVO_TWELVE("vpdpbusd %%zmm14, %%zmm15, %%zmm"))};
  } else if (description.ends_with("amx")) {
    std::array<uint8_t, 64> configuration{1};
    for (int tile = 0; tile < 8; ++tile) configuration[16 + 2 * tile] = 64, configuration[48 + tile] = 16;
    asm volatile("ldtilecfg %0" : : "m"(configuration));
    peak = {"tdpbusd", giga_macs_of(4 * 16 * 16 * 64, [] {
              asm volatile(".irp i,0,1,2,3\ntdpbusd %%tmm6, %%tmm7, %%tmm\\i\n.endr" : :);
            })};
    asm volatile("tilerelease");
  }
  if (peak.giga_macs > 0) asm volatile("vzeroupper");
#endif
  return peak;
}

}  // namespace octavo::bench

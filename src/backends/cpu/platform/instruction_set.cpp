#include "backends/cpu/platform/instruction_set.h"

#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace octavo::cpu {
namespace {

#if defined(__x86_64__)

// EAX, EBX, ECX and EDX; zeros for a leaf that the CPU lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf = 0) {
  std::array<unsigned, 4> words{};
  __get_cpuid_count(leaf, subleaf, &words[0], &words[1], &words[2], &words[3]);
  return words;
}

bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

bool has_avx_vnni() { return has_avx2() && (cpuid(7, 1)[0] & bit_AVXVNNI) != 0; }

bool has_avx512_vnni() {
  return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

bool has_amx() {
  constexpr unsigned kTileAndInt8 = 3u << 24;
  // Linux lends the tile registers only to a process that has asked for them.
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return has_avx512_vnni() && (cpuid(7)[3] & kTileAndInt8) == kTileAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

#elif defined(__aarch64__)

bool has_arm_dot() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

bool has_arm_i8mm() { return has_arm_dot() && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0; }

#endif

// The best first. The INT8 rates of AMX, AVX-512 and AVX2 follow from ResNet-50 in docs/figures.md, and
// the others from the width of their instructions.
constexpr std::array kInstructionSets{
#if defined(__x86_64__)
    InstructionSet{"amx", has_amx, &kAmx, 600, 50},
    InstructionSet{"avx512_vnni", has_avx512_vnni, &kAvx512Vnni, 220, 50},
    InstructionSet{"avx_vnni", has_avx_vnni, &kAvxVnni, 160, 40},
    InstructionSet{"avx2", has_avx2, &kAvx2, 95, 40},
#elif defined(__aarch64__)
    InstructionSet{"arm_i8mm", has_arm_i8mm, &kArmI8mm, 100, 15},
    InstructionSet{"arm_dot", has_arm_dot, &kArmDot, 60, 15},
#endif
    InstructionSet{"portable", [] { return true; }, &kPortable, 10, 15},
};

}  // namespace

const InstructionSet& choose_instruction_set(std::string_view name) {
  bool known = false;
  for (const InstructionSet& set : kInstructionSets) {
    if (name != "auto" && name != set.name && !(name == "vnni" && set.name.ends_with("_vnni"))) continue;
    if (set.is_usable()) return set;
    known = true;
  }
  std::vector<std::string> usable;
  for (const InstructionSet& set : kInstructionSets) {
    if (set.is_usable()) usable.emplace_back(set.name);
  }
  if (known) fail_input("this CPU ({}) lacks {}; it has {}", processor_name(), name, join(usable, ", "));
  fail_input("'{}' is not an instruction set of this build; this CPU has {}", name, join(usable, ", "));
}

std::string processor_name() {
#if defined(__x86_64__)
  constexpr unsigned kBrandLeaf = 0x80000002;
  const std::array brand{cpuid(kBrandLeaf), cpuid(kBrandLeaf + 1), cpuid(kBrandLeaf + 2),
                         std::array<unsigned, 4>{}};
  const std::string_view name = trim(reinterpret_cast<const char*>(brand.data()));
  return std::string(name.empty() ? "x86-64" : name);
#elif defined(__aarch64__)
  return "64-bit Arm";
#else
  return "generic CPU";
#endif
}

}  // namespace octavo::cpu

#include "backends/cuda/jit/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <vector>

#include "backends/cuda/jit/headers.h"
#include "backends/cuda/libraries/shared_library.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

struct Nvrtc : Library {
  Nvrtc() : Library(fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000), "GPU kernels cannot be generated") {
    // NVRTC opens its built-ins by name, and does not look beside itself. Our search path covers its wheel.
    int major = 0, minor = 0;
    if (is_complete() && nvrtcVersion(&major, &minor) == NVRTC_SUCCESS)
      dlopen(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  OCTAVO_LIBRARY_FUNCTION(nvrtcCompileProgram);
  OCTAVO_LIBRARY_FUNCTION(nvrtcCreateProgram);
  OCTAVO_LIBRARY_FUNCTION(nvrtcDestroyProgram);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetCUBIN);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetCUBINSize);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetErrorString);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetNumSupportedArchs);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetProgramLog);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetProgramLogSize);
  OCTAVO_LIBRARY_FUNCTION(nvrtcGetSupportedArchs);
  OCTAVO_LIBRARY_FUNCTION(nvrtcVersion);
};

const Nvrtc& nvrtc() {
  static const Nvrtc library;
  return library;
}

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail_device("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status));
}

template <class GetSize, class Get>
std::string fetch(nvrtcProgram program, GetSize get_size, Get get) {
  size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

}  // namespace

bool can_compile_for(int capability) {
  const char* setting = std::getenv("OCTAVO_CUDA_NVRTC");
  if ((setting && setting == std::string_view("0")) || !nvrtc().is_complete()) return false;
  int count = 0;
  check_nvrtc(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check_nvrtc(nvrtc().nvrtcGetSupportedArchs(known.data()));
  return std::ranges::count(known, capability) > 0;
}

std::string compile_kernel(const std::string& text, CodeTarget target) {
  // Hopper's own instructions need a target of their own.
  const std::string arch =
      fmt::format("-arch=sm_{}{}", target.instructions, target.instructions == 90 ? "a" : "");
  const std::string assembler = fmt::format("--ptxas-options=-arch=sm_{}", target.hardware);
  std::vector<const char*> names, headers;
  for (const EmbeddedHeader& header : embedded_headers()) {
    names.push_back(header.name);
    headers.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtc().nvrtcCreateProgram(&program, text.c_str(), "generated.cu",
                                         static_cast<int>(names.size()), headers.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&::nvrtcDestroyProgram)> owner(&program,
                                                                              nvrtc().nvrtcDestroyProgram);
  // A contracted multiply-add would round once where the other back ends round twice.
  std::vector options{arch.c_str(), "-std=c++20", "--fmad=false", "-default-device", "-w"};
  if (target.hardware != target.instructions) options.push_back(assembler.c_str());
  if (nvrtc().nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS)
    fail_internal("a generated kernel does not compile: {}{}",
                  fetch(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog).c_str(), text);
  return fetch(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN);
}

}  // namespace octavo::cuda

#pragma once

#include <string>

namespace octavo::cuda {

/// The name that every text gives its kernel.
inline constexpr const char* kGeneratedEntry = "octavo_generated";

/// The compute capability whose instructions a kernel may use, as 75, and that of the GPU that runs it.
struct CodeTarget {
  CodeTarget(int both) : CodeTarget(both, both) {}
  CodeTarget(int instructions, int hardware) : instructions(instructions), hardware(hardware) {}

  int instructions, hardware;
};

/// Whether NVRTC is installed, is not turned off by OCTAVO_CUDA_NVRTC=0, and knows a compute capability,
/// as 90.
bool can_compile_for(int capability);

/// The machine code of a text, which may include the embedded headers. It needs no device, and may be called
/// from several threads.
std::string compile_kernel(const std::string& text, CodeTarget target);

}  // namespace octavo::cuda

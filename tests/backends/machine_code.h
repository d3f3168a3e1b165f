#pragma once

// Reads compiled GPU kernels, with NVIDIA's cuobjdump and nvdisasm from the PATH.

#include <string>
#include <vector>

namespace octavo::test {

struct MachineKernel {
  std::string name;
  /// Of one thread.
  int registers = 0;
  int static_shared_bytes = 0;
  /// The main loops are the innermost ones that use the tensor cores.
  int main_loops = 0;
  /// Their loads and stores of local memory.
  int spills = 0;
};

bool can_read_machine_code();

/// The kernels for a compute capability, as 75, in a cubin or a library.
std::vector<MachineKernel> read_machine_code(const std::string& path, int capability);

}  // namespace octavo::test

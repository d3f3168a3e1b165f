#include "backends/cuda/peak.h"

namespace octavo::cuda {
namespace {

// Dense INT8 multiply-accumulates of one multiprocessor's tensor cores in a cycle; 0 for an unknown design.
int int8_macs_a_cycle(int capability) {
  switch (capability) {
    case 75:
    case 86:
    case 89:
    case 120:
      return 1024;
    case 80:
    case 87:
      return 2048;
    case 90:
      return 4096;
    default:
      return 0;
  }
}

}  // namespace

runtime::PeakRates rated_peaks(const Device& device) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    // Some devices report no clock, and their limit stays unknown.
    if (cudaDeviceGetAttribute(&value, which, device.ordinal) != cudaSuccess) cudaGetLastError();
    return value;
  };
  const int capability =
      10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
  const double hertz = 1e3 * attribute(cudaDevAttrClockRate),
               memory_hertz = 1e3 * attribute(cudaDevAttrMemoryClockRate);
  return {2 * hertz * int8_macs_a_cycle(capability) * device.multiprocessors / 1e12,
          2 * memory_hertz * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8 / 1e9};
}

}  // namespace octavo::cuda

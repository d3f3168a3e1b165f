// Prints the rate of each mma.sync instruction that Octavo's portable kernels use, on registers alone. No
// kernel can pass it. The operands are noise, since a GPU holds a higher clock on zeros.

#include <algorithm>
#include <cstdint>
#include <cstdio>

namespace {

constexpr int kChains = 16, kRounds = 8192, kThreads = 256;

struct TuringBytes {
  static constexpr const char* kName = "m8n8k16 INT8";
  static constexpr int kMacs = 8 * 8 * 16, kLeastCapability = 75;
  using Sum = int;

  static __device__ void multiply(Sum* d, const uint32_t* a, const uint32_t* b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(d[0]), "+r"(d[1])
                 : "r"(a[0]), "r"(b[0]));
  }
};

struct TuringHalves {
  static constexpr const char* kName = "m16n8k8 FP16";
  static constexpr int kMacs = 16 * 8 * 8, kLeastCapability = 75;
  using Sum = float;

  static __device__ void multiply(Sum* d, const uint32_t* a, const uint32_t* b) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(b[0]));
  }
};

struct AmpereBytes {
  static constexpr const char* kName = "m16n8k32 INT8";
  static constexpr int kMacs = 16 * 8 * 32, kLeastCapability = 80;
  using Sum = int;

  static __device__ void multiply(Sum* d, const uint32_t* a, const uint32_t* b) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
        "%1, %2, %3};"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
  }
};

struct AmpereHalves {
  static constexpr const char* kName = "m16n8k16 FP16";
  static constexpr int kMacs = 16 * 8 * 16, kLeastCapability = 80;
  using Sum = float;

  static __device__ void multiply(Sum* d, const uint32_t* a, const uint32_t* b) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
  }
};

template <class Instruction>
__global__ void repeat(float* total) {
  // The mask leaves FP16 numbers under 2, whose sums stay finite.
  uint32_t noise[24];
#pragma unroll
  for (int i = 0; i < 24; ++i) noise[i] = (threadIdx.x * 24 + i + 1) * 2654435761u & 0xbfffbfff;
  typename Instruction::Sum sums[kChains][4]{};
#pragma unroll 2
  for (int round = 0; round < kRounds; ++round) {
#pragma unroll
    for (int i = 0; i < kChains; ++i)
      Instruction::multiply(sums[i], noise + i % 4 * 4, noise + 16 + i / 4 * 2);
  }
  float own = 0;
#pragma unroll
  for (int i = 0; i < 4 * kChains; ++i) own += sums[i / 4][i % 4];
  *total = own;
}

template <class Instruction>
void measure(const cudaDeviceProp& gpu, float* total) {
  if (gpu.major * 10 + gpu.minor < Instruction::kLeastCapability) return;
  const int blocks = 2 * gpu.multiProcessorCount;
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  float times[11];
  for (float& time : times) {
    cudaEventRecord(start);
    repeat<Instruction><<<blocks, kThreads>>>(total);
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    cudaEventElapsedTime(&time, start, stop);
  }
  std::sort(times, times + 11);
  const double macs = double{Instruction::kMacs} * kChains * kRounds * blocks * (kThreads / 32);
  if (cudaPeekAtLastError() == cudaSuccess)
    std::printf("%-16s%7.0f TOP/s\n", Instruction::kName, 2e-9 * macs / times[5]);
}

}  // namespace

int main() {
  cudaDeviceProp gpu{};
  float* total = nullptr;
  if (cudaGetDeviceProperties(&gpu, 0) == cudaSuccess && cudaMalloc(&total, sizeof *total) == cudaSuccess) {
    std::printf("%s\n", gpu.name);
    measure<TuringBytes>(gpu, total);
    measure<AmpereBytes>(gpu, total);
    measure<TuringHalves>(gpu, total);
    measure<AmpereHalves>(gpu, total);
  }
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  return status == cudaSuccess ? 0 : 2;
}

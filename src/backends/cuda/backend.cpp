#include <algorithm>

#include "backends/cuda/driver.h"
#include "backends/cuda/module.h"
#include "backends/cuda/pictures/picture_kernels.h"
#include "backends/cuda/region/kernels.h"
#include "backends/cuda/tactics.h"
#include "base/error.h"
#include "octavo/version.h"

namespace octavo::cuda {
namespace {

// Kernels count rows, and runs of four channels, in 31 bits, with room for a last tile to overhang.
bool fits_kernel_indices(const ir::Program& program, const ir::Layer& layer) {
  const auto fits = [&](ir::ValueId id) {
    const int64_t runs = program[id].rows() * ceil_div(program[id].channels(), 4);
    return runs > 0 && runs < (int64_t{1} << 31) - (1 << 20);
  };
  return std::ranges::all_of(layer.reads(), fits) && std::ranges::all_of(layer.writes(), fits);
}

// Holds its GPU's context whenever the kernel inside may call CUDA.
class ScopedKernel final : public runtime::Kernel {
 public:
  ScopedKernel(const Device& device, std::unique_ptr<runtime::Kernel> kernel)
      : context_(device.context), kernel_(device.own(kernel.release(), std::default_delete<Kernel>())) {}

  size_t workspace_bytes() const override { return kernel_->workspace_bytes(); }
  std::vector<runtime::GeneratedCode> generated_code() const override { return kernel_->generated_code(); }
  std::string name() const override { return kernel_->name(); }
  bool needs_warm_up() const override { return kernel_->needs_warm_up(); }
  void run(const runtime::Launch& launch) const override {
    const ContextScope scope(context_);
    kernel_->run(launch);
  }

 private:
  CUcontext context_;
  Owned<Kernel*> kernel_;
};

class CudaBackend final : public runtime::Backend, public runtime::RatedDevice, public PictureKernels {
 public:
  explicit CudaBackend(Device device) : PictureKernels(device), device_(std::move(device)) {}
  // After an error the program may be about to exit, which would destroy NVRTC under its running threads.
  ~CudaBackend() override { await_compilations(); }

  std::string kind() const override { return "cuda"; }
  std::string description() const override {
    if (!is_present()) return fmt::format("{}, {} SMs, planned only", device_.name, device_.multiprocessors);
    return fmt::format("{}, {} SMs, sm_{} code", device_.name, device_.multiprocessors, device_.code_version);
  }
  bool is_host() const override { return false; }
  runtime::PeakRates peak_rates() const override { return device_.peak_rates; }
  runtime::Rates rates() const override { return device_.rates(); }
  bool is_present() const override { return device_.is_present(); }
  bool stores_halves() const override { return true; }
  std::optional<int> gpu() const override {
    return is_present() ? std::optional(device_.ordinal) : std::nullopt;
  }

  runtime::Buffer allocate(size_t bytes) const override {
    const ContextScope scope = device_.enter();
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes + ir::kBufferAlignment);
    if (status == cudaErrorMemoryAllocation) {
      size_t available = 0, total = 0;
      cudaGetLastError();
      cudaMemGetInfo(&available, &total);
      fail_device("the {} is out of memory: {} MiB more are needed, and {} of its {} MiB are free",
                  device_.name, ceil_div(bytes, size_t{1} << 20), available >> 20, total >> 20);
    }
    check(status, "allocating memory");
    return {device_.own(static_cast<std::byte*>(memory), cudaFree), bytes};
  }

  runtime::Buffer allocate_pinned(size_t bytes) const override {
    const ContextScope scope = device_.enter();
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, std::max<size_t>(bytes, 1), cudaHostAllocPortable),
          "allocating pinned memory");
    return {device_.own(static_cast<std::byte*>(memory), cudaFreeHost), bytes};
  }

  // Kernels may read a little past the end, so the caller's allocation must go on that far.
  bool can_borrow(const std::byte* address, size_t bytes) const override {
    static auto* const find_range = driver_function<decltype(cuMemGetAddressRange)>("cuMemGetAddressRange");
    const ContextScope scope = device_.enter();
    const auto first = reinterpret_cast<CUdeviceptr>(address);
    CUdeviceptr base = 0;
    size_t size = 0;
    return first % ir::kBufferAlignment == 0 && find_range(&base, &size, first) == CUDA_SUCCESS &&
           first + bytes + ir::kBufferAlignment <= base + size;
  }

  runtime::Buffer store(Bytes bytes) const override {
    const ContextScope scope = device_.enter();
    runtime::Buffer buffer = allocate(bytes.size());
    check(cudaMemcpyAsync(buffer.data(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
                          cudaStreamPerThread),
          "copying weights");
    check(cudaStreamSynchronize(cudaStreamPerThread), "copying weights");
    return buffer;
  }

  void offer_code(const runtime::GeneratedCode& code) const override {
    code_cache().offer(code.key, code.bytes);
  }

  std::unique_ptr<runtime::Stream> open_stream() const override { return std::make_unique<Stream>(device_); }

  Tactics tactics(const ir::Program& program, size_t position) const override {
    Tactics tactics = offers(program, position);
    for (runtime::Tactic& tactic : tactics) {
      tactic.make = [this, make = std::move(tactic.make)](runtime::WeightCache& cache) {
        const ContextScope scope = device_.enter();
        std::unique_ptr<runtime::Kernel> kernel = make(cache);
        if (kernel) kernel = std::make_unique<ScopedKernel>(device_, std::move(kernel));
        return kernel;
      };
    }
    return tactics;
  }

 private:
  Tactics offers(const ir::Program& program, size_t position) const {
    Tactics tactics;
    const LayerCursor cursor{device_, program, position};
    offer_nodes(cursor, tactics);
    if (!fits_kernel_indices(program, program.layers[position])) {
      offer_region(cursor, tactics);
      return tactics;
    }
    if (cursor.layer<ir::NodeLayer>()) {
      offer_training(cursor, tactics);
      offer_region(cursor, tactics);
      return tactics;
    }
#ifdef OCTAVO_HOPPER
    offer_pooled_stem(cursor, tactics);
#endif
    offer_stem(cursor, tactics);
    offer_depthwise(cursor, tactics);
#ifdef OCTAVO_HOPPER
    offer_wgmma_conv(cursor, tactics);
    offer_bottlenecks(cursor, tactics);
    offer_wgmma_attention(cursor, tactics);
#endif
    offer_mma_conv(cursor, tactics);
    // NVIDIA's libraries would use the instructions of the GPU that stands in.
    if (!device_.hardware) {
      offer_cublas(cursor, tactics);
      offer_cudnn(cursor, tactics);
    }
    offer_float_conv(cursor, tactics);
    offer_norm(cursor, tactics);
    offer_attention(cursor, tactics);
    offer_region(cursor, tactics);
    offer_pool(cursor, tactics);
    offer_resample(cursor, tactics);
    offer_pointwise(cursor, tactics);
    offer_pooled_image_conv(cursor, tactics);
    offer_image_conv(cursor, tactics);
    offer_formed_depthwise(cursor, tactics);
    offer_float_depthwise(cursor, tactics);
    offer_patch_conv(cursor, tactics);
    offer_formed_mma_conv(cursor, tactics);
    offer_sliced_conv(cursor, tactics);
    offer_product_pair(cursor, tactics);
    offer_short_attention(cursor, tactics);
    offer_tiled_attention(cursor, tactics);
#ifdef OCTAVO_HOPPER
    offer_streamed_attention(cursor, tactics);
#endif
    offer_column_pass(cursor, tactics);
    offer_excite(cursor, tactics);
    return tactics;
  }

  Device device_;
};

}  // namespace
}  // namespace octavo::cuda

const char* octavo_cuda_version() {
  static const std::string version(octavo::version());
  return version.c_str();
}

void octavo_cuda_log_to(octavo::LogSink sink) { octavo::set_log_sink(sink); }

void octavo_cuda_open(int device, std::shared_ptr<const octavo::runtime::Backend>* backend) {
  *backend = std::make_shared<octavo::cuda::CudaBackend>(octavo::cuda::Device(device));
}

void octavo_cuda_open_planner(const char* gpu, std::shared_ptr<const octavo::runtime::Backend>* backend) {
  *backend = std::make_shared<octavo::cuda::CudaBackend>(octavo::cuda::Device(octavo::cuda::spec_named(gpu)));
}

#pragma once

#include "backends/cuda/graph_recorder.h"
#include "backends/cuda/kernels/common.h"
#include "runtime/backend.h"

namespace octavo::cuda {

/// Enough blocks of kItemThreads for one thread an item.
Grid grid_for_items(int64_t items);

/// A copy of `text` that lasts as long as the process, so that a stream may report it after its kernel is
/// gone.
const char* complaint(const std::string& text);

class Stream final : public runtime::Stream {
 public:
  explicit Stream(Device device);

  static Stream& of(const runtime::Launch& launch) { return static_cast<Stream&>(launch.stream); }

  void upload(std::byte* device, Bytes host) override;
  void upload_together(std::span<const runtime::Upload> uploads) override;
  void download(std::span<std::byte> host, const std::byte* device) override;
  void synchronize() override;
  void follow(void* other) override;
  void precede(void* other) override;
  bool is_captured() const override;
  std::function<void()> record(std::function<void()> enqueue) override;
  void begin_step(size_t index, std::span<const size_t> after) override;
  double time(const std::function<void()>& enqueue) override;

  /// The kernel may start before the one ahead of it ends, and so must call await_previous_kernel().
  template <class Args>
  void launch(KernelEntry<Args> kernel, const Grid& grid, const Args& args) {
    launch_erased(kernel.address, grid, &args);
  }

  /// The same for a kernel that the driver has loaded.
  void launch_generated(CUfunction kernel, const Grid& grid, const void* args);
  void launch_library(const LibraryWork& work);

  /// Alternates from call to call. A kernel that takes its rows against the direction of the one before it
  /// starts on what is still in the L2 cache.
  bool next_pass_is_backwards() { return backwards_ = !backwards_; }

  /// A kernel that meets bad input, such as an index out of range, writes a complaint() here and carries on
  /// within bounds. The next synchronize() then fails with it.
  const char** complaint_address() const { return complaint_.get(); }

  /// Empty until a cuDNN kernel runs on this stream.
  std::shared_ptr<void>& cudnn_handle() { return cudnn_; }
  const Device& device() const { return device_; }

 private:
  void launch_erased(const void* kernel, const Grid& grid, const void* args);
  void order(cudaStream_t first, cudaStream_t second);

  Device device_;
  Owned<cudaStream_t> stream_;
  Owned<cudaEvent_t> start_, stop_, handover_;
  std::shared_ptr<void> cudnn_;
  /// In host memory that the GPU can write.
  std::shared_ptr<const char*> complaint_;
  /// In host memory that the GPU can read. It may be filled again once the stream has been synchronized.
  std::shared_ptr<std::byte> tray_;
  bool is_tray_free_ = true;
  bool backwards_ = true;
  /// While it is set, launches go into it.
  std::optional<GraphRecorder> recorder_;
};

}  // namespace octavo::cuda

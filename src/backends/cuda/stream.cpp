#include "backends/cuda/stream.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "backends/cuda/kernels/parcel.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

Owned<cudaEvent_t> make_event(const Device& device, unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return device.own(event, cudaEventDestroy);
}

template <class T>
std::shared_ptr<T> make_mapped(const Device& device, size_t count) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped), "creating a stream");
  return device.own(static_cast<T*>(memory), [](T* owned) { cudaFreeHost(static_cast<void*>(owned)); });
}

bool is_on_device(const void* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "copying to the GPU");
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

}  // namespace

Grid grid_for_items(int64_t items) {
  return {dim3(static_cast<unsigned>(ceil_div(items, kItemThreads))), kItemThreads};
}

const char* complaint(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> texts;
  const std::scoped_lock lock(mutex);
  return texts.insert(text).first->c_str();
}

Stream::Stream(Device device) : device_(std::move(device)) {
  const ContextScope scope = device_.enter();
  stream_ = make_stream(device_);
  start_ = make_event(device_);
  stop_ = make_event(device_);
  handover_ = make_event(device_, cudaEventDisableTiming);
  tray_ = make_mapped<std::byte>(device_, Parcel::kTrayBytes);
  complaint_ = make_mapped<const char*>(device_, 1);
  *complaint_ = nullptr;
}

void Stream::upload(std::byte* device, Bytes host) {
  const ContextScope scope = device_.enter();
  check(cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyDefault, stream_.get()),
        "copying to the GPU");
}

void Stream::upload_together(std::span<const runtime::Upload> uploads) {
  const ContextScope scope = device_.enter();
  size_t small_bytes = 0;
  for (const auto& [device, host] : uploads)
    small_bytes += host.size() <= Parcel::kTrayBytes ? round_up(host.size(), Parcel::kAlignment) : 0;
  const bool uses_tray =
      small_bytes > Parcel::kBytes && !is_captured() && std::exchange(is_tray_free_, false);
  Parcel parcel;
  parcel.tray = uses_tray ? tray_.get() : nullptr;
  int pieces = 0, filled = 0, longest = 0;
  const auto send = [&] {
    launch(unpack_kernel(), {dim3(pieces, ceil_div(longest, Parcel::kBlockBytes)), kItemThreads}, parcel);
    pieces = longest = 0;
    if (!uses_tray) filled = 0;
  };
  for (const auto& [device, host] : uploads) {
    if (host.empty()) continue;
    if (std::ssize(host) > (uses_tray ? Parcel::kTrayBytes - filled : Parcel::kBytes) ||
        is_on_device(host.data())) {
      upload(device, host);
      continue;
    }
    const auto size = static_cast<int>(host.size());
    if (pieces == Parcel::kMostPieces || (!uses_tray && filled + size > Parcel::kBytes)) send();
    parcel.pieces[pieces++] = {device, filled, size};
    std::ranges::copy(host, (uses_tray ? tray_.get() : parcel.bytes) + filled);
    filled += round_up(size, Parcel::kAlignment);
    longest = std::max(longest, size);
  }
  if (pieces > 0) send();
}

void Stream::download(std::span<std::byte> host, const std::byte* device) {
  const ContextScope scope = device_.enter();
  check(cudaMemcpyAsync(host.data(), device, host.size(), cudaMemcpyDefault, stream_.get()),
        "copying from the GPU");
}

void Stream::synchronize() {
  const ContextScope scope = device_.enter();
  check(cudaStreamSynchronize(stream_.get()), "running kernels");
  is_tray_free_ = true;
  if (const char* text = std::exchange(*complaint_, nullptr)) fail_input("{}", text);
}

void Stream::order(cudaStream_t first, cudaStream_t second) {
  const ContextScope scope = device_.enter();
  check(cudaEventRecord(handover_.get(), first), "joining the caller's stream");
  check(cudaStreamWaitEvent(second, handover_.get()), "joining the caller's stream");
}

void Stream::follow(void* other) { order(static_cast<cudaStream_t>(other), stream_.get()); }

void Stream::precede(void* other) { order(stream_.get(), static_cast<cudaStream_t>(other)); }

bool Stream::is_captured() const {
  const ContextScope scope = device_.enter();
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream_.get(), &status), "joining the caller's stream");
  return status != cudaStreamCaptureStatusNone;
}

std::function<void()> Stream::record(std::function<void()> enqueue) {
  const ContextScope scope = device_.enter();
  recorder_.emplace(device_);
  Owned<cudaGraphExec_t> graph;
  try {
    enqueue();
    graph = recorder_->instantiate();
  } catch (...) {
    recorder_.reset();
    throw;
  }
  recorder_.reset();
  check(cudaGraphUpload(graph.get(), stream_.get()), "preparing a graph");
  return [this, graph] {
    const ContextScope replaying = device_.enter();
    check(cudaGraphLaunch(graph.get(), stream_.get()), "launching a graph");
  };
}

void Stream::begin_step(size_t index, std::span<const size_t> after) {
  if (recorder_) recorder_->begin_step(index, after);
}

double Stream::time(const std::function<void()>& enqueue) {
  const ContextScope scope = device_.enter();
  check(cudaEventRecord(start_.get(), stream_.get()), "starting a timer");
  enqueue();
  check(cudaEventRecord(stop_.get(), stream_.get()), "stopping a timer");
  synchronize();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a timer");
  return milliseconds;
}

void Stream::launch_generated(CUfunction kernel, const Grid& grid, const void* args) {
  if (grid.blocks.x == 0) return;
  // In code for older GPUs await_previous_kernel() is empty, and the stream must do the waiting.
  KernelLaunch launch{kernel, grid, args, device_.code_version >= 90};
  if (device_.hardware)
    launch.grid.shared_bytes =
        hold_occupancy(device_, *device_.hardware, kernel, grid.threads, grid.shared_bytes);
  if (recorder_) {
    recorder_->add(launch);
  } else {
    launch_on(stream_.get(), launch);
  }
}

void Stream::launch_erased(const void* kernel, const Grid& grid, const void* args) {
  CUfunction function = nullptr;
  check(cudaGetFuncBySymbol(&function, kernel), "launching a kernel");
  launch_generated(function, grid, args);
}

void Stream::launch_library(const LibraryWork& work) {
  if (recorder_) {
    recorder_->add(work);
  } else {
    work(stream_.get());
  }
}

}  // namespace octavo::cuda

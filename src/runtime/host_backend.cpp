#include "runtime/host_backend.h"

#include <algorithm>

#include "base/copy_bytes.h"
#include "base/error.h"
#include "base/pages.h"
#include "base/stopwatch.h"

namespace octavo::runtime {

using namespace ir;

void HostStream::upload(std::byte* device, Bytes host) { copy_bytes(host, device); }

void HostStream::download(std::span<std::byte> host, const std::byte* device) {
  std::copy_n(device, host.size(), host.data());
}

double HostStream::time(const std::function<void()>& enqueue) {
  const Stopwatch clock;
  enqueue();
  return clock.milliseconds();
}

Buffer HostBackend::allocate(size_t bytes) const {
  auto memory = allocate_lasting(bytes + kBufferAlignment, kBufferAlignment);
  if (!memory) fail_device("out of memory: cannot allocate {} MiB; try a smaller batch", bytes >> 20);
  return {std::move(memory), bytes};
}

Buffer HostBackend::store(Bytes bytes) const {
  Buffer buffer = allocate(bytes.size());
  copy_bytes(bytes, buffer.data());
  return buffer;
}

std::unique_ptr<Stream> HostBackend::open_stream() const { return std::make_unique<HostStream>(); }

}  // namespace octavo::runtime

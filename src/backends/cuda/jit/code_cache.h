#pragma once

#include <future>
#include <map>
#include <mutex>
#include <optional>

#include "backends/cuda/jit/nvrtc.h"
#include "base/file.h"

namespace octavo::cuda {

/// The machine code of generated kernels, by a hash of their text and GPU. It comes from an engine file, from
/// a folder that processes share, or from NVRTC, which compiles several at a time. Thread-safe.
class CodeCache {
 public:
  struct Entry {
    uint64_t key = 0;
    std::shared_future<std::string> code;
  };

  /// With no folder, nothing is kept on disk.
  explicit CodeCache(std::string folder) : folder_(std::move(folder)) {}

  /// Nothing if it is nowhere, and cannot be compiled.
  std::optional<Entry> find_or_compile(const std::string& text, CodeTarget target);
  void offer(uint64_t key, Bytes code);

 private:
  std::string path_of(uint64_t key) const;

  std::string folder_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_future<std::string>> entries_;
};

}  // namespace octavo::cuda

#pragma once

#include "runtime/backend.h"

namespace octavo::runtime {

/// The memory and streams of every back end that runs on the calling thread, in host memory.
class HostBackend : public Backend {
 public:
  bool is_host() const override { return true; }
  Buffer allocate(size_t bytes) const override;
  Buffer store(Bytes bytes, std::shared_ptr<const void> owner) const override;
  std::unique_ptr<Stream> open_stream() const override;
};

}  // namespace octavo::runtime

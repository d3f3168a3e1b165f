#pragma once

#include "runtime/weight_cache.h"

namespace octavo::cuda {

/// Keeps a kernel's tables of offsets on the device.
class OffsetTables {
 public:
  const int64_t* add(std::span<const int64_t> table, runtime::WeightCache& cache) {
    return buffers_.emplace_back(cache.copy_of(std::as_bytes(table))).data<const int64_t>();
  }

 private:
  std::vector<runtime::Buffer> buffers_;
};

}  // namespace octavo::cuda

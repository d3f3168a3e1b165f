#pragma once

#include "backends/cuda/device.h"
#include "runtime/picture_device.h"

namespace octavo::cuda {

/// The part of the back end that works before and after a model.
class PictureKernels : public runtime::PictureDevice {
 public:
  explicit PictureKernels(Device device) : gpu_(std::move(device)) {}

  Memory memory_at(const void* address) const override;
  void remap(runtime::Stream& stream, const data::Remap* remaps, int64_t count,
             int64_t pixels) const override;
  size_t workspace_bytes(const runtime::Suppression& suppression) const override;
  void suppress(runtime::Stream& stream, const runtime::Suppression& suppression,
                std::byte* workspace) const override;

 private:
  Device gpu_;
};

}  // namespace octavo::cuda

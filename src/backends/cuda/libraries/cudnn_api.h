#pragma once

// What the users of cuDNN's graph API share.

#include <cudnn_graph.h>

#include <algorithm>
#include <optional>

#include "backends/cuda/libraries/library.h"
#include "base/error.h"

namespace octavo::cuda {

struct Cudnn : Library {
  Cudnn() : Library(fmt::format("libcudnn.so.{}", CUDNN_MAJOR)) {}

  OCTAVO_LIBRARY_FUNCTION(cudnnBackendCreateDescriptor);
  OCTAVO_LIBRARY_FUNCTION(cudnnBackendDestroyDescriptor);
  OCTAVO_LIBRARY_FUNCTION(cudnnBackendExecute);
  OCTAVO_LIBRARY_FUNCTION(cudnnBackendFinalize);
  OCTAVO_LIBRARY_FUNCTION(cudnnBackendGetAttribute);
  OCTAVO_LIBRARY_FUNCTION(cudnnBackendSetAttribute);
  OCTAVO_LIBRARY_FUNCTION(cudnnCreate);
  OCTAVO_LIBRARY_FUNCTION(cudnnDestroy);
  OCTAVO_LIBRARY_FUNCTION(cudnnGetErrorString);
  OCTAVO_LIBRARY_FUNCTION(cudnnSetStream);
};

const Cudnn& cudnn();
void check_cudnn(cudnnStatus_t status);
/// One for all the kernels that this thread makes for a GPU. Kernels run with their stream's.
Owned<cudnnHandle_t> planning_handle(const Device& device);

/// A back-end descriptor. It remembers its first failure, so that a run of calls needs one check.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t descriptor = nullptr;
    check_cudnn(cudnn().cudnnBackendCreateDescriptor(type, &descriptor));
    owned_ = {descriptor, cudnn().cudnnBackendDestroyDescriptor};
  }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  std::initializer_list<T> values) {
    if (ok())
      status_ = cudnn().cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                                 static_cast<const void*>(values.begin()));
    return *this;
  }
  Descriptor& set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    if (ok()) status_ = part.status_;
    parts_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part.get()});
  }
  Descriptor& finalize() {
    if (ok()) status_ = cudnn().cudnnBackendFinalize(get());
    return *this;
  }

  /// Returns the elements that were written.
  template <class T>
  std::span<T> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    std::span<T> into) const {
    int64_t count = 0;
    if (!ok() || cudnn().cudnnBackendGetAttribute(get(), name, type, std::ssize(into), &count,
                                                  static_cast<void*>(into.data())) != CUDNN_STATUS_SUCCESS)
      return {};
    return into.first(std::min<size_t>(count, into.size()));
  }

  bool ok() const { return status_ == CUDNN_STATUS_SUCCESS; }
  cudnnStatus_t status() const { return status_; }
  cudnnBackendDescriptor_t get() const { return owned_.get(); }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> owned_;
  cudnnStatus_t status_ = CUDNN_STATUS_SUCCESS;
};

/// The engine configurations that a heuristic suggests for an operation graph, its best guess first.
std::vector<Descriptor> suggested_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode);
/// Nothing if they cannot be read.
std::optional<std::vector<cudnnBackendNumericalNote_t>> numerical_notes(const Descriptor& configuration);

struct CudnnPlan {
  Descriptor plan;
  size_t scratch_bytes = 0;
};

/// Nothing if the engine declines, or wants too much scratch memory.
std::optional<CudnnPlan> plan_engine(const Descriptor& configuration, cudnnHandle_t planner);
/// Runs a plan whose three tensors have the ids 0, 1 and 2.
void execute_plan(const CudnnPlan& plan, Stream& stream, void* first, void* second, void* third,
                  void* scratch);

}  // namespace octavo::cuda

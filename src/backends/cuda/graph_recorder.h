#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/cuda/kernel_launch.h"

namespace octavo::cuda {

/// Puts a library's kernels on the stream that it is given.
using LibraryWork = std::function<void(cudaStream_t)>;

/// Builds a CUDA graph node by node. Capturing a stream would be simpler, but while any stream is
/// captured, a cudaDeviceSynchronize on another thread fails, and ends the capture too.
class GraphRecorder {
 public:
  explicit GraphRecorder(const Device& device);

  /// As runtime::Stream's. Without it, and within a step, each node follows the one before.
  void begin_step(size_t index, std::span<const size_t> after);
  void add(const KernelLaunch& launch);
  /// A library's kernels can only be had by capture, which lasts for this one call.
  void add(const LibraryWork& work);

  Owned<cudaGraphExec_t> instantiate() const;

 private:
  struct Node {
    CUgraphNode handle;
    bool is_kernel;

    bool operator==(const Node&) const = default;
  };

  void append(Node node, bool overlaps);

  const Device& device_;
  Owned<cudaGraph_t> graph_;
  /// Empty until a library needs it.
  Owned<cudaStream_t> captured_;
  /// What the next node follows.
  std::vector<Node> last_;
  /// The same at the end of each step. One that launched nothing passes on what it followed.
  std::map<size_t, std::vector<Node>> step_ends_;
  std::optional<size_t> step_;
};

Owned<cudaStream_t> make_stream(const Device& device);

}  // namespace octavo::cuda

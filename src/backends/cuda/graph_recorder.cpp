#include "backends/cuda/graph_recorder.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/driver.h"

namespace octavo::cuda {
namespace {

constexpr std::string_view kRecording = "recording a graph";

Owned<cudaGraph_t> capture(const Device& device, cudaStream_t stream, const LibraryWork& work) {
  // Relaxed, so that other threads may allocate meanwhile.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), kRecording);
  cudaGraph_t graph = nullptr;
  try {
    work(stream);
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), kRecording);
  return device.own(graph, cudaGraphDestroy);
}

void add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to, bool overlaps) {
  if (overlaps) {
    // Edges have had kinds since CUDA 12.3.
    static auto* const add_edges =
        driver_function<decltype(cuGraphAddDependencies_v2)>("cuGraphAddDependencies", 12030);
    const CUgraphEdgeData early{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    check_driver(add_edges(graph, &from, &to, &early, 1), kRecording);
  } else {
    using AddEdges = CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, size_t);
    static auto* const add_edges = driver_function<AddEdges>("cuGraphAddDependencies");
    check_driver(add_edges(graph, &from, &to, 1), kRecording);
  }
}

}  // namespace

Owned<cudaStream_t> make_stream(const Device& device) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return device.own(stream, cudaStreamDestroy);
}

GraphRecorder::GraphRecorder(const Device& device) : device_(device) {
  cudaGraph_t graph = nullptr;
  check(cudaGraphCreate(&graph, 0), kRecording);
  graph_ = device.own(graph, cudaGraphDestroy);
}

void GraphRecorder::begin_step(size_t index, std::span<const size_t> after) {
  if (step_) step_ends_[*step_] = last_;
  step_ = index;
  last_.clear();
  for (const size_t earlier : after) {
    for (const Node& node : step_ends_[earlier]) {
      if (std::ranges::count(last_, node) == 0) last_.push_back(node);
    }
  }
}

void GraphRecorder::add(const KernelLaunch& launch) {
  static auto* const add_kernel = driver_function<decltype(cuGraphAddKernelNode)>("cuGraphAddKernelNode");
  static auto* const set_attribute =
      driver_function<decltype(cuGraphKernelNodeSetAttribute)>("cuGraphKernelNodeSetAttribute");
  const Grid& grid = launch.grid;
  void* parameter = const_cast<void*>(launch.args);
  const CUDA_KERNEL_NODE_PARAMS description{.func = launch.kernel,
                                            .gridDimX = grid.blocks.x,
                                            .gridDimY = grid.blocks.y,
                                            .gridDimZ = grid.blocks.z,
                                            .blockDimX = static_cast<unsigned>(grid.threads),
                                            .blockDimY = 1,
                                            .blockDimZ = 1,
                                            .sharedMemBytes = static_cast<unsigned>(grid.shared_bytes),
                                            .kernelParams = &parameter};
  CUgraphNode node = nullptr;
  check_driver(add_kernel(&node, graph_.get(), nullptr, 0, &description), kRecording);
  if (grid.cluster > 1) {
    CUlaunchAttributeValue value{};
    value.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
    check_driver(set_attribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value), kRecording);
  }
  append({node, true}, launch.overlaps);
}

void GraphRecorder::add(const LibraryWork& work) {
  if (!captured_) captured_ = make_stream(device_);
  const Owned<cudaGraph_t> child = capture(device_, captured_.get(), work);
  CUgraphNode node = nullptr;
  check(cudaGraphAddChildGraphNode(&node, graph_.get(), nullptr, 0, child.get()), kRecording);
  append({node, false}, false);
}

void GraphRecorder::append(Node node, bool overlaps) {
  for (const Node& before : std::exchange(last_, {node}))
    add_edge(graph_.get(), before.handle, node.handle, overlaps && before.is_kernel);
}

Owned<cudaGraphExec_t> GraphRecorder::instantiate() const {
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph_.get()), "preparing a graph");
  return device_.own(executable, cudaGraphExecDestroy);
}

}  // namespace octavo::cuda

#ifdef OCTAVO_CUDNN

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "backends/cuda/libraries/library.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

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

const Cudnn& cudnn() {
  static const Cudnn library;
  return library;
}

void check_cudnn(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail_device("cuDNN failed: {}", cudnn().cudnnGetErrorString(status));
}

Owned<cudnnHandle_t> make_cudnn_handle() {
  cudnnHandle_t handle = nullptr;
  check_cudnn(cudnn().cudnnCreate(&handle));
  return {handle, cudnn().cudnnDestroy};
}

// One for all the kernels that this thread makes for a GPU. Kernels run with their stream's.
Owned<cudnnHandle_t> planning_handle(const Device& device) {
  thread_local std::map<int, std::weak_ptr<cudnnContext>> handles;
  Owned<cudnnHandle_t> handle = handles[device.ordinal].lock();
  if (!handle) handles[device.ordinal] = handle = make_cudnn_handle();
  return handle;
}

// A back-end descriptor. It remembers its first failure, so that a run of calls needs one check.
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

enum TensorId : int64_t { kInputId, kWeightsId, kSumsId };

Descriptor describe_tensor(TensorId id, int64_t count, int64_t channels, int64_t height, int64_t width,
                           int64_t pitch) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * pitch, 1, width * pitch, pitch})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .finalize();
}

// The end padding that gives the window's sizes, equal to that at the start if it can be: more engines take
// that.
int64_t end_padding(const runtime::Window& window, bool transposed) {
  const int64_t wide = transposed ? window.output : window.input,
                narrow = transposed ? window.input : window.output;
  const int64_t least =
      (narrow - 1) * window.stride + (window.kernel - 1) * window.dilation + 1 - wide - window.pad_begin;
  return std::clamp(window.pad_begin, least, least + window.stride - 1);
}

// A transposed convolution is the gradient of an ordinary one with respect to its input.
Descriptor describe_operation(const runtime::ConvGeometry& g, int64_t input_pitch) {
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {g.height.pad_begin, g.width.pad_begin})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
           {end_padding(g.height, g.transposed), end_padding(g.width, g.transposed)})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {g.height.dilation, g.width.dilation})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {g.height.stride, g.width.stride})
      .finalize();
  const int64_t outer = g.transposed ? g.input_channels : g.output_channels;
  const int64_t inner = g.transposed ? g.group_outputs() : g.group_inputs();
  const Descriptor input =
      describe_tensor(kInputId, g.batch, g.input_channels, g.height.input, g.width.input, input_pitch);
  const Descriptor weights =
      describe_tensor(kWeightsId, outer, inner, g.height.kernel, g.width.kernel, inner);
  const Descriptor sums = describe_tensor(kSumsId, g.batch, g.output_channels, g.height.output,
                                          g.width.output, g.output_channels);
  if (g.transposed) {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, input)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weights)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, sums)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, {1.0f})
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, {0.0f})
        .finalize();
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, sums)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, {1.0f})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, {0.0f})
      .finalize();
}

// Whether the engine sums FP32 products in a fixed order: on tensor cores FP32 would mean TF32.
bool is_plain_fp32(const Descriptor& configuration) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array handle{engine.get()};
  if (configuration.read<void*>(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, handle).empty())
    return false;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  return std::ranges::all_of(
      engine.read<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                               notes),
      [](cudnnBackendNumericalNote_t note) { return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP; });
}

class CudnnConv final : public LibraryConv {
 public:
  CudnnConv(const Site& site, runtime::WeightCache& cache)
      : LibraryConv(site, cache), planner_(planning_handle(site.device)) {
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operation(conv.geometry, input_pitch))
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {planner_.get()})
        .finalize();
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      if (!plan_) choose_plan(graph, mode);
    }
  }

  bool is_supported() const { return plan_.has_value(); }

 private:
  void choose_plan(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
    constexpr int kMostCandidates = 64;
    constexpr int64_t kMostScratch = int64_t{1} << 29;
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode})
        .finalize();
    std::vector<Descriptor> candidates;
    std::array<cudnnBackendDescriptor_t, kMostCandidates> handles{};
    for (auto& handle : handles) handle = candidates.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
    const size_t count =
        heuristic.read<void*>(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles).size();
    for (const Descriptor& candidate : std::span(candidates).first(count)) {
      if (!is_plain_fp32(candidate)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {planner_.get()})
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate)
          .finalize();
      std::array<int64_t, 1> scratch{};
      if (plan.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, scratch).empty() ||
          scratch[0] > kMostScratch)
        continue;
      scratch_bytes = scratch[0];
      plan_ = std::move(plan);
      return;
    }
  }

  void multiply(Stream& stream, void* input, void* sums, void* scratch) const override {
    cudaStream_t queue = stream.handle();
    if (!stream.cudnn_handle()) stream.cudnn_handle() = make_cudnn_handle();
    auto* handle = static_cast<cudnnHandle_t>(stream.cudnn_handle().get());
    check_cudnn(cudnn().cudnnSetStream(handle, queue));
    Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    addresses.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kInputId, kWeightsId, kSumsId})
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, {input, weights.data<void>(), sums})
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {scratch})
        .finalize();
    check_cudnn(addresses.status());
    check_cudnn(cudnn().cudnnBackendExecute(handle, plan_->get(), addresses.get()));
  }

  Owned<cudnnHandle_t> planner_;
  std::optional<Descriptor> plan_;
};

}  // namespace

void offer_cudnn(const Site& site, Tactics& tactics) {
  const runtime::ConvLayer* conv = site.conv(DType::Float32);
  if (!conv || conv->geometry.is_matrix_product()) return;
  // Our own kernel is the better one for depthwise layers, whose epilogue it fuses.
  const bool depthwise = conv->geometry.groups > 1 && conv->geometry.group_inputs() == 1;
  if (!depthwise && cudnn().is_complete()) tactics.push_back(make_library_tactic<CudnnConv>("cudnn", site));
}

}  // namespace octavo::cuda

#endif

#ifdef OCTAVO_CUDNN

#include "backends/cuda/libraries/cudnn_api.h"

#include <array>
#include <map>

namespace octavo::cuda {
namespace {

Owned<cudnnHandle_t> make_cudnn_handle() {
  cudnnHandle_t handle = nullptr;
  check_cudnn(cudnn().cudnnCreate(&handle));
  return {handle, cudnn().cudnnDestroy};
}

}  // namespace

const Cudnn& cudnn() {
  static const Cudnn library;
  return library;
}

void check_cudnn(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail_device("cuDNN failed: {}", cudnn().cudnnGetErrorString(status));
}

Owned<cudnnHandle_t> planning_handle(const Device& device) {
  thread_local std::map<int, std::weak_ptr<cudnnContext>> handles;
  Owned<cudnnHandle_t> handle = handles[device.ordinal].lock();
  if (!handle) handles[device.ordinal] = handle = make_cudnn_handle();
  return handle;
}

std::vector<Descriptor> suggested_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr int kMostCandidates = 64;
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode})
      .finalize();
  std::vector<Descriptor> candidates;
  std::array<cudnnBackendDescriptor_t, kMostCandidates> handles{};
  for (auto& handle : handles) handle = candidates.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const auto count = std::ssize(
      heuristic.read<void*>(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles));
  candidates.erase(candidates.begin() + count, candidates.end());
  return candidates;
}

std::optional<std::vector<cudnnBackendNumericalNote_t>> numerical_notes(const Descriptor& configuration) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array handle{engine.get()};
  if (configuration.read<void*>(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, handle).empty())
    return std::nullopt;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine
                   .read<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                      CUDNN_TYPE_NUMERICAL_NOTE, notes)
                   .size());
  return notes;
}

std::optional<CudnnPlan> plan_engine(const Descriptor& configuration, cudnnHandle_t planner) {
  constexpr int64_t kMostScratch = int64_t{1} << 29;
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {planner})
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
      .finalize();
  std::array<int64_t, 1> scratch{};
  if (plan.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, scratch).empty() ||
      scratch[0] > kMostScratch)
    return std::nullopt;
  return CudnnPlan{std::move(plan), static_cast<size_t>(scratch[0])};
}

void execute_plan(const CudnnPlan& plan, Stream& stream, void* first, void* second, void* third,
                  void* scratch) {
  cudaStream_t queue = stream.handle();
  if (!stream.cudnn_handle()) stream.cudnn_handle() = make_cudnn_handle();
  auto* handle = static_cast<cudnnHandle_t>(stream.cudnn_handle().get());
  check_cudnn(cudnn().cudnnSetStream(handle, queue));
  Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  addresses.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {0, 1, 2})
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, {first, second, third})
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {scratch})
      .finalize();
  check_cudnn(addresses.status());
  check_cudnn(cudnn().cudnnBackendExecute(handle, plan.plan.get(), addresses.get()));
}

}  // namespace octavo::cuda

#endif

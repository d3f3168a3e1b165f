#include "backends/cuda/training/library_calls.h"

#include <algorithm>
#include <map>

#include "backends/cuda/libraries/shared_library.h"
#include "base/error.h"
#include "base/log.h"

namespace octavo::cuda {
namespace {

using ops::Convolution;
using SharedCall = std::shared_ptr<const LibraryCall>;

// With channels last, a 1x1 convolution is a product of matrices.
std::optional<ops::BatchProduct> as_batch_product(const Convolution& form) {
  const auto is_identity = [](const ops::Window& window) {
    return window.kernel == 1 && window.stride == 1 && window.pad_begin == 0 && window.input == window.output;
  };
  if (form.groups != 1 || !is_identity(form.height) || !is_identity(form.width)) return std::nullopt;
  const int64_t pixels = form.batch * form.height.input * form.width.input;
  if (form.result == Convolution::Output) return {{1, pixels, form.filters, form.channels, false, true}};
  if (form.result == Convolution::Input) return {{1, pixels, form.channels, form.filters, false, false}};
  return {{1, form.filters, form.channels, pixels, true, false}};
}

std::optional<ops::BatchProduct> batch_product_of(const Node& node) {
  return node.op == Convolution::kOp ? as_batch_product(Convolution::of(node)) : ops::BatchProduct::of(node);
}

std::vector<LibraryCall> candidate_calls(const Device& device, const Node& node) {
  std::vector<LibraryCall> calls;
  if (const auto product = batch_product_of(node)) add_cublas_calls(device, *product, calls);
#ifdef OCTAVO_CUDNN
  if (node.op == Convolution::kOp && calls.empty()) add_cudnn_calls(device, Convolution::of(node), calls);
#endif
  return calls;
}

std::shared_ptr<void> zeroed_memory(size_t bytes, Stream& stream) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes + ir::kBufferAlignment), "timing a library's kernels");
  const std::shared_ptr<void> owned(memory, cudaFree);
  stream.launch_library([&](cudaStream_t queue) {
    check(cudaMemsetAsync(memory, 0, bytes, queue), "timing a library's kernels");
  });
  return owned;
}

// The libraries' own order is a poor guide in FP32, which their heuristics were not made for.
SharedCall fastest_call(const LayerCursor& cursor, std::vector<LibraryCall> calls) {
  if (calls.empty()) return nullptr;
  const ir::NodeLayer& layer = *cursor.layer<ir::NodeLayer>();
  Stream stream(cursor.device);
  const auto room_for = [&](ir::ValueId id) { return zeroed_memory(cursor.program[id].byte_size(), stream); };
  const auto left = room_for(layer.inputs[0]), right = room_for(layer.inputs[1]),
             result = room_for(layer.outputs[0]);
  const auto scratch =
      zeroed_memory(std::ranges::max(calls, {}, &LibraryCall::scratch_bytes).scratch_bytes, stream);
  std::vector<double> times;
  for (const LibraryCall& call : calls) {
    const auto run = [&] {
      call.run(stream, {left.get(), right.get(), result.get()}, static_cast<std::byte*>(scratch.get()));
    };
    run();
    times.push_back(std::min(stream.time(run), stream.time(run)));
    log_verbose("{}: {} takes {:.3f} ms", layer.node.name, call.name, times.back());
  }
  return std::make_shared<LibraryCall>(std::move(calls[std::ranges::min_element(times) - times.begin()]));
}

// Layers of one form share their choice, for as long as one of them lives.
SharedCall chosen_call(const LayerCursor& cursor) {
  thread_local std::map<Shape, std::weak_ptr<const LibraryCall>> choices;
  const Node& node = cursor.layer<ir::NodeLayer>()->node;
  Shape key{cursor.device.ordinal};
  for (const auto& [name, attribute] : node.attributes)
    std::ranges::copy(std::get<Shape>(attribute), std::back_inserter(key));
  SharedCall call = choices[key].lock();
  if (!call) choices[key] = call = fastest_call(cursor, candidate_calls(cursor.device, node));
  return call;
}

class LibraryKernel final : public runtime::Kernel {
 public:
  LibraryKernel(const LayerCursor& cursor, SharedCall call)
      : layer_(*cursor.layer<ir::NodeLayer>()), call_(std::move(call)) {}

  size_t workspace_bytes() const override { return call_->scratch_bytes; }
  std::string name() const override { return call_->name; }

  void run(const runtime::Launch& launch) const override {
    call_->run(Stream::of(launch),
               {launch.address(layer_.inputs[0]), launch.address(layer_.inputs[1]),
                launch.address(layer_.outputs[0])},
               launch.workspace);
  }

 private:
  const ir::NodeLayer& layer_;
  SharedCall call_;
};

}  // namespace

void offer_library_call(const LayerCursor& cursor, Tactics& tactics) {
  const bool is_product = batch_product_of(cursor.layer<ir::NodeLayer>()->node).has_value();
  if (cursor.device.hardware) return;
#ifndef OCTAVO_CUDNN
  if (!is_product) return warn_of_build_without_cudnn();
#endif
  tactics.push_back({is_product ? "cublas" : "cudnn", [cursor](runtime::WeightCache&) {
                       const SharedCall call = chosen_call(cursor);
                       return call ? std::make_unique<LibraryKernel>(cursor, call) : nullptr;
                     }});
}

}  // namespace octavo::cuda

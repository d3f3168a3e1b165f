#include "triton/instance.h"

#include <algorithm>
#include <bit>
#include <chrono>

namespace octavo::triton {
namespace {

// The value of cudaStreamPerThread. CUDA's default stream would make the instances wait for one another.
constexpr uintptr_t kStreamOfThisThread = 2;

uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Each new shape takes a plan. Where there could be more than 16, batches are padded to 1, 2, 3, 4, 6, 8,
// 12, 16, 24 rows and so on.
int64_t padded_rows(int64_t rows, int64_t most) {
  if (most <= 16) return rows;
  const auto step = static_cast<int64_t>(std::max<uint64_t>(std::bit_floor<uint64_t>(rows) / 2, 1));
  return std::min((rows + step - 1) / step * step, most);
}

bool rows_are_alike(const Request& a, const Request& b) {
  return std::ranges::equal(a.inputs(), b.inputs(), [](const octavo_tensor& x, const octavo_tensor& y) {
    return std::ranges::equal(dims_of(x.shape).subspan(1), dims_of(y.shape).subspan(1));
  });
}

Tensors slice_rows(Tensors tensors, int64_t first, int64_t count) {
  for (octavo_tensor& tensor : tensors) {
    const size_t row_bytes = tensor.bytes / tensor.shape.dims[0];
    tensor.shape.dims[0] = count;
    tensor.data = static_cast<std::byte*>(tensor.data) + first * row_bytes;
    tensor.bytes = count * row_bytes;
  }
  return tensors;
}

}  // namespace

Instance::Instance(api::Instance* handle, const Engine& engine, int64_t max_batch_size)
    : handle_(handle), engine_(engine), max_batch_size_(max_batch_size), context_(engine.create_context()) {
  for (size_t i = 0; i < engine.inputs().size(); ++i) {
    inputs_.emplace_back(engine, OCTAVO_MEMORY_DEVICE);
    pinned_inputs_.emplace_back(engine, OCTAVO_MEMORY_PINNED);
  }
  for (size_t i = 0; i < engine.outputs().size(); ++i) outputs_.emplace_back(engine, OCTAVO_MEMORY_DEVICE);
}

void Instance::execute(std::span<api::Request* const> handles) {
  std::vector<Request> requests;
  requests.reserve(handles.size());
  for (api::Request* handle : handles) {
    Request& request = requests.emplace_back(handle, engine_);
    request.fail_if(error_of([&] { request.read(); }));
    if (!request.has_failed()) continue;
    request.finish(handle_, {});
    requests.pop_back();
  }
  // Triton keeps within the batch size, but mixes shapes if the configuration allows ragged batches.
  for (auto first = requests.begin(); first != requests.end();) {
    const auto last = std::partition(first + 1, requests.end(), [&](const Request& other) {
      return max_batch_size_ > 0 && rows_are_alike(*first, other);
    });
    serve({first, last});
    first = last;
  }
}

void Instance::serve(Batch batch) noexcept {
  Times times{.start = now()};
  Tensors outputs;
  OwnedError failure{error_of([&] { outputs = compute(batch, times); })};
  if (!failure) return respond(batch, outputs, times);

  // Copies from the requests' memory may be under way.
  octavo_context_wait(context_.get());
  if (batch.size() == 1) {
    batch[0].fail_if(failure.release());
    return batch[0].finish(handle_, times);
  }
  // A value, such as an index out of range, can fail a whole run. Halving finds the request that holds it.
  serve(batch.first(batch.size() / 2));
  serve(batch.subspan(batch.size() / 2));
}

Tensors Instance::compute(Batch batch, Times& times) {
  Tensors inputs = batch[0].inputs();
  if (max_batch_size_ > 0) {
    const int64_t rows = padded_rows(rows_of(batch), max_batch_size_);
    for (octavo_tensor& input : inputs) {
      input.shape.dims[0] = rows;
      input = tensor_of(input.type, input.shape);
    }
  }
  Tensors outputs = engine_.prepare(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) gather(batch, i, inputs[i]);

  times.compute_start = now();
  if (outputs.at(0).shape.rank < 0) {
    check(octavo_context_run(context_.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
  } else {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].data = outputs_[i].reserve(outputs[i].bytes);
    check(octavo_context_enqueue(context_.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                                 reinterpret_cast<void*>(kStreamOfThisThread)));
    check(octavo_context_wait(context_.get()));
  }
  times.compute_end = now();
  return outputs;
}

void Instance::gather(Batch batch, size_t index, octavo_tensor& input) {
  std::byte* const joined = inputs_[index].reserve(input.bytes);
  input.data = joined;
  size_t end = 0;
  for (const Request& request : batch) {
    // What came over a socket is in many small pieces. A GPU gets them in one copy, from pinned memory.
    const auto& pieces = request.pieces(index);
    const bool is_staged = engine_.gpu() >= 0 && std::ranges::all_of(pieces, [](const Request::Piece& piece) {
                             return piece.memory == api::MemoryType::Cpu;
                           });
    std::byte* const pinned = is_staged ? pinned_inputs_[index].reserve(input.bytes) : nullptr;
    const size_t start = end;
    for (const Request::Piece& piece : pieces) {
      if (is_staged) {
        std::copy_n(static_cast<const std::byte*>(piece.data), piece.bytes, pinned + end);
      } else {
        copy(joined + end, piece.data, piece.bytes);
      }
      end += piece.bytes;
    }
    if (is_staged) copy(joined + start, pinned + start, end - start);
  }
  // The padding repeats the first rows, since what the buffer last held might fail the run.
  copy(joined + end, joined, input.bytes - end);
}

void Instance::respond(Batch batch, const Tensors& outputs, Times times) noexcept {
  int64_t row = 0;
  for (Request& request : batch) {
    const int64_t rows = rows_of({&request, 1});
    request.fail_if(error_of([&] {
      request.write(max_batch_size_ > 0 ? slice_rows(outputs, row, rows) : outputs, context_.get());
    }));
    row += rows;
  }
  const octavo_status copies = octavo_context_wait(context_.get());
  times.end = now();
  log_if(api::TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, row, times.start, times.compute_start,
                                                               times.compute_end, times.end));
  for (Request& request : batch) {
    request.fail_if(error_of([&] { check(copies); }));
    request.finish(handle_, times);
  }
}

int64_t Instance::rows_of(std::span<const Request> batch) const {
  int64_t rows = 0;
  for (const Request& request : batch) rows += max_batch_size_ > 0 ? request.inputs()[0].shape.dims[0] : 1;
  return rows;
}

void Instance::copy(void* to, const void* from, size_t bytes) {
  check(octavo_context_copy(context_.get(), to, from, bytes));
}

}  // namespace octavo::triton

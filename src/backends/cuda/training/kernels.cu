#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/training/kernels.h"

namespace octavo::cuda {
namespace {

using ops::Opcode;

OCTAVO_DEVICE int offset_of(const FormulaArgs& args, const FormulaArgs::Input& input, int position) {
  int offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < args.axes; ++axis) {
    const auto [rest, at] = args.extents[axis].divide(position);
    offset += at * input.strides[axis];
    position = rest;
  }
  return offset;
}

OCTAVO_DEVICE float4 load_input(const FormulaArgs& args, const FormulaArgs::Input& input, int first) {
  if (input.dense) return *reinterpret_cast<const float4*>(input.data + first);
  if (args.extents[0].value() % 4 == 0) {
    const float* from = input.data + offset_of(args, input, first);
    const int step = input.strides[0];
    return {from[0], from[step], from[2 * step], from[3 * step]};
  }
  const auto at = [&](int i) { return input.data[offset_of(args, input, first + i)]; };
  return {at(0), at(1), at(2), at(3)};
}

template <Opcode kOp>
OCTAVO_DEVICE float4 compute_four(float4 a, float4 b, float4 c = {}) {
  return {ops::compute(kOp, a.x, b.x, c.x), ops::compute(kOp, a.y, b.y, c.y),
          ops::compute(kOp, a.z, b.z, c.z), ops::compute(kOp, a.w, b.w, c.w)};
}

// One copy of the long functions keeps the interpreter's loop small.
__device__ __noinline__ float compute_one(Opcode op, float a, float b) { return ops::compute(op, a, b, 0); }

OCTAVO_DEVICE float4 compute_pair(Opcode op, float4 a, float4 b) {
  switch (op) {
    case Opcode::Round:
      return compute_four<Opcode::Round>(a, b);
    case Opcode::Add:
      return compute_four<Opcode::Add>(a, b);
    case Opcode::Sub:
      return compute_four<Opcode::Sub>(a, b);
    case Opcode::Mul:
      return compute_four<Opcode::Mul>(a, b);
    case Opcode::Min:
      return compute_four<Opcode::Min>(a, b);
    case Opcode::Max:
      return compute_four<Opcode::Max>(a, b);
    case Opcode::Less:
      return compute_four<Opcode::Less>(a, b);
    default:
      return {compute_one(op, a.x, b.x), compute_one(op, a.y, b.y), compute_one(op, a.z, b.z),
              compute_one(op, a.w, b.w)};
  }
}

__global__ __launch_bounds__(FormulaArgs::kThreads) void run_formula(
    const __grid_constant__ FormulaArgs args) {
  extern __shared__ float4 slots[];
  const int first = 4 * (blockIdx.x * FormulaArgs::kThreads + threadIdx.x);
  await_previous_kernel();
  if (first >= args.size) return;
  const auto slot = [&](int index) -> float4& {
    return slots[(index - args.constant_count) * FormulaArgs::kThreads + threadIdx.x];
  };
  const auto read = [&](int index) {
    if (index >= args.constant_count) return slot(index);
    const float value = args.constants[index];
    return float4{value, value, value, value};
  };
  for (int i = 0; i < args.step_count; ++i) {
    const FormulaArgs::Step& step = args.steps[i];
    float4 value;
    if (step.op == Opcode::Input) {
      value = load_input(args, args.inputs[step.operands[0]], first);
    } else {
      const float4 a = read(step.operands[0]), b = read(step.operands[1]);
      value = step.op == Opcode::Select ? compute_four<Opcode::Select>(a, b, read(step.operands[2]))
                                        : compute_pair(step.op, a, b);
    }
    slot(step.target) = value;
  }
  for (int i = 0; i < args.output_count; ++i) {
    const float4 value = read(args.results[i]);
    float* to = args.outputs[i] + first;
    if (first + 4 <= args.size) {
      *reinterpret_cast<float4*>(to) = value;
    } else {
      to[0] = value.x;
      if (first + 1 < args.size) to[1] = value.y;
      if (first + 2 < args.size) to[2] = value.z;
    }
  }
}

__global__ __launch_bounds__(kItemThreads) void run_reduction(const __grid_constant__ ReductionArgs args) {
  __shared__ float totals[kItemThreads];
  const auto join = [&](float a, float b) { return args.largest ? fmaxf(a, b) : a + b; };
  const auto [result_row, strip] = args.strips.divide(blockIdx.x);
  const auto [outer, piece] = args.pieces.divide(result_row);
  const int column = strip * args.width + threadIdx.x % args.width, step = kItemThreads / args.width;
  const int end = column < args.inner ? min(args.length, (piece + 1) * args.piece) : 0;
  const float* input = args.input + int64_t{outer} * args.length * args.inner + column;
  float total = args.largest ? -INFINITY : 0.0f;
  await_previous_kernel();
#pragma unroll 4
  for (int row = piece * args.piece + threadIdx.x / args.width; row < end; row += step)
    total = join(total, input[row * args.inner]);
  for (int half = kItemThreads / 2; half >= args.width; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) totals[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x < half) total = join(total, totals[threadIdx.x + half]);
  }
  if (threadIdx.x < args.width && column < args.inner) args.output[result_row * args.inner + column] = total;
}

// The position that a tap joins to one of the result, or -1.
OCTAVO_DEVICE int pooled_source(const Axis& axis, int position, int tap, bool gradient) {
  int at = axis.origin(position) + tap * axis.dilation;
  if (gradient) {
    at = position + axis.pad - tap * axis.dilation;
    at = at % axis.stride == 0 ? at / axis.stride : -1;
  }
  return axis.contains(at) ? at : -1;
}

__global__ __launch_bounds__(kItemThreads) void run_pooling(const __grid_constant__ PoolingArgs args) {
  const int item = blockIdx.x * kItemThreads + threadIdx.x;
  await_previous_kernel();
  if (item >= args.items) return;
  const auto [row, channel] = args.channels.divide(item);
  const Pixel pixel = pixel_of(row, args.height, args.width);
  float result = args.gradient ? 0.0f : -INFINITY, best_tap = -1;
  for (int i = 0; i < args.height.kernel; ++i) {
    const int y = pooled_source(args.height, pixel.y, i, args.gradient);
    for (int j = 0; y >= 0 && j < args.width.kernel; ++j) {
      const int x = pooled_source(args.width, pixel.x, j, args.gradient);
      if (x < 0) continue;
      const int at =
          ((pixel.image * args.height.input + y) * args.width.input + x) * args.channels.value() + channel;
      const float value = args.input[at], tap = static_cast<float>(i * args.width.kernel + j);
      if (args.gradient) {
        result += args.taps[at] == tap ? value : 0.0f;
      } else if (value > result) {
        result = value, best_tap = tap;
      }
    }
  }
  args.output[item] = result;
  if (!args.gradient) args.taps[item] = best_tap;
}

__global__ __launch_bounds__(kItemThreads) void run_transpose(const __grid_constant__ TransposeArgs args) {
  constexpr int kTile = TransposeArgs::kTile;
  __shared__ float tile[kTile][kTile + 1];
  const auto [band, column_tile] = args.column_tiles.divide(blockIdx.x);
  const auto [matrix, row_tile] = args.row_tiles.divide(band);
  const int start = matrix * args.rows * args.columns, row = row_tile * kTile, column = column_tile * kTile;
  const int lane = threadIdx.x % kTile;
  await_previous_kernel();
  for (int i = threadIdx.x / kTile; i < kTile; i += kItemThreads / kTile) {
    if (row + i < args.rows && column + lane < args.columns)
      tile[i][lane] = args.input[start + (row + i) * args.columns + column + lane];
  }
  __syncthreads();
  for (int i = threadIdx.x / kTile; i < kTile; i += kItemThreads / kTile) {
    if (column + i < args.columns && row + lane < args.rows)
      args.output[start + (column + i) * args.rows + row + lane] = tile[lane][i];
  }
}

}  // namespace

KernelEntry<FormulaArgs> formula_kernel() { return run_formula; }
KernelEntry<ReductionArgs> reduction_kernel() { return run_reduction; }
KernelEntry<PoolingArgs> pooling_kernel() { return run_pooling; }
KernelEntry<TransposeArgs> transpose_kernel() { return run_transpose; }

}  // namespace octavo::cuda

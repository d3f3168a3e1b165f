// Stable compaction and ONNX's NonMaxSuppression. Both take two launches: in the first each block finds what
// it keeps, and in the second it adds up the counts of the blocks before it, writes from there on, and clears
// its share of the padding. Suppression takes a row's candidates in rounds, as rounds.cuh describes.

#include "backends/cuda/nodes/rounds.cuh"

namespace octavo::cuda {
namespace {

OCTAVO_DEVICE int sum_of_first(const int* counts, int64_t length) {
  int sum = 0;
  for (int64_t i = threadIdx.x; i < length; i += kRound) sum += counts[i];
  return sum_of_block(sum);
}

struct Piece {
  OCTAVO_DEVICE explicit Piece(const CompactArgs& args)
      : begin(blockIdx.x * args.piece_length), end(min(begin + args.piece_length, args.length)) {}

  int64_t begin, end;
};

__global__ __launch_bounds__(kRound) void count_marks(const __grid_constant__ CompactArgs args) {
  release_next_kernel();
  const Piece piece(args);
  await_previous_kernel();
  int count = 0;
  for (int64_t i = piece.begin + threadIdx.x; i < piece.end; i += kRound) count += args.marks[i] != 0;
  count = sum_of_block(count);
  if (threadIdx.x == 0) args.totals[blockIdx.x] = count;
}

__global__ __launch_bounds__(kRound) void place_marks(const __grid_constant__ CompactArgs args) {
  __shared__ int of_warp[kRoundWarps];
  release_next_kernel();
  const Piece piece(args);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  await_previous_kernel();
  int next = args.totals ? sum_of_first(args.totals, blockIdx.x) : 0;
  for (int64_t first = piece.begin; first < piece.end; first += kRound) {
    const int64_t position = first + threadIdx.x;
    const bool is_marked = position < piece.end && args.marks[position] != 0;
    const unsigned lanes = __ballot_sync(~0u, is_marked);
    __syncthreads();
    if (lane == 0) of_warp[warp] = __popc(lanes);
    __syncthreads();
    int place = next + __popc(lanes & ((1u << lane) - 1));
    for (int i = 0; i < kRoundWarps; ++i) {
      place += i < warp ? of_warp[i] : 0;
      next += of_warp[i];
    }
    if (is_marked) args.positions[place] = position;
  }
  const int64_t total = args.totals ? sum_of_first(args.totals, gridDim.x) : next;
  for (int64_t i = max(piece.begin, total) + threadIdx.x; i < piece.end; i += kRound) args.positions[i] = 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) *args.count = total;
}

// Returns how many there are. Their order does not matter.
OCTAVO_DEVICE int list_keys(const float* scores, int length, float least, uint64_t* keys) {
  // One block reads the whole row, so each thread keeps several loads in flight.
  constexpr int kAtOnce = 8;
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  for (int first = threadIdx.x; first < length; first += kAtOnce * kRound) {
    float own[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      own[i] = first + i * kRound < length ? scores[first + i * kRound] : least;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (own[i] > least) keys[atomicAdd(&count, 1)] = ir::SuppressForm::key(own[i], first + i * kRound);
    }
  }
  __syncthreads();
  return count;
}

__global__ __launch_bounds__(kRound) void suppress_rows(const __grid_constant__ SuppressArgs args) {
  __shared__ ir::CornerBox round[kRound];
  release_next_kernel();
  const ir::SuppressForm& form = args.form;
  const int64_t row = blockIdx.x;
  const int thread = threadIdx.x;
  ir::CornerBox* const rivals = args.rivals + row * form.row_capacity;
  uint64_t* const own_keys = args.keys + row * form.boxes;
  await_previous_kernel();
  const int64_t most = min(*args.most, form.row_capacity);
  const float most_overlap = *args.most_overlap;
  const Keys keys{own_keys, list_keys(args.scores + row * form.boxes, static_cast<int>(form.boxes),
                                      *args.least_score, own_keys)};

  int seen = 0, kept = 0;
  for (uint64_t low = 0; seen < keys.count && kept < most;) {
    const uint64_t high = keys.count - seen > kRound ? keys.end_of_round(low) : UINT64_MAX;
    uint64_t key;
    const int size = keys.deal(low, high, key);
    const auto index = static_cast<int>(static_cast<uint32_t>(key));
    const ir::CornerBox own = round[thread] = form.box(args.boxes, row, index);
    __syncthreads();
    bool stands = thread < size;
    if (stands) {
#pragma unroll 4
      for (int i = 0; i < kept; ++i) stands &= !own.overlaps(rivals[i], most_overlap);
    }

    int place = -1;
    for (; kept < most; ++kept) {
      const int first = first_thread_that(stands, kept % 2);
      if (first < 0) break;
      if (thread == first) place = kept;
      stands = stands && thread != first && !own.overlaps(round[first], most_overlap);
    }
    if (place >= 0) rivals[place] = own, args.kept[row * form.row_capacity + place] = index;
    __syncthreads();
    seen += size;
    low = high;
  }
  if (thread == 0) args.kept_counts[row] = kept;
}

__global__ __launch_bounds__(kRound) void join_rows(const __grid_constant__ SuppressArgs args) {
  release_next_kernel();
  const ir::SuppressForm& form = args.form;
  const int64_t row = blockIdx.x, first = row * form.row_capacity;
  await_previous_kernel();
  const int64_t before = sum_of_first(args.kept_counts, row),
                total = sum_of_first(args.kept_counts, form.rows());
  for (int64_t i = threadIdx.x; i < form.row_capacity; i += kRound) {
    if (i < args.kept_counts[row] && before + i < form.capacity)
      form.write(args.result, before + i, row, args.kept[first + i]);
    if (first + i >= total && first + i < form.capacity) form.write(args.result, first + i, 0, 0);
  }
  if (row == 0 && threadIdx.x == 0) *args.count = min(total, form.capacity);
}

}  // namespace

KernelEntry<CompactArgs> count_marks_kernel() { return count_marks; }
KernelEntry<CompactArgs> place_marks_kernel() { return place_marks; }
KernelEntry<SuppressArgs> suppress_rows_kernel() { return suppress_rows; }
KernelEntry<SuppressArgs> join_rows_kernel() { return join_rows; }

}  // namespace octavo::cuda

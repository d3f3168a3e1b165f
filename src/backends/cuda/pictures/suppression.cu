// Box decoding and non-maximum suppression. The first kernel lists each picture's candidates in any order, as
// keys that sort as the host sorts: by falling score, and then by row and class. In the second, a block takes
// a picture's candidates in rounds. It finds the best few hundred that are left by bisection, sorts them,
// holds them against those of earlier rounds, and then keeps them one by one. Most pictures have all their
// detections after a round or two, so the other candidates are never sorted.

#include <type_traits>

#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/pictures/kernels.h"
#include "tensor/half_bits.h"

namespace octavo::cuda {
namespace {

using runtime::Suppression;

constexpr int kRound = SuppressionArgs::kRound, kRoundWarps = kRound / 32;

// One picture's output.
struct OutputRows {
  OCTAVO_DEVICE OutputRows(const Suppression& job, int64_t picture, bool holds_halves)
      : width(job.layout.width()),
        row_stride(job.layout.by_column ? 1 : width),
        field_stride(job.layout.by_column ? job.layout.rows : 1),
        values(job.output + picture * job.layout.rows * width * (holds_halves ? 2 : 4)),
        holds_halves(holds_halves) {}

  OCTAVO_DEVICE float at(int64_t row, int64_t field) const {
    const int64_t index = row * row_stride + field * field_stride;
    return holds_halves ? float_of_half_bits(reinterpret_cast<const uint16_t*>(values)[index])
                        : reinterpret_cast<const float*>(values)[index];
  }

  int64_t width, row_stride, field_stride;
  const std::byte* values;
  bool holds_halves;
};

template <bool kHalves>
__global__ __launch_bounds__(SuppressionArgs::kScoringThreads) void list_candidates(
    const __grid_constant__ SuppressionArgs args) {
  await_previous_kernel();
  const Suppression& job = args.job;
  const int64_t picture = blockIdx.x / args.blocks_per_picture;
  const int64_t row = blockIdx.x % args.blocks_per_picture * blockDim.x + threadIdx.x;
  if (row >= job.layout.rows) return;
  const OutputRows rows(job, picture, kHalves);
  const float best = job.layout.best_score(rows, row);
  if (!(best > job.min_score)) return;
  const double area = job.layout.box_of(rows, row, row).area();
  job.layout.each_class(rows, row, best, job.min_score, job.is_multi_label,
                        [&](int64_t category, float score) {
                          if (!isfinite(score + area)) return;
                          // Scores are positive, so their bits are in their order.
                          args.keys[picture * job.candidates() + atomicAdd(&args.counts[picture], 1)] =
                              uint64_t{~__float_as_uint(score)} << 32 | (row * job.layout.classes + category);
                        });
}

// One picture's keys, which all the threads of a block read together.
struct Keys {
  /// How many are in [low, high).
  OCTAVO_DEVICE int count_between(uint64_t low, uint64_t high) const {
    __shared__ int of_warp[kRoundWarps];
    int sum = 0;
    for (int i = threadIdx.x; i < count; i += kRound) sum += keys[i] >= low && keys[i] < high;
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (const int part : of_warp) sum += part;
    return sum;
  }

  /// An end such that at least half a round, and at most a whole one, is in [low, end). No two keys are
  /// equal, so there is one if more than a round is left.
  OCTAVO_DEVICE uint64_t end_of_round(uint64_t low) const {
    for (uint64_t too_low = low, too_high = UINT64_MAX;;) {
      const uint64_t middle = too_low + (too_high - too_low) / 2;
      const int found = count_between(low, middle);
      if (found >= kRound / 2 && found <= kRound) return middle;
      (found > kRound ? too_high : too_low) = middle;
    }
  }

  /// Gives those in [low, high) to the first threads in order, and returns their number.
  OCTAVO_DEVICE int deal(uint64_t low, uint64_t high, uint64_t& own) const {
    __shared__ uint64_t found[kRound], sorted[kRound];
    __shared__ int size;
    if (threadIdx.x == 0) size = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += kRound) {
      if (keys[i] >= low && keys[i] < high) found[atomicAdd(&size, 1)] = keys[i];
    }
    __syncthreads();
    const int dealt = size;
    if (threadIdx.x < dealt) {
      const uint64_t key = found[threadIdx.x];
      int rank = 0;
      for (int i = 0; i < dealt; ++i) rank += found[i] < key;
      sorted[rank] = key;
    }
    __syncthreads();
    own = threadIdx.x < dealt ? sorted[threadIdx.x] : 0;
    return dealt;
  }

  const uint64_t* keys;
  int count;
};

// The first thread that is, or -1. Calls alternate their `turn`, which saves a second barrier.
OCTAVO_DEVICE int first_thread_that(bool is, int turn) {
  __shared__ unsigned lanes_of[2][kRoundWarps];
  const int lane = threadIdx.x % 32;
  const unsigned own_lanes = __ballot_sync(~0u, is);
  if (lane == 0) lanes_of[turn][threadIdx.x / 32] = own_lanes;
  __syncthreads();
  const int warp = __ffs(__ballot_sync(~0u, lane < kRoundWarps && lanes_of[turn][lane] != 0)) - 1;
  return warp < 0 ? -1 : warp * 32 + __ffs(lanes_of[turn][warp]) - 1;
}

template <bool kOriented>
__global__ __launch_bounds__(kRound) void suppress_candidates(const __grid_constant__ SuppressionArgs args) {
  using Own = Rival<std::conditional_t<kOriented, runtime::Gaussian, data::Box>>;
  __shared__ double storage[kRound * sizeof(Own) / sizeof(double)];  // A Box has a constructor.
  await_previous_kernel();
  const Suppression& job = args.job;
  const int64_t picture = blockIdx.x;
  const int thread = threadIdx.x;
  const OutputRows rows(job, picture, job.holds_halves);
  const Keys keys{args.keys + picture * job.candidates(), args.counts[picture]};
  Own* const round = reinterpret_cast<Own*>(storage);
  Own* const earlier = reinterpret_cast<Own*>(args.rivals + picture * args.most_rivals());
  float* const results = job.kept + picture * job.max_detections * job.kept_width();

  const int wanted = min(keys.count, static_cast<int>(job.max_candidates));
  int seen = 0, kept = 0;
  for (uint64_t low = 0; seen < wanted && kept < job.max_detections;) {
    const uint64_t high = keys.count - seen > kRound ? keys.end_of_round(low) : UINT64_MAX;
    uint64_t key;
    const int size = min(keys.deal(low, high, key), wanted - seen);
    const int64_t row = static_cast<uint32_t>(key) / job.layout.classes;
    Own own{{}, static_cast<int>(static_cast<uint32_t>(key) % job.layout.classes)};
    const auto is_hidden_by = [&](const Own& better) {
      return better.category == own.category && overlap_of(own.outline, better.outline) > job.nms_iou;
    };

    bool stands = thread < size;
    if (stands) {
      if constexpr (kOriented) {
        own.outline = runtime::Gaussian::of(runtime::TurnedBox::of(rows, row));
        earlier[seen + thread] = own;
      } else {
        own.outline = job.layout.box_of(rows, row, row);
      }
      round[thread] = own;
    }
    __syncthreads();
    for (int i = 0; stands && i < (kOriented ? seen + thread : kept); ++i) stands = !is_hidden_by(earlier[i]);

    int place = -1;
    for (; kept < job.max_detections; ++kept) {
      const int first = first_thread_that(stands, kept % 2);
      if (first < 0) break;
      if (thread == first) place = kept;
      stands = stands && thread != first && (kOriented || !is_hidden_by(round[first]));
    }

    if (place >= 0) {
      if (!kOriented) earlier[place] = own;
      float* result = results + place * job.kept_width();
      for (int field = 0; field < 4; ++field) result[field] = rows.at(row, field);
      result[Suppression::kScore] = __uint_as_float(~static_cast<uint32_t>(key >> 32));
      result[Suppression::kClass] = static_cast<float>(own.category);
      result[Suppression::kRow] = static_cast<float>(row);
      for (int64_t extra = 0; extra < job.layout.extras; ++extra)
        result[Suppression::kExtras + extra] = rows.at(row, rows.width - job.layout.extras + extra);
    }
    __syncthreads();
    seen += size;
    low = high;
  }
  if (thread == 0 && kept < job.max_detections) results[kept * job.kept_width() + Suppression::kScore] = 0;
}

}  // namespace

KernelEntry<SuppressionArgs> scoring_kernel(bool reads_halves) {
  return reads_halves ? list_candidates<true> : list_candidates<false>;
}

KernelEntry<SuppressionArgs> suppression_kernel(bool is_oriented) {
  return is_oriented ? suppress_candidates<true> : suppress_candidates<false>;
}

}  // namespace octavo::cuda

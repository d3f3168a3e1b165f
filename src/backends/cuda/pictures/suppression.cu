// Box decoding and non-maximum suppression. The first kernel lists each picture's candidates in any order, as
// keys that sort as the host sorts: by falling score, and then by row and class. In the second, a block takes
// a picture's candidates in rounds, as nodes/rounds.cuh describes.

#include <type_traits>

#include "backends/cuda/nodes/rounds.cuh"
#include "backends/cuda/pictures/kernels.h"
#include "tensor/half_bits.h"

namespace octavo::cuda {
namespace {

using runtime::Suppression;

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

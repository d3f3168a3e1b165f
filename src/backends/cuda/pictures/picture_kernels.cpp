#include "backends/cuda/pictures/picture_kernels.h"

#include "backends/cuda/pictures/kernels.h"
#include "backends/cuda/stream.h"

namespace octavo::cuda {
namespace {

// The keys come first in the workspace.
struct SuppressionOffsets {
  explicit SuppressionOffsets(const runtime::Suppression& job)
      : rivals(job.pictures * job.candidates() * sizeof(uint64_t)),
        counts(rivals + job.pictures * SuppressionArgs{job}.most_rivals() * sizeof(Rival<runtime::Gaussian>)),
        end(counts + job.pictures * sizeof(int)) {}

  size_t rivals, counts, end;
};

}  // namespace

PictureKernels::Memory PictureKernels::memory_at(const void* address) const {
  const ContextScope scope = gpu_.enter();
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, address), "asking where a picture lies");
  if (memory.type == cudaMemoryTypeUnregistered) return Memory::Host;
  if (memory.type == cudaMemoryTypeHost) return Memory::Pinned;
  return memory.type == cudaMemoryTypeManaged || memory.device == gpu_.ordinal ? Memory::Device
                                                                               : Memory::OtherDevice;
}

void PictureKernels::remap(runtime::Stream& stream, const data::Remap* remaps, int64_t count,
                           int64_t pixels) const {
  const ContextScope scope = gpu_.enter();
  const RemapArgs args{remaps, static_cast<int>(pixels), static_cast<int>(ceil_div(pixels, kItemThreads))};
  static_cast<Stream&>(stream).launch(
      remap_kernel(), {dim3(static_cast<unsigned>(count * args.blocks_per_picture)), kItemThreads}, args);
}

size_t PictureKernels::workspace_bytes(const runtime::Suppression& suppression) const {
  return SuppressionOffsets(suppression).end;
}

void PictureKernels::suppress(runtime::Stream& stream, const runtime::Suppression& suppression,
                              std::byte* workspace) const {
  const ContextScope scope = gpu_.enter();
  const SuppressionOffsets offsets(suppression);
  const SuppressionArgs args{
      suppression, static_cast<int>(ceil_div(suppression.layout.rows, SuppressionArgs::kScoringThreads)),
      reinterpret_cast<int*>(workspace + offsets.counts), reinterpret_cast<uint64_t*>(workspace),
      reinterpret_cast<Rival<runtime::Gaussian>*>(workspace + offsets.rivals)};
  const auto pictures = static_cast<unsigned>(suppression.pictures);
  auto& own = static_cast<Stream&>(stream);
  own.launch_library([&](cudaStream_t queue) {
    check(cudaMemsetAsync(args.counts, 0, offsets.end - offsets.counts, queue), "clearing the candidates");
  });
  own.launch(scoring_kernel(suppression.holds_halves),
             {dim3(pictures * args.blocks_per_picture), SuppressionArgs::kScoringThreads}, args);
  own.launch(suppression_kernel(suppression.layout.is_oriented), {dim3(pictures), kRound}, args);
}

}  // namespace octavo::cuda

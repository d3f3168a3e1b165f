#include <array>
#include <cstring>

#include "backends/cuda/region/kernels.h"
#include "backends/cuda/region/source.h"

namespace octavo::cuda {
namespace {

// CUDA's limit on the parameters of a kernel, on every GPU and driver.
constexpr size_t kMostArgumentBytes = 4096;

class GeneratedKernel final : public runtime::Kernel {
 public:
  GeneratedKernel(Device device, const Schedule& schedule, const KernelSource& source, CodeCache::Entry entry,
                  runtime::WeightCache& cache)
      : function_(std::move(device), std::move(entry)),
        memories_(source.memories, cache),
        grid_{dim3(static_cast<unsigned>(schedule.blocks())), schedule.threads},
        arguments_(source.argument_bytes() / sizeof(void*)) {
    void** next = arguments_.data() + memories_.size() + 1;
    for (const std::string& text : source.complaints) *next++ = const_cast<char*>(complaint(text));
    direction_ = next + source.longs.size() - arguments_.data();
    std::ranges::copy(std::as_bytes(std::span(source.longs)), reinterpret_cast<std::byte*>(next));
    std::ranges::copy(std::as_bytes(std::span(source.words)),
                      reinterpret_cast<std::byte*>(&arguments_[direction_]) + sizeof(int));
  }

  std::vector<runtime::GeneratedCode> generated_code() const override { return {function_.code()}; }

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    std::array<void*, kMostArgumentBytes / sizeof(void*)> arguments;
    std::ranges::copy(arguments_, arguments.begin());
    memories_.write_addresses(launch, arguments.data());
    arguments[memories_.size()] = static_cast<void*>(stream.complaint_address());
    const int backwards = stream.next_pass_is_backwards();
    std::memcpy(static_cast<void*>(&arguments[direction_]), &backwards, sizeof backwards);
    function_.launch(stream, grid_, static_cast<const void*>(arguments.data()));
  }

 private:
  JitFunction function_;
  RegionMemories memories_;
  Grid grid_;
  std::vector<void*> arguments_;
  size_t direction_ = 0;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_generated(const Device& device, const expr::Region& region,
                                                runtime::WeightCache& cache) {
  const Schedule schedule = schedule_region(region);
  const KernelSource source(schedule);
  auto entry = source.argument_bytes() <= kMostArgumentBytes
                   ? code_cache().find_or_compile(source.text, device.code_target())
                   : std::nullopt;
  return entry ? std::make_unique<GeneratedKernel>(device, schedule, source, std::move(*entry), cache)
               : nullptr;
}

}  // namespace octavo::cuda

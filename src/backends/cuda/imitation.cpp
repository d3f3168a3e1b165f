#include "backends/cuda/imitation.h"

#include <fatbinary_section.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <cstring>
#include <list>
#include <ranges>
#include <utility>
#include <vector>

#include "backends/cuda/driver.h"
#include "backends/cuda/plan/gpu_models.h"

namespace octavo::cuda {
namespace {

// Read once, since the kernels are chosen when the library is loaded.
const std::string& imitated_name() {
  static const char* const text = std::getenv("OCTAVO_CUDA_AS");
  static const std::string name = text ? text : "";
  return name;
}

// A fat binary is this header, and then an entry for each target. NVIDIA does not document the layout, so
// Device checks which PTX the driver really loaded.
struct FatHeader {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t entry_bytes;
};

struct FatEntry {
  static constexpr uint16_t kPtx = 1;

  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t unused[3];
  int32_t compute_capability;
};

// A fat binary with nothing but the newest PTX that a GPU of that capability can run. Empty if there is none.
std::vector<unsigned long long> ptx_alone(const void* fat_binary, int capability) {
  FatHeader header = *static_cast<const FatHeader*>(fat_binary);
  const char* first = static_cast<const char*>(fat_binary) + header.header_bytes;
  const FatEntry* best = nullptr;
  for (const char* at = first; at < first + header.entry_bytes;) {
    const auto* entry = reinterpret_cast<const FatEntry*>(at);
    if (entry->kind == FatEntry::kPtx && entry->compute_capability <= capability &&
        (!best || entry->compute_capability > best->compute_capability))
      best = entry;
    at += entry->header_bytes + entry->payload_bytes;
  }
  if (!best) return {};
  header.header_bytes = sizeof header;
  header.entry_bytes = best->header_bytes + best->payload_bytes;
  std::vector<unsigned long long> words((sizeof header + header.entry_bytes + 7) / 8);
  std::memcpy(words.data(), &header, sizeof header);
  std::memcpy(&words[sizeof header / 8], best, header.entry_bytes);
  return words;
}

// What to give the runtime in place of a file's kernels. The driver would prefer the newest code.
void* kernels_to_register(void* original) {
  struct Replacement {
    __fatBinC_Wrapper_t wrapper;
    std::vector<unsigned long long> words;
  };
  static std::list<Replacement> replacements;
  const GpuModel* model = find_gpu_model(imitated_name());
  if (!model || model->compute_capability >= 90) return original;
  const auto& wrapper = *static_cast<const __fatBinC_Wrapper_t*>(original);
  Replacement& own = replacements.emplace_back(wrapper, ptx_alone(wrapper.data, model->compute_capability));
  own.wrapper.data = own.words.data();
  return own.words.empty() ? original : &own.wrapper;
}

}  // namespace

std::optional<Hardware> imitate_if_asked(DeviceSpec& spec) {
  if (imitated_name().empty()) return {};
  const GpuModel* model = find_gpu_model(imitated_name());
  if (!model) {
    fail_input("OCTAVO_CUDA_AS is '{}', which is none of {}", imitated_name(),
               fmt::join(kGpuModels | std::views::transform(&GpuModel::name), ", "));
  }
  if (model->compute_capability == spec.compute_capability) return {};
  DeviceSpec imitated =
      make_spec(fmt::format("{} as {}", spec.name, model->product), model->compute_capability,
                spec.multiprocessors, spec.gigahertz, spec.gigabytes_per_second);
  if (imitated.compute_capability > std::min(spec.compute_capability, 89) ||
      imitated.shared_bytes_per_block > spec.shared_bytes_per_block) {
    fail_input(
        "OCTAVO_CUDA_AS: the {} cannot stand in for the {}, which has instructions or shared memory that it "
        "lacks",
        spec.name, model->product);
  }
  return std::exchange(spec, std::move(imitated));
}

int hold_occupancy(const DeviceSpec& imitated, const Hardware& hardware, CUfunction kernel, int threads,
                   int shared_bytes) {
  static auto* const get_attribute = driver_function<decltype(cuFuncGetAttribute)>("cuFuncGetAttribute");
  static auto* const set_attribute = driver_function<decltype(cuFuncSetAttribute)>("cuFuncSetAttribute");
  constexpr std::string_view kAction = "limiting a kernel's occupancy";
  int static_bytes = 0;
  check_driver(get_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel), kAction);
  const int bytes = static_bytes + shared_bytes, blocks = imitated.blocks_that_fit(threads, bytes);
  if (blocks == 0)
    fail_internal("a block with {} bytes of shared memory does not fit the {}", bytes, imitated.name);
  if (blocks >= hardware.blocks_that_fit(threads, bytes)) return shared_bytes;
  check_driver(set_attribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             hardware.shared_bytes_per_block - static_bytes),
               kAction);
  // Just too much for one block more, which leaves the most for the L1 cache.
  return hardware.shared_bytes_per_block_when(blocks + 1) + 256 - static_bytes;
}

}  // namespace octavo::cuda

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's --wrap sets these
// names.
extern "C" void** __real___cudaRegisterFatBinary(void* wrapper);
extern "C" void** __wrap___cudaRegisterFatBinary(void* wrapper) {
  return __real___cudaRegisterFatBinary(octavo::cuda::kernels_to_register(wrapper));
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

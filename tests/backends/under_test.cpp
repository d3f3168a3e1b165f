#include "backends/under_test.h"

#include <cstdlib>
#include <functional>
#include <map>

#include "backends/cpu/backend.h"
#include "backends/cuda/loader.h"
#include "backends/reference/backend.h"
#include "octavo/error.h"

namespace octavo::test {
namespace {

using Opener = std::function<std::shared_ptr<const runtime::Backend>()>;

// Planned for one multiprocessor, even small layers make each block loop over tiles and lap its rings.
std::shared_ptr<const runtime::Backend> open_narrow_gpu() {
  struct Limit {
    Limit() { setenv("OCTAVO_CUDA_MULTIPROCESSORS", "1", 1); }
    ~Limit() { unsetenv("OCTAVO_CUDA_MULTIPROCESSORS"); }
  } const limit;
  return cuda::open_backend(0);
}

const std::map<std::string, Opener>& openers() {
  static const std::map<std::string, Opener> table{
      {"reference", reference::open_backend},
      {"cpu_portable", [] { return cpu::open_backend("portable"); }},
      {"cpu_amx", [] { return cpu::open_backend("amx"); }},
      {"cpu_arm_dot", [] { return cpu::open_backend("arm_dot"); }},
      {"cpu_arm_i8mm", [] { return cpu::open_backend("arm_i8mm"); }},
      {"cpu_avx2", [] { return cpu::open_backend("avx2"); }},
      {"cpu_avx_vnni", [] { return cpu::open_backend("avx_vnni"); }},
      {"cpu_avx512_vnni", [] { return cpu::open_backend("avx512_vnni"); }},
      {"cuda", [] { return cuda::open_backend(0); }},
      {"cuda_one_multiprocessor", open_narrow_gpu},
  };
  return table;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const auto& [name, opener] : openers()) names.push_back(name);
  return names;
}

}  // namespace

void EachBackend::SetUp() {
  try {
    backend = openers().at(GetParam())();
  } catch (const Error& error) {
    GTEST_SKIP() << GetParam() << " tests were skipped: " << error.what();
  }
}

INSTANTIATE_TEST_SUITE_P(, EachBackend, ::testing::ValuesIn(backend_names()),
                         [](const auto& test) { return test.param; });

}  // namespace octavo::test

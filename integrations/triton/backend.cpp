// The functions by which Triton calls a back end.

#include <malloc.h>

#include "triton/instance.h"
#include "triton/model.h"

namespace octavo::triton {
namespace {

Model* state_of(api::Model* handle) {
  void* state = nullptr;
  check(api::TRITONBACKEND_ModelState(handle, &state));
  return static_cast<Model*>(state);
}

Instance* state_of(api::Instance* handle) {
  void* state = nullptr;
  check(api::TRITONBACKEND_ModelInstanceState(handle, &state));
  return static_cast<Instance*>(state);
}

// -1 for the CPU.
int gpu_of(api::Instance* handle) {
  api::InstanceKind kind{};
  int32_t device = 0;
  check(api::TRITONBACKEND_ModelInstanceKind(handle, &kind));
  check(api::TRITONBACKEND_ModelInstanceDeviceId(handle, &device));
  if (kind == api::InstanceKind::Model) refuse("an engine runs on one device: use KIND_CPU or KIND_GPU");
  return kind == api::InstanceKind::Gpu ? device : -1;
}

void log_for_octavo(void* /*user*/, octavo_log_level level, const char* message) {
  log(level == OCTAVO_LOG_WARNING ? api::LogLevel::Warning : api::LogLevel::Info, message);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_Initialize(api::Backend* /*backend*/) {
  return error_of([] {
    uint32_t major = 0, minor = 0;
    check(api::TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != api::kMajorVersion || minor < api::kMinorVersion) {
      throw Failure(
          api::ErrorCode::Unsupported,
          fmt::format("Octavo needs version {}.{} of the back-end interface, and this Triton has {}.{}",
                      api::kMajorVersion, api::kMinorVersion, major, minor));
    }
    octavo_set_log_callback(log_for_octavo, nullptr);
  });
}

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_Finalize(api::Backend* /*backend*/) {
  octavo_set_log_callback(nullptr, nullptr);
  return nullptr;
}

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_ModelInitialize(api::Model* handle) {
  return error_of([&] { check(api::TRITONBACKEND_ModelSetState(handle, new Model(handle))); });
}

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_ModelFinalize(api::Model* handle) {
  return error_of([&] {
    delete state_of(handle);
    // An engine's large blocks go back to the system by themselves. glibc would keep the small ones, in the
    // arena of the thread that loaded it.
    malloc_trim(0);
  });
}

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_ModelInstanceInitialize(api::Instance* handle) {
  return error_of([&] {
    api::Model* owner = nullptr;
    check(api::TRITONBACKEND_ModelInstanceModel(handle, &owner));
    Model& model = *state_of(owner);
    const Engine& engine = model.engine_on(gpu_of(handle));
    check(api::TRITONBACKEND_ModelInstanceSetState(handle,
                                                   new Instance(handle, engine, model.max_batch_size())));
  });
}

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_ModelInstanceFinalize(api::Instance* handle) {
  return error_of([&] { delete state_of(handle); });
}

[[gnu::visibility("default")]] api::Error* TRITONBACKEND_ModelInstanceExecute(api::Instance* handle,
                                                                              api::Request** requests,
                                                                              uint32_t count) {
  return error_of([&] { state_of(handle)->execute({requests, count}); });
}
}

}  // namespace octavo::triton

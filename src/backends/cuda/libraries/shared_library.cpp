#include "backends/cuda/libraries/shared_library.h"

#include <dlfcn.h>

#include <mutex>

#include "base/log.h"

namespace octavo::cuda {

Library::Library(const std::string& file, std::string consequence)
    : handle_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)),
      complete_(handle_ != nullptr),
      consequence_(std::move(consequence)) {
  if (!complete_) log_warning("{}: {}", consequence_, dlerror());
}

void* Library::find(const char* name) {
  void* address = complete_ ? dlsym(handle_, name) : nullptr;
  if (complete_ && !address) log_warning("{}: {}", consequence_, dlerror());
  complete_ = address != nullptr;
  return address;
}

void warn_of_build_without_cudnn() {
  static std::once_flag once;
  std::call_once(once, [] {
    log_warning(
        "float convolutions will be slow on the GPU: this Octavo was built without cuDNN. Install cuDNN 9's "
        "headers and build it again");
  });
}

}  // namespace octavo::cuda

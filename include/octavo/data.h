#pragma once

#include <cstdint>
#include <string>

namespace octavo {

/// Where samples come from, and how they are read.
struct DataOptions {
  /// A folder of images or arrays, a text list of files, a .npy or .npz, or "random".
  std::string path;
  /// A preset, a config file or steps. If empty, images get the preprocessing stored in the model.
  std::string preprocess;
  /// The size of a seeded random subset; 0 for the command's default.
  int64_t samples = 0;
  /// 0 chooses one that suits the model and the device.
  int64_t batch = 0;
  uint64_t seed = 0;
};

}  // namespace octavo

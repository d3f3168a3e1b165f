#pragma once

#include <set>
#include <string>
#include <vector>

#include "octavo/tensor.h"

namespace octavo::api {

/// Shortens a file's name if an extension would not fit after it, and says whether it did.
bool cut_to_fit(std::string& name);

/// Makes of each output's name one that a file can have, and that no other has.
struct OutputFileNames {
  std::string add(std::string name);

  std::set<std::string> taken;
};

/// Refuses outputs of which write_output could make no PNG file.
void expect_a_picture_among(const NamedTensors& outputs);

/// Writes STEM.npy. With `as_png`, an image becomes one picture a sample in its place, and a map of classes
/// gets one beside it. Returns the paths.
std::vector<std::string> write_output(const std::string& stem, const Tensor& output, bool as_png);

}  // namespace octavo::api

#pragma once

#include <string>

namespace octavo::cuda {

/// One of NVIDIA's libraries, opened when first needed and never closed.
class Library {
 public:
  /// If it is missing, this warns of the `consequence`.
  explicit Library(const std::string& file, std::string consequence = "float layers will be slow on the GPU");

  /// Whether it and every function asked for were found.
  bool is_complete() const { return complete_; }
  void* find(const char* name);

 private:
  void* handle_;
  bool complete_;
  std::string consequence_;
};

/// Only the first call does.
void warn_of_build_without_cudnn();

/// In a class derived from Library, a member that has the name and type of one of its functions.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name being declared.
#define OCTAVO_LIBRARY_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace octavo::cuda

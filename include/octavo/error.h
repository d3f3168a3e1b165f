#pragma once

#include <stdexcept>
#include <string>

namespace octavo {

/// The one exception that Octavo throws. Its message names the file, node or value at fault, and the cause.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  enum class Kind {
    BadInput,  ///< A file, option or tensor that the caller can correct.
    Device,    ///< The device or its driver failed, or ran out of memory.
    Internal,  ///< A fault in Octavo.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace octavo

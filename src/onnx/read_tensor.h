#pragma once

#include <optional>
#include <string>

#include "octavo/tensor.h"

namespace octavo::onnx {

namespace proto {
class TensorProto;
}

/// Where a model's external data may lie; nothing if it may have none.
using DataFolder = std::optional<std::string>;

/// Takes the message's elements, so that large ones are not held twice.
Tensor read_tensor(proto::TensorProto& message, const DataFolder& folder);

}  // namespace octavo::onnx

#pragma once

#include "octavo/tensor.h"

namespace octavo::ops {

/// The type that a TensorProto.DataType stands for. Refuses those that Octavo lacks, by name.
DType type_from_onnx(int64_t code);
int64_t onnx_code_of(DType type);

}  // namespace octavo::ops

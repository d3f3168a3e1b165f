#include "ops/element_type.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"

namespace octavo::ops {
namespace {

struct OnnxType {
  std::string_view name;
  std::optional<DType> type;
};

// In the order of their codes.
constexpr auto kOnnxTypes = std::to_array<OnnxType>({
    {"undefined"},
    {"float32", DType::Float32},
    {"uint8", DType::UInt8},
    {"int8", DType::Int8},
    {"uint16", DType::UInt16},
    {"int16", DType::Int16},
    {"int32", DType::Int32},
    {"int64", DType::Int64},
    {"string"},
    {"bool", DType::Bool},
    {"float16", DType::Float16},
    {"float64", DType::Float64},
    {"uint32", DType::UInt32},
    {"uint64", DType::UInt64},
    {"complex64"},
    {"complex128"},
    {"bfloat16"},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
});

}  // namespace

DType type_from_onnx(int64_t code) {
  if (code < 0 || code >= std::ssize(kOnnxTypes)) fail_input("the element type {} is not supported", code);
  const OnnxType& found = kOnnxTypes[code];
  if (!found.type) fail_input("the element type {} is not supported", found.name);
  return *found.type;
}

int64_t onnx_code_of(DType type) {
  return std::ranges::find(kOnnxTypes, std::optional(type), &OnnxType::type) - kOnnxTypes.begin();
}

}  // namespace octavo::ops

#include "onnx/read_tensor.h"

#include <octavo_onnx.pb.h>

#include "base/copy_bytes.h"
#include "base/file.h"
#include "base/text.h"
#include "ops/element_type.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::onnx {
namespace {

// Checked before anything is allocated, since a shape can claim any size.
void expect_stored(size_t stored, size_t needed, std::string_view unit, const Shape& shape) {
  if (stored != needed)
    fail_input("its shape {} needs {} {}, but {} are stored", format_shape(shape), needed, unit, stored);
}

Tensor read_external(const proto::TensorProto& message, DType type, const Shape& shape,
                     const ExternalData& external) {
  const size_t needed = element_count(shape) * size_of(type);
  std::string location;
  size_t offset = 0;
  for (const auto& entry : message.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    const int64_t number = parse_integer(entry.value()).value_or(-1);
    if (number < 0) fail_input("'{}' is no {} of external data", entry.value(), entry.key());
    if (entry.key() == "offset") offset = number;
    if (entry.key() == "length") expect_stored(number, needed, "bytes", shape);
  }
  if (location.empty()) fail_input("its external data has no location");
  if (!external)
    fail_input("its data is in the file '{}', so the model must be loaded by its path", location);
  const Bytes file = external(location);
  if (offset + needed > file.size())
    fail_input("the external data '{}' is truncated: it has {} bytes, and needs {}", location, file.size(),
               offset + needed);
  Tensor tensor(type, shape);
  copy_bytes(file.subspan(offset, needed), tensor.bytes().data());
  return tensor;
}

Tensor read_raw(proto::TensorProto& message, DType type, const Shape& shape) {
  expect_stored(message.raw_data().size(), element_count(shape) * size_of(type), "bytes", shape);
  const std::shared_ptr<std::string> bytes(message.release_raw_data());
  return Tensor::wrap(type, shape, bytes->data(), bytes);
}

template <class T>
Tensor read_list(google::protobuf::RepeatedField<T>& list, const Shape& shape) {
  expect_stored(list.size(), element_count(shape), "elements", shape);
  const auto owner = std::make_shared<google::protobuf::RepeatedField<T>>(std::move(list));
  return Tensor::wrap(dtype_of<T>(), shape, owner->mutable_data(), owner);
}

Tensor read_typed(proto::TensorProto& message, DType type, const Shape& shape) {
  if (type == DType::Float32) return read_list(*message.mutable_float_data(), shape);
  if (type == DType::Float64) return read_list(*message.mutable_double_data(), shape);
  if (type == DType::Int64) return read_list(*message.mutable_int64_data(), shape);
  if (type == DType::UInt32 || type == DType::UInt64)
    return cast(read_list(*message.mutable_uint64_data(), shape), type);
  const Tensor wide = read_list(*message.mutable_int32_data(), shape);
  if (type != DType::Float16) return cast(wide, type);
  // FP16 elements are listed as their bits.
  const auto bits = std::make_shared<Tensor>(cast(wide, DType::UInt16));
  return Tensor::wrap(type, shape, bits->bytes().data(), bits);
}

}  // namespace

Tensor read_tensor(proto::TensorProto& message, const ExternalData& external) {
  const DType type = ops::type_from_onnx(message.data_type());
  const Shape shape(message.dims().begin(), message.dims().end());
  Tensor tensor = message.data_location() == proto::TensorProto::EXTERNAL
                      ? read_external(message, type, shape, external)
                  : message.has_raw_data() ? read_raw(message, type, shape)
                                           : read_typed(message, type, shape);
  if (type == DType::Bool) {
    for (std::byte& byte : tensor.bytes()) byte = std::byte{byte != std::byte{0}};
  }
  return tensor;
}

}  // namespace octavo::onnx

#pragma once

namespace octavo::onnx {

namespace proto {
class ModelProto;
}

/// Replaces each call of one of the model's own functions with that function's nodes, named "call/node".
void inline_functions(proto::ModelProto& model);

}  // namespace octavo::onnx

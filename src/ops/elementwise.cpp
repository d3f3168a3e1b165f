#include "ops/elementwise.h"

namespace octavo::ops {

Types infer_broadcast(const Node&, InputTypes inputs) {
  Shape shape;
  for (const TensorType* input : inputs) {
    expect_type(*input, "each input", inputs[0]->type);
    shape = broadcast_shapes(shape, input->shape);
  }
  return one_output(inputs[0]->type, shape);
}

}  // namespace octavo::ops

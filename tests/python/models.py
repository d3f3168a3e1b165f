"""Small ONNX models for the command-line tests, and ONNX Runtime as their oracle."""

import numpy as np
import onnxruntime

import onnx
from onnx import TensorProto, helper, numpy_helper


class Net:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def op(self, kind, *inputs, name=None, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype(np.float32) if array.dtype.kind == "f" else array
                self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
                value = self.constants[-1].name
            names.append(value)
        name = name or f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, x, inputs, outputs, kernel=3, gain=1.0, bias=0.0, name=None, **attributes):
        weights = self.rng.standard_normal((outputs, inputs, kernel, kernel)) * np.sqrt(2 / inputs) / kernel
        weights = weights * np.reshape(gain, (-1, 1, 1, 1))
        biases = 0.1 * self.rng.standard_normal(outputs) + bias
        return self.op("Conv", x, weights, biases, name=name, pads=[kernel // 2] * 4, **attributes)

    def save(self, path, output, shape=("batch", 3, 16, 16), opset=17):
        self.nodes.append(helper.make_node("Identity", [output], ["y"]))
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        graph = helper.make_graph(self.nodes, "net", inputs, [onnx.ValueInfoProto(name="y")], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
        helper.set_model_props(model, {"author": "someone"})
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def residual_classifier(path, seed=0):
    net = Net(seed)
    stem = net.op("Relu", net.conv("x", 3, 16, name="stem"))
    x = net.op("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2])
    for block in range(2):
        hidden = net.op("Relu", net.conv(x, 16, 8, 1, name=f"block{block}/reduce"))
        hidden = net.op("Relu", net.conv(hidden, 8, 8, name=f"block{block}/mix"))
        skip = net.conv(x, 16, 16, 1, name="project") if block == 0 else x
        x = net.op("Relu", net.op("Add", net.conv(hidden, 8, 16, 1, name=f"block{block}/expand"), skip))
    # Rows that sum to zero keep the features' common level from choosing one class every time.
    head = net.rng.standard_normal((10, 16, 64))
    head = (head - head.mean(2, keepdims=True)).reshape(10, -1) / 32
    return net.save(path, net.op("Gemm", net.op("Flatten", x), head, np.zeros(10), name="head", transB=1))


def samples(path, count=96, seed=1, shape=(3, 16, 16), gain=1.0):
    values = gain * np.random.default_rng(seed).standard_normal((count, *shape), dtype=np.float32)
    np.save(path, values)
    return values


def literal(model, x):
    """The output as ONNX defines it, with no Q/DQ fusion."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(None, {"x": x})[0]


def sqnr(truth, actual):
    return 10 * np.log10(np.sum(truth.astype(np.float64) ** 2) / max(np.sum((actual - truth) ** 2), 1e-30))


def scale_of(path, tensor):
    """The scale of the Q that reads a tensor."""
    graph = onnx.load(path).graph
    node = next(node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] == tensor)
    return float(numpy_helper.to_array(next(c for c in graph.initializer if c.name == node.input[1])))

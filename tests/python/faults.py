"""Small models of three kinds, and ways to spoil their Q/DQ files."""

import numpy as np
from models import Net, residual_classifier

import onnx
from onnx import numpy_helper


def uneven(net, channels):
    """Gains by channel, as trained weights have: without them, the order of their scales would not matter."""
    return net.rng.permutation(np.geomspace(0.3, 2, channels))


def upscaler(path):
    net = Net(1)
    x = net.op("PRelu", net.conv("x", 3, 16, 5, name="features"), np.full((16, 1, 1), 0.2))
    x = net.op("PRelu", net.conv(x, 16, 8, 1, name="shrink"), np.full((8, 1, 1), 0.2))
    x = net.op("PRelu", net.conv(x, 8, 8, gain=uneven(net, 8), name="map"), np.full((8, 1, 1), 0.2))
    x = net.op("PRelu", net.conv(x, 8, 16, 1, name="expand"), np.full((16, 1, 1), 0.2))
    weights = net.rng.standard_normal((16, 3, 4, 4)) / 8
    return net.save(path, net.op("ConvTranspose", x, weights, name="enlarge", strides=[2, 2], pads=[1] * 4))


def transformer(path):
    net, width = Net(2), 32

    def linear(x, name, inputs=width, outputs=width):
        weights = net.rng.standard_normal((inputs, outputs)) * uneven(net, outputs) / np.sqrt(inputs)
        return net.op("Add", net.op("MatMul", x, weights, name=name), 0.1 * net.rng.standard_normal(outputs))

    def norm(x, name):
        return net.op("LayerNormalization", x, np.ones(width), np.zeros(width), name=name)

    def heads(x, order):
        return net.op("Transpose", net.op("Reshape", x, [0, 16, 2, 16]), perm=order)

    patches = net.op("Conv", "x", net.rng.standard_normal((width, 3, 4, 4)) / 7, name="embed", strides=[4, 4])
    x = net.op("Transpose", net.op("Reshape", patches, [0, width, 16]), perm=[0, 2, 1])
    for block in ("a", "b"):
        normed = norm(x, f"{block}/norm1")
        query, value = (heads(linear(normed, f"{block}/{name}"), [0, 2, 1, 3]) for name in ("query", "value"))
        key = heads(linear(normed, f"{block}/key"), [0, 2, 3, 1])
        scores = net.op("Softmax", net.op("Mul", net.op("MatMul", query, key), 0.25))
        mixed = net.op("Reshape", net.op("Transpose", net.op("MatMul", scores, value), perm=[0, 2, 1, 3]), [0, 16, -1])
        x = net.op("Add", x, linear(mixed, f"{block}/project"))
        hidden = linear(norm(x, f"{block}/norm2"), f"{block}/up", outputs=64)
        gate = net.op("Add", net.op("Erf", net.op("Div", hidden, np.sqrt(2))), 1.0)
        x = net.op("Add", x, linear(net.op("Mul", net.op("Mul", hidden, gate), 0.5), f"{block}/down", inputs=64))
    return net.save(path, linear(net.op("Gather", norm(x, "norm"), 0, axis=1), "head", outputs=10))


NETS = {"residual": residual_classifier, "upscaler": upscaler, "transformer": transformer}


class QdqFile:
    def __init__(self, path):
        self.model = onnx.load(path)
        self.graph = self.model.graph

    def node(self, name):
        return next(node for node in self.graph.node if node.name == name)

    def producer(self, tensor):
        return next(node for node in self.graph.node if tensor in node.output)

    def change(self, constant, function):
        tensor = next(tensor for tensor in self.graph.initializer if tensor.name == constant)
        tensor.CopyFrom(numpy_helper.from_array(np.array(function(numpy_helper.to_array(tensor))), constant))

    def shrink_input_scale(self, layer):
        """Makes the scale of a layer's input eight times too small, and returns the name of its Q."""
        dequantize = self.producer(self.node(layer).input[0])
        self.change(dequantize.input[1], lambda scale: scale / np.float32(8))
        return self.producer(dequantize.input[0]).name

    def reverse_weight_scales(self, layer):
        self.change(self.producer(self.node(layer).input[1]).input[1], lambda scales: scales[::-1])
        return layer

    def unquantize(self, node, index):
        """Takes the Q/DQ off one input."""
        dequantize = self.producer(node.input[index])
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        if dequantize.input[0] not in constants:
            node.input[index] = self.producer(dequantize.input[0]).input[0]
            return
        stored, scales = constants[dequantize.input[0]], constants[dequantize.input[1]]
        shape = [-1 if axis == dequantize.attribute[0].i else 1 for axis in range(stored.ndim)]
        node.input[index] = f"{node.name}/float"
        self.graph.initializer.append(numpy_helper.from_array(stored * scales.reshape(shape), node.input[index]))

    def unquantize_skips(self):
        """Returns the names of the Add nodes that had Q/DQ."""
        adds = []
        dequantized = {node.output[0] for node in self.graph.node if node.op_type == "DequantizeLinear"}
        for node in self.graph.node:
            for index, tensor in enumerate(node.input):
                if node.op_type == "Add" and tensor in dequantized:
                    self.unquantize(node, index)
                    adds.append(node.name)
        return adds

    def save(self, path):
        """Without the nodes that nothing reads any more."""
        needed = {output.name for output in self.graph.output}
        for node in reversed(list(self.graph.node)):
            if needed.intersection(node.output):
                needed.update(node.input)
            else:
                self.graph.node.remove(node)
        onnx.save(self.model, path)


def quantized(octavo, kind, *options):
    """Leaves float.onnx, int8.onnx and data.npy in the folder, and opens the second."""
    NETS[kind](octavo.folder / "float.onnx")
    np.save(octavo.folder / "data.npy", np.random.default_rng(1).standard_normal((64, 3, 16, 16), dtype=np.float32))
    octavo("quantize", "float.onnx", "--data", "data.npy", "-o", "int8.onnx", *(options or ("--method", "mse")))
    return QdqFile(octavo.folder / "int8.onnx")

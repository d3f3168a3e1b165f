"""Small models of composite, fused and integer operators, in the forms that ONNX's node tests leave out."""

import itertools

import numpy as np
import onnxruntime
from models import Net

import onnx
from onnx import TensorProto, helper

MICROSOFT = "com.microsoft"
# By name: the function from a Net to its results, the shape of the input `x`, and the opset.
CASES = {}


class Layers(Net):
    def normal(self, *shape, gain=1.0):
        return (gain * self.rng.standard_normal(shape)).astype(np.float32)

    def bytes(self, *shape, dtype=np.uint8):
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def many(self, count, kind, *inputs, domain="", **attributes):
        """As `op`, for several outputs."""
        first = self.op(kind, *inputs, **attributes)
        self.nodes[-1].output.extend(f"{first}{i}" for i in range(1, count))
        self.nodes[-1].domain = domain
        return list(self.nodes[-1].output)

    def foreign(self, kind, *inputs, **attributes):
        return self.many(1, kind, *inputs, domain=MICROSOFT, **attributes)[0]

    def quantized(self, x, scale=0.03, zero=120):
        """The bytes, their scale and their zero point."""
        return [self.op("QuantizeLinear", x, scale, np.uint8(zero)), scale, np.uint8(zero)]


def write(name, path):
    """Saves the case with its results flattened into `y`, and returns an input. The batch is dynamic."""
    build, shape, opset = CASES[name]
    net = Layers()
    results = build(net, "x")
    results = [results] if isinstance(results, str) else results
    flat = [net.op("Reshape", net.op("Cast", one, to=TensorProto.FLOAT), [-1]) for one in results]
    net.nodes.append(helper.make_node("Concat", flat, ["y"], axis=0))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *shape[1:]])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["size"])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph(net.nodes, name, [x], [y], net.constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return net.normal(*shape)


def optimised(source, path):
    """Saves the model as ONNX Runtime's optimiser fuses it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    return path


def least_decibels(name):
    """A byte may be off by one where another order of rounding crosses a tie."""
    if name == "lstm_of_integer_weights":
        return 35  # ONNX Runtime rounds its activations to bytes, and Octavo does not.
    return 45 if name.startswith("integer") else 90


def case(*shape, opset=20):
    def register(build):
        CASES[build.__name__] = build, shape, opset
        return build

    return register


def recurrent(kind, gates, **attributes):
    def build(net, x):
        x = net.op("Transpose", x, perm=[1, 0, 2])
        weights = [net.normal(2, gates * 6, *rest, gain=0.4) for rest in ([5], [6])]
        bias, lengths = net.normal(2, gates * 12), np.int32([7, 2, 5])
        more = [net.normal(2, 3, 6), net.normal(2, 18)] if kind == "LSTM" else []
        inputs = x, *weights, bias, lengths, net.normal(2, 3, 6), *more
        return net.many(2 + (kind == "LSTM"), kind, *inputs, hidden_size=6, direction="bidirectional", **attributes)

    return build, (3, 7, 5), 17


CASES["rnn"] = recurrent("RNN", 1, activations=["LeakyRelu", "Softsign"], activation_alpha=[0.3])
CASES["gru"] = recurrent("GRU", 3, clip=1.5)
CASES["gru_of_pytorch"] = recurrent("GRU", 3, linear_before_reset=1)
CASES["lstm"] = recurrent("LSTM", 4)
CASES["lstm_with_options"] = recurrent(
    "LSTM",
    4,
    clip=0.8,
    input_forget=1,
    activations=["HardSigmoid", "ScaledTanh", "Affine", "Sigmoid", "Tanh", "Tanh"],
    activation_alpha=[0.3, 0.9, 0.5],
    activation_beta=[0.4, 1.2, 0.1],
)


@case(2, 9, 5, opset=11)
def lstm_for_its_last_state(net, x):
    inputs = net.op("Transpose", x, perm=[1, 0, 2]), net.normal(1, 16, 5), net.normal(1, 16, 4)
    last = net.many(2, "LSTM", *inputs, hidden_size=4, direction="reverse")[1]
    net.nodes[-1].output[0] = ""
    return last


@case(2, 40, 5)
def long_sequences(net, x):
    x = net.op("Transpose", x, perm=[1, 0, 2])
    weights = {size: [net.normal(1, 3 * size, last, gain=0.4) for last in (5, size)] for size in (6, 8)}
    return [net.op("GRU", x, *weights[size], "", np.int32([40, 17]), hidden_size=size) for size in weights]


@case(2, 4, 9, 8)
def deform_conv(net, x):
    inputs = net.normal(6, 2, 3, 2), net.normal(2, 24, 5, 7, gain=2), net.normal(6), net.normal(2, 12, 5, 7)
    return net.op(
        "DeformConv", x, *inputs, group=2, offset_group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1]
    )


@case(2, 3, 4)
def affine_grid(net, x):
    plane = net.op("Slice", x, [0, 0], [2, 3], [1, 2])
    return [net.op("AffineGrid", x, [2, 1, 3, 4, 5]), net.op("AffineGrid", plane, [2, 1, 4, 5], align_corners=1)]


@case(2, 12, 20)
def col2im(net, x):
    return net.op("Col2Im", x, [8, 8], [3, 2], strides=[2, 2], dilations=[1, 2], pads=[1, 2, 2, 0])


@case(2, 12, 5, 2)
def dft(net, x):
    real = net.op("Slice", x, [0], [1], [3])
    return [
        net.op("DFT", x, np.int64(16), np.int64(1)),
        net.op("DFT", x, np.int64(4), inverse=1),
        net.op("DFT", real, "", np.int64(1), onesided=1),
    ]


@case(2, 6, 5, 1, opset=17)
def dft_before_opset_20(net, x):
    return net.op("DFT", x)


@case(3, 5, 4)
def one_hot(net, x):
    indices = net.op("Cast", net.op("Mul", x, 3.0), to=TensorProto.INT64)
    return net.op("OneHot", indices, np.int64(4), [-1.0, 2.0], axis=1)


@case(2, 5, 24, opset=23)
def rotary_embedding(net, x):
    places, heads = net.rng.integers(9, size=(2, 5)), net.op("Reshape", x, [0, 3, 5, 8])
    tables = net.normal(9, 2), net.normal(9, 2)
    return [
        net.op("RotaryEmbedding", x, *tables, places, num_heads=3, rotary_embedding_dim=4, interleaved=1),
        net.op("RotaryEmbedding", heads, net.normal(2, 5, 4), net.normal(2, 5, 4)),
    ]


@case(2, 7, 48, opset=23)
def grouped_queries(net, x):
    key, value = (net.op("MatMul", x, net.normal(48, 16, gain=0.2)) for _ in range(2))
    return net.op("Attention", x, key, value, q_num_heads=6, kv_num_heads=2, is_causal=1)


@case(2, 7, 48, opset=23)
def grouped_queries_whose_heads_follow_from_the_shape(net, x):
    rows = net.op("Shape", x, end=2)
    query = net.op("Reshape", x, net.op("Concat", rows, [-1, 8], axis=0))
    shared = net.op("Reshape", net.op("MatMul", x, net.normal(48, 16, gain=0.2)), [0, 7, 2, 8])
    query, shared = (net.op("Transpose", heads, perm=[0, 2, 1, 3]) for heads in (query, shared))
    return net.op("Attention", query, shared, shared, is_causal=1)


def grid_sample(mode, rank):
    def build(net, x):
        grid = net.normal(2, *[4] * rank, rank, gain=1.5)
        forms = itertools.product(["zeros", "border", "reflection"], [0, 1])
        return [net.op("GridSample", x, grid, mode=mode, padding_mode=pad, align_corners=at) for pad, at in forms]

    return build, (2, 3, *[5, 6, 4][:rank]), 20


for form in [("linear", 2), ("nearest", 2), ("cubic", 2), ("linear", 3), ("nearest", 3)]:
    CASES["grid_sample_{}_{}d".format(*form)] = grid_sample(*form)


@case(2, 7, 3, opset=12)
def sequences(net, x):
    uneven = net.op("SplitToSequence", x, np.int64(3), axis=1)
    listed = net.op("SplitToSequence", x, [2, 5], axis=-2)
    columns = net.op("SequenceErase", net.op("SplitToSequence", x, axis=2, keepdims=0), np.int64(0))
    pair = net.op("SequenceInsert", net.op("SequenceInsert", net.op("SequenceEmpty"), x), net.op("Neg", x), np.int64(0))
    return [
        net.op("SequenceAt", uneven, np.int64(-1)),
        net.op("SequenceAt", listed, net.op("Sub", net.op("SequenceLength", listed), np.int64(2))),
        net.op("ConcatFromSequence", columns, axis=-1, new_axis=1),
        net.op("ConcatFromSequence", pair, axis=1),
        net.op("ConcatFromSequence", net.op("SequenceConstruct", x, x), axis=2),
    ]


@case(2, 4, 5, 6, 7)
def volumes(net, x):
    window = {"strides": [2, 1, 2], "pads": [1, 0, 2, 0, 1, 1]}
    return [
        net.op(
            "Relu", net.op("Conv", x, net.normal(6, 2, 2, 3, 3), net.normal(6), group=2, dilations=[2, 1, 1], **window)
        ),
        net.op("Conv", x, net.normal(4, 1, 3, 3, 3), group=4, auto_pad="SAME_LOWER", strides=[2, 2, 2]),
        net.op("ConvTranspose", x, net.normal(4, 3, 3, 2, 3), group=2, output_padding=[1, 0, 1], **window),
    ]


@case(2, 3, 6, 8, opset=9)
def early_converters(net, x):
    return [
        net.op("ImageScaler", x, scale=0.5, bias=[1.0, -2.0, 3.0]),
        net.op("Affine", x, alpha=2.0, beta=-1.0),
        net.op("Crop", x, border=[1, 2, 3, 0]),
        net.op("Crop", x, border=[1, 2, 0, 0], scale=[3, 4]),
    ]


@case(2, 3, 6, 8, opset=13)
def compressions(net, x):
    marks = np.array([True, False, True])
    return [net.op("Compress", x, marks, axis=1), net.op("Compress", x, marks, axis=-1), net.op("Compress", x, marks)]


@case(2, 3, 6, 8, opset=13)
def fused_products(net, x):
    filters, rows = (net.normal(3, 3, 3, 3), net.normal(3)), net.op("Flatten", x)
    return [
        net.foreign("FusedConv", x, *filters, x, pads=[1] * 4, activation="Clip", activation_params=[0.0, 6.0]),
        net.foreign("FusedConv", x, *filters, activation="HardSigmoid", activation_params=[0.1, 0.4]),
        net.foreign("FusedGemm", rows, net.normal(5, 144), transB=1, activation="LeakyRelu", activation_alpha=0.2),
        net.foreign("FusedMatMul", x, x, transB=1, alpha=0.5),
        net.foreign("FusedMatMul", x, x, transA=1, transBatchA=1, transBatchB=1),
    ]


def fused_rows(net, x):
    gain, offset, bias, skip = net.normal(16), net.normal(16), net.normal(16), net.op("Sin", x)
    results = [net.foreign("Gelu", x), net.foreign("BiasGelu", x, bias), net.foreign("FastGelu", x, bias)]
    results += [net.foreign("QuickGelu", x), net.op("SimplifiedLayerNormalization", x, gain)]
    for kind, rest in ("SkipLayerNormalization", [offset, bias]), ("SkipSimplifiedLayerNormalization", [bias]):
        results += net.many(4, kind, x, skip, gain, *rest, epsilon=1e-3, domain=MICROSOFT)[::3]
        net.nodes[-1].output[1:3] = "", ""
    return results


# The newer has operators of its own for these.
for version in 13, 23:
    CASES[f"fused_rows_at_opset_{version}"] = fused_rows, (2, 5, 16), version


@case(2, 5, 16, opset=14)
def fused_attention(net, x):
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    words = net.op("Cast", net.op("ArgMax", x, axis=2, keepdims=0), to=TensorProto.INT32)
    tables = net.normal(16, 16), net.normal(8, 16), net.normal(2, 16), net.normal(16), net.normal(16)
    rows, counts = net.many(2, "EmbedLayerNormalization", words, 1 - mask, *tables, mask, domain=MICROSOFT)
    weights, bias = net.normal(16, 48, gain=0.3), net.normal(48)
    return [
        net.foreign("Attention", rows, weights, bias, counts, num_heads=2),
        net.foreign("Attention", x, weights, bias, mask, "", net.normal(2, 2, 5, 5), num_heads=2, scale=0.2),
        net.foreign("Attention", x, weights, bias, num_heads=4, qkv_hidden_sizes=[12, 12, 24], unidirectional=1),
        net.foreign("MultiHeadAttention", x, rows, rows, bias, mask, num_heads=2),
    ]


@case(2, 8, 6, 6, opset=13)
def integer_products(net, x):
    image, rows, out = net.quantized(x), net.quantized(net.op("Flatten", x)), (0.2, np.uint8(100))
    scales, bias = np.linspace(0.004, 0.008, 12), np.int32(net.normal(12, gain=3000))
    filters = net.bytes(12, 8, 3, 3, dtype=np.int8) // 2, scales, np.zeros(12, np.int8)
    matrix = net.bytes(288, 12), scales, net.bytes(12) // 4 + 96
    return [
        net.op("QLinearConv", *image, *filters, *out, bias, pads=[1] * 4),
        net.op("QLinearConv", *image, net.bytes(12, 8, 3, 3), 0.005, np.uint8(110), *out, bias, pads=[1] * 4),
        net.op("QLinearConv", *image, net.bytes(8, 1, 3, 3), 0.005, np.uint8(110), *out, group=8),
        net.op("QLinearMatMul", *rows, *matrix, *out),
        net.foreign("QGemm", *rows, *matrix, bias, *out, alpha=0.5),
        net.foreign("QGemm", *rows, matrix[0].T, *matrix[1:], bias, transB=1),
    ]


@case(2, 8, 6, 6, opset=13)
def integer_elements(net, x):
    a, b, out = net.quantized(x), net.quantized(net.op("Cos", x), 0.01, 130), (0.041, np.uint8(100))
    shares = 1 / 256, np.uint8(0)
    return [
        net.foreign("QLinearAdd", *a, *b, *out),
        net.foreign("QLinearMul", *a, *b, *out),
        net.foreign("QLinearSigmoid", *a, *out),
        net.foreign("QLinearLeakyRelu", *a, *out, alpha=0.1),
        net.foreign("QLinearAveragePool", *a, *out, kernel_shape=[3, 3], pads=[1] * 4),
        net.foreign("QLinearGlobalAveragePool", *a, *out, channels_last=0),
        net.foreign("QLinearConcat", *out, *a, *b, axis=1),
        net.foreign("QLinearWhere", net.op("Less", x, 0.3), *a, *b, *out),
        *(net.foreign("QLinearSoftmax", *a, *shares, axis=2, opset=opset) for opset in (11, 13)),
        net.foreign("DequantizeLinear", net.foreign("QuantizeLinear", x, *out), *out),
    ]


@case(2, 8, 6, 32, opset=13)
def integer_dynamic(net, x):
    q, scale, zero = net.many(3, "DynamicQuantizeLinear", net.op("Add", x, 1.0))
    signed, unsigned, scales = net.bytes(32, 12, dtype=np.int8) // 2, net.bytes(32, 12), np.linspace(1, 2, 12)
    sums = [
        net.op("MatMulInteger", q, signed, zero),
        net.op("MatMulInteger", q, unsigned, zero, np.uint8(90)),
        net.op("ConvInteger", q, net.bytes(4, 8, 3, 3), zero, np.uint8(90), pads=[1] * 4),
    ]
    return [
        *(net.op("Mul", net.op("Cast", one, to=TensorProto.FLOAT), scale) for one in sums),
        net.foreign("MatMulIntegerToFloat", q, unsigned, scale, scales, zero, net.bytes(12), net.normal(12, gain=99)),
        net.foreign("DynamicQuantizeMatMul", x, signed, scales, "", net.normal(12, gain=99)),
    ]


@case(6, 2, 5, opset=13)
def lstm_of_integer_weights(net, x):
    weights = net.bytes(2, 5, 16), net.bytes(2, 4, 16)
    grids = np.float32([0.003, 0.002]), np.uint8([120, 131]), np.full((2, 16), 0.004), np.full((2, 16), 128, np.uint8)
    inputs = x, *weights, net.normal(2, 32), "", "", "", "", *grids
    return net.many(3, "DynamicQuantizeLSTM", *inputs, hidden_size=4, direction="bidirectional", domain=MICROSOFT)

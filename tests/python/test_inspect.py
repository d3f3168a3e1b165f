"""`inspect` says why a layer is not INT8, and what TensorRT would make of a file."""

import json
import re

import numpy as np
import pytest
from faults import NETS, QdqFile, quantized
from models import Net
from onnxruntime import quantization


def findings(octavo, *arguments, status=0):
    record = octavo.json("inspect", *arguments, "--strict", status=status)
    return {finding["rule"]: finding["nodes"] for finding in record["findings"]}


@pytest.mark.parametrize("kind", NETS)
def test_our_files_pass_and_every_float_layer_has_a_reason(octavo, kind):
    quantized(octavo, kind)
    assert findings(octavo, "int8.onnx") == {}
    assert set(findings(octavo, "int8.onnx", "--target", "tensorrt:8.6", status=1)) == {"int8-weights"}
    for model in ("int8.onnx", "float.onnx"):
        for layer in octavo.json("inspect", model)["layers"]:
            touches_float = any(tensor["type"] == "float32" for tensor in layer["inputs"] + layer["outputs"])
            assert layer["reason"] or not touches_float, layer["name"]
    quantized(octavo, kind, "--target", "tensorrt:8.6")
    assert set(findings(octavo, "int8.onnx", "--target", "tensorrt:8.6")) <= {"extra-node"}


@pytest.mark.parametrize("kind", NETS)
def test_the_cure_for_a_float_model_is_to_quantize_it(octavo, tmp_path, kind):
    NETS[kind](tmp_path / "float.onnx")
    layers = octavo.json("inspect", "float.onnx")["layers"]
    products = [layer for layer in layers if layer["macs"] and layer["kind"] != "Attention"]
    assert {layer["cure"] for layer in products} == {"run `octavo quantize`"}


def test_missing_skips_are_named(octavo, tmp_path):
    file = quantized(octavo, "residual")
    adds = file.unquantize_skips()
    file.save(tmp_path / "bare.onnx")
    assert findings(octavo, "bare.onnx") == {"float-skip": adds}
    layers = octavo.json("inspect", "bare.onnx")["layers"]
    assert {node for layer in layers if "skip input" in layer["cure"] for node in layer["nodes"]} >= set(adds)


def test_a_transformer_with_qdq_only_on_its_linear_inputs(octavo, tmp_path):
    file = quantized(octavo, "transformer")
    linear = [node for node in file.graph.node if node.op_type == "MatMul" and "Dequantize" in node.input[1]]
    for node, index in [(node, 1) for node in linear] + [(file.node("embed"), 0), (file.node("embed"), 1)]:
        file.unquantize(node, index)
    file.save(tmp_path / "bare.onnx")
    assert findings(octavo, "bare.onnx") == {"float-layer": ["embed"], "float-weights": [node.name for node in linear]}
    layers = {layer["name"]: layer for layer in octavo.json("inspect", "bare.onnx")["layers"]}
    assert "weights have no Q/DQ" in layers["a/up"]["reason"] and "weights" in layers["a/up"]["cure"]
    assert "neither" in layers["embed"]["reason"]


def test_the_faults_of_onnx_runtimes_files(octavo, tmp_path):
    quantized(octavo, "residual")

    def quantize(name, **options):
        batches = iter([{"x": np.load(tmp_path / "data.npy")}])
        reader = type("Reader", (), {"get_next": lambda self: next(batches, None)})()
        quantization.quantize_static(tmp_path / "float.onnx", tmp_path / name, reader, **options)
        return name

    default = quantize("default.onnx")
    assert {"zero-point", "int32-bias", "output-qdq"} <= set(findings(octavo, default, status=1))
    assert findings(octavo, default, "--target", "native") == {}
    assert octavo.json("compare", "float.onnx", default, "--data", "data.npy")["layers"][0]["isolated_sqnr_db"] > 25
    unsigned = quantize("unsigned.onnx", activation_type=quantization.QuantType.QUInt8)
    assert "not-int8" in findings(octavo, unsigned, status=1)
    integer = quantize("integer.onnx", quant_format=quantization.QuantFormat.QOperator)
    assert "integer-operator" in findings(octavo, integer, status=1)


def test_asymmetric_weights_keep_a_grouped_convolution_in_float(octavo, tmp_path):
    net = Net()
    filters = net.op("DequantizeLinear", net.rng.integers(256, size=(3, 1, 3, 3), dtype=np.uint8), 0.01, np.uint8(90))
    model = net.save(tmp_path / "m.onnx", net.op("Conv", qdq(net, net.conv("x", 3, 3)), filters, group=3))
    cures = [layer["cure"] for layer in octavo.json("inspect", model, "--target", "native")["layers"]]
    assert any("symmetric" in cure for cure in cures) and not any("on that input" in cure for cure in cures)


def qdq(net, x, scale=0.1, **attributes):
    zero = np.zeros(np.shape(scale), np.int8)
    return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero, **attributes), scale, zero, **attributes)


def conv(net, x, op="Conv", axis=0, **attributes):
    weights = np.ones((3, 3 // attributes.get("group", 1), 1, 1))
    return net.op(op, x, qdq(net, weights, np.full(3, 0.1), axis=axis), **attributes)


def with_indices(net, op, *inputs, **attributes):
    result = net.op(op, *inputs, **attributes)
    net.nodes[-1].output.append("indices")
    return result


def attention(net, scores=str, weights=str):
    x = conv(net, qdq(net, "x"))
    return net.op("MatMul", weights(net.op("Softmax", scores(net.op("MatMul", x, x)))), x)


BROKEN = {
    "scale": (1, lambda net: conv(net, qdq(net, "x", 0.0))),
    "no-axis": (1, lambda net: net.op("MatMul", qdq(net, "x"), qdq(net, np.ones((16, 4)), np.full(4, 0.1)))),
    "dilated-pool": (1, lambda net: net.op("MaxPool", "x", kernel_shape=[2, 2], dilations=[2, 2])),
    "pool-indices": (1, lambda net: with_indices(net, "MaxPool", "x", kernel_shape=[2, 2])),
    "antialias": (1, lambda net: net.op("Resize", "x", "", [1, 1, 0.5, 0.5], mode="linear", antialias=1)),
    "scatter-reduction": (1, lambda net: net.op("ScatterND", "x", [[0, 0, 0, 0]], [1.0], reduction="add")),
    "top-k": (1, lambda net: with_indices(net, "TopK", net.op("Tile", "x", [1, 1, 1, 300]), [3841])),
    "attention-scale": (0, lambda net: attention(net, scores=lambda x: net.op("Div", x, 4.0))),
    "attention-softmax": (0, lambda net: attention(net, weights=lambda x: net.op("Mul", x, 0.5))),
    "activation-axis": (1, lambda net: conv(net, qdq(net, "x", np.full(3, 0.1), axis=1))),
    "weight-axis": (1, lambda net: conv(net, qdq(net, "x"), "ConvTranspose")),
    "grouped-transpose": (1, lambda net: conv(net, qdq(net, "x"), "ConvTranspose", group=3)),
    "float-input": (0, lambda net: conv(net, "x")),
    "output-qdq": (0, lambda net: net.op("Relu", qdq(net, conv(net, qdq(net, "x"))))),
    "sibling-scales": (0, lambda net: net.op("Mul", conv(net, qdq(net, "x")), conv(net, qdq(net, "x", 0.2)))),
    "concat-scales": (0, lambda net: net.op("Concat", qdq(net, "x"), qdq(net, net.op("Abs", "x"), 0.2), axis=1)),
    "average-pool": (0, lambda net: conv(net, qdq(net, net.op("AveragePool", "x", kernel_shape=[2, 2])))),
    "extra-node": (0, lambda net: conv(net, qdq(net, net.op("Mul", "x", np.ones((3, 1, 1)) / 2)))),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_each_rule_alone(octavo, tmp_path, rule):
    net, (status, build) = Net(), BROKEN[rule]
    net.save(tmp_path / "net.onnx", build(net), opset=18)
    assert list(findings(octavo, "net.onnx", status=status)) == [rule]
    octavo("inspect", "net.onnx")


def test_a_zero_point_may_be_left_out_from_release_10(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "net.onnx", net.op("DequantizeLinear", net.op("QuantizeLinear", "x", 0.1, np.int8(0)), 0.1))
    assert findings(octavo, "net.onnx") == {}
    assert list(findings(octavo, "net.onnx", "--target", "tensorrt:8.6", status=1)) == ["no-zero-point"]


@pytest.mark.parametrize(
    ("opset", "target", "rules", "status"),
    [
        (11, "tensorrt", ["old-opset"], 1),
        (18, "tensorrt:8.6", ["new-opset"], 1),
        (21, "tensorrt", ["new-opset"], 0),
        (21, "tensorrt:10", ["new-opset"], 0),
        (21, "tensorrt:10.0", ["new-opset"], 1),
        (24, "tensorrt:10.15", [], 0),
    ],
)
def test_opsets(octavo, tmp_path, opset, target, rules, status):
    net = Net()
    file = QdqFile(net.save(tmp_path / "net.onnx", qdq(net, "x")))
    file.model.opset_import[0].version = opset
    file.save(tmp_path / "net.onnx")
    assert list(findings(octavo, "net.onnx", "--target", target, status=status)) == rules


def test_a_file_is_checked_against_the_target_that_it_records(octavo):
    quantized(octavo, "residual", "--target", "native")
    octavo("build", "int8.onnx", "-o", "int8.octavo")
    for model in ("int8.onnx", "int8.octavo"):
        assert octavo.json("inspect", model, "--strict")["target"] == "native"
        assert "not-int8" in findings(octavo, model, "--target", "tensorrt", status=1)
    assert octavo.json("inspect", "float.onnx")["target"] == "tensorrt"


@pytest.mark.parametrize("float_type", ["fp32", "fp16"])
def test_release_11_is_advised_an_fp16_remainder(octavo, float_type):
    quantized(octavo, "transformer")
    options = ("--data", "data.npy", "--method", "max", "--target", "tensorrt:11", "--float-type", float_type)
    warnings = octavo.json("quantize", "float.onnx", *options, "-o", "11.onnx", "--force", status=None)["warnings"]
    assert any("--float-type fp16" in warning for warning in warnings) == (float_type == "fp32")
    assert ("fp32-remainder" in findings(octavo, "11.onnx")) == (float_type == "fp32")


def test_trtexec_layers_and_profile(octavo, tmp_path):
    def tensor(name, channels, kind):
        return {"Name": name, "Dimensions": [2, channels, 8, 8], "Format/Datatype": kind}

    x, q, y = tensor("x", 4, "Row major linear FP32"), tensor("q", 4, "Four wide Int8 format"), tensor("y", 6, "Half")
    layers = [
        {"Name": "Q", "LayerType": "Reformat", "Origin": "QDQ", "Inputs": [x], "Outputs": [q]},
        {"Name": "w + conv + relu", "LayerType": "CaskConvolution", "Inputs": [q], "Outputs": [y], "TacticName": "t"},
    ]
    layers[1]["Weights"] = {"Type": "Int8", "Count": 6 * 4 * 9}
    files = {
        "layers": {"Layers": layers, "Bindings": ["x", "y"]},
        "profile": [{"count": 3}, {"name": "w + conv + relu", "averageMs": 0.5, "medianMs": 0.25}],
        "names": {"Layers": ["Q"]},
        "odd": {"Layers": [{"Name": 3}]},
    }
    for name, contents in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(contents))

    both = ("--trt-layers", "layers.json", "--trt-profile", "profile.json")
    record = octavo.json("inspect", *both, "--report", "graph.svg")
    first, second = record["layers"]
    assert "float32 to int8" in first["reason"] and record["int8_mac_share"] == 1
    assert (second["nodes"], second["ms"], second["macs"]) == (["w", "conv", "relu"], 0.25, 2 * 64 * 216)
    assert second["bytes"] == 2 * 64 * (4 + 6 * 2) + 216 and second["inputs"][0]["producers"] == [0]
    assert "CaskConvolution" in (tmp_path / "graph.svg").read_text()
    assert "profilingVerbosity" in octavo("inspect", "--trt-layers", "names.json", status=2).stderr
    for wrong in ("odd.json", "profile.json", "graph.svg"):
        assert wrong in octavo("inspect", "--trt-layers", wrong, status=2).stderr


def test_the_profile_counts_each_byte_once_and_gives_the_limits(octavo):
    quantized(octavo, "transformer")
    record = octavo.json("bench", "int8.onnx", "--profile", "--iterations", 1, "--warmup", 1, "--device", "cpu")
    attention = next(kernel for kernel in record["profile"] if kernel["layers"][0]["kind"] == "Attention")
    assert attention["bytes"] == 16 * 32 * (3 * 4 + 1)
    assert attention["tops"] == pytest.approx(2 * attention["layers"][0]["macs"] / attention["ms"] / 1e9)
    assert record["limits"]["gb_per_s"] > 0


def test_a_profile_given_as_layers_is_pointed_to_its_flag(octavo, tmp_path):
    for text, words in (('[{"count": 1}]', "--trt-profile"), ("{}", "'Layers' not found")):
        (tmp_path / "file.json").write_text(text)
        message = octavo("inspect", "--trt-layers", "file.json", status=2).stderr
        assert words in message and "json.exception" not in message


def test_a_pass_of_its_own_names_what_kept_it_apart(octavo, tmp_path):
    for shared, words in ((True, "both 'apart' and 'Conv4' read its result"), (False, "does not fit its epilogue")):
        net = Net()
        x = net.op("Relu", net.conv("x", 3, 4, name="conv"))
        y = net.op("Tanh", x, name="apart")
        net.save(tmp_path / "net.onnx", net.op("Add", net.conv(y, 4, 4), net.conv(x, 4, 4)) if shared else y)
        (layer,) = [layer for layer in octavo.json("inspect", "net.onnx")["layers"] if layer["name"] == "apart"]
        assert "after 'conv'" in layer["reason"] and words in layer["reason"]


@pytest.mark.parametrize(("factor", "is_moved"), [(0.25, True), (np.full((3, 1, 1), 0.25), False)])
def test_the_lint_points_to_quantize_only_for_what_it_would_mend(octavo, tmp_path, factor, is_moved):
    net = Net()
    x = net.conv("x", 3, 3)
    weights = net.op("Softmax", net.op("Mul", net.op("MatMul", x, x), factor))
    net.save(tmp_path / "float.onnx", net.op("MatMul", weights, x))

    def points_to_quantize(target):
        octavo("quantize", "float.onnx", "--data", "random", "--method", "max", "--target", target, "-o", "int8.onnx")
        found = octavo.json("inspect", "int8.onnx", "--target", "tensorrt")["findings"]
        return ["`quantize`" in finding["cure"] for finding in found if finding["rule"] == "attention-scale"]

    assert points_to_quantize("native") == [is_moved]
    assert points_to_quantize("tensorrt") == ([] if is_moved else [False])


def recurrent_net(path, kind, steps=12, hidden=32):
    """A linear layer on either side of a recurrent one."""
    net = Net()
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * hidden
    w, r, first, last = (
        net.rng.standard_normal(shape) / 6 for shape in [(1, gates, hidden)] * 2 + [(16, hidden), (hidden, 8)]
    )
    x = net.op("Transpose", net.op("MatMul", "x", first), perm=[1, 0, 2])
    as_pytorch = {"linear_before_reset": 1} if kind == "GRU" else {}
    states = net.op("Squeeze", net.op(kind, x, w, r, hidden_size=hidden, name="memory", **as_pytorch), [1])
    return net.save(path, net.op("MatMul", net.op("Transpose", states, perm=[1, 0, 2]), last), ("batch", steps, 16))


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_layer_is_said_to_stay_in_float(octavo, tmp_path, kind):
    recurrent_net(tmp_path / "float.onnx", kind)
    record = octavo.json("quantize", "float.onnx", "--data", "random", "--method", "max", "-o", "int8.onnx")
    (declined,) = record["float_layers"]
    assert declined["reason"].startswith(f"{kind} has no INT8 form")
    for model in ("float.onnx", "int8.onnx"):
        layers = [layer for layer in octavo.json("inspect", model)["layers"] if layer["macs"]]
        own = {(layer["reason"], layer["cure"]) for layer in layers if "memory" in layer["nodes"]}
        assert own == {(declined["reason"], "")}


@pytest.mark.parametrize(("kind", "hidden"), [("LSTM", 32), ("GRU", 32), ("LSTM", 30), ("RNN", 32)])
@pytest.mark.parametrize("device", ["cpu", "h100"])
def test_quantizing_adds_no_kernel_to_each_step_of_a_recurrent_layer(octavo, tmp_path, kind, hidden, device):
    recurrent_net(tmp_path / "float.onnx", kind, steps=24, hidden=hidden)
    octavo("quantize", "float.onnx", "--data", "random", "--method", "max", "-o", "int8.onnx")
    before, after = (
        len(octavo.json("inspect", model, "--for", device, "--shapes", "4x24x16")["layers"])
        for model in ("float.onnx", "int8.onnx")
    )
    assert after <= before + 2


def test_an_engine_shows_its_range_preprocessing_recipe_source_and_size(octavo, tmp_path):
    quantized(octavo, "residual")
    assert "engine" not in octavo.json("inspect", "int8.onnx")
    shapes = ("--min-shapes", "1x3x16x16", "--opt-shapes", "2x3x16x16", "--max-shapes", "4x3x16x16")
    octavo("build", tmp_path / "int8.onnx", "-o", "first.octavo", *shapes, "--preprocess", "resize=16x16,scale=1/255")
    octavo("build", "first.octavo", "-o", "again.octavo")
    record = octavo.json("inspect", "again.octavo")["engine"]
    assert record == {
        **{f"{name}_shapes": {"x": [batch, 3, 16, 16]} for name, batch in [("min", 1), ("opt", 2), ("max", 4)]},
        "file_bytes": (tmp_path / "again.octavo").stat().st_size,
        "preprocess": "resize=16x16:bilinear,scale=1/255",
        "recipe": "mse",
        "source": "int8.onnx",
    }
    text = octavo("inspect", "again.octavo").stdout
    assert all(
        words in text for words in ("x:1x3x16x16 to x:4x3x16x16", record["preprocess"], "Recipe: mse", "int8.onnx")
    )


def test_the_profile_begins_with_totals_by_kind_and_the_slowest_kernels(octavo, tmp_path):
    quantized(octavo, "residual")
    text = octavo("bench", "int8.onnx", "--profile", "--iterations", 1, "--json", "r.json").stdout
    profile = json.loads((tmp_path / "r.json").read_text())["profile"]
    kinds, slowest = ([line.split() for line in part.splitlines()[1:]] for part in re.split(r".*:\n", text)[1:3])
    times = sorted((kernel["ms"] for kernel in profile), reverse=True)
    assert len(times) > 10 and [float(row[-2]) for row in slowest] == pytest.approx(times[:10], abs=1e-4)
    assert sum(int(row[2]) for row in kinds) == len(times) and ["Conv", "int8", "8"] in [row[:3] for row in kinds]
    assert sum(float(row[3]) for row in kinds) == pytest.approx(sum(times), abs=1e-3)


def test_layers_in_float_for_one_reason_share_a_line(octavo):
    quantized(octavo, "transformer", "--method", "max")
    options = ("--data", "data.npy", "-o", "int8.onnx", "--method", "max", "--keep-float", "head")
    attention, kept = sorted(
        (line for line in octavo("quantize", "float.onnx", *options).stdout.splitlines() if "In float" in line),
        key=lambda line: "attention" not in line,
    )
    assert "and 1 more" in attention and "In float: head: " in kept

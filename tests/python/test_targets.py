"""What each target's runtime makes of a file, what a target costs, and embedding tables."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest
from models import Net, literal, residual_classifier, samples, sqnr

import onnx

QUANTIZE = ("quantize", "float.onnx", "--data", "x.npy", "-o", "int8.onnx")
FOR_ORT = (*QUANTIZE, "--target", "onnxruntime")


def optimised(path, x):
    """The output as ONNX Runtime computes it by default, and the operators that it runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.optimized_model_filepath = str(path.with_suffix(".optimised.onnx"))
    y = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, {"x": x})[0]
    return y, Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


def silu(net, x):
    return net.op("Mul", x, net.op("Sigmoid", x))


def detector(path):
    net = Net()
    x = silu(net, net.conv("x", 3, 16))
    left, right = (silu(net, net.conv(x, 16, 8, 1)) for _ in range(2))
    left = net.op("Add", silu(net, net.conv(left, 8, 8)), left)
    pooled = net.op("MaxPool", right, kernel_shape=[3, 3], pads=[1] * 4)
    x = net.op("LeakyRelu", net.conv(net.op("Concat", left, right, pooled, axis=1), 24, 8, 1))
    return net.save(path, net.conv(net.op("Resize", x, "", [1.0, 1, 2, 2]), 8, 4, 1))


def mobile(path):
    net = Net()
    x = net.op("Clip", net.conv("x", 3, 16, gain=3), 0.0, 6.0)
    x = net.op("HardSwish", net.op("Conv", x, net.rng.standard_normal((16, 1, 3, 3)) / 3, group=16))
    squeezed = net.op("Relu", net.conv(net.op("GlobalAveragePool", x), 16, 8, 1))
    x = net.op("Mul", x, net.op("HardSigmoid", net.conv(squeezed, 8, 16, 1)))
    x = net.op("AveragePool", net.conv(x, 16, 8, 1), kernel_shape=[2, 2], strides=[2, 2])
    return net.save(path, net.conv(x, 8, 4))


def perceptron(path):
    net = Net()
    x = net.op("Reshape", "x", [0, 12, 64])
    for activation in ("Relu", "Tanh"):
        x = net.op("MatMul", x, net.rng.standard_normal((64, 64)) / 8)
        x = net.op(activation, net.op("Add", x, net.rng.standard_normal(64) / 10))
    return net.save(path, x)


@pytest.mark.parametrize("method", ["max", "auto"])
@pytest.mark.parametrize("make", [residual_classifier, detector, mobile, perceptron])
def test_onnx_runtime_fuses_every_product_and_computes_what_the_verdict_says(octavo, tmp_path, make, method):
    source = onnx.load(make(tmp_path / "float.onnx"))
    samples(tmp_path / "x.npy")
    x = samples(tmp_path / "fresh.npy", 32, seed=9)
    record = octavo.json(*FOR_ORT, "--method", method, "--val", "fresh.npy", "--skip", "float-layers")
    onnx.checker.check_model(tmp_path / "int8.onnx", full_check=True)
    assert onnx.load(tmp_path / "int8.onnx").graph.output == source.graph.output

    y, ops = optimised(tmp_path / "int8.onnx", x)
    written = Counter(node.op_type for node in source.graph.node)
    assert ops["QLinearConv"] == written["Conv"]
    assert ops["QGemm"] + ops["MatMulIntegerToFloat"] == written["Gemm"] + written["MatMul"]
    if method == "max":
        assert not ops.keys() & {"Sigmoid", "Concat", "LeakyRelu", "Clip", "GlobalAveragePool", "AveragePool"}
    assert sqnr(literal(tmp_path / "float.onnx", x), y) == pytest.approx(record["sqnr_db"], abs=0.2)
    assert record["sqnr_db"] > 24
    for device in ("cpu", "h100"):
        plan = octavo.json("inspect", "int8.onnx", "--for", device)
        assert (plan["host_steps"], plan["int8_mac_share"], plan["findings"]) == (0, 1, [])


@pytest.mark.parametrize(("inputs", "kernel"), [(3, 3), (16, 3), (16, 1)])
def test_no_input_saturates_the_sums_of_onnx_runtime(octavo, tmp_path, inputs, kernel):
    # Weights of one sign, and inputs at the ends of their range, are the worst case.
    net = Net()
    weights = net.rng.uniform(0, 1, (16, inputs, kernel, kernel)) ** 3
    net.save(tmp_path / "float.onnx", net.op("Conv", "x", weights), ("batch", inputs, 8, 8))
    x = np.float32(net.rng.random((64, inputs, 8, 8)) > 0.2)
    np.save(tmp_path / "x.npy", x)
    octavo(*FOR_ORT)
    y, ops = optimised(tmp_path / "int8.onnx", x)
    assert ops["QLinearConv"] == 1 and sqnr(literal(tmp_path / "int8.onnx", x), y) > 70


def test_inspect_says_what_onnx_runtime_would_make_of_another_targets_file(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    x = samples(tmp_path / "x.npy")
    octavo(*QUANTIZE, "--method", "max", "--target", "native")
    findings = octavo.json("inspect", "int8.onnx", "--target", "onnxruntime")["findings"]
    nodes = {finding["rule"]: finding["nodes"] for finding in findings}
    assert sorted(nodes["float-result"]) == ["block0/expand", "block1/expand"] and "head" in nodes["saturation"]
    assert optimised(tmp_path / "int8.onnx", x)[1]["QLinearConv"] == 8 - 2


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "HardSwish"])
def test_uneven_channels_are_smoothed_on_both_sides_of_an_activation(octavo, tmp_path, activation):
    net = Net()
    gain = np.geomspace(1, 300, 12)
    x = net.op(activation, net.conv("x", 3, 12, gain=gain))
    x = net.op("Conv", x, net.rng.standard_normal((96, 12, 3, 3)) / gain[:, None, None] / 10)
    net.save(tmp_path / "float.onnx", net.conv(net.op("Relu", x), 96, 16))
    samples(tmp_path / "x.npy")
    naive = octavo.json(*FOR_ORT, "--method", "max", "--force", status=None)["sqnr_db"]
    octavo(*FOR_ORT, "--skip", "float-layers", "--max-slowdown", 50)
    fresh = samples(tmp_path / "fresh.npy", 32, seed=9)
    y, ops = optimised(tmp_path / "int8.onnx", fresh)
    assert ops["QLinearConv"] == 3 and sqnr(literal(tmp_path / "float.onnx", fresh), y) > max(naive + 10, 25)


def test_a_projected_skip_is_smoothed_once(octavo, tmp_path):
    net = Net()
    gain = np.geomspace(1, 300, 12)
    x = net.op("Relu", net.op("Add", net.conv("x", 3, 12, gain=gain), net.conv("x", 3, 12, 1, gain=gain)))
    net.save(tmp_path / "float.onnx", net.op("Conv", x, net.rng.standard_normal((8, 12, 1, 1)) / gain[:, None, None]))
    samples(tmp_path / "x.npy")
    octavo(*FOR_ORT, "--skip", "float-layers", "--max-slowdown", 300, "--force", status=None)
    fresh = samples(tmp_path / "fresh.npy", 32, seed=9)
    y, ops = optimised(tmp_path / "int8.onnx", fresh)
    assert ops["QLinearConv"] == 3 and sqnr(literal(tmp_path / "float.onnx", fresh), y) > 25


def test_refinement_finds_smoothing_that_folds_into_the_convolution_before(octavo, tmp_path):
    # Smoothing the whole model would take the SiLU from bytes to floats, and gains too little to pay for that.
    net = Net()
    gain = np.geomspace(1, 4, 12)
    x = net.op("Relu", net.conv(silu(net, net.conv("x", 3, 32, 1)), 32, 12, 1, gain=gain))
    net.save(tmp_path / "float.onnx", net.op("Conv", x, net.rng.standard_normal((8, 12, 1, 1)) / gain[:, None, None]))
    samples(tmp_path / "x.npy")
    plain, refined = octavo.json(*FOR_ORT, "--skip", "refinement"), octavo.json(*FOR_ORT)
    assert refined["sqnr_db"] > plain["sqnr_db"] + 0.5 and refined["estimate"]["slowdown"] < 1


def test_the_budget_keeps_the_map_that_saves_a_convolutions_result(octavo, tmp_path):
    # The Div takes the large channels down again, so the next layer does not show that they were uneven.
    net = Net()
    gain = np.geomspace(1, 300, 12)
    x = net.conv(silu(net, net.conv("x", 3, 64, 1)), 64, 12, 1, gain=gain)
    x = net.op("Tanh", net.op("Div", net.op("Abs", x), gain[:, None, None]))
    net.save(tmp_path / "float.onnx", net.conv(x, 12, 8, 1))
    samples(tmp_path / "x.npy")
    record = octavo.json(*FOR_ORT, "--skip", "float-layers", "--max-slowdown", 20, "--force", status=None)
    assert record["sqnr_db"] > 25 and record["estimate"]["slowdown"] <= 20


def test_a_recipe_is_priced_by_the_passes_that_it_costs_onnx_runtime(octavo, tmp_path):
    net = Net()
    gain = np.geomspace(1, 300, 16)
    x = silu(net, net.conv("x", 3, 16, 1, gain=gain))
    net.save(tmp_path / "float.onnx", net.op("Conv", x, net.rng.standard_normal((4, 16, 1, 1)) / gain[:, None, None]))
    x = samples(tmp_path / "x.npy")

    def gates_on_bytes(*options):
        octavo(*FOR_ORT, "--skip", "float-layers", "--force", *options, status=None)
        return optimised(tmp_path / "int8.onnx", x)[1]["QLinearSigmoid"]

    # Smoothing would gain much, but takes the activation from bytes to floats.
    assert (gates_on_bytes(), gates_on_bytes("--max-slowdown", 300)) == (1, 0)


def test_keep_float_acts_on_every_layer_that_is_blamed(octavo, tmp_path):
    detector(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy", 32)
    blamed = octavo.json(*FOR_ORT, "--method", "max", "--force", status=None)["most_harmful"]
    assert not all(name.startswith("Conv") for name in blamed)
    for name in blamed:
        assert octavo.json(*FOR_ORT, "--method", "max", "--keep-float", name, "--force", status=None)["float_layers"], (
            name
        )


def test_onnx_runtime_leaves_a_layer_that_is_kept_in_float_alone(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    x = samples(tmp_path / "x.npy")
    octavo(*FOR_ORT, "--method", "max", "--keep-float", "block0/mix", "head")
    y, ops = optimised(tmp_path / "int8.onnx", x)
    assert (ops["QLinearConv"], ops["QGemm"]) == (7, 0) and sqnr(literal(tmp_path / "int8.onnx", x), y) > 50


@pytest.mark.parametrize("groups", [1, 16])
def test_narrow_groups_gain_onnx_runtime_nothing_and_a_warning_says_so(octavo, tmp_path, groups):
    net = Net()
    x = net.op("Relu", net.conv("x", 3, 128))
    for _ in range(3):
        x = net.op("Relu", net.conv(x, 128 // groups, 128, group=groups))
    net.save(tmp_path / "float.onnx", x)
    samples(tmp_path / "x.npy", 32)
    warnings = octavo.json(*FOR_ORT, "--method", "max")["warnings"]
    assert any("gains little or nothing" in text for text in warnings) == (groups > 1)


def test_the_bias_of_a_dead_filter_fits_int32(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.conv("x", 3, 4, gain=[1, 1e-9, 0, 1], bias=2))
    x = samples(tmp_path / "x.npy")
    octavo(*FOR_ORT, "--method", "max")
    assert sqnr(literal(tmp_path / "float.onnx", x), optimised(tmp_path / "int8.onnx", x)[0]) > 35


def test_options_that_would_keep_onnx_runtime_from_fusing_are_refused(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    octavo(*QUANTIZE, "--method", "max", "--save-cache", "ranges.cache")
    assert "only Q/DQ in FP32" in octavo(*FOR_ORT, "--float-type", "fp16", status=2).stderr
    assert "is for a CPU" in octavo(*FOR_ORT, "--for", "h100", status=2).stderr
    assert "symmetric ranges" in octavo(*FOR_ORT, "--cache", "ranges.cache", status=2).stderr


def test_a_result_that_is_short_of_good_says_what_zero_points_would_gain(octavo, tmp_path):
    # The weights cancel the inputs' common level, which a symmetric range spends half of its steps on mirroring.
    net = Net()
    weights = net.rng.standard_normal((8, 3, 3, 3))
    net.save(tmp_path / "float.onnx", net.op("Conv", "x", np.concatenate([weights, -weights], 2)))

    def warnings(level, *options):
        np.save(tmp_path / "x.npy", np.float32(level + net.rng.random((96, 3, 16, 16))))
        record = octavo.json(*QUANTIZE, "--method", "max", *options)
        return record["sqnr_db"], [text for text in record["warnings"] if "--target native" in text]

    own, (said,) = warnings(15)
    native, nothing = warnings(15, "--target", "native")
    assert own < 25 and native > own + 2 and nothing == []
    assert float(said.split(" dB")[0].split()[-1]) == pytest.approx(native, abs=0.3)
    assert warnings(0)[1] == []


def embedder(folder, outlier=1.0, depth=12):
    """With an outlier, one column is so large that it leaves the others few steps, and the model ignores it."""
    net = Net()
    table = net.rng.standard_normal((4096, 64)) * net.rng.uniform(0.5, 2, (4096, 1))
    table[:, 0] *= outlier
    table[0] = 0
    x = net.op("Mul", net.op("Gather", table, "x", name="lookup"), np.arange(64) / 64)
    for _ in range(depth):
        x = net.op("MatMul", x, np.linalg.qr(net.rng.standard_normal((64, 64)))[0])
    net.save(folder / "float.onnx", x, ("batch", 16))
    model = onnx.load(folder / "float.onnx")
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    onnx.save(model, folder / "float.onnx")
    tokens = net.rng.integers(0, 4096, (96, 16))
    np.save(folder / "x.npy", tokens)
    return tokens


def is_small(folder):
    return (folder / "int8.onnx").stat().st_size < (folder / "float.onnx").stat().st_size / 3


@pytest.mark.parametrize("target", ["tensorrt", "native", "onnxruntime"])
def test_an_embedding_table_is_stored_and_gathered_as_bytes(octavo, tmp_path, target):
    tokens = embedder(tmp_path)
    record = octavo.json(*QUANTIZE, "--target", target, "--val", "x.npy")
    assert "embedding tables" in record["recipe"] and is_small(tmp_path)
    onnx.checker.check_model(tmp_path / "int8.onnx", full_check=True)
    exact, rounded = (literal(tmp_path / name, tokens) for name in ("float.onnx", "int8.onnx"))
    assert sqnr(exact, rounded) == pytest.approx(record["sqnr_db"], abs=0.2)
    for device in ("cpu", "h100"):
        plan = octavo.json("inspect", "int8.onnx", "--for", device, "--strict")
        tables = [read["type"] for layer in plan["layers"] for read in layer["inputs"] if read["shape"] == [4096, 64]]
        assert plan["host_steps"] == 0 and tables == ["int8"]


@pytest.mark.parametrize("target", ["tensorrt", "native"])
def test_an_embedding_table_is_blamed_by_the_name_of_its_gather(octavo, tmp_path, target):
    embedder(tmp_path, depth=9)  # Ten layers are named, and a table in INT8 does less harm than any product.
    assert octavo.json(*QUANTIZE, "--target", target)["most_harmful"][9:] == ["lookup"]


@pytest.mark.parametrize(
    ("outlier", "options"), [(100, ()), (1, ("--keep-float", "lookup")), (1, ("--target", "tensorrt:8.6"))]
)
def test_an_embedding_table_stays_float_if_it_must(octavo, tmp_path, outlier, options):
    embedder(tmp_path, outlier)
    record = octavo.json(*QUANTIZE, *options)
    assert "embedding tables" not in record["recipe"] and not is_small(tmp_path) and record["sqnr_db"] > 20

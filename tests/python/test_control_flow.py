"""Quantizing and compiling what lies inside If and Loop, and behind a shape that depends on the data."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from models import Net, samples, sqnr

import onnx
from onnx import numpy_helper


def save(path, text, **shapes):
    """The model, with random filters of the given shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {text}')
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    return path


def compare(octavo, truth, model, **inputs):
    """The SQNR of Octavo's run of `model` against ONNX Runtime's of `truth`."""
    for name, values in inputs.items():
        np.save(octavo.folder / f"given_{name}.npy", values)
    octavo("run", model, "--input", *(f"{name}=given_{name}.npy" for name in inputs), "-o", "out")
    expected, actual = onnxruntime.InferenceSession(truth).run(None, inputs)[0], np.load(octavo.folder / "out/y.npy")
    assert actual.shape == expected.shape
    return sqnr(expected, actual)


def picture(seed=2, side=16):
    return np.random.default_rng(seed).standard_normal((1, 16, side, side), dtype=np.float32)


def refiner(path, goes_on):
    return save(
        path,
        f"""
        main (float[1, 16, h, w] x) => (float[1, 16, h, w] y)
        <int64 trips = {{3}}, bool yes = {{1}}, float most = {{1}}> {{
            first = Conv<pads = [1, 1, 1, 1]>(x, w1)
            y = Loop(trips, yes, first) <body = step (int64 i, bool go, float[1, 16, h, w] state) =>
                                                     (bool more, float[1, 16, h, w] next) {{
                sums = Conv<pads = [1, 1, 1, 1]>(state, w2)
                next = Relu(sums)
                top = ReduceMax<keepdims = 0>(next)
                more = {goes_on}
            }}>
        }}""",
        w1=(16, 16, 3, 3),
        w2=(16, 16, 3, 3),
    )


def test_a_counted_loop_is_quantized(octavo, tmp_path):
    model = refiner(tmp_path / "m.onnx", "Identity(go)")
    samples(tmp_path / "x.npy", 16, shape=(16, 16, 16))
    record = octavo.json("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--method", "max")
    assert record["int8_mac_share"] == 1
    assert octavo.json("inspect", "q.onnx", "--shapes", "x:1x16x8x8")["host_steps"] == 0
    assert compare(octavo, model, model, x=picture()) > 100
    assert compare(octavo, model, tmp_path / "q.onnx", x=picture()) > 25


def test_a_loop_that_may_stop_early_is_quantized(octavo, tmp_path):
    model = refiner(tmp_path / "m.onnx", "Greater(top, most)")
    samples(tmp_path / "x.npy", 16, shape=(16, 16, 16))
    record = octavo.json("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--method", "max")
    assert record["int8_mac_share"] == 1 and record["float_layers"] == []
    # The larger picture is worth compiling the body for, and the faint one stops the loop.
    for x in (picture(side=8), picture(side=40), picture(side=40) / 100):
        assert compare(octavo, model, model, x=x) > 100
    assert compare(octavo, tmp_path / "q.onnx", tmp_path / "q.onnx", x=picture()) > 40


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_on_the_data_runs_with_the_weights_that_it_captures(octavo, tmp_path, sign):
    model = save(
        tmp_path / "m.onnx",
        """
        main (float[1, 16, 40, 40] x) => (float[1, 16, 40, 40] y) <float zero = {0}, float scale = {0.002}> {
            mean = ReduceMean<keepdims = 0>(x)
            bright = Greater(mean, zero)
            w2 = DequantizeLinear(bytes, scale)
            y = If(bright) <
                then_branch = one () => (float[1, 16, 40, 40] a) { a = Conv<pads = [1, 1, 1, 1]>(x, w1) },
                else_branch = other () => (float[1, 16, 40, 40] b) { b = Conv<pads = [1, 1, 1, 1]>(x, w2) }>
        }""",
        w1=(16, 16, 3, 3),
    )
    edited = onnx.load(model)
    stored = np.random.default_rng(1).integers(-127, 128, (16, 16, 3, 3), dtype=np.int8)
    edited.graph.initializer.append(numpy_helper.from_array(stored, "bytes"))
    onnx.save(edited, model)
    assert compare(octavo, model, model, x=picture(side=40) + sign) > 100


def test_the_network_behind_a_resize_by_a_ratio_is_quantized_and_judged(octavo, tmp_path):
    model = save(
        tmp_path / "m.onnx",
        """
        main (float[1, 16, 16, 16] x, float[1] ratio) => (float[1, 8, h, w] y) <float[2] ones = {1, 1}> {
            scales = Concat<axis = 0>(ones, ratio, ratio)
            [resize] small = Resize<mode = "linear">(x, "", scales)
            a = Conv<pads = [1, 1, 1, 1]>(small, w1)
            b = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
            both = Concat<axis = 1>(small, b)
            y = Conv(both, w2)
        }""",
        w1=(16, 16, 3, 3),
        w2=(8, 32, 1, 1),
    )
    (tmp_path / "calls").mkdir()
    for i in range(24):
        np.savez(tmp_path / f"calls/{i:02}.npz", x=picture(i + 10), ratio=np.float32([0.5 + i % 3 / 4]))
    record = octavo.json("quantize", model, "-o", "q.onnx", "--data", "calls")
    assert record["int8_mac_share"] == 1 and 25 < record["sqnr_db"] < 60
    layers = octavo.json("inspect", "q.onnx")["layers"]
    assert [layer["name"] for layer in layers if layer["host_steps"]] == ["resize"]
    for ratio in (0.5, 1.25):
        inputs = {"x": picture(), "ratio": np.float32([ratio])}
        assert compare(octavo, model, model, **inputs) > 100
        assert compare(octavo, model, tmp_path / "q.onnx", **inputs) > 25


def chosen_rows(path, threshold, in_plan=True):
    """A head on those pixels whose first feature passes the threshold."""
    net = Net()
    pixels = net.op("Reshape", net.op("Transpose", net.conv("x", 3, 16), perm=[0, 2, 3, 1]), [-1, 16])
    passes = net.op("Greater", net.op("Gather", pixels, 0, axis=1), threshold)
    rows = net.op("Gather", pixels, net.op("Squeeze", net.op("NonZero", passes), [0]))
    if not in_plan:
        # Padding cannot be reversed.
        rows = net.op("Slice", rows, [-1], [-999], [0], [-1])
    return net.save(path, net.op("MatMul", rows, net.rng.normal(0, 0.2, (16, 8)), name="head"), (1, 3, 16, 16))


@pytest.mark.parametrize("in_plan", [False, True])
def test_a_second_stage_is_quantized_judged_and_profiled(octavo, tmp_path, in_plan):
    model = chosen_rows(tmp_path / "m.onnx", 0.0, in_plan)
    samples(tmp_path / "x.npy", 48)
    record = octavo.json("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--save-stats", "x.stats")
    assert record["int8_mac_share"] == 1
    assert record["verdict"] == "good" and 30 < record["outputs"]["y"]["sqnr_db"] < 60
    assert (
        octavo.json("quantize", model, "-o", "r.onnx", "--stats", "x.stats", "--method", "max")["int8_mac_share"] == 1
    )
    profile = octavo.json("bench", "q.onnx", "--profile", "--iterations", 2)["profile"]
    assert {"head": "int8"}.items() <= {x["name"]: x["precision"] for k in profile for x in k["layers"]}.items()


def test_a_second_stage_that_no_sample_reaches_stays_in_float(octavo, tmp_path):
    model = chosen_rows(tmp_path / "m.onnx", 1e6)
    samples(tmp_path / "x.npy", 48)
    for source in (["--data", "x.npy", "--save-stats", "x.stats"], ["--stats", "x.stats", "--method", "max"]):
        record = octavo.json("quantize", model, "-o", "q.onnx", *source)
        assert [layer["name"] for layer in record["float_layers"]] == ["head"] and record["int8_mac_share"] < 1


def test_bench_varies_shapes_within_what_the_model_takes(octavo, tmp_path):
    net = Net()
    x = net.conv("x", 3, 8)
    coarse = net.op("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4])
    y = net.op("Add", x, net.op("Resize", coarse, "", [1.0, 1, 4, 4]))
    model = net.save(tmp_path / "m.onnx", y, ("batch", 3, "h", "w"))
    assert "--min-shapes" in octavo("bench", model, "--vary", status=2).stderr
    octavo("build", model, "-o", "m.octavo", "--min-shapes", "x:1x3x8x8", "--max-shapes", "x:3x3x32x32")
    assert "--profile" in octavo("bench", "m.octavo", "--vary", "--profile", status=2).stderr
    record = octavo.json("bench", "m.octavo", "--vary", "--iterations", 20, "--warmup", 1)
    assert record["iterations"] == 20 and record["repeated_host_latency_ms"]["mean"] > 0


def test_a_product_that_follows_from_the_shapes_alone_is_called_a_constant(octavo, tmp_path):
    text = """
        main (float[n, 16, h, w] x) => (float[n, 16, h, w] y) {
            size = Shape(x)
            ones = ConstantOfShape<value = float[1] {1}>(size)
            [position] code = Conv<pads = [1, 1, 1, 1]>(ones, w1)
            sum = Add(x, code)
            y = Conv<pads = [1, 1, 1, 1]>(sum, w2)
        }
    """
    model = save(tmp_path / "m.onnx", text, w1=(16, 16, 3, 3), w2=(16, 16, 3, 3))
    samples(tmp_path / "x.npy", 16, shape=(16, 16, 16))
    (layer,) = octavo.json("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--method", "max")["float_layers"]
    assert layer["name"] == "position" and "a constant once the input shapes are known" in layer["reason"]

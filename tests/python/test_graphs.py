"""Loops, functions, old opsets and data-dependent shapes, against ONNX Runtime."""

import numpy as np
import onnx.parser
import pytest
from models import Net, literal, samples, sqnr

import onnx


def parse(path, text, opset=17):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}'), path)
    return path


def run(octavo, model, x):
    np.save(octavo.folder / "one.npy", x)
    octavo("run", model, "--input", "one.npy", "-o", "out")
    return np.load(octavo.folder / "out/y.npy")


def test_functions_are_inlined(octavo, tmp_path):
    header = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    model = parse(
        tmp_path / "m.onnx",
        f"""
        main (float[2, 3] x) => (float[2, 3] y) {{
            t = own.Twice<slope = 0.5>(x)
            u = own.Leak(t)
            y = Add(t, u)
        }}
        {header} Twice <slope> (x) => (y) {{
            t = own.Leak<by = @slope>(x)
            y = own.Leak<by = @slope>(t)
        }}
        {header} Leak <by: float = 0.25> (x, least) => (y) {{
            t = LeakyRelu<alpha: float = @by>(x)
            y = Clip(t, least)
        }}""".replace("by = @slope", "by: float = @slope"),
    )
    x = np.float32([[-16, 1, -32], [2, -64, 0]])
    np.testing.assert_array_equal(run(octavo, model, x), np.where(x < 0, x / 4 + x / 16, 2 * x))

    endless = f"main (float[1] x) => (float[1] y) {{ y = own.F(x) }} {header} F (x) => (y) {{ y = own.F(x) }}"
    assert "call itself" in octavo("inspect", parse(model, endless), status=2).stderr


@pytest.mark.parametrize("start", [1, 5, 1000])
@pytest.mark.parametrize("result", ["grown", "stacked"])
def test_a_loop_grows_stacks_and_stops(octavo, tmp_path, start, result):
    model = parse(
        tmp_path / "m.onnx",
        f"""
        main (float[1, 2] x) => (float[n, m] y) <float limit = {{100}}> {{
            top = ReduceMax<keepdims = 0>(x)
            small = Less(top, limit)
            grown, stacked = Loop("", small, x) <body = step (int64 i, bool go, float[n, 2] rows) =>
                                                              (bool more, float[m, 2] longer, float[2] sums) {{
                twice = Add(rows, x)
                longer = Concat<axis = 0>(rows, twice)
                sums = ReduceL1<axes = [0], keepdims = 0>(longer)
                total = ReduceMax<keepdims = 0>(sums)
                more = Less(total, limit)
            }}>
            y = Identity({result})
        }}""",
    )
    x = np.float32([[start, -1]])
    expected = literal(model, x)
    np.testing.assert_array_equal(run(octavo, model, x), expected.reshape(-1, 2))


def second_stage(path, in_plan, quantized):
    """A head on those rows of the input that begin above 0."""
    net = Net()

    def rounded(tensor, scale):
        arguments = (scale, np.int8(0))
        return (
            net.op("DequantizeLinear", net.op("QuantizeLinear", tensor, *arguments), *arguments)
            if quantized
            else tensor
        )

    firsts = net.op("Gather", net.op("Flatten", "x"), 0, axis=1)
    rows = net.op("Gather", "x", net.op("Squeeze", net.op("NonZero", net.op("Relu", firsts)), [0]))
    if not in_plan:
        # Padding cannot be reversed.
        rows = net.op("Slice", rows, [-1], [-99], [0], [-1])
    hidden = net.op("Relu", net.op("Conv", rounded(rows, 0.04), rounded(net.rng.normal(0, 0.2, (8, 3, 3, 3)), 0.01)))
    flat = rounded(net.op("Flatten", hidden), 0.05)
    heads = [net.op("MatMul", flat, rounded(net.rng.normal(0, 0.2, (32, 5)), 0.01)) for _ in range(2)]
    y = net.op("Concat", net.op("Add", heads[0], np.arange(5.0)), net.op("Softmax", heads[1], axis=0), axis=1)
    return net.save(path, y, ("batch", 3, 4, 4))


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("chosen", [0, 1, 21])
@pytest.mark.parametrize("in_plan", [False, True])
def test_products_on_a_data_dependent_number_of_rows(octavo, tmp_path, in_plan, chosen, quantized):
    model, x = second_stage(tmp_path / "m.onnx", in_plan, quantized), samples(tmp_path / "x.npy", 30, shape=(3, 4, 4))
    x[:, 0, 0, 0] = np.where(np.arange(30) < chosen, 1, -1)
    y = run(octavo, model, x)
    assert y.shape == (chosen, 10)
    assert chosen == 0 or sqnr(literal(model, x), y) > (45 if quantized else 100)


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_opset_gives_a_valid_file(octavo, tmp_path, opset):
    net = Net()
    x = net.op("LRN", net.conv("x", 3, 8), size=3, alpha=0.5)
    x = net.op("Clip", x, min=0.0, max=6.0) if opset < 11 else net.op("Clip", x, 0.0, 6.0)
    x = net.op("Upsample", x, [1.0, 1, 2, 2]) if opset < 11 else net.op("Resize", x, np.zeros(0), [1.0, 1, 2, 2])
    y = net.op("Unsqueeze", net.op("Softmax", net.conv(x, 8, 4, gain=0.2)), axes=[1])
    model, x = net.save(tmp_path / "m.onnx", y, opset=opset), samples(tmp_path / "x.npy", 16)
    octavo("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--method", "max")
    onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
    assert sqnr(literal(model, x), literal(tmp_path / "q.onnx", x)) > 30


def test_a_residual_add_fuses_through_a_transpose(octavo, tmp_path):
    net = Net()
    x = net.conv("x", 3, 16)
    for block in range(2):
        branch = net.op("Transpose", net.conv(x, 16, 16), perm=[0, 2, 3, 1])
        branch = net.op("MatMul", branch, net.rng.normal(0, 0.2, (16, 16)), name=f"linear{block}")
        branch = net.op("Mul", net.op("Transpose", branch, perm=[0, 3, 1, 2]), net.rng.random((1, 16, 1, 1)))
        x = net.op("Add", branch, x, name=f"add{block}")
    model, x = net.save(tmp_path / "m.onnx", net.conv(x, 16, 4)), samples(tmp_path / "x.npy", 16)
    octavo("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--method", "max")
    for file, least_db in ((model, 100), (tmp_path / "q.onnx", 45)):
        nodes = {layer["name"]: layer["nodes"] for layer in octavo.json("inspect", file)["layers"]}
        assert "add0" in nodes["linear0"] and "add1" in nodes["linear1"]
        assert sqnr(literal(file, x), run(octavo, file, x)) > least_db


def squeeze_and_excite(path, activation, keeps_axes, gain):
    net = Net()
    x = net.op(activation, net.conv("x", 3, 16, gain=gain, name="before"))
    weights = net.rng.standard_normal((16, 16)) / np.reshape(gain, (1, -1)) / 4
    pooled = net.op("ReduceMean", x, axes=[2, 3], keepdims=int(keeps_axes))
    if keeps_axes:
        gate = net.op("Conv", pooled, weights[:, :, None, None])
    else:
        gate = net.op("Reshape", net.op("Gemm", pooled, weights, transB=1), [0, 16, 1, 1])
    weights = net.rng.standard_normal((4, 16, 1, 1)) / np.reshape(gain, (-1, 1, 1))
    return net.save(path, net.op("Conv", net.op("Mul", x, net.op("Sigmoid", gate)), weights))


@pytest.mark.parametrize(
    ("activation", "keeps_axes", "spread", "options"),
    [
        ("Relu", True, 1, ("--method", "max")),
        ("Relu", True, 300, ()),
        ("HardSwish", True, 300, ()),
        ("HardSwish", False, 300, ("--target", "native")),
    ],
)
def test_squeeze_and_excite_reads_int8_however_uneven_its_channels(
    octavo, tmp_path, activation, keeps_axes, spread, options
):
    samples(tmp_path / "x.npy", 64)
    model = squeeze_and_excite(tmp_path / "float.onnx", activation, keeps_axes, np.geomspace(1, spread, 16))
    record = octavo.json("quantize", model, "-o", "q.onnx", "--data", "x.npy", *options)
    x = samples(tmp_path / "fresh.npy", 16, seed=9)
    assert sqnr(literal(model, x), literal(tmp_path / "q.onnx", x)) > 28 and record["sqnr_db"] > 28
    layers = octavo.json("inspect", "q.onnx", "--strict")["layers"]
    assert [output["type"][-4:] for layer in layers if layer["name"] == "before" for output in layer["outputs"]] == [
        "int8"
    ]
    gate, *others = (layer for layer in layers if "Mul" in layer["kind"].split("+"))
    assert not others and [value["type"][-4:] for value in (gate["inputs"][0], *gate["outputs"])] == ["int8", "int8"]
    assert set(record["most_harmful"]) <= {node.name for node in onnx.load(model).graph.node}


@pytest.mark.parametrize("target", ["tensorrt", "native"])
def test_a_residual_stream_with_uneven_channels_is_smoothed_and_stored_once(octavo, tmp_path, target):
    net = Net()
    gain = np.geomspace(1, 300, 16)

    def read(x, outputs):
        return net.op("Conv", x, net.rng.standard_normal((outputs, 16, 1, 1)) / gain[:, None, None] / 4)

    x = net.conv("x", 3, 16, gain=gain)
    for _ in range(2):
        x = net.op("Add", net.conv(net.op("Relu", read(x, 32)), 32, 16, 1, gain=gain / 2), x)
    model = net.save(tmp_path / "float.onnx", read(x, 4))
    samples(tmp_path / "x.npy", 64)
    record = octavo.json("quantize", model, "-o", "q.onnx", "--data", "x.npy", "--target", target)
    x = samples(tmp_path / "fresh.npy", 16, seed=9)
    exact, rounded = literal(model, x), literal(tmp_path / "q.onnx", x)
    assert sqnr(exact, rounded) > 30 and not record["float_layers"]
    assert sqnr(rounded, run(octavo, "q.onnx", x)) > 50
    *inner, _ = (layer for layer in octavo.json("inspect", "q.onnx", "--strict")["layers"] if layer["macs"])
    assert [[output["type"][-4:] for output in layer["outputs"]] for layer in inner] == [["int8"]] * 5

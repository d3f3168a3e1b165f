"""Quantizing the products inside an If or a Loop that stays in the model."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from models import sqnr

import onnx
from onnx import numpy_helper

SHAPE = "float[n, 16, h, w]"
CONV = "Conv<pads = [1, 1, 1, 1]>"

# Both branches call their tensors and nodes alike, and one gets its weights by a Transpose.
BRANCHES = f"""
    mean = ReduceMean<keepdims = 0>(x)
    bright = Greater(mean, zero)
    [choice] y = If(bright) <
        then_branch = one () => ({SHAPE} out) {{
            [inner] a = {CONV}(first, w1)
            b = Relu(a)
            [last] c = {CONV}(b, w2)
            out = Add(c, first)
        }},
        else_branch = other () => ({SHAPE} out) {{
            turned = Transpose<perm = [1, 0, 2, 3]>(w3)
            [dark] a = {CONV}(first, turned)
            out = Relu(a)
        }}>"""

# The count comes from the data, the state starts as a constant, and one inner branch has no product.
NESTED = f"""
    peak = ReduceMax<keepdims = 0>(x)
    trips = Cast<to = 7>(peak)
    size = Shape(x)
    start = ConstantOfShape<value = float[1] {{0}}>(size)
    y = Loop(trips, yes, start) <body = step (int64 i, bool go, {SHAPE} state) => (bool more, {SHAPE} next) {{
        more = Identity(go)
        [recur] mixed = {CONV}(state, w1)
        sum = Add(mixed, first)
        two = Constant<value = int64 {{2}}>()
        early = Less(i, two)
        next = If(early) <
            then_branch = one () => ({SHAPE} out) {{ [deep] a = {CONV}(sum, w2) out = Tanh(a) }},
            else_branch = other () => ({SHAPE} out) {{ out = Tanh(sum) }}>
    }}>"""

BY_SIZE = f"""
    size = Shape(x)
    height = Gather(size, axis)
    large = Greater(height, ten)
    y = If(large) <then_branch = one () => ({SHAPE} a) {{ [wide] a = {CONV}(first, w1) }},
                   else_branch = other () => ({SHAPE} b) {{ [narrow] b = {CONV}(first, w2) }}>"""


def save(folder, nodes, outlier=1):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        main ({SHAPE} x) => ({SHAPE} y)
        <float zero = {{0}}, bool yes = {{1}}, int64 axis = {{2}}, int64 ten = {{10}}> {{
            [stem] first = {CONV}(x, w0)
            {nodes}
        }}""")
    weights = np.random.default_rng(0).normal(0, 1 / 12, (4, 16, 16, 3, 3)).astype("f")
    weights[1, 7] *= outlier
    weights[2, :, 7] /= outlier
    model.graph.initializer.extend(numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights))
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "x.npy", pictures(96, seed=1))


def pictures(count, seed=2, side=12):
    return np.random.default_rng(seed).standard_normal((count, 16, side, side), dtype="f")


def quantize(octavo, *options, status=0):
    return octavo.json("quantize", "m.onnx", "-o", "q.onnx", "--data", "x.npy", *options, status=status)


def in_float(record):
    return {layer["name"]: layer["reason"] for layer in record["float_layers"]}


def int8_convolutions(graph):
    """Those whose input and weights both come from a DQ of their own graph."""
    rounded = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    found = {node.name for node in graph.node if node.op_type == "Conv" and set(node.input[:2]) <= rounded}
    return found.union(*(int8_convolutions(field.g) for node in graph.node for field in node.attribute))


def check_file(octavo, x):
    """The file is valid, and ONNX Runtime and Octavo agree on it."""
    onnx.checker.check_model(octavo.folder / "q.onnx", full_check=True)
    onnxruntime.InferenceSession(octavo.folder / "q.onnx").run(None, {"x": x})
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    truth, theirs = (
        onnxruntime.InferenceSession(octavo.folder / name, options).run(None, {"x": x})[0]
        for name in ("m.onnx", "q.onnx")
    )
    np.save(octavo.folder / "given.npy", x)
    octavo("run", "q.onnx", "--input", "x=given.npy", "-o", "out")
    assert 25 < sqnr(truth, theirs) < 60
    assert sqnr(theirs, np.load(octavo.folder / "out/y.npy")) > 40


@pytest.mark.parametrize("target", ["tensorrt", "tensorrt:8.6", "native", "onnxruntime"])
@pytest.mark.parametrize(
    ("nodes", "names"), [(BRANCHES, {"inner", "last", "dark"}), (NESTED, {"recur", "deep"})], ids=["if", "nested"]
)
def test_bodies_get_qdq(octavo, tmp_path, nodes, names, target):
    save(tmp_path, nodes)
    record = quantize(octavo, "--target", target)
    assert record["verdict"] == "good" and record["int8_mac_share"] == 1 and record["float_layers"] == []
    written = onnx.load(tmp_path / "q.onnx").graph
    assert int8_convolutions(written) == names | {"stem"}
    assert not {"w1", "w2", "w3"} & {tensor.name for tensor in written.initializer}
    for shift in (0.1, -0.1):
        check_file(octavo, pictures(2, side=9) + np.float32(shift))


def test_the_profile_shows_the_int8_kernels_of_a_body(octavo, tmp_path):
    save(tmp_path, BRANCHES)
    quantize(octavo, "--method", "max")
    profile = octavo.json("bench", "q.onnx", "--shapes", "x:1x16x4x4", "--profile", "--iterations", 2)["profile"]
    products = [layer for kernel in profile for layer in kernel["layers"] if layer["macs"]]
    assert {layer["name"] for layer in products} in ({"stem", "inner", "last"}, {"stem", "dark"})
    assert all(layer["precision"] == "int8" and layer["tactic"] != "reference" for layer in products)


def test_a_branch_that_no_sample_takes_stays_in_float(octavo, tmp_path):
    save(tmp_path, BRANCHES)
    np.save(tmp_path / "x.npy", pictures(96) + np.float32(0.2))
    record = quantize(octavo, "--save-stats", "x.stats")
    assert in_float(record) == {"dark": "no sample reaches it"} and record["int8_mac_share"] == 0.75
    check_file(octavo, pictures(1) - np.float32(0.1))
    assert list(in_float(quantize(octavo, "--stats", "x.stats", "--method", "max"))) == ["dark"]


def test_a_branch_that_only_fitting_samples_take_makes_the_verdict_unsure(octavo, tmp_path):
    save(tmp_path, BRANCHES)
    np.save(tmp_path / "val.npy", pictures(32) + np.float32(0.1))
    record = quantize(octavo, "--val", "val.npy", "--method", "max")
    assert record["verdict"] == "unsure"
    assert any("none of its samples reaches them: dark" in warning for warning in record["warnings"])


def test_a_branch_on_a_size_is_quantized_where_the_samples_lead(octavo, tmp_path):
    save(tmp_path, BY_SIZE)
    assert in_float(quantize(octavo)) == {"narrow": "no sample reaches it"}
    assert octavo.json("inspect", "q.onnx", "--shapes", "x:1x16x12x12")["int8_mac_share"] == 1
    small = octavo.json("inspect", "q.onnx", "--shapes", "x:1x16x8x8")
    assert small["int8_mac_share"] == 0.5 and "put Q/DQ" not in str(small["layers"])


def test_a_harmful_body_is_rejected_cured_or_left_in_float(octavo, tmp_path):
    save(tmp_path, BRANCHES, outlier=1000)
    record = quantize(octavo, "--method", "max", status=1)
    assert record["most_harmful"][0] == "choice"
    assert list(in_float(quantize(octavo, "--method", "max", "--min-sqnr", 30))) == ["last"]
    assert set(in_float(quantize(octavo, "--method", "max", "--keep-float", "choice"))) == {"inner", "last", "dark"}
    assert quantize(octavo)["verdict"] == "good"
    check_file(octavo, pictures(1) + np.float32(0.1))


def save_decay(folder, result, stacked):
    """A loop that shrinks its state until the largest value is small, and stacks something of each turn."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        main (float[1, 64] x) => ({result} y) <int64 most = {{100}}, bool yes = {{1}}, float small = {{1}}> {{
            last, y = Loop(most, yes, x) <body = step (int64 i, bool go, float[1, 64] state) =>
                                                      (bool more, float[1, 64] next, {result.split("[")[0]}[1] row) {{
                [shrink] next = MatMul(state, w)
                peak = ReduceMax<keepdims = 0>(next)
                more = Greater(peak, small)
                row = {stacked}<{"axis = 1" if stacked == "ArgMax" else "axes = [1]"}, keepdims = 0>(next)
            }}>
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.eye(64, dtype="f") * np.float32(0.9), "w"))
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((512, 64), dtype="f"))


def test_samples_that_take_other_turns_make_the_verdict_unsure(octavo, tmp_path):
    save_decay(tmp_path, "float[n, 1]", "ReduceMax")
    record = quantize(octavo, "--method", "max", "--metric", "cosine")
    left_out = record["outputs"]["y"]["mismatched_samples"]
    assert record["verdict"] == "unsure" and record["outputs"]["y"]["sqnr_db"] > 25
    assert any(f"leave out {left_out} of 64 samples" in warning for warning in record["warnings"])


def test_a_loop_that_gives_only_indices_makes_the_verdict_unsure(octavo, tmp_path):
    save_decay(tmp_path, "int64[n, 1]", "ArgMax")
    record = quantize(octavo, "--method", "max")
    assert record["verdict"] == "unsure"
    assert any("could be compared with the float model's: shrink" in warning for warning in record["warnings"])

"""Models run through ONNX Runtime on Octavo's provider, which leaves it the nodes that Octavo lacks."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from conftest import PROGRAM, ROOT
from models import literal, residual_classifier, samples, sqnr
from operator_models import CASES, Layers, least_decibels, write

import octavo
import onnx
from onnx import helper

NAME = "OctavoExecutionProvider"
EXAMPLE = ROOT / "examples/onnxruntime/run.py"
Level = ort.GraphOptimizationLevel

try:
    LIBRARY = octavo.ort_provider_path()
except octavo.InputError as absent:
    pytest.skip(str(absent), allow_module_level=True)


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library("octavo", LIBRARY)
    yield
    ort.unregister_execution_provider_library("octavo")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OCTAVO_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    model, x = residual_classifier(folder / "float.onnx"), samples(folder / "x.npy", 32)
    octavo.quantize(model, x, folder / "int8.onnx", method="max", device="cpu")
    return folder / "int8.onnx"


def session_options(level=Level.ORT_DISABLE_ALL):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    options.register_custom_ops_library(str(PROGRAM.with_name("libort_custom_operator.so")))
    return options


def open_session(model, level=Level.ORT_DISABLE_ALL, verbose=False, **settings):
    options = session_options(level)
    options.enable_profiling, options.log_severity_level = True, 1 if verbose else 2
    devices = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {"device": "cpu", "tune": "0", **settings})
    return ort.InferenceSession(model, options, enable_fallback=False)


def run(session, x):
    return session.run(None, {"x": x})[0]


def without_octavo(model, x):
    return run(ort.InferenceSession(model, session_options()), x)


def steps(session):
    """The operator of each node that ONNX Runtime has run, in order, with "Octavo" for a part."""
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {event["name"]: event["args"] for event in events if event["name"].endswith("_kernel_time")}
    return ["Octavo" if node["provider"] == NAME else node["op_name"] for node in nodes.values()]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def engines():
    return sorted(Path("cache/engines-1").glob("*"))


def quoted_code():
    return re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/onnxruntime.md").read_text(), re.M | re.S)


class Mixed(Layers):
    def reverse(self, x):
        return self.many(1, "Reverse", x, domain="test")[0]

    def qdq(self, x, scale=1 / 16):
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, scale, np.int8(0)), scale, np.int8(0))

    def int8_conv(self, x, inputs, outputs):
        """With scales that are powers of two, so that float arithmetic is exact too."""
        weights = self.op("DequantizeLinear", self.bytes(outputs, inputs, 3, 3, dtype=np.int8), 2.0**-9, np.int8(0))
        return self.op("Conv", x, weights, pads=[1] * 4)

    def save(self, outputs, shape=("batch", 3, 16, 16), opset=17):
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
        ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("test", 1)]
        graph = helper.make_graph(self.nodes, "net", inputs, ports, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "model.onnx")
        return "model.onnx"


def test_the_example_runs_and_the_page_quotes_it(int8):
    x = samples("x.npy", 3)
    printed = subprocess.run([sys.executable, EXAMPLE, int8, "x.npy", "y.npy"], check=True, capture_output=True)
    assert printed.stdout.decode().split()[0] == NAME and len(engines()) == 1
    assert sqnr(octavo.Engine(int8)(x), np.load("y.npy")) > 30
    assert quoted_code()[0] in EXAMPLE.read_text()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_gives_the_engines_bytes_at_any_batch_size(int8, device):
    try:
        engine = octavo.Engine(int8, device=device)
    except octavo.Error as error:
        pytest.skip(str(error))
    session = open_session(int8, device=device, tune="1")
    for batch in (2, 1, 7, 2):
        x = noise(batch, 3, 16, 16)
        np.testing.assert_array_equal(run(session, x), engine(x))
    assert steps(session) == ["Octavo"]


def test_a_model_that_onnx_runtime_has_optimised_is_still_one_part(int8):
    session, x = open_session(int8, Level.ORT_ENABLE_ALL), noise(8, 3, 16, 16)
    assert sqnr(literal(int8, x), run(session, x)) > 30 and steps(session) == ["Octavo"]


def test_the_pages_setting_keeps_the_biases_and_so_the_bytes(int8):
    options, x = ort.SessionOptions(), noise(8, 3, 16, 16)
    exec(quoted_code()[1], {"options": options})
    options.add_provider_for_devices([device for device in ort.get_ep_devices() if device.ep_name == NAME], {})
    np.testing.assert_array_equal(run(ort.InferenceSession(int8, options), x), octavo.Engine(int8)(x))


@pytest.mark.parametrize("name", CASES)
def test_composite_operators(name):
    x = write(name, "model.onnx")
    session = open_session("model.onnx")
    assert sqnr(literal("model.onnx", x), run(session, x)) > least_decibels(name)
    assert steps(session) == ["Octavo"]


def test_a_custom_operator_in_the_middle(capfd):
    net = Mixed()
    first = net.op("Relu", net.int8_conv(net.qdq("x"), 3, 8))
    last = net.int8_conv(net.qdq(net.reverse(first)), 8, 8)
    # This DQ could run in the first part, but only in the second is it read as INT8.
    model = net.save([net.op("Add", last, net.qdq(first))])
    session, x = open_session(model), noise(2, 3, 16, 16)
    np.testing.assert_array_equal(run(session, x), without_octavo(model, x))
    assert steps(session) == ["Octavo", "Reverse", "Octavo"]
    assert re.search(r"test\.Reverse node .*: Octavo lacks this operator", capfd.readouterr().err)


def test_each_convolution_keeps_its_qs_and_dqs(octavo):
    net = Mixed()
    first = net.qdq(net.int8_conv(net.qdq("x"), 3, 8))
    model = net.save([net.int8_conv(net.qdq(net.reverse(first)), 8, 8)])
    session, x = open_session(model, tune="1"), noise(2, 3, 16, 16)
    np.testing.assert_array_equal(run(session, x), without_octavo(model, x))
    assert steps(session) == ["Octavo", "DequantizeLinear", "Reverse", "QuantizeLinear", "Octavo"]
    layers = [layer for path in engines() for layer in octavo.json("inspect", path, "--device", "cpu")["layers"]]
    assert [layer["precision"] for layer in layers if layer["macs"] > 0] == ["int8", "int8"]


def test_a_product_stays_with_weights_that_octavo_cannot_read():
    net = Mixed()
    blocks = net.op("DequantizeLinear", net.bytes(32, 4), abs(net.normal(2, 4)), axis=0, block_size=16)
    model = net.save([net.op("MatMul", net.op("MatMul", "x", net.normal(8, 32)), blocks)], ("batch", 8), opset=21)
    session, x = open_session(model), noise(3, 8)
    assert sqnr(without_octavo(model, x), run(session, x)) > 100
    assert sorted(steps(session)) == ["DequantizeLinear", "MatMul", "Octavo"]


def test_an_initializer_that_is_an_input_can_be_replaced():
    net = Mixed()
    model = onnx.load(net.save([net.op("MatMul", net.op("MatMul", "x", np.eye(4)), np.eye(4))], ("batch", 4)))
    model.graph.input.append(helper.make_tensor_value_info("constant1", onnx.TensorProto.FLOAT, (4, 4)))
    session, x = open_session(model.SerializeToString()), noise(3, 4)
    np.testing.assert_array_equal(run(session, x), x)
    np.testing.assert_array_equal(session.run(None, {"x": x, "constant1": 2 * np.eye(4, dtype="f")})[0], 2 * x)
    assert steps(session) == ["Octavo", "MatMul"]


def test_control_flow_stays_with_onnx_runtime():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[2, 2] x) => (float[2, 2] y) {
          a = MatMul(x, x)
          total = ReduceSum <keepdims = 0> (x)
          positive = Cast <to = 9> (total)
          b = If(positive) <then_branch = t () => (float[2, 2] c) { c = MatMul(a, x) },
                            else_branch = e () => (float[2, 2] d) { d = Neg(a) }>
          y = MatMul(b, b)
        }""").SerializeToString()
    session = open_session(model)
    for x in np.float32([[[1, 2], [3, 4]], [[1, 2], [-4, 1]]]):
        np.testing.assert_array_equal(run(session, x), literal(model, x))
    assert steps(session).count("Octavo") == 2


def reshaped_after_a_custom_operator():
    net = Mixed()
    sizes = net.op("Concat", net.op("Shape", "x", end=2), np.int64([2, -1]), axis=0)
    heads = net.op("Reshape", net.reverse(net.op("MatMul", "x", net.normal(8, 16))), sizes)
    return net.save([net.op("MatMul", heads, net.normal(8, 4))], ("batch", "length", 8))


def test_sizes_that_cross_into_a_part_keep_it_off_the_plain_kernels(capfd):
    model = reshaped_after_a_custom_operator()
    session = open_session(model, tune="1")
    for length in [*range(1, 20), 1]:
        x = noise(2, length, 8)
        assert sqnr(without_octavo(model, x), run(session, x)) > 100
    assert steps(session) == ["Octavo", "Reverse", "Octavo"] and "reference kernel" not in capfd.readouterr().err


def data_dependent():
    net = Mixed()
    features = net.op("MatMul", "x", net.normal(8, 8))
    chosen = net.op("Greater", net.op("Gather", "x", np.int64(0), axis=2), 0.0)
    rows = net.op("GatherND", features, net.op("Transpose", net.op("NonZero", chosen)))
    return net.save([net.op("MatMul", rows, net.normal(8, 4))], ("batch", "length", 8))


def test_shapes_that_depend_on_the_data(capfd):
    model = data_dependent()
    session = open_session(model)
    for x in (noise(2, 9, 8), -noise(2, 9, 8), -abs(noise(2, 9, 8))):
        np.testing.assert_allclose(run(session, x), without_octavo(model, x), atol=1e-4, strict=True)
    assert steps(session) == ["Octavo"] and "reference kernel" not in capfd.readouterr().err


@pytest.mark.parametrize("make", [reshaped_after_a_custom_operator, data_dependent])
def test_concurrent_calls_of_changing_shapes(make):
    model = make()
    inputs = [noise(1 + i % 3, 1 + i % 23, 8) for i in range(200)]
    alone, shared = open_session(model), open_session(model, tune="1")
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda x: run(shared, x), inputs))
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_allclose(y, run(alone, x), atol=1e-4, strict=True)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_with_custom_operators(seed):
    net = Mixed(seed)
    tensors = [net.conv("x", 4, 4)]
    for _ in range(16):
        a, b = (tensors[-min(len(tensors), net.rng.geometric(0.4))] for _ in range(2))
        kind = net.rng.choice(["Conv", "Conv", "Reverse", "Add", "Relu", "Reshape"])
        if kind == "Conv":
            tensors.append(net.conv(a, 4, 4))
        elif kind == "Reverse":
            tensors.append(net.reverse(a))
        elif kind == "Reshape":
            tensors.append(net.op(kind, a, net.op("Shape", b)))
        else:
            tensors.append(net.op(kind, a, b) if kind == "Add" else net.op(kind, a))
    read = {name for node in net.nodes for name in node.input}
    model = net.save([name for name in tensors if name not in read or net.rng.random() < 0.1], ("batch", 4, "side", 6))
    session = open_session(model, [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL][seed % 2])
    oracle = ort.InferenceSession(model, session_options())
    for feed in ({"x": noise(2, 4, 5, 6)}, {"x": noise(1, 4, 8, 6)}):
        for truth, actual in zip(oracle.run(None, feed), session.run(None, feed), strict=True):
            assert truth.shape == actual.shape and sqnr(truth, actual) > 90
    assert not [step for step in steps(session) if "Conv" in step]


def test_an_empty_batch_may_come_first():
    net = Mixed()
    model = net.save([net.conv("x", 3, 8)])
    session, x = open_session(model, tune="1"), noise(2, 3, 16, 16)
    assert run(session, x[:0]).shape == (0, 8, 16, 16)
    assert sqnr(literal(model, x), run(session, x)) > 100


def test_a_bad_call_fails_alone():
    net = Mixed()
    model = net.save([net.op("MatMul", "x", net.normal(8, 4))], ("batch", "width"))
    session, x = open_session(model, tune="1"), noise(2, 8)
    for _ in range(2):
        with pytest.raises(Exception, match="MatMul node .*2x5"):
            run(session, noise(2, 5))
        assert sqnr(literal(model, x), run(session, x)) > 100


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("devise", "cpu", "option 'devise': there is no such option"),
        ("device", "tpu", "'tpu' is not a device"),
        ("float_type", "fp8", "'fp8' is not a float type"),
        ("threads", "two", "'two' is not a number of threads"),
        ("threads", "-1", "the thread count must be"),
        ("tune", "yes", "neither 0 nor 1"),
        ("opt_shapes", "image:1x3x16x16", "no input 'image'"),
        ("max_shapes", "x:1x4x16x16", "but the model takes"),
    ],
)
def test_a_bad_option_is_refused(int8, name, value, words):
    with pytest.raises(Exception, match=words):
        open_session(int8, **{name: value})


def test_given_shapes_are_tuned_with_the_session_and_others_still_run(int8):
    session = open_session(int8, tune="1", min_shapes="x:1x3x16x16", max_shapes="x:4x3x16x16")
    (path,) = engines()
    assert octavo.Engine(path).shape_range.max == {"x": (4, 3, 16, 16)}
    x = noise(9, 3, 16, 16)
    np.testing.assert_array_equal(run(session, x), octavo.Engine(int8, device="cpu")(x))


def test_processes_that_start_together_tune_once(int8):
    samples("x.npy", 3)
    script = EXAMPLE.read_text()
    script = script.replace("ort.SessionOptions()", "ort.SessionOptions(); options.log_severity_level = 1")
    commands = [[sys.executable, "-c", script, int8, "x.npy", f"{i}.npy"] for i in range(3)]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]
    logs = "".join(process.communicate(timeout=120)[1] for process in processes)
    assert (logs.count("Tuned an engine"), logs.count("Loaded the engine"), len(engines())) == (1, 2, 1)
    assert len({Path(f"{i}.npy").read_bytes() for i in range(3)}) == 1


@pytest.mark.parametrize("damage", ["truncated", "model", "tactics", "another model's"])
def test_a_damaged_cache_changes_no_result(int8, damage, capfd):
    x = noise(2, 3, 16, 16)
    truth = run(open_session(int8, tune="1"), x)
    (path,) = engines()
    data = bytearray(path.read_bytes())
    if damage == "another model's":
        octavo.build(residual_classifier("other.onnx", seed=1), path, device="cpu")
    else:
        # The header gives the offset of the model, and that of the list of tactics.
        model, cache = (int.from_bytes(data[at : at + 8], "little") for at in (48, 72))
        data[model if damage == "model" else cache] ^= 1
        path.write_bytes(data[:5000] if damage == "truncated" else data)
    np.testing.assert_array_equal(run(open_session(int8, tune="1"), x), truth)
    capfd.readouterr()
    np.testing.assert_array_equal(run(open_session(int8, verbose=True, tune="1"), x), truth)
    assert "Loaded the engine" in capfd.readouterr().err


def test_other_weights_get_another_engine():
    for seed in range(2):
        run(open_session(residual_classifier("model.onnx", seed), tune="1"), noise(1, 3, 16, 16))
    assert len(engines()) == 2


@pytest.mark.parametrize("folder", ["", "a file/cache"])
def test_without_a_cache(int8, folder, capfd):
    Path("a file").touch()
    x = noise(2, 3, 16, 16)
    y = run(open_session(int8, tune="1", cache_dir=folder), x)
    np.testing.assert_array_equal(y, octavo.Engine(int8, device="cpu")(x))
    assert not Path("cache").exists() and ("is not cached" in capfd.readouterr().err) == bool(folder)


def test_a_program_that_exports_its_own_protobuf_runs_without_a_cache(int8):
    Path("other.cpp").write_text("""
        namespace google::protobuf {
        struct MessageLite { bool ParseFromArray(const void*, int); };
        bool MessageLite::ParseFromArray(const void*, int) { __builtin_trap(); }
        }""")
    subprocess.run(["c++", "-shared", "-fPIC", "other.cpp", "-o", "other.so"], check=True)
    samples("x.npy", 3)
    command = [sys.executable, EXAMPLE, int8, "x.npy"]
    subprocess.run([*command, "cached.npy"], check=True)
    preloaded = {**os.environ, "LD_PRELOAD": str(Path("other.so").resolve())}
    done = subprocess.run([*command, "y.npy"], env=preloaded, check=True, capture_output=True, text=True)
    assert done.stdout.split()[0] == NAME and "another copy of protobuf" in done.stderr
    np.testing.assert_array_equal(np.load("y.npy"), np.load("cached.npy"))


def test_exports_only_its_two_functions():
    listed = subprocess.run(["nm", "-D", "--defined-only", "-j", LIBRARY], check=True, capture_output=True, text=True)
    assert listed.stdout.split() == ["CreateEpFactories", "ReleaseEpFactory"]

"""`compare` finds planted faults, and its figures are those that NumPy and ONNX Runtime give."""

import re

import numpy as np
import onnxruntime
import pytest
from faults import NETS, QdqFile, quantized, uneven
from models import Net, literal, samples, sqnr

import onnx

DATA = ("--data", "data.npy", "--samples", 8)
ALL = ("--data", "data.npy", "--samples", 64)


def tensors_of(path, x, names):
    """As another runtime gives them, with every one marked as an output."""
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != "y")
    return dict(zip(names, run_literally(model.SerializeToString(), {"x": x}, names), strict=True))


def run_literally(model, inputs, names=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(names, inputs)


@pytest.mark.parametrize(
    ("kind", "layer"),
    [("residual", "block1/mix"), ("upscaler", "map"), ("transformer", "a/up"), ("transformer", "b/value")],
)
@pytest.mark.parametrize(("fault", "cause"), [("shrink_input_scale", "clipping"), ("reverse_weight_scales", "weights")])
def test_a_planted_fault_is_ranked_first(octavo, tmp_path, kind, layer, fault, cause):
    file = quantized(octavo, kind)
    culprit = getattr(file, fault)(layer)
    file.save(tmp_path / "faulty.onnx")
    for baseline in ("float.onnx", "int8.onnx"):
        worst, second, *_ = octavo.json("compare", baseline, "faulty.onnx", *DATA)["layers"]
        assert culprit in worst["nodes"]
        assert worst["cause"] == cause and not worst["kernel_disagrees"]
        # The layers after it inherit its error, and are not blamed for it.
        assert second["isolated_sqnr_db"] > worst["isolated_sqnr_db"] + 5


def test_a_large_residual_stream_hides_no_fault(octavo, tmp_path):
    net = Net()
    stream = net.op("Mul", "x", 1000.0)
    branch = net.op("MatMul", net.op("Tanh", stream), net.rng.standard_normal((16, 16)) * uneven(net, 16), name="add")
    net.save(tmp_path / "float.onnx", net.op("Add", stream, branch))
    samples(tmp_path / "data.npy", 32)
    octavo("quantize", "float.onnx", "--data", "data.npy", "--method", "max", "-o", "int8.onnx")
    file = QdqFile(tmp_path / "int8.onnx")
    file.reverse_weight_scales("add")
    file.save(tmp_path / "faulty.onnx")
    worst = octavo.json("compare", "float.onnx", "faulty.onnx", *DATA)["layers"][0]
    assert worst["name"] == "add" and worst["isolated_sqnr_db"] < 10 and worst["sqnr_db"] > 40


@pytest.mark.parametrize("kind", NETS)
@pytest.mark.parametrize("target", ["tensorrt", "native"])
def test_smoothing_and_centring_are_undone(octavo, kind, target):
    file = quantized(octavo, kind, "--target", target)
    record = octavo.json("compare", "int8.onnx", "float.onnx", *DATA)
    assert record["subject"]["file"] == "int8.onnx"
    errors = [layer["isolated_sqnr_db"] for layer in record["layers"]]
    assert errors == sorted(errors) and errors[0] > 25
    assert {node for layer in record["layers"] for node in layer["nodes"]} <= {node.name for node in file.graph.node}
    products = {layer["name"] for layer in octavo.json("inspect", "int8.onnx")["layers"] if layer["macs"]}
    assert products <= {layer["name"] for layer in record["layers"]}


def test_output_figures_and_the_tolerances_that_pass(octavo, tmp_path):
    quantized(octavo, "residual")
    both = ("compare", "float.onnx", "int8.onnx", *ALL, "--batch", 5)
    record = octavo.json(*both, "--save-outputs", "saved.npz")
    saved, output = np.load(tmp_path / "saved.npz"), record["outputs"]["y"]
    octavo("run", "int8.onnx", "--input", "data.npy", "-o", "out")
    assert saved["y"].tobytes() == np.load(tmp_path / "out" / "y.npy").tobytes()

    truth = saved["baseline/y"].astype(np.float64)
    np.testing.assert_allclose(truth, literal(tmp_path / "float.onnx", np.load(tmp_path / "data.npy")), atol=1e-4)
    gaps = np.abs(saved["y"] - truth)
    assert output["sqnr_db"] == pytest.approx(sqnr(truth, saved["y"]))
    assert output["cosine"] == pytest.approx(
        np.sum(truth * saved["y"]) / np.linalg.norm(truth) / np.linalg.norm(saved["y"])
    )
    assert output["max_abs"]["position"] == list(np.unravel_index(gaps.argmax(), gaps.shape))
    assert output["worst_channels"][0]["channel"] == np.sum(gaps**2, 0).argmax()
    assert (output["needed_atol"], output["needed_rtol"]) == (gaps.max(), (gaps / np.abs(truth)).max())
    assert sum(output["error"]["histogram"]["counts"]) == gaps.size
    for layer in record["layers"]:
        pair = saved["baseline/" + layer["tensor"]], saved["subject/" + layer["tensor"]]
        assert layer["sqnr_db"] == pytest.approx(sqnr(*pair), abs=1e-3)

    for flag, value in re.findall(r"(--[ar]tol) ([\d.e+-]*\d)", octavo(*both).stdout):
        octavo(*both, flag, value)
        assert "FAILED" in octavo(*both, flag, 0.98 * float(value), status=1).stdout


def test_the_share_clipped_is_that_of_the_float_values(octavo, tmp_path):
    file = quantized(octavo, "residual")
    name = file.shrink_input_scale("stem")
    file.save(tmp_path / "faulty.onnx")
    layer = octavo.json("compare", "float.onnx", "faulty.onnx", *ALL)["layers"][0]
    x, (low, high) = np.load(tmp_path / "data.npy"), layer["range"]
    half_step = high / 127 / 2
    assert name in layer["nodes"]
    assert layer["clipped_share"] == pytest.approx(np.mean((x < low - half_step) | (x > high + half_step)), abs=1e-4)


@pytest.mark.parametrize("kind", NETS)
def test_two_devices_agree_layer_by_layer(octavo, kind):
    quantized(octavo, kind)
    for model in ("int8.onnx", "float.onnx"):
        record = octavo.json("compare", model, *DATA, "--device", "cpu,reference")
        assert record["subject"]["device"].startswith("cpu")
        assert (record["checked_samples"], record["kernels_disagreeing"]) == (8, 0)
        assert len(record["layers"]) == len(octavo.json("inspect", model)["layers"])
    if kind != "transformer":
        octavo("compare", "int8.onnx", *DATA, "--device", "cpu,reference", "--atol", 0)


def test_another_runtime_is_checked_through_its_tensors(octavo, tmp_path):
    file = quantized(octavo, "upscaler")
    names = [node.output[0] for node in file.graph.node if node.op_type in ("PRelu", "QuantizeLinear")] + ["y"]
    file.reverse_weight_scales("map")
    file.save(tmp_path / "faulty.onnx")
    x = np.load(tmp_path / "data.npy")
    for model in ("int8", "faulty"):
        np.savez(tmp_path / f"{model}.npz", **tensors_of(tmp_path / f"{model}.onnx", x, names), stray=x)
    check = ("--data", "data.npy", "--batch", 5)
    assert octavo.json("compare", "int8.onnx", "int8.npz", *check)["layers"][0]["isolated_sqnr_db"] > 55
    worst, second, *_ = octavo.json("compare", "int8.onnx", "faulty.npz", *check, "--atol", 0.01, status=1)["layers"]
    assert "map" in worst["nodes"] and second["isolated_sqnr_db"] > 55
    assert "samples of --data" in octavo("compare", "int8.onnx", "int8.npz", *DATA, status=2).stderr


@pytest.mark.parametrize(("kind", "layer"), [("residual", "block1/mix"), ("transformer", "b/value")])
def test_the_extracted_layer_runs_alone(octavo, tmp_path, kind, layer):
    file = quantized(octavo, kind)
    file.reverse_weight_scales(layer)
    file.save(tmp_path / "faulty.onnx")
    octavo("compare", "float.onnx", "faulty.onnx", *DATA, "--extract", "bug")
    model = onnx.load(tmp_path / "bug" / "layer.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert layer in re.split("[ ,]", model.doc_string) and len(model.graph.node) < len(file.graph.node) / 3
    check_extract(octavo, tmp_path / "bug")
    octavo("compare", "bug/layer.onnx", "--data", "bug/inputs.npz", "--device", "cpu,reference")


def check_extract(octavo, folder):
    """It is valid ONNX, and both ONNX Runtime and Octavo make its outputs of its inputs."""
    model, outputs = onnx.load(folder / "layer.onnx"), np.load(folder / "outputs.npz")
    onnx.checker.check_model(model, full_check=True)
    results = run_literally(model.SerializeToString(), dict(np.load(folder / "inputs.npz")))
    for port, result in zip(model.graph.output, results, strict=True):
        step = 1 if result.dtype.kind in "iu" else 1e-4
        np.testing.assert_allclose(np.float32(result), outputs[port.name], atol=step)
    octavo("compare", folder / "layer.onnx", folder / "outputs.npz", "--data", folder / "inputs.npz", "--atol", 1e-4)
    return [node.op_type for node in model.graph.node]


def centred_segmenter(octavo):
    """Its convolutions are padded and centred, and one reads a Concat."""
    net = Net()
    skip = net.op("Relu", net.conv("x", 3, 12, bias=2.0, name="first"))
    deep = net.op("Relu", net.conv(skip, 12, 12, bias=2.0, name="second"))
    net.save(octavo.folder / "float.onnx", net.conv(net.op("Concat", skip, deep, axis=1, name="join"), 24, 5))
    np.save(octavo.folder / "data.npy", np.random.default_rng(0).random((64, 3, 16, 16), dtype=np.float32))
    octavo("quantize", "float.onnx", "--data", "data.npy", "-o", "int8.onnx")
    file = QdqFile(octavo.folder / "int8.onnx")
    assert "Pad" in [node.op_type for node in file.graph.node]
    return file


def test_a_centred_convolution_is_extracted_and_its_copy_is_blameless(octavo, tmp_path):
    file = centred_segmenter(octavo)
    file.reverse_weight_scales("second")
    file.save(tmp_path / "faulty.onnx")
    layers = octavo.json("compare", "float.onnx", "faulty.onnx", *DATA, "--extract", "bug")["layers"]
    assert layers[0]["name"] == "second"
    assert check_extract(octavo, tmp_path / "bug").count("Conv") == 1
    (copy,) = [layer for layer in layers if layer["name"] == "join"]
    assert copy["isolated_sqnr_db"] > 120 and copy["sqnr_db"] < 40


def test_padded_tensors_of_another_runtime_are_compared(octavo, tmp_path):
    file = centred_segmenter(octavo)
    names = [node.output[0] for node in file.graph.node if node.op_type == "QuantizeLinear"] + ["y"]
    np.savez(tmp_path / "other.npz", **tensors_of(tmp_path / "int8.onnx", np.load(tmp_path / "data.npy"), names))
    check = ("compare", "int8.onnx", "other.npz", "--data", "data.npy")
    assert "passed over" not in octavo(*check).stderr
    layers = octavo.json(*check)["layers"]
    assert {layer["tensor"] for layer in layers} == set(names) and layers[0]["isolated_sqnr_db"] > 55
    assert "their count is 3" in octavo(*check, "--samples", 3, status=2).stderr


def test_an_extract_whose_inputs_disagree_on_their_first_axis_replays(octavo, tmp_path):
    for name, gain in (("a", 1.0), ("b", 2.0)):
        net = Net()
        rows = net.op("Softmax", net.op("Reshape", "x", [48, 16]))
        net.save(
            tmp_path / f"{name}.onnx", net.op("Gemm", rows, net.op("Erf", net.op("Reshape", "x", [16, 48])), alpha=gain)
        )
    samples(tmp_path / "data.npy", 8)
    octavo("compare", "a.onnx", "b.onnx", *DATA, "--extract", "bug")
    assert "Softmax" not in check_extract(octavo, tmp_path / "bug")


def test_an_output_of_nans_has_no_flattering_figures(octavo, tmp_path):
    quantized(octavo, "residual")
    np.savez(tmp_path / "nan.npz", y=np.full((64, 10), np.nan, np.float32))
    text = octavo("compare", "int8.onnx", "nan.npz", "--data", "data.npy").stdout
    assert "cosine 0.000000" in text and re.search(r"subject +no finite values", text)


def test_unrelated_models_get_a_warning(octavo, tmp_path):
    for name in "ab":
        net, x = Net(), "x"
        for layer in range(8):
            x = net.conv(x, 3, 3, name=f"{name}{layer}")
        net.save(tmp_path / f"{name}.onnx", x)
    samples(tmp_path / "data.npy", 8)
    assert "cannot be traced" in octavo("compare", "a.onnx", "b.onnx", *DATA).stderr
    assert "cannot be traced" not in octavo("compare", "a.onnx", "a.onnx", *DATA).stderr


@pytest.mark.parametrize("ending", ["bool", "integer", "empty", "data-dependent", "nan"])
def test_unusual_outputs(octavo, tmp_path, ending):
    for name, bias in (("a", 0.0), ("b", 0.3)):
        net = Net()
        x = net.conv("x", 3, 4, bias=[bias, 0, 0, 0])
        endings = {
            "bool": ("Greater", x, 0.0),
            "integer": ("ArgMax", x),
            "empty": ("Slice", x, [0], [0], [2]),
            "data-dependent": ("NonZero", net.op("Relu", x)),
            "nan": ("Sqrt", x),
        }
        net.save(tmp_path / f"{name}.onnx", net.op(*endings[ending], **({"axis": 1} if ending == "integer" else {})))
    x = samples(tmp_path / "data.npy", 8)
    octavo("compare", "a.onnx", "a.onnx", *DATA, "--atol", 0, "--save-outputs", "saved.npz", "--report", "same.html")
    record = octavo.json("compare", "a.onnx", "b.onnx", *DATA, "--atol", 0, status=0 if ending == "empty" else 1)
    output = record["outputs"]["y"]
    a, b = literal(tmp_path / "a.onnx", x), literal(tmp_path / "b.onnx", x)
    if ending == "data-dependent":
        assert output["mismatched_samples"] == 8
    elif ending == "nan":
        assert output["not_finite"] == np.sum(np.isnan(a) != np.isnan(b)) and "needed_atol" not in output
    else:
        assert (output["elements"], output["differing"]) == (a.size, np.sum(a != b))


def test_bad_usage(octavo, tmp_path):
    quantized(octavo, "residual")
    np.savez(tmp_path / "other.npz", unknown=np.zeros(3))
    for arguments, words in [
        ((), "two devices"),
        (("--device", "cpu,cpu,cpu"), "two sides"),
        (("int8.onnx", "--atol", -1), "--atol"),
        (("other.npz",), "none of its keys"),
        (("int8.onnx", "--save-outputs", "data.npy"), "data.npy"),
        (("int8.onnx", "--report", "int8.onnx"), "int8.onnx"),
    ]:
        assert words in octavo("compare", "float.onnx", *arguments, *DATA, status=2).stderr

"""`inspect --for` plans and prices with no such device, and `build` and `quantize` name what stays slow."""

import re
import shutil

import numpy as np
import pytest
from conftest import PROGRAM, Octavo
from faults import NETS, quantized
from models import Net, literal, samples, sqnr

import octavo as package
import onnx

GPUS = ["t4", "rtx2080ti", "a100", "a10", "a6000", "orin", "l4", "rtx4090", "h100", "b200", "rtx5090"]
needs_cuda = pytest.mark.skipif(not (PROGRAM.parent / "liboctavo_cuda.so").exists(), reason="no CUDA back end")


@needs_cuda
@pytest.mark.parametrize("kind", NETS)
def test_small_networks_stay_on_every_device(octavo, kind):
    quantized(octavo, kind)
    for name in ["cpu", *GPUS]:
        for model in ("int8.onnx", "float.onnx"):
            record = octavo.json("inspect", model, "--for", name)
            assert record["device"].startswith("cpu" if name == "cpu" else "cuda")
            assert record["host_steps"] == 0, (name, model)
            times = [layer["estimated_ms"] for layer in record["layers"]]
            assert min(times) > 0 and record["estimated_ms"] == pytest.approx(sum(times))


def stream_types(octavo, *options, model="int8.onnx"):
    layers = octavo.json("inspect", model, "--for", "h100", *options)["layers"]
    return {value["type"] for layer in layers for value in layer["outputs"] if value["name"] == "stream_out"}


def quantize_stream(octavo, tmp_path, gain, *options):
    """A float tensor of about that size, which a norm and a residual Add read."""
    net = Net()
    stream = net.op("MatMul", "x", gain * net.rng.standard_normal((32, 32)) / 6, name="stream")
    branch = net.op("MatMul", net.op("LayerNormalization", stream, np.ones(32)), net.rng.standard_normal((32, 32)))
    net.save(tmp_path / "float.onnx", net.op("Add", stream, branch), ("n", 8, 32))
    samples(tmp_path / "x.npy", shape=(8, 32))
    octavo("quantize", "float.onnx", "--data", "x.npy", "--method", "max", "-o", "int8.onnx", *options)


@needs_cuda
@pytest.mark.parametrize(("gain", "stored"), [(1, "float16"), (1e4, "float32"), (1e-5, "float32")])
def test_a_gpu_stores_as_fp16_what_was_seen_to_fit(octavo, tmp_path, gain, stored):
    quantize_stream(octavo, tmp_path, gain, "--force")
    model = onnx.load(tmp_path / "int8.onnx")
    assert model.opset_import[0].version == 17
    assert onnx.TensorProto.FLOAT16 not in {constant.data_type for constant in model.graph.initializer}
    assert stream_types(octavo) == {stored}
    octavo("build", "int8.onnx", "-o", "int8.octavo", "--device", "cpu")
    assert stream_types(octavo, model="int8.octavo") == {stored}


@needs_cuda
def test_fp32_turns_the_record_off_on_either_side(octavo, tmp_path):
    quantize_stream(octavo, tmp_path, 1, "--float-type", "fp32")
    assert stream_types(octavo) == {"float32"}
    quantize_stream(octavo, tmp_path, 1)
    assert stream_types(octavo, "--float-type", "fp32") == {"float32"}

    model = onnx.load(tmp_path / "int8.onnx")
    onnx.helper.set_model_props(model, {"octavo.v1.fits_fp16": "[1"})
    onnx.save(model, tmp_path / "int8.onnx")
    assert "fits_fp16' is damaged" in octavo("inspect", "int8.onnx", "--for", "h100", status=2).stderr
    assert stream_types(octavo, "--float-type", "fp32") == {"float32"}


@pytest.mark.parametrize("options", [("--method", "max"), ("--method", "max", "--target", "native"), ()])
def test_a_dense_block_needs_no_copies(octavo, tmp_path, options):
    net = Net()
    parts = [net.conv("x", 3, 16)]
    for gain in (3, 0.5, 2, 1):
        joined = net.op("Concat", *parts, axis=1) if parts[1:] else parts[0]
        parts.append(net.op("LeakyRelu", net.conv(joined, 16 * len(parts), 16, gain=gain)))
    net.save(tmp_path / "float.onnx", parts[-1])
    x = samples(tmp_path / "x.npy")[:8]
    octavo("quantize", "float.onnx", "--data", "x.npy", "-o", "int8.onnx", *options)
    assert sqnr(literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x)) > 28
    layers = octavo.json("inspect", "int8.onnx", "--for", "cpu")["layers"][1:-1]
    assert [(layer["kind"][:4], len(layer["outputs"])) for layer in layers] == [("Conv", 1)] * 5
    assert octavo.json("compare", "float.onnx", "int8.onnx", "--data", "x.npy")["layers"]


@needs_cuda
def test_estimates_follow_the_device_the_batch_and_the_type(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.conv(net.op("Relu", net.conv("x", 128, 256)), 256, 128), ("n", 128, 16, 16))
    octavo("quantize", "float.onnx", "--data", "random", "--samples", 2, "--method", "max", "-o", "int8.onnx")

    def estimate(name, batch=256, model="int8.onnx", *more):
        return octavo.json("inspect", model, "--for", name, "--shapes", f"x:{batch}x128x16x16", *more)["estimated_ms"]

    for names in (["h100", "a100", "a10", "t4", "orin"], ["rtx5090", "rtx4090", "l4"]):
        times = [estimate(name) for name in names]
        assert times == sorted(set(times)), names
    for name in ("cpu", "t4", "h100"):
        assert estimate(name, 1) < estimate(name, 256) < 256 * estimate(name, 1)
    assert (
        estimate("t4") < estimate("t4", 256, "float.onnx", "--float-type", "fp16") < estimate("t4", 256, "float.onnx")
    )
    assert estimate("cpu") == estimate("cpu")


@needs_cuda
def test_a_float_convolution_of_unaligned_channels_is_priced_above_a_wider_one(octavo, tmp_path):
    def estimate(channels):
        net = Net()
        net.save(tmp_path / "float.onnx", net.conv("x", channels, 256, 7), (32, channels, 32, 32))
        return octavo.json("inspect", "float.onnx", "--for", "h100", "--float-type", "fp16")["estimated_ms"]

    assert estimate(8) < estimate(16) < estimate(7)


@needs_cuda
def test_an_engine_and_python_plan_as_the_file_does(octavo, tmp_path):
    quantized(octavo, "residual")
    assert "warning" not in octavo("build", "int8.onnx", "-o", "int8.octavo").stderr
    expected = octavo.json("inspect", "int8.onnx", "--for", "l4")["estimated_ms"]
    shown = octavo("inspect", "int8.octavo", "--for", "L4")
    assert f"Host steps: 0. Estimated time: roughly {expected:.3f} ms." in shown.stdout and not shown.stderr
    result = package.inspect(tmp_path / "int8.onnx", for_="l4")
    assert (result.host_steps, result.estimated_ms) == (0, expected)


def test_what_cannot_be_planned_for_is_refused(octavo, tmp_path):
    NETS["residual"](tmp_path / "float.onnx")
    refusal = octavo("inspect", "float.onnx", "--for", "t5", status=2).stderr
    assert refusal.strip().endswith("use cpu, " + ", ".join(GPUS))
    assert "--for: the name is empty" in octavo("inspect", "float.onnx", "--for", "", status=2).stderr
    assert set(GPUS) <= set(re.findall(r"\w+", octavo("inspect", "--help").stdout))
    assert "needs a model" in octavo("inspect", "--trt-layers", "layers.json", "--for", "t4", status=2).stderr
    alone = Octavo(shutil.copy(PROGRAM, tmp_path), tmp_path)
    refusal = alone("inspect", "float.onnx", "--for", "t4", status=2, env={"LD_LIBRARY_PATH": ""}).stderr
    assert "planning for t4: this build has no CUDA back end" in refusal


def test_nodes_after_a_data_dependent_shape_are_counted_and_named(octavo, tmp_path):
    net = Net()
    found = net.op("CumSum", net.op("NonZero", net.op("Relu", net.conv("x", 3, 8))), 1, name="sum")
    net.save(tmp_path / "float.onnx", net.op("Neg", found, name="negate"))
    samples(tmp_path / "data.npy", 8)
    named = "because a shape depends on the data: CumSum 'sum', Neg 'negate'"
    quantize = ["quantize", "float.onnx", "--data", "data.npy", "--method", "max", "--force", "-o", "int8.onnx"]
    assert any(named in warning for warning in octavo.json(*quantize)["warnings"])
    assert named in octavo("build", "int8.onnx", "-o", "int8.octavo").stderr
    assert named not in octavo("build", "int8.onnx", "-o", "int8.octavo", "--device", "reference").stderr

    record = octavo.json("inspect", "int8.onnx")
    on_host = [layer for layer in record["layers"] if layer["host_steps"]]
    assert record["host_steps"] == 2 and [layer["name"] for layer in on_host] == ["sum", "negate"]
    assert not any("estimated_ms" in layer for layer in on_host)
    record = octavo.json("inspect", "int8.onnx", "--device", "reference")
    assert record["host_steps"] == len(record["layers"])

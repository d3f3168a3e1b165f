"""Raising a model's opset keeps its meaning, and what lies beyond --outputs does not matter."""

import re

import numpy as np
import pytest
from conftest import ROOT
from models import Net, literal, samples, sqnr

import onnx

# The operators that src/passes/portable/raise_opset.cpp respells, by the opset that changed them.
RESPELT = {16: "RoiAlign", 18: "Split|Reduce.*", 20: "DFT|GridSample"}
# New attributes whose default is what the operator did before.
HARMLESS = {"training_mode", "allowzero", "start", "end", "reduction", "saturate", "dilations", "axes", "antialias"}
HARMLESS |= {"keep_aspect_ratio_policy", "layout"}


def test_no_other_operator_changes_its_attributes_from_opset_14_to_20():
    listed = set(re.findall(r"\w+", (ROOT / "docs/operators.md").read_text()))
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.name in listed and not s.domain]
    changed = set()
    for new in schemas:
        earlier = [s for s in schemas if s.name == new.name and s.since_version < new.since_version]
        if not earlier or not 14 <= new.since_version <= 20:
            continue
        old = max(earlier, key=lambda schema: schema.since_version)
        before, after = ({name: a.default_value for name, a in s.attributes.items()} for s in (old, new))
        if before != {name: value for name, value in after.items() if name in before or name not in HARMLESS}:
            changed.add((new.since_version, new.name))
    assert (16, "RoiAlign") in changed
    assert [(opset, name) for opset, name in changed if not re.fullmatch(RESPELT.get(opset, ""), name)] == []


def roi_align(net, x):
    boxes = np.float32([[1, 1, 9, 9], [4, 3, 14, 12]])
    return net.op("RoiAlign", x, boxes, np.zeros(2, np.int64), output_height=4, output_width=4, sampling_ratio=2)


def split(net, x):
    net.nodes.append(onnx.helper.make_node("Split", [x], ["first", "second"], axis=1))
    return net.op("Sub", "first", "second")


LAYERS = {"RoiAlign": roi_align, "Split": split, "ReduceMax": lambda net, x: net.op("ReduceMax", x, axes=[2])}


@pytest.mark.parametrize("opset", [11, 13, 16])
@pytest.mark.parametrize("layer", LAYERS)
def test_fp16_keeps_the_meaning(octavo, tmp_path, layer, opset):
    net = Net()
    model = net.save(tmp_path / "m.onnx", LAYERS[layer](net, net.conv("x", 3, 8)), (1, 3, 16, 16), opset)
    x = samples(tmp_path / "x.npy", 32)[:1]
    octavo("quantize", model, "--data", "x.npy", "--method", "max", "--float-type", "fp16", "-o", "q.onnx")
    onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
    assert sqnr(literal(model, x), literal(tmp_path / "q.onnx", x)) > 30


@pytest.mark.parametrize("source", ["constant", "reshaped constant", "input"])
def test_training_mode_may_standardize_weights_but_not_data(octavo, tmp_path, source):
    net = Net()
    weights = 3 * net.rng.standard_normal((1, 8, 27)) + 1
    if source != "constant":
        weights = net.op("Reshape", "x" if source == "input" else weights.ravel(), [1, 8, -1])
    norm = net.op("BatchNormalization", weights, *net.rng.uniform(0.5, 2, (4, 8)), training_mode=1, momentum=0.7)
    net.nodes[-1].output.extend(["mean", "variance"])
    bias = net.op("Sub", "mean", "variance")
    model = net.save(tmp_path / "m.onnx", net.op("Conv", "x", net.op("Reshape", norm, [8, 3, 3, 3]), bias))
    x = samples(tmp_path / "x.npy", 32)[:1]
    line = ("quantize", model, "--data", "x.npy", "--method", "max", "-o", "q.onnx")
    if source == "input":
        assert "export the model for inference" in octavo(*line, status=2).stderr
    else:
        assert octavo.json(*line)["int8_mac_share"] == 1
        assert sqnr(literal(model, x), literal(tmp_path / "q.onnx", x)) > 30


@pytest.mark.parametrize("beyond", ["unknown operator", "known operator that makes no sense"])
def test_outputs_cuts_off_what_cannot_be_imported(octavo, tmp_path, beyond):
    net = Net()
    part = net.save(tmp_path / "part.onnx", net.conv(net.op("Relu", net.conv("x", 3, 8)), 8, 4, name="head"))
    model = onnx.load(part)
    if beyond == "unknown operator":
        model.graph.node[-1].op_type, model.graph.node[-1].domain = "EfficientNMS_TRT", "TRT"
    else:
        model.graph.node[-1].op_type = "Transpose"
        model.graph.node[-1].attribute.append(onnx.helper.make_attribute("perm", [1, 0]))
    onnx.save(model, tmp_path / "m.onnx")
    x = samples(tmp_path / "x.npy", 32)
    octavo("quantize", "m.onnx", "--data", "x.npy", "-o", "q.onnx", status=2)
    octavo("quantize", "m.onnx", "--data", "x.npy", "-o", "q.onnx", "--outputs", "head_out", "--method", "max")
    assert sqnr(literal(part, x), literal(tmp_path / "q.onnx", x)) > 30
    assert octavo.json("eval", "q.onnx", "--reference", "m.onnx", "--data", "x.npy")["sqnr_db"] > 30
    assert octavo.json("compare", "m.onnx", "q.onnx", "--data", "x.npy")["sqnr_db"] > 30
    octavo("finetune", "m.onnx", "q.onnx", "--data", "x.npy", "-o", "t.onnx", "--epochs", 1)

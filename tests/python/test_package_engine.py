"""Calling an Engine from Python."""

import gc
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
from models import literal, residual_classifier, samples

import octavo

TWO_WAYS = """<ir_version: 8, opset_import: ["" : 17]>
g (float[n, 3] z, int64[n, 3] a) => (float[n, 3] negated, int64[2, m] found) {
  negated = Neg(z)
  found = NonZero(a)
}"""


@pytest.fixture
def x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    residual_classifier("float.onnx")
    return samples("x.npy", 32)


def test_a_built_engine_lists_its_ports_and_keeps_to_its_range(x):
    int8 = octavo.quantize("float.onnx", x, "int8.onnx", method="max")
    engine = octavo.build(int8, "e.octavo", min_shapes=(1, 3, 16, 16), max_shapes="x:4x3x16x16", device="reference")
    assert engine.inputs == (octavo.Port("x", np.dtype("float32"), ("batch", 3, 16, 16)),)
    assert engine.shape_range.max == {"x": (4, 3, 16, 16)} and engine.build_result.int8_mac_share == 1
    assert "x: float32[batch, 3, 16, 16], from 1x3x16x16 to 4x3x16x16" in repr(engine)
    assert octavo.evaluate(engine, x, reference="float.onnx").device.startswith("reference")
    with pytest.raises(octavo.InputError, match="outside the engine's range"):
        engine(x)


def test_shapes_are_prepared_in_order_or_by_name_and_bad_ones_are_refused(x):
    engine = octavo.build("float.onnx", "e.octavo", min_shapes=(1, 3, 16, 16), max_shapes=(4, 3, 16, 16))
    engine.prepare((2, 3, 16, 16))
    engine.prepare(x=x[:3].shape)
    np.testing.assert_allclose(engine(x[:3])[:2], engine(x[:2]), rtol=1e-4, atol=1e-5)
    with pytest.raises(octavo.InputError, match="outside the engine's range"):
        engine.prepare({"x": (5, 3, 16, 16)})
    for shape in (4, "2x3x16x16", (2.0, 3, 16, 16), (-1, 3, 16, 16), (2**70, 3, 16, 16)):
        with pytest.raises(octavo.InputError, match="is not a shape for input 'x'"):
            engine.prepare(shape)
    with pytest.raises(octavo.InputError, match=r"^input 'x' needs a shape here.*\(2, 3, 16, 16\)$"):
        engine.prepare(x[:2])
    with pytest.raises(octavo.InputError, match="is not a shape") as refusal:
        engine.prepare([0.5] * 1000)
    assert len(str(refusal.value)) < 200


def test_the_working_memory_is_reported_and_can_be_limited(x):
    built = octavo.build("float.onnx", "e.octavo", min_shapes=(1, 3, 16, 16), max_shapes=(32, 3, 16, 16))
    assert built.context_bytes == built.build_result.context_bytes > 0
    assert octavo.Engine("float.onnx").context_bytes == 0
    np.testing.assert_array_equal(octavo.Engine("e.octavo", max_context_bytes=built.context_bytes)(x), built(x))
    most = built.context_bytes * 3 // 4
    limited = octavo.Engine("e.octavo", max_context_bytes=most)
    with pytest.raises(octavo.InputError, match=f"may take {most}"):
        limited(x)
    np.testing.assert_array_equal(limited(x[:1]), built(x[:1]))
    for bad in (-1, 1.5, "1G"):
        with pytest.raises(octavo.InputError, match="max_context_bytes must be"):
            octavo.Engine("e.octavo", max_context_bytes=bad)


@pytest.mark.parametrize("join", ["Add(x, mask)", "GatherElements(mask, rows)"])
def test_a_failing_call_names_the_inputs_that_disagree(tmp_path, join):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    g (float[b, 1] x, float[b, 1] mask) => (float[b, 1] y) {{ rows = Cast<to = 7>(x) y = {join} }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    engine = octavo.Engine(tmp_path / "m.onnx")
    zeros, twos = np.zeros((3, 1), "f"), np.full((3, 1), 2, "f")
    assert engine(zeros, twos[:1]).tolist() == twos.tolist()
    note = "dimension 'b' is 3 on axis 0 of input 'x', but 2 on axis 0 of input 'mask'"
    with pytest.raises(octavo.InputError, match=note) as refusal:
        engine(twos, zeros[:2])
    assert str(refusal.value).count("dimension 'b'") == 1


def test_inputs_that_agree_are_not_blamed(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[b] x, int64[b] at) => (float[b] y) { y = Gather(x, at) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    with pytest.raises(octavo.InputError, match="outside an axis of length 2$"):
        octavo.Engine(tmp_path / "m.onnx")(np.zeros(2, "f"), np.array([0, 5]))


def test_floats_of_any_width_and_order_are_taken(x):
    engine = octavo.Engine("float.onnx")
    expected = engine(x)
    np.testing.assert_allclose(expected, literal("float.onnx", x), atol=1e-4)
    frozen = x.copy()
    frozen.flags.writeable = False
    for given in (x.astype(">f8"), np.asfortranarray(x), frozen, x.tolist()):
        np.testing.assert_array_equal(engine(given), expected)
    with pytest.raises(octavo.InputError, match="is uint8, but the model takes float32"):
        engine(np.zeros(x.shape, np.uint8))


def test_several_inputs_and_outputs():
    engine = octavo.Engine(onnx.parser.parse_model(TWO_WAYS))
    z, a = np.ones((2, 3), np.float32), np.eye(2, 3, dtype=np.int64)
    for negated, found in (engine(z, a), engine(z, a=a), engine({"a": a, "z": z})):
        np.testing.assert_array_equal(negated, -z)
        np.testing.assert_array_equal(found, np.nonzero(a))
    assert engine(z, 0 * a)[1].shape == (2, 0)
    with pytest.raises(octavo.InputError, match=r"inputs are \['z', 'a'\]"):
        engine(z)

    path = os.fspath(engine)
    del engine
    gc.collect()
    assert not os.path.exists(path) and negated.sum() == -6


def test_tensors_of_data_dependent_shapes_are_enqueued_at_each_capacity():
    torch = pytest.importorskip("torch")
    engine = octavo.Engine(onnx.parser.parse_model(TWO_WAYS))
    assert engine._native.output_capacities({"z": [2, 3], "a": [2, 3]}).keys() == {"negated", "found", "found.shape"}
    torch.manual_seed(0)
    for rows, values in ((4, 2), (9, 2), (700, 3), (5, 1), (1, 9), (6, 2)):
        z, a = torch.ones(rows, 3), torch.randint(values, (rows, 3))
        negated, found = engine(z, a)
        assert torch.equal(negated, -z) and torch.equal(found, a.nonzero().T)


def test_an_engine_does_not_stand_for_a_file_that_was_replaced(x, monkeypatch):
    int8 = octavo.quantize("float.onnx", x, "int8.onnx", method="max")
    first, second = octavo.build("float.onnx", "e.octavo"), octavo.build(int8, "e.octavo")
    np.testing.assert_allclose(first(x[:1]), literal("float.onnx", x[:1]), atol=1e-4)
    with pytest.raises(octavo.InputError, match="has been replaced"):
        octavo.inspect(first)
    monkeypatch.chdir("/")
    assert octavo.inspect(second).int8_mac_share == octavo.inspect(int8).int8_mac_share == 1


def test_a_forked_child_can_call_an_engine(x):
    octavo.set_threads(2)
    try:
        engine = octavo.Engine(octavo.quantize("float.onnx", x, "int8.onnx", method="max"), device="cpu")
        expected = engine(x)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: np.testing.assert_array_equal(engine(x), expected), daemon=True
        )
        child.start()
        child.join(120)
        assert child.exitcode == 0
        np.testing.assert_array_equal(engine(x), expected)
    finally:
        octavo.set_threads(0)


def test_a_list_of_images_and_labels_is_one_batch(x):
    classes = literal("float.onnx", x).argmax(1)
    assert octavo.evaluate("float.onnx", [x, classes]).top1 == 100
    with pytest.raises(octavo.InputError, match="one integer a sample"):
        octavo.evaluate("float.onnx", [x, classes + 0.5])
    with pytest.raises(octavo.InputError, match="must return one number, not dict"):
        octavo.evaluate("float.onnx", [x, classes], metric=lambda outputs, labels: {})


def test_threads_share_an_engine(x):
    engine = octavo.Engine("float.onnx")
    parts = [x[i : i + 1 + i % 3] for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for part, result in zip(parts, list(pool.map(engine, parts)), strict=True):
            np.testing.assert_array_equal(result, engine(part))

"""The verdict on layers that lie behind a selection, which rounding can change."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from models import sqnr

import onnx
from onnx import numpy_helper

WIDTH, TOKENS = 64, 24

SELECTIONS = {
    "threshold": "keep = Greater(score, bar) rows = Compress<axis = 0>(tokens, keep)",
    # The values of the TopK must stay with its rows.
    "ranks": """top, order = TopK<axis = 0>(score, twelve) ranked = Gather(tokens, order)
        column = Unsqueeze(top, one) weighted = Add(ranked, column)
        keep = Greater(top, bar) rows = Compress<axis = 0>(weighted, keep)""",
}


def two_stages(folder, selection="threshold", outlier=1000, bar=0.0, end="y = Identity(z)", result="float[n, 64] y"):
    """A product scores tokens, and two more work on those that pass. The last reads one outlying channel."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        main (float[1, {TOKENS}, {WIDTH}] x) => ({result})
        <float bar = {{{bar}}}, float huge = {{1e9}}, int64[1] zero = {{0}}, int64[1] one = {{1}},
         int64[1] twelve = {{12}}> {{
            tokens = Squeeze(x, zero)
            [scorer] h = MatMul(tokens, w0)
            score = ReduceMean<axes = [1], keepdims = 0>(h)
            {SELECTIONS[selection]}
            [widen] u = MatMul(rows, w1)
            r = Relu(u)
            [head] z = MatMul(r, w2)
            {end}
        }}""")
    rng = np.random.default_rng(0)
    weights = rng.normal(0, WIDTH**-0.5, (3, WIDTH, WIDTH)).astype("f")
    weights[1, :, 7] *= outlier
    weights[2, 7] /= outlier
    model.graph.initializer.extend(numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights))
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "x.npy", rng.standard_normal((128, TOKENS, WIDTH), dtype="f"))
    np.save(folder / "val.npy", rng.standard_normal((96, TOKENS, WIDTH), dtype="f"))


def quantize(octavo, *options, status=0):
    return octavo.json("quantize", "m.onnx", "-o", "q.onnx", "--data", "x.npy", *options, status=status)


def outputs_of(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return [session.run(None, {"x": x[None]})[0] for x in inputs]


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_ruined_second_stage_is_rejected_and_blamed(octavo, tmp_path, selection):
    two_stages(tmp_path, selection)
    record = quantize(octavo, "--method", "max", status=1)
    assert record["verdict"] == "rejected" and record["outputs"]["y"]["sqnr_db"] < 6
    assert record["most_harmful"][0] == "head"


@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_search_cures_a_second_stage(octavo, tmp_path, selection):
    two_stages(tmp_path, selection)
    record = quantize(octavo)
    assert record["verdict"] == "good" and record["int8_mac_share"] == 1
    inputs = np.load(tmp_path / "val.npy")
    pairs = zip(outputs_of(tmp_path / "m.onnx", inputs), outputs_of(tmp_path / "q.onnx", inputs), strict=True)
    measured = np.median([sqnr(truth, own) for truth, own in pairs if truth.shape == own.shape])
    assert measured > 30 and abs(record["outputs"]["y"]["sqnr_db"] - measured) < 2


def test_a_target_keeps_the_harmful_later_layer_in_float(octavo, tmp_path):
    two_stages(tmp_path)
    record = quantize(octavo, "--method", "max", "--min-sqnr", "y=30")
    assert [layer["name"] for layer in record["float_layers"]] == ["head"]
    assert record["outputs"]["y"]["sqnr_db"] > 30


def test_a_metric_counts_another_selection_as_wrong(octavo, tmp_path):
    two_stages(tmp_path, outlier=1)
    record = quantize(octavo, "--method", "max", "--val", "val.npy", "--metric", "cosine")
    inputs = np.load(tmp_path / "val.npy")
    pairs = zip(outputs_of(tmp_path / "m.onnx", inputs), outputs_of(tmp_path / "q.onnx", inputs), strict=True)
    others = sum(truth.shape != own.shape for truth, own in pairs)
    assert others > 0 and any(f"{others} of 96 samples" in warning for warning in record["warnings"])
    assert record["cosine"] == pytest.approx(1 - others / 96, abs=0.02)


def test_a_stage_that_only_makes_an_index_is_judged_by_its_scores(octavo, tmp_path):
    two_stages(tmp_path, end="y = ArgMax<axis = 1, keepdims = 0>(z)", result="int64[n] y")
    assert quantize(octavo, "--method", "max", status=1)["outputs"]["z"]["sqnr_db"] < 6


def test_a_stage_whose_rows_are_all_dropped_is_judged_before_that(octavo, tmp_path):
    end = "best = ReduceMax<axes = [1], keepdims = 0>(z) sure = Greater(best, huge) y = Compress<axis = 0>(z, sure)"
    two_stages(tmp_path, end=end)
    outputs = quantize(octavo, "--method", "max", status=1)["outputs"]
    assert "y" not in outputs and outputs["best"]["sqnr_db"] < 12


def test_a_verdict_whose_samples_miss_a_stage_is_not_good(octavo, tmp_path):
    two_stages(tmp_path, bar=0.1)
    np.save(tmp_path / "val.npy", np.load(tmp_path / "val.npy") / 8)
    record = quantize(octavo, "--val", "val.npy", "--method", "max", "--min-sqnr", "score=15")
    assert record["verdict"] == "unsure"
    assert any("none of its samples reaches them: widen, head" in warning for warning in record["warnings"])

"""How the search prices its recipes, and what it spends on accuracy."""

import numpy as np
import pytest
from models import Net, literal, residual_classifier, samples, sqnr
from test_planning import needs_cuda

import octavo as package

QUANTIZE = ("quantize", "float.onnx", "--data", "x.npy", "-o", "int8.onnx")


def wide_range(net, x, channels, name, gain):
    """The layer reads values of very different sizes in every channel, and the small ones matter: no map helps."""
    weights = np.eye(channels).reshape(channels, channels, 1, 1)
    spread = net.op("Exp", net.op("Mul", net.op("Tanh", x), gain))
    return net.op("Log", net.op("Conv", spread, weights, np.full(channels, 0.05), name=name))


def trunk(net, x, inputs):
    for layer in range(3):
        x = net.op("Relu", net.conv(x, 32 if layer else inputs, 32, name=f"trunk{layer}"))
    return net.conv(x, 32, 3, 1, name="last")


def one_cheap_culprit(tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", trunk(net, wide_range(net, "x", 3, "culprit", 3.5), 3))
    samples(tmp_path / "x.npy")


def float_names(record):
    return [layer["name"] for layer in record["float_layers"]]


def test_a_cheap_harmful_layer_goes_to_float_unasked_and_the_output_says_so(octavo, tmp_path):
    one_cheap_culprit(tmp_path)
    all_int8 = octavo.json(*QUANTIZE, "--skip", "float-layers")
    record = octavo.json(*QUANTIZE)
    assert (float_names(all_int8), float_names(record)) == ([], ["culprit"])
    assert (all_int8["verdict"], record["verdict"]) == ("degraded", "good")
    x = samples(tmp_path / "fresh.npy", 32, seed=9)
    assert sqnr(literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x)) > all_int8["sqnr_db"] + 5

    estimate = record["estimate"]
    assert estimate["slowdown"] == pytest.approx(100 * (estimate["ms"] / estimate["plain_ms"] - 1))
    assert estimate["slowdown"] <= 10
    assert [trial for trial in record["trials"] if trial["accepted"]][-1]["estimated_ms"] == estimate["ms"]
    shown = octavo(*QUANTIZE).stdout
    assert "In float: culprit: the outputs were short of good" in shown and "a plain all-INT8 file" in shown
    assert float_names(octavo.json(*QUANTIZE, "--method", "mse", "--force", status=None)) == []


def test_a_good_model_stays_in_int8_whatever_the_budget(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    record = octavo.json(*QUANTIZE, "--max-slowdown", 1000)
    assert (record["int8_mac_share"], record["float_layers"]) == (1, [])
    assert record["trials"][0]["estimated_ms"] == record["estimate"]["plain_ms"]


def pooled_uneven_channels(net, x, spread):
    """Smoothing evens out the channels, but then the tensor that is pooled must stay in float."""
    gain = np.geomspace(1, spread, 16)
    hidden = net.op("HardSwish", net.conv(x, 3, 16, 1, gain=gain))
    pooled = net.op("AveragePool", hidden, kernel_shape=[2, 2], strides=[2, 2])
    return net.op("Conv", pooled, net.rng.standard_normal((3, 16, 1, 1)) / gain[:, None, None])


def test_a_map_that_is_not_worth_its_time_is_dropped_though_the_budget_would_allow_it(octavo, tmp_path):
    net = Net()
    branches = [pooled_uneven_channels(net, "x", spread) for spread in (100, 1)]
    net.save(tmp_path / "float.onnx", net.op("Add", branches[0], net.op("Mul", branches[1], 0.1)), ("batch", 3, 32, 32))
    samples(tmp_path / "x.npy", shape=(3, 32, 32))
    record = octavo.json(*QUANTIZE, "--max-slowdown", 80, "--skip", "refinement")
    *_, everywhere, fewer = (trial for trial in record["trials"] if trial["accepted"])
    assert fewer["estimated_ms"] < everywhere["estimated_ms"] < 1.8 * record["estimate"]["plain_ms"]
    assert fewer["sqnr_db"] > everywhere["sqnr_db"] - 0.5 and record["verdict"] == "good"


def test_the_default_budget_gives_way_to_accuracy_and_the_users_does_not(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", pooled_uneven_channels(net, "x", 100), ("batch", 3, 32, 32))
    samples(tmp_path / "x.npy", shape=(3, 32, 32))
    default = octavo.json(*QUANTIZE)
    assert default["verdict"] == "good" and default["estimate"]["slowdown"] > 10
    assert "--max-slowdown 10 would enforce" in octavo(*QUANTIZE).stderr
    firm = octavo.json(*QUANTIZE, "--max-slowdown", 10, status=None)
    assert firm["estimate"]["slowdown"] <= 10 and firm["verdict"] in ("degraded", "rejected")
    assert [trial for trial in firm["trials"] if trial["accepted"]][-1]["estimated_ms"] == firm["estimate"]["ms"]
    target = octavo.json(*QUANTIZE, "--max-slowdown", 0, "--min-sqnr", 25)
    assert target["sqnr_db"] >= 25 and any("over the budget of 0%" in warning for warning in target["warnings"])


def test_a_budget_that_goes_back_to_an_early_recipe_still_tries_the_free_steps(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", pooled_uneven_channels(net, "x", 30), ("batch", 3, 32, 32))
    samples(tmp_path / "x.npy", shape=(3, 32, 32))
    record = octavo.json(*QUANTIZE, "--max-slowdown", 0, status=None)
    free = [trial["recipe"] for trial in record["trials"] if trial["estimated_ms"] == record["estimate"]["plain_ms"]]
    assert any("compensated rounding" in recipe for recipe in free)
    assert record["estimate"]["slowdown"] == 0


def test_a_detector_is_searched_by_its_detections(octavo, tmp_path):
    """A few scores beside many boxes in pixels: the SQNR is good even where every object is lost."""
    net = Net()
    features = trunk(net, "x", 3)
    boxes = net.op("Add", net.op("Mul", net.op("Sigmoid", net.conv(features, 3, 4, 1, gain=0.1)), 4.0), 6.0)
    distance = net.op("Abs", net.op("Add", wide_range(net, "x", 3, "culprit", 4.0), 2.0))
    logits = net.op("Sub", 3.0, net.op("Mul", distance, 100.0))
    rows = net.op("Concat", boxes, net.op("Sigmoid", logits), axis=1)
    net.save(tmp_path / "float.onnx", net.op("Reshape", rows, [0, 7, 256]))
    samples(tmp_path / "x.npy", 128)
    all_int8, record = octavo.json(*QUANTIZE, "--skip", "float-layers"), octavo.json(*QUANTIZE)
    assert all_int8["sqnr_db"] > 25 and all_int8["verdict"] == "degraded"
    assert "culprit" in float_names(record) and record["kept"][0]["value"] >= 95
    assert all("detections_kept" in trial for trial in record["trials"])


def test_trials_that_cannot_win_end_early_and_those_kept_do_not(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy", 256)
    trials = octavo.json(*QUANTIZE)["trials"]
    assert {trial["samples"] for trial in trials if trial["accepted"]} == {64}
    assert np.mean([trial["samples"] for trial in trials]) < 48
    assert {trial["samples"] for trial in octavo.json(*QUANTIZE, "--method", "max,percentile:90")["trials"]} == {64}


def test_better_weights_reopen_stronger_smoothing_and_no_map_that_had_lost(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.conv("x", 3, 8, 5))
    # Smooth inputs, which compensated rounding is for. They are symmetric, so centring loses.
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", np.float32(rng.uniform(-1, 1, (96, 3, 1, 1)) + rng.normal(0, 0.1, (96, 3, 16, 16))))
    recipes = [trial["recipe"] for trial in octavo.json(*QUANTIZE)["trials"]]
    after = [recipe for recipe in recipes if "compensated" in recipe]
    centred = [recipe for recipe in recipes if "centring" in recipe and "smoothing" not in recipe]
    assert any("smoothing" in recipe for recipe in after)
    assert centred and not set(centred) & set(after)


@pytest.mark.parametrize(("name", "batch"), [("cpu", 1), pytest.param("t4", 64, marks=needs_cuda)])
def test_the_estimate_is_that_of_inspect(octavo, tmp_path, name, batch):
    one_cheap_culprit(tmp_path)
    for options in (("--method", "max"), ("--keep-float", "trunk1")):
        estimate = octavo.json(*QUANTIZE, "--for", name, "--force", *options, status=None)["estimate"]
        assert estimate["shapes"] == {"x": [batch, 3, 16, 16]}
        planned = octavo.json("inspect", "int8.onnx", "--for", name, "--shapes", f"{batch}x3x16x16", "--threads", 1)
        assert (estimate["device"], estimate["ms"]) == (planned["device"], pytest.approx(planned["estimated_ms"]))


@needs_cuda
def test_a_batch_that_only_seems_open_is_priced_as_it_runs(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.op("Reshape", net.conv("x", 3, 4), [1, 4, 256]))
    samples(tmp_path / "x.npy", 32)
    record = octavo.json(*QUANTIZE, "--method", "max", "--batch", 1, "--for", "t4")
    assert record["estimate"]["shapes"] == {"x": [1, 3, 16, 16]}


def test_bad_budgets_and_devices_are_refused(octavo, tmp_path):
    one_cheap_culprit(tmp_path)
    assert "0 or more" in octavo(*QUANTIZE, "--max-slowdown=-1", status=2).stderr
    assert "not a device to plan for" in octavo(*QUANTIZE, "--for", "t5", status=2).stderr
    arguments = (tmp_path / "float.onnx", tmp_path / "x.npy", tmp_path / "int8.onnx")
    with pytest.raises(package.InputError, match="0 or more"):
        package.quantize(*arguments, max_slowdown=float("nan"))
    assert package.quantize(*arguments, max_slowdown=50, for_="cpu").estimate.slowdown <= 50


def test_fine_centring_is_kept_where_values_crowd_off_the_grid(octavo, tmp_path):
    """Nearly all values lie on each channel's floor, and rare peaks make the steps coarse."""
    net = Net()
    floors = -np.linspace(0.2, 1, 16).reshape(1, 16, 1, 1)
    peaks = net.op("Relu", net.op("Sub", net.conv("x", 3, 16, 1, name="first"), 2.0))
    crowded = net.op("Add", net.op("Mul", peaks, 8.0), floors)
    net.save(tmp_path / "float.onnx", net.conv(crowded, 16, 3, 1, name="reader"))
    samples(tmp_path / "x.npy")
    record = octavo.json(*QUANTIZE)
    kept = [trial for trial in record["trials"] if trial["accepted"]]
    first = next(i for i, trial in enumerate(kept) if "fine centring" in trial["recipe"])
    assert kept[first]["sqnr_db"] > kept[first - 1]["sqnr_db"] + 1
    assert "fine centring" in record["recipe"]

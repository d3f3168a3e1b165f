"""What quantize writes, how it recovers accuracy, and when it objects."""

import json

import numpy as np
import pytest
from models import Net, literal, residual_classifier, samples, sqnr
from PIL import Image

import onnx

QUANTIZE = ("quantize", "float.onnx", "--data", "x.npy", "-o", "int8.onnx")
STEPS = ["bias-correction", "centring", "smoothing", "weight-clipping", "compensated-rounding", "refinement"]


def fresh_sqnr(folder, name="int8.onnx"):
    x = samples(folder / "fresh.npy", 32, seed=9)
    return sqnr(literal(folder / "float.onnx", x), literal(folder / name, x))


def uneven_channels(path, activation="LeakyRelu"):
    """Hidden channels differ 300-fold in size and all matter alike, so one scale loses most of them."""
    net = Net()
    gain = np.geomspace(1, 300, 12)
    hidden = net.op(activation, net.conv("x", 3, 12, gain=gain, name="first"))
    weights = net.rng.standard_normal((6, 12, 3, 3)) / gain[:, None, None] / 10
    hidden = net.op("Conv", hidden, weights, name="fragile", pads=[1] * 4)
    return net.save(path, net.conv(net.op("Relu", hidden), 6, 4, name="last"))


@pytest.mark.parametrize("target", ["tensorrt", "tensorrt:8.6", "native"])
@pytest.mark.parametrize("method", ["max", "auto"])
def test_the_file_is_valid_keeps_its_names_and_follows_the_target(octavo, tmp_path, target, method):
    source = onnx.load(residual_classifier(tmp_path / "float.onnx"))
    samples(tmp_path / "x.npy")
    samples(tmp_path / "fresh.npy", 32, seed=9)
    record = octavo.json(*QUANTIZE, "--method", method, "--target", target, "--val", "fresh.npy")
    assert (record["passed"], record["verified"], record["int8_mac_share"], record["warnings"]) == (True, True, 1, [])
    assert fresh_sqnr(tmp_path) == pytest.approx(record["sqnr_db"], abs=0.2) and record["sqnr_db"] > 25

    model = onnx.load(tmp_path / "int8.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert model.graph.input == source.graph.input and model.graph.output == source.graph.output
    assert {node.name for node in source.graph.node} - {""} <= {node.name for node in model.graph.node}
    assert {entry.key: entry.value for entry in model.metadata_props}["author"] == "someone"

    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    producers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and target != "native":
            assert constants[node.input[2]].dtype == np.int8 and not constants[node.input[2]].any()
        if node.op_type in ("Conv", "Gemm"):
            weights = producers[node.input[1]]
            assert producers[node.input[0]].op_type == weights.op_type == "DequantizeLinear"
            assert (weights.input[0] in constants) == (target != "tensorrt:8.6")
            assert [(a.name, a.i) for a in weights.attribute] == [("axis", 0)]
            assert constants[node.input[2]].dtype == np.float32
        if node.op_type == "Add" and node.input[1] in producers:
            assert [producers[name].op_type for name in node.input] == ["Conv", "DequantizeLinear"]


def test_the_same_inputs_give_the_same_file_whatever_the_threads(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    files = set()
    for threads in (1, 2):
        octavo(*QUANTIZE, "--threads", threads)
        files.add((tmp_path / "int8.onnx").read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "HardSwish"])
def test_auto_recovers_uneven_channels_and_the_engine_runs_what_was_written(octavo, tmp_path, activation):
    uneven_channels(tmp_path / "float.onnx", activation)
    x = samples(tmp_path / "x.npy")
    octavo(*QUANTIZE, "--method", "max", "--force", status=None)
    naive = fresh_sqnr(tmp_path)
    assert "smoothing" in json.dumps(octavo.json(*QUANTIZE)["trials"])
    assert fresh_sqnr(tmp_path) > max(naive + 15, 30)
    octavo("run", "int8.onnx", "--input", "x.npy", "-o", ".")
    assert sqnr(literal(tmp_path / "int8.onnx", x), np.load(tmp_path / "y.npy")) > 55


def test_each_step_helps_where_it_should_and_can_be_skipped(octavo, tmp_path):
    # Smooth, one-sided inputs: what bias correction, centring and compensated rounding are for.
    net = Net()
    net.save(tmp_path / "float.onnx", net.conv("x", 3, 8, 5))
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", np.float32(rng.uniform(1, 3, (96, 3, 1, 1)) + 0.2 * rng.random((96, 3, 16, 16))))

    def with_only(*steps):
        record = octavo.json(*QUANTIZE, "--skip", ",".join(step for step in STEPS if step not in steps))
        assert all(step.replace("-", " ") not in json.dumps(record["trials"]) for step in set(STEPS) - set(steps))
        return record["sqnr_db"]

    plain = with_only()
    assert with_only("bias-correction") > plain + 1
    assert with_only("compensated-rounding") > plain + 1
    assert with_only("compensated-rounding", "centring") > with_only("compensated-rounding") + 3


def test_a_list_of_methods_is_shown_and_the_best_is_kept(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    record = octavo.json(*QUANTIZE, "--method", "percentile:90,mse,percentile:95")
    assert [trial["recipe"] for trial in record["trials"]] == ["percentile:90", "mse", "percentile:95"]
    assert record["recipe"] == "mse"


def test_a_collapse_exits_1_blames_the_layer_and_spares_the_output(octavo, tmp_path):
    uneven_channels(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    (tmp_path / "int8.onnx").write_bytes(b"earlier")
    record = octavo.json(*QUANTIZE, "--method", "max", status=1)
    assert "under the floor" in record["failures"][0] and record["blamed_layers"] == ["fragile"] and record["advice"]
    assert (tmp_path / "int8.onnx").read_bytes() == b"earlier"
    assert "--force" in record["advice"][-1]
    forced = octavo(*QUANTIZE, "--method", "max", "--force", status=1).stdout
    assert "Try: " in forced and "--force" not in forced
    assert (tmp_path / "int8.onnx").read_bytes() == (tmp_path / "int8.rejected.onnx").read_bytes()


def test_an_output_that_goes_flat_fails_though_its_sqnr_is_high(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.conv(net.conv("x", 3, 4, 1, gain=0.05, bias=200), 4, 4, 1))
    samples(tmp_path / "x.npy")
    record = octavo.json(*QUANTIZE, "--method", "max", status=1)
    assert record["sqnr_db"] > 30 and "collapsed" in record["failures"][0]


@pytest.mark.parametrize("option", [("--min-sqnr", "30"), ("--min-sqnr", "y=30"), ("--keep-float", "frag*")])
def test_only_the_layer_that_needs_it_stays_in_float(octavo, tmp_path, option):
    uneven_channels(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    record = octavo.json(*QUANTIZE, "--method", "max", *option)
    assert [layer["name"] for layer in record["float_layers"]] == ["fragile"]
    assert record["int8_mac_share"] == pytest.approx((3 * 12 + 6 * 4) / (3 * 12 + 12 * 6 + 6 * 4))
    assert fresh_sqnr(tmp_path) > 30


def write_images(folder, pixels):
    folder.mkdir()
    for i, image in enumerate(pixels):
        Image.fromarray(np.uint8(image)).save(folder / f"{i}.png")


def test_max_drop_is_met_on_labelled_samples_and_wrong_labels_draw_a_warning(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (100, 16, 16, 3))
    write_images(tmp_path / "images", pixels)
    truth = literal(tmp_path / "float.onnx", np.float32(pixels.transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25).argmax(1)
    for name, labels in (("right", truth), ("wrong", (truth + 1) % 10)):
        (tmp_path / name).write_text("".join(f"{i}.png {label}\n" for i, label in enumerate(labels)))
    line = ("quantize", "float.onnx", "--data", "images", "--val", "images", "-o", "int8.onnx")
    line += ("--preprocess", "scale=1/255,mean=0.5,std=0.25", "--method", "percentile:97")

    assert octavo.json(*line, "--labels", "right", status=None)["top1"] < 90
    record = octavo.json(*line, "--labels", "right", "--max-drop", 10)
    assert record["top1"] >= 90 and record["float_layers"] and record["int8_mac_share"] > 0
    assert "near chance" in octavo(*line, "--labels", "wrong", status=None).stderr


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: np.clip(128 + 60 * x, 0, 255), "unscaled"),
        (lambda x: (np.clip(x, -2.1, 2.6) - 0.45) / 0.225, "normalised twice"),
        (lambda x: x / 255 - 2, "no contrast"),
        (lambda x: x[:10], "too few"),
        (lambda x: np.tile(x[:24], (4, 1, 1, 1)), "duplicates"),
        (lambda x: x[:1] + 0.01 * x, "one class"),
    ],
)
def test_spoilt_data_draws_a_warning_that_names_the_cause(octavo, tmp_path, spoil, words):
    residual_classifier(tmp_path / "float.onnx")
    np.save(tmp_path / "x.npy", spoil(samples(tmp_path / "x.npy")))
    assert words in " ".join(octavo.json(*QUANTIZE, "--method", "max", status=None)["warnings"])


def test_thumbnails_and_unlike_validation_draw_warnings(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    write_images(tmp_path / "small", np.random.default_rng(0).integers(0, 256, (40, 4, 4, 3)))
    samples(tmp_path / "x.npy", gain=3)
    line = ("--data", "small", "--val", "x.npy", "--preprocess", "resize=16x16,scale=1/255", "--method", "max")
    warnings = " ".join(octavo.json("quantize", "float.onnx", *line, "-o", "int8.onnx", status=None)["warnings"])
    assert "4x4 for an input of 16x16" in warnings and "--val is distributed unlike --data" in warnings


@pytest.mark.parametrize("data", ["random", "x.npy"])
def test_random_or_very_few_samples_leave_the_result_unverified(octavo, tmp_path, data):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy", 15)
    assert not octavo.json("quantize", "float.onnx", "--data", data, "-o", "int8.onnx")["verified"]


def test_an_index_is_judged_by_its_scores_and_evaluated_by_agreement(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.op("ArgMax", net.conv("x", 3, 9, name="scores"), axis=1))
    x = samples(tmp_path / "x.npy")
    assert list(octavo.json(*QUANTIZE, "--method", "mse")["outputs"]) == ["scores_out"]
    record = octavo.json("eval", "int8.onnx", "--data", "x.npy", "--reference", "float.onnx")
    same = literal(tmp_path / "float.onnx", x) == literal(tmp_path / "int8.onnx", x)
    assert "sqnr_db" not in record and record["agreement"] == pytest.approx(100 * same.mean(), abs=0.05)


def test_infinities_in_the_float_model_are_named(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", net.op("Log", net.op("Relu", net.conv("x", 3, 4))))
    samples(tmp_path / "x.npy")
    assert "itself gives NaN or infinity in output 'y'" in octavo(*QUANTIZE, "--method", "max", status=None).stderr


@pytest.mark.parametrize(
    "line",
    [
        "float.onnx --keep-float stem a,b",
        "float.onnx --keep-float stem --keep-float a,b",
        "float.onnx --keep-float stem,a?b",
        "--keep-float stem --keep-float a,b float.onnx",
        "--keep-float stem a,b float.onnx",
    ],
)
def test_keep_float_takes_several_values(octavo, tmp_path, line):
    net = Net()
    net.save(tmp_path / "float.onnx", net.conv(net.conv(net.conv("x", 3, 4, name="stem"), 4, 4), 4, 4, name="a,b"))
    record = octavo.json("quantize", *line.split(), "--data", "random", "--method", "max", "-o", "int8.onnx")
    assert [layer["name"] for layer in record["float_layers"]] == ["stem", "a,b"]


@pytest.mark.parametrize("seed", range(3))
def test_a_channel_that_saw_no_spike_by_chance_keeps_room_for_one(octavo, tmp_path, seed):
    net = Net(seed)
    peaks = net.op("GlobalMaxPool", net.conv("x", 16, 16, 1, name="spiky"))
    # Another branch gains from smoothing, so that the search applies it everywhere.
    gain = np.geomspace(1, 300, 16)
    uneven = net.op("Mul", net.op("Tanh", "x"), gain[:, None, None])
    texture = net.op("Conv", uneven, 4 * net.rng.standard_normal((16, 16, 1, 1)) / gain[:, None, None])
    net.save(tmp_path / "float.onnx", net.op("Add", texture, peaks), ("batch", 16, 16, 16))
    x = samples(tmp_path / "x.npy", 48 + 64, seed, (16, 16, 16))
    x[np.arange(len(x)), net.rng.integers(16, size=len(x)), 3, 5] = net.rng.uniform(90, 100, len(x))
    np.save(tmp_path / "x.npy", x[:48])
    octavo(*QUANTIZE, "--skip", "refinement", "--force", status=None)
    assert sqnr(literal(tmp_path / "float.onnx", x[48:]), literal(tmp_path / "int8.onnx", x[48:])) > 30


def test_ranges_by_channel_leave_room_for_what_new_samples_will_hold(octavo, tmp_path):
    net = Net()
    gain = np.geomspace(1, 300, 256)
    hidden = net.op("Mul", net.op("Exp", net.op("Mul", "x", 0.5)), gain[:, None, None])
    net.save(
        tmp_path / "float.onnx", net.op("Conv", hidden, 1 / gain.reshape(-1, 1, 1, 1), group=256), ("batch", 256, 2, 2)
    )
    samples(tmp_path / "x.npy", shape=(256, 2, 2))
    octavo(*QUANTIZE)
    x = samples(tmp_path / "fresh.npy", 64, seed=9, shape=(256, 2, 2))
    assert sqnr(literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x)) > 33


def test_the_bias_of_rounding_values_that_lie_close_together_is_corrected(octavo, tmp_path):
    net = Net()
    # Nearly all of a channel's values are its own small constant, and the mean over the pixels keeps their error.
    peaks = net.op("Mul", net.op("Relu", net.op("Sub", "x", 3.0)), 20.0)
    hidden = net.op("Add", peaks, net.rng.uniform(-0.3, 0.3, (16, 1, 1)))
    net.save(tmp_path / "float.onnx", net.op("GlobalAveragePool", net.conv(hidden, 16, 8, 1)), ("batch", 16, 16, 16))
    samples(tmp_path / "x.npy", shape=(16, 16, 16))
    x = samples(tmp_path / "fresh.npy", 32, seed=9, shape=(16, 16, 16))

    def reached(*skipped):
        octavo(*QUANTIZE, "--force", "--skip", ",".join(["centring", "smoothing", *skipped]), status=None)
        return sqnr(literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x))

    assert reached() > reached("bias-correction") + 10

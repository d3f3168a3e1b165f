"""The verdict in the task's terms, blame by harm at the outputs, and accuracy targets."""

import json
import re

import numpy as np
import pytest
from detectors import CATEGORIES, IMAGES, LAYOUTS, encode, lookup_model, numbered_photos, scene
from faults import QdqFile, uneven
from models import Net, literal, residual_classifier, samples, sqnr
from onnxruntime import quantization

import onnx

QUANTIZE = ("quantize", "float.onnx", "--data", "x.npy", "-o", "int8.onnx")
EVAL = ("eval", "other.onnx", "--reference", "float.onnx", "--data", "x.npy")


def only_kept(record):
    (kept,) = record["kept"]
    assert kept["low"] <= kept["value"] <= kept["high"]
    return kept


def fragile_trunk(net, spread, activation="LeakyRelu"):
    """Sixteen channels, after a layer that one scale serves the worse, the greater `spread` is."""
    gain = np.geomspace(1, spread, 12)
    hidden = net.op(activation, net.conv("x", 3, 12, gain=gain, name="first"))
    weights = net.rng.standard_normal((16, 12, 3, 3)) / gain[:, None, None] / 10
    return net.op("Conv", hidden, weights, name="fragile", pads=[1] * 4)


def embedder(net, features):
    rows = net.op("MatMul", net.op("Flatten", features), net.rng.normal(0, 0.02, (16 * 256, 32)))
    return net.op("LayerNormalization", rows, np.ones(32))


def detector(net, features):
    """YOLO's columns: a box in pixels, and three scores."""
    boxes = net.op("Mul", net.op("Sigmoid", net.conv(features, 16, 4, 1, gain=0.5)), 16.0)
    scores = net.op("Sigmoid", net.conv(features, 16, 3, 1, gain=20, bias=-60))
    return net.op("Reshape", net.op("Concat", boxes, scores, axis=1), [0, 7, 256])


HEADS = {
    "detections_kept": (detector, 35, "confident detections are lost"),
    "mask_kept": (lambda net, features: net.conv(features, 16, 5, 1), 55, "masks, background aside, are lost"),
    "cosine": (embedder, 35, "embeddings in 'y' have turned away"),
    "sqnr_db": (lambda net, features: net.conv(features, 16, 3, 1), 35, "the error in output 'y' is"),
}


@pytest.mark.parametrize("measure", HEADS)
def test_a_loss_short_of_collapse_draws_a_warning_in_the_terms_of_the_task(octavo, tmp_path, measure):
    head, spread, words = HEADS[measure]
    net = Net()
    net.save(tmp_path / "float.onnx", head(net, fragile_trunk(net, spread)))
    samples(tmp_path / "x.npy", 256)
    naive = octavo.json(*QUANTIZE, "--method", "max")
    assert (naive["passed"], naive["verdict"], only_kept(naive)["measure"]) == (True, "degraded", measure)
    assert any(words in warning and "on 32 samples" in warning for warning in naive["warnings"])
    assert naive["most_harmful"][0] == "fragile" and not naive["blamed_layers"]
    shown = octavo(*QUANTIZE, "--method", "max").stdout
    assert "Degraded" in shown and "Passed" not in shown and "--keep-float: fragile" in shown

    cured = octavo.json(*QUANTIZE, "--method", "max", "--keep-float", "fragile")
    assert (cured["verdict"], cured["warnings"], only_kept(cured)["measure"]) == ("good", [], measure)


def test_few_samples_leave_the_verdict_unsure(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    for count, verdict in ((4, "unsure"), (200, "good")):
        samples(tmp_path / "val.npy", count, seed=2)
        line = (*QUANTIZE, "--method", "max", "--val", "val.npy")
        record = octavo.json(*line)
        assert (record["verdict"], only_kept(record)["measure"]) == (verdict, "classes_kept")
        assert ("4 samples are too few" in octavo(*line).stdout) == (count == 4)


def test_as_many_samples_as_an_unsure_verdict_asks_for_settle_it(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy", 128)
    wanted = int(re.search(r"About (\d+) others as --val", octavo(*QUANTIZE, "--method", "max").stdout)[1])
    samples(tmp_path / "val.npy", wanted, seed=2)
    assert wanted < 200 and octavo.json(*QUANTIZE, "--method", "max", "--val", "val.npy")["verdict"] == "good"


def test_validation_samples_that_were_fitted_on_draw_a_warning(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    fitted, others = samples(tmp_path / "x.npy", 64), samples(tmp_path / "val.npy", 64, seed=2)
    for shared in (2, 32):
        np.save(tmp_path / "val.npy", np.concatenate([fitted[:shared], others[shared:]]))
        record = octavo.json(*QUANTIZE, "--method", "max", "--val", "val.npy")
        assert any("32 of the 64 samples of --val" in text for text in record["warnings"]) == (shared == 32)


def test_a_target_that_leaves_next_to_no_int8_says_so(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    record = octavo.json(*QUANTIZE, "--method", "max", "--min-sqnr", "50", "--target", "onnxruntime", status=None)
    assert record["int8_mac_share"] < 0.05 and any("the work was left in float" in text for text in record["warnings"])


@pytest.mark.parametrize(("spread", "verdict"), [(55, "degraded"), (20, "unsure")])
def test_fitted_samples_show_a_loss_that_the_verdicts_few_hide(octavo, tmp_path, spread, verdict):
    net = Net()
    net.save(tmp_path / "float.onnx", detector(net, fragile_trunk(net, spread)))
    samples(tmp_path / "x.npy")
    # The samples of --val are those that keep all their detections.
    octavo(*QUANTIZE, "--method", "max", "--val", "x.npy", "--force", status=None)
    lucky = []
    for sample in samples(tmp_path / "val.npy", 40, seed=2):
        np.save(tmp_path / "val.npy", sample[None])
        kept = only_kept(octavo.json("eval", "int8.onnx", "--reference", "float.onnx", "--data", "val.npy"))
        if (kept["measure"], kept["value"]) == ("detections_kept", 100):
            lucky.append(sample)
    np.save(tmp_path / "val.npy", lucky[:3])

    done = octavo(*QUANTIZE, "--method", "max", "--val", "val.npy", "--json", "-")
    record = json.loads(done.stdout)
    assert (record["verdict"], record["samples"], only_kept(record)["value"]) == (verdict, 3, 100)
    assert "Looking for a loss on 48 more samples" in done.stderr
    warned = any("3 samples hide a loss" in text and "detections are lost" in text for text in record["warnings"])
    assert warned == (verdict == "degraded")


@pytest.mark.parametrize("shape", [[-1, 5], [1, -1, 5]])
def test_rows_after_a_suppression_are_compared_with_the_nearest(octavo, tmp_path, shape):
    """The other model's scores are a little higher or lower, which reorders the rows and changes nothing else."""
    corners = np.float32(np.arange(8)[:, None] * 20 + [0, 0, 10, 10])
    nudges = np.float32([0.004, -0.004] * 4)
    for name, nudge in (("float", 0 * nudges), ("other", nudges)):
        net = Net()
        scores = net.op("Add", "x", nudge)
        chosen = net.op("NonMaxSuppression", corners[None], scores, [8], [0.5])
        rows = net.op("Concat", corners, net.op("Reshape", scores, [8, 1]), axis=1)
        rows = net.op("Gather", rows, net.op("Gather", chosen, 2, axis=1))
        net.save(tmp_path / f"{name}.onnx", net.op("Reshape", rows, shape), (1, 1, 8))
    x = np.float32(np.random.default_rng(0).uniform(0.9, 0.91, (6, 1, 8)))
    np.save(tmp_path / "x.npy", x)
    assert sqnr(*(literal(tmp_path / f"{name}.onnx", x[:1]) for name in ("float", "other"))) < 20
    truth = np.concatenate([np.tile(corners, (6, 1)), x.reshape(-1, 1)], axis=1)
    wanted = 10 * np.log10(np.sum(truth**2) / (6 * np.sum(nudges**2)))
    assert octavo.json(*EVAL)["sqnr_db"] == pytest.approx(wanted, abs=0.01)


def test_a_choice_that_never_changes_proves_nothing(octavo, tmp_path):
    net = Net()
    rows = net.op("Gemm", net.op("Flatten", "x"), net.rng.normal(0, 0.04, (768, 4)), [0.0, 9, 0, 0])
    net.save(tmp_path / "float.onnx", rows)
    samples(tmp_path / "x.npy")
    assert only_kept(octavo.json(*QUANTIZE, "--method", "max"))["measure"] == "sqnr_db"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_detections_are_counted_unasked_as_the_metric_counts_them(octavo, tmp_path, layout):
    _, found = scene()
    lookup_model(tmp_path / "float.onnx", encode(layout, found))
    changed = [{**one, "category_id": CATEGORIES[0]} if i % 3 == 0 else one for i, one in enumerate(found)]
    lookup_model(tmp_path / "other.onnx", encode(layout, changed))
    line = (*EVAL[:-1], "photos", "--preprocess", numbered_photos(tmp_path / "photos"))
    record = octavo.json(*line)
    kept = only_kept(record)
    assert record["samples"] == IMAGES and kept["measure"] == "detections_kept" and 50 < kept["value"] < 90
    assert kept["value"] == pytest.approx(octavo.json(*line, "--metric", "map")["detections_kept"])


def test_the_background_does_not_hide_the_loss_of_small_objects(octavo, tmp_path):
    for name, level in (("float", 2.0), ("other", 2.5)):
        net = Net()
        logits = net.op("Conv", "x", np.reshape([500.0, 0, 0], (1, 3, 1, 1)), [-500 * level])
        net.save(tmp_path / f"{name}.onnx", net.op("Sigmoid", logits))
    x = samples(tmp_path / "x.npy")[:, 0]
    kept = only_kept(octavo.json(*EVAL))
    assert kept["measure"] == "mask_kept"
    assert kept["value"] == pytest.approx(100 * (x > 2.5).sum() / (x > 2).sum(), abs=0.5)


def test_the_interval_of_the_sqnr_matches_its_spread_between_draws(octavo, tmp_path):
    for name, limit in (("float", 100.0), ("other", 2.0)):
        net = Net()
        net.save(tmp_path / f"{name}.onnx", net.op("Clip", "x", -limit, limit))
    draws = np.random.default_rng(0).standard_normal((200, 32, 768))
    spread = np.std([sqnr(draw, np.clip(draw, -2, 2)) for draw in draws])
    samples(tmp_path / "x.npy", 32)
    record = octavo.json(*EVAL)
    assert record["sqnr_error_db"] == pytest.approx(spread, rel=0.35)
    assert only_kept(record)["high"] - record["sqnr_db"] == pytest.approx(2.04 * record["sqnr_error_db"], rel=0.02)


def cosines(first, second):
    return np.array([np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(first, second, strict=True)])


def test_an_embedding_is_scored_by_cosine_and_shows_no_agreement(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "float.onnx", embedder(net, fragile_trunk(net, 35)))
    x = samples(tmp_path / "x.npy")
    assert "agreement" not in octavo(*QUANTIZE, "--method", "max,mse").stdout
    line = ("eval", "int8.onnx", "--data", "x.npy", "--metric", "cosine")
    record = octavo.json(*line, "--reference", "float.onnx")
    expected = cosines(literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x))
    assert (record["cosine"], record["cosine_min"]) == pytest.approx((expected.mean(), expected.min()), abs=1e-4)
    assert "agreement" in record and "agreement" not in octavo(*line, "--reference", "float.onnx").stdout
    assert "it needs --reference" in octavo(*line, status=2).stderr

    samples(tmp_path / "val.npy", 16, seed=2)
    mixed = octavo.json(*QUANTIZE, "--method", "max", "--metric", "cosine", "--val", "val.npy", "--max-drop", 0.002)
    assert mixed["cosine"] >= 0.998 and [layer["name"] for layer in mixed["float_layers"]] == ["fragile"]
    assert any("--max-drop chose" in warning for warning in mixed["warnings"])


def test_padded_tokens_do_not_count(octavo, tmp_path):
    for name, limit in (("float", 1000.0), ("other", 2.0)):
        net = Net()
        model = onnx.load(net.save(tmp_path / f"{name}.onnx", net.op("Clip", "x", -limit, limit), ("batch", 8, 32)))
        model.graph.input.append(
            onnx.helper.make_tensor_value_info("attention_mask", onnx.TensorProto.INT64, ["batch", 8])
        )
        onnx.save(model, tmp_path / f"{name}.onnx")
    rng = np.random.default_rng(0)
    real = np.arange(8) < rng.integers(2, 9, (24, 1))
    x = np.float32(rng.standard_normal((24, 8, 32)) * np.where(real, 1, 50)[..., None])
    np.savez(tmp_path / "x.npz", x=x, attention_mask=real.astype(np.int64))
    record = octavo.json(*EVAL[:-1], "x.npz", "--metric", "cosine")
    assert record["sqnr_db"] == pytest.approx(sqnr(x[real], np.clip(x[real], -2, 2)), abs=0.01)
    tokens = [sample[flags] for sample, flags in zip(x, real, strict=True)]
    expected = cosines(tokens, [np.clip(sample, -2, 2) for sample in tokens]).mean()
    assert record["cosine"] == pytest.approx(expected) == only_kept(record)["value"]


TOKENS = 24


def token_models(folder, head, nudge):
    """Saves a model, one whose table of tokens is changed by `nudge`, and padded samples. Token 0 is padding."""
    rng = np.random.default_rng(0)
    table = np.float32(rng.standard_normal((50, 16)))
    for name, values in (("float", table), ("other", table + np.float32(nudge))):
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
            text (int64[N, {TOKENS}] ids, int64[N, {TOKENS}] attention_mask) => (logits)
            <int64 zero = {{0}}, int64[1] last = {{2}}> {{ states = Gather(table, ids) {head} }}""")
        constants = {"table": values, **{f"w{n}": np.eye(16, n, dtype="f") + 0.1 for n in (1, 5, TOKENS)}}
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in constants.items())
        onnx.save(onnx.shape_inference.infer_shapes(model), folder / f"{name}.onnx")
    real = np.arange(TOKENS) < rng.integers(4, TOKENS, (40, 1))
    ids = rng.integers(1, 50, real.shape) * real
    np.savez(folder / "x.npz", ids=ids, attention_mask=real.astype(np.int64))
    return table, ids, real


def test_padding_is_left_out_of_scores_for_each_token_but_not_of_a_row_as_long(octavo, tmp_path):
    nudge = np.random.default_rng(1).normal(0, 0.05, (50, 16))
    nudge[0] = 5
    table, ids, real = token_models(tmp_path, "scores = MatMul(states, w1) logits = Squeeze(scores, last)", nudge)
    column = np.eye(16, 1) + 0.1
    expected = sqnr(table[ids[real]] @ column, (table + nudge)[ids[real]] @ column)
    assert octavo.json(*EVAL[:-1], "x.npz")["sqnr_db"] == pytest.approx(expected, abs=0.01)

    token_models(tmp_path, f"first = Gather <axis = 1> (states, zero) logits = MatMul(first, w{TOKENS})", nudge)
    rows = np.eye(16, TOKENS) + 0.1
    expected = sqnr(table[ids[:, 0]] @ rows, (table + nudge)[ids[:, 0]] @ rows)
    assert octavo.json(*EVAL[:-1], "x.npz")["sqnr_db"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("noise", "low", "high"), [(0.02, 99, 100), (1, 20, 70)])
def test_a_tagger_is_judged_by_the_tags_that_it_keeps(octavo, tmp_path, noise, low, high):
    nudge = np.random.default_rng(1).normal(0, noise, (50, 16))
    token_models(tmp_path, "logits = MatMul(states, w5)", nudge)
    kept = only_kept(octavo.json(*EVAL[:-1], "x.npz"))
    assert kept["measure"] == "classes_kept" and low <= kept["value"] <= high


def test_blame_goes_by_harm_at_the_outputs_and_not_by_a_layers_own_error(octavo, tmp_path):
    net = Net()
    noisy = net.op("Relu", net.conv("x", 3, 12, gain=np.geomspace(1, 300, 12), name="loud"))
    weights = net.rng.standard_normal((16, 12, 1, 1)) / np.geomspace(1, 300, 12)[:, None, None]
    faint = net.op("Mul", net.op("Tanh", net.op("Conv", noisy, weights, name="noisy")), 1e-4)
    net.save(tmp_path / "float.onnx", net.op("Sum", fragile_trunk(net, 10), faint))
    samples(tmp_path / "x.npy")
    octavo(*QUANTIZE, "--method", "max")
    line = ("compare", "float.onnx", "int8.onnx", "--data", "x.npy")
    record = octavo.json(*line)
    assert record["most_harmful"] == ["fragile", "first", "noisy", "loud"]
    assert "--keep-float: fragile first" in octavo(*line).stdout
    assert octavo.json("compare", "int8.onnx", "int8.onnx", "--data", "x.npy")["most_harmful"] == []


def harms_in(log):
    """The dB of each run of the search for harmful layers."""
    return [float(line.split()[0]) for line in log.splitlines() if "dB with only" in line]


@pytest.mark.parametrize("layer", ["expand", "project"])
def test_a_layer_of_a_smoothed_residual_block_is_blamed_for_exactly_its_own_harm(octavo, tmp_path, layer):
    net, gain = Net(), np.geomspace(1, 100, 16)

    def conv(x, name, diagonal=1.0):
        """Only `layer` mixes channels, so INT8 holds the weights of the others exactly."""
        mixing = net.rng.standard_normal((16, 16)) / 4 * gain[:, None] / gain
        weights = mixing if name == layer else np.eye(16) * diagonal
        return net.op("Conv", x, weights[..., None, None], np.zeros(16), name=name)

    x = net.op("Relu", conv("x", "stem", gain))
    branch = conv(net.op("Relu", conv(x, "reduce")), "expand")
    total = net.op("Add", branch, conv(x, "project") if layer == "project" else x, name="add")
    net.save(tmp_path / "float.onnx", conv(total, "head", 1 / gain), shape=("batch", 16, 8, 8))
    np.save(tmp_path / "few.npy", few := samples(tmp_path / "x.npy", shape=(16, 8, 8))[:16])
    options = ("--skip", "float-layers,bias-correction,weight-clipping", "--max-slowdown", 1000)
    assert "smoothing" in octavo.json(*QUANTIZE, *options)["recipe"]

    # The skip's rounding belongs to the convolution that it is added to.
    file = QdqFile(tmp_path / "int8.onnx")
    convolutions = {node.name for node in net.nodes if node.op_type == "Conv"}
    for other in convolutions - {layer}:
        file.unquantize(file.node(other), 0)
    if layer == "project":
        file.unquantize_skips()
    file.save(tmp_path / "alone.onnx")
    truth, alone = (literal(tmp_path / name, few) for name in ("float.onnx", "alone.onnx"))
    errors, spread = (alone - truth) ** 2, (truth - truth.mean()) ** 2
    loss = (errors.sum() / spread.sum() + np.sum(errors * spread) / np.sum(spread**2)) / 2

    done = octavo("compare", "float.onnx", "int8.onnx", "--data", "few.npy", "--verbose", "--json", "-")
    (line,) = (line for line in done.stderr.splitlines() if f"only {layer} " in line)
    assert harms_in(line) == [pytest.approx(-10 * np.log10(loss), abs=0.1)]
    assert set(json.loads(done.stdout)["most_harmful"]) == convolutions


@pytest.mark.parametrize("culprit", ["left20", "right20"])
def test_neither_of_two_layers_that_share_an_add_hides_the_other(octavo, tmp_path, culprit):
    net, sums = Net(), []
    # So many that they are measured in stretches.
    for block in range(48):
        sides = (net.conv("x", 3, 8, 1, gain=uneven(net, 8), name=f"{side}{block}") for side in ("left", "right"))
        sums.append(net.conv(net.op("Relu", net.op("Add", *sides)), 8, 8, 1))
    net.save(tmp_path / "float.onnx", net.op("Sum", *sums))
    samples(tmp_path / "x.npy")
    octavo(*QUANTIZE, "--target", "onnxruntime", "--method", "max", "--force", status=None)
    file = QdqFile(tmp_path / "int8.onnx")
    file.reverse_weight_scales(culprit)
    file.save(tmp_path / "faulty.onnx")
    done = octavo("compare", "float.onnx", "faulty.onnx", "--data", "x.npy", "--verbose", "--json", "-")
    assert json.loads(done.stdout)["most_harmful"][0] == culprit
    # Of the first stretches, the one that holds it does as much harm as it does alone.
    harms = harms_in(done.stderr)
    assert min(harms[:16]) == pytest.approx(min(harms[16:]), abs=0.5)


def test_a_large_model_that_keeps_its_answers_is_blamed_by_what_the_search_measured_once(octavo, tmp_path):
    net = Net()
    wide = net.conv(net.op("Relu", net.conv(fragile_trunk(net, 20), 16, 64)), 64, 768)
    net.save(tmp_path / "float.onnx", embedder(net, net.conv(wide, 768, 16, 1)))
    samples(tmp_path / "x.npy")
    done = octavo(*QUANTIZE, "--skip", "smoothing,centring,float-layers", "--verbose", "--json", "-")
    record = json.loads(done.stdout)
    assert record["verdict"] == "good" and record["sqnr_db"] < 25
    assert record["most_harmful"][0] == "fragile" and len(record["most_harmful"]) == 6
    assert "Finding the harmful layers" not in done.stderr
    # Refinement starts from the survey's run of that layer.
    harms = harms_in("\n".join(line for line in done.stderr.splitlines() if "only fragile" in line))
    assert len(set(harms)) == len(harms) > 1


def test_one_layer_of_hundreds_is_found_in_a_bounded_number_of_runs(octavo, tmp_path):
    net, x = Net(), "x"
    for i in range(200):
        bias = np.full(3, {136: 60.0, 137: -60.0}.get(i, 0.0))
        x = net.op("LeakyRelu", net.op("Conv", x, np.eye(3).reshape(3, 3, 1, 1), bias, name=f"conv{i}"), alpha=0.999)
    net.save(tmp_path / "float.onnx", x, ("batch", 3, 4, 4))
    samples(tmp_path / "x.npy", 48, shape=(3, 4, 4))
    done = octavo(*QUANTIZE, "--method", "max", "--verbose", status=None)
    assert "conv137" in done.stdout and len(harms_in(done.stderr)) < 80


@pytest.mark.parametrize("options", [(), ("--target", "native"), ("--float-type", "fp16"), "onnxruntime"])
def test_layers_that_were_rewritten_around_their_neighbours_are_judged_alone(octavo, tmp_path, options):
    """No layer alone does more harm than all together, as one would whose map, bias or ReLU was left behind."""
    net = Net()
    stream = net.op("Relu", fragile_trunk(net, 100, "Relu"))
    for _ in range(2):
        branch = net.conv(net.op("Relu", net.conv(stream, 16, 16, 1)), 16, 16, 1)
        stream = net.op("Relu", net.op("Add", branch, stream))
    net.save(tmp_path / "float.onnx", net.conv(stream, 16, 3, 1))
    x = samples(tmp_path / "x.npy")
    if options == "onnxruntime":
        batches = iter([{"x": x}])
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        quantization.quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", reader)
    else:
        octavo(*QUANTIZE, *options)
    harms = harms_in(octavo("compare", "float.onnx", "int8.onnx", "--data", "x.npy", "--verbose").stderr)
    whole = sqnr(literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x))
    assert len(harms) >= 7 and min(harms) > whole - 6


def needs_more_on_loud_samples(folder, count):
    """Two branches. One scale serves the first badly, and only loud samples leave the second's range."""
    net = Net()
    quiet = net.conv(net.op("Tanh", "x"), 3, 16, name="bounded")
    net.save(folder / "float.onnx", net.op("Sum", quiet, net.conv("x", 3, 16, name="open")))
    samples(folder / "x.npy", count)
    samples(folder / "val.npy", 16, seed=2, gain=1.9)


@pytest.mark.parametrize(("count", "verified"), [(96, True), (48, False)])
def test_a_missed_target_is_met_with_more_float_layers_and_judged_afresh(octavo, tmp_path, count, verified):
    needs_more_on_loud_samples(tmp_path, count)
    line = (*QUANTIZE, "--method", "max", "--min-sqnr", 33)
    assert octavo.json(*line)["float_layers"] == []
    record = octavo.json(*line, "--val", "val.npy")
    assert [layer["name"] for layer in record["float_layers"]] == ["open"]
    assert (record["verified"], record["samples"]) == (verified, count // 8 if verified else 16)
    assert any("helped to choose" in warning for warning in record["warnings"])
    val = np.load(tmp_path / "val.npy")
    assert sqnr(literal(tmp_path / "float.onnx", val), literal(tmp_path / "int8.onnx", val)) > 33


def test_after_a_miss_a_layer_may_return_to_int8(octavo, tmp_path):
    """The selection samples send `bounded` to float and keep `open`, which is the one that --val needs there."""
    net = Net()
    quiet = net.conv(net.op("Tanh", "x"), 3, 16, 1, gain=2.6, name="bounded")
    net.save(tmp_path / "float.onnx", net.op("Sum", quiet, net.conv("x", 3, 16, name="open")))
    samples(tmp_path / "x.npy")
    samples(tmp_path / "val.npy", 16, seed=2, gain=1.9)
    samples(tmp_path / "like.npy", 16, seed=3)
    line = (*QUANTIZE, "--method", "max")
    target = octavo.json(*line, "--keep-float", "bounded", "--val", "like.npy")["sqnr_db"] - 0.8
    for val, layer in (("like.npy", "bounded"), ("val.npy", "open")):
        record = octavo.json(*line, "--min-sqnr", target, "--val", val)
        assert [one["name"] for one in record["float_layers"]] == [layer]


def test_the_margin_of_a_target_follows_the_spread_between_samples(octavo, tmp_path):
    needs_more_on_loud_samples(tmp_path, 256)
    for gains, needs_float in ((1, False), (np.random.default_rng(0).lognormal(0, 0.7, (256, 1, 1, 1)), True)):
        np.save(tmp_path / "x.npy", np.float32(samples(tmp_path / "x.npy", 256) * gains))
        selected = octavo.json(*QUANTIZE, "--method", "max,percentile:90", "--min-sqnr", 1)["trials"][0]["sqnr_db"]
        record = octavo.json(*QUANTIZE, "--method", "max", "--min-sqnr", selected - 0.4)
        assert bool(record["float_layers"]) == needs_float


def test_a_pipe_gets_a_line_for_each_phase(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy")
    phases = [line.split()[0] for line in octavo(*QUANTIZE, "--min-sqnr", 20).stderr.splitlines()]
    assert phases == ["Calibrating", "Trying", "Measuring", "Refining", "Choosing", "Checking", "Finding"]
    assert octavo(*QUANTIZE, "--quiet").stderr == ""

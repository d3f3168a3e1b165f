"""The path from a float model to a running engine, and what happens to bad input on the way."""

import numpy as np
import onnx.parser
import pytest
from models import Net, literal, residual_classifier, samples, sqnr
from PIL import Image

import onnx

RANGE = ("--min-shapes", "x:1x3x16x16", "--opt-shapes", "x:4x3x16x16", "--max-shapes", "x:8x3x16x16")
STEPS = "resize=16x16,scale=1/255,mean=0.5,std=0.25"


@pytest.fixture
def x(octavo, tmp_path):
    """Leaves float.onnx, int8.onnx and net.octavo in the folder, and returns the samples of data.npy."""
    residual_classifier(tmp_path / "float.onnx")
    values = samples(tmp_path / "data.npy", 37)
    octavo("quantize", "float.onnx", "--data", "data.npy", "--method", "mse", "--preprocess", STEPS, "-o", "int8.onnx")
    octavo("build", "int8.onnx", "-o", "net.octavo", *RANGE)
    return values


def test_eval_agrees_with_the_literal_run_and_counts_each_sample_once(octavo, tmp_path, x):
    truth, quantized = literal(tmp_path / "float.onnx", x), literal(tmp_path / "int8.onnx", x)
    record = octavo.json("eval", "net.octavo", "--data", "data.npy", "--reference", "float.onnx")
    assert record["samples"] == 37
    assert record["sqnr_db"] == pytest.approx(sqnr(truth, quantized), abs=0.1)
    assert record["agreement"] == pytest.approx(100 * np.mean(truth.argmax(1) == quantized.argmax(1)))
    assert record["outputs"]["y"]["sqnr_db"] == record["sqnr_db"]


def test_an_engine_from_another_device_can_be_tuned_once_on_arrival(octavo, tmp_path, x):
    octavo("build", "int8.onnx", "-o", "foreign.octavo", "--device", "reference", *RANGE)
    np.save(tmp_path / "three.npy", x[:3])
    original = (tmp_path / "foreign.octavo").read_bytes()
    outputs = set()

    def run(status=0, **variables):
        env = {"OCTAVO_CACHE_DIR": str(tmp_path / "cache"), **variables}
        arguments = ("run", "foreign.octavo", "--input", "x=three.npy", "-o", "out", "--device", "cpu")
        log = octavo(*arguments, env=env, status=status).stderr
        outputs.add((tmp_path / "out" / "y.npy").read_bytes())
        return log

    assert "untuned" in run() and not (tmp_path / "cache").exists()
    assert "being tuned" in run(OCTAVO_TUNE_ON_LOAD="1")
    assert "tuned" not in run() + run(OCTAVO_TUNE_ON_LOAD="1")
    assert "must be 0 or 1" in run(2, OCTAVO_TUNE_ON_LOAD="yes", OCTAVO_CACHE_DIR="other")
    assert "needs a cache folder" in run(2, OCTAVO_TUNE_ON_LOAD="1", OCTAVO_CACHE_DIR="")
    (copy,) = (tmp_path / "cache" / "engines-1").iterdir()
    copy.write_bytes(copy.read_bytes()[:5000])
    assert f"{copy} is passed over" in run()
    assert len(outputs) == 1 and (tmp_path / "foreign.octavo").read_bytes() == original


def test_every_device_and_thread_count_gives_the_same_bytes(octavo, tmp_path, x):
    np.save(tmp_path / "three.npy", x[:3])
    outputs = set()
    for options in (["--device", "reference"], ["--threads", 1], ["--threads", 3]):
        octavo("run", "net.octavo", "--input", "x=three.npy", "-o", "out", *options)
        outputs.add((tmp_path / "out" / "y.npy").read_bytes())
    assert len(outputs) == 1


def test_images_get_the_stored_preprocessing_and_labels_are_scored(octavo, tmp_path, x):
    (tmp_path / "images").mkdir()
    (tmp_path / "names.txt").write_text("".join(f"class {i}\n" for i in range(10)))
    pixels = np.random.default_rng(2).integers(0, 256, (4, 16, 16, 3), dtype=np.uint8)
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / "images" / f"{i}.png")
    order = np.argsort(-literal(tmp_path / "int8.onnx", (np.float32(pixels.transpose(0, 3, 1, 2)) / 255 - 0.5) / 0.25))

    record = octavo.json("run", "net.octavo", "--input", "images/0.png", "--class-names", "names.txt")
    assert [entry["name"] for entry in record["outputs"]["y"]["top_classes"][0]] == [f"class {i}" for i in order[0, :5]]
    ranks = [0, 0, 3, 9]
    (tmp_path / "labels.txt").write_text("".join(f"{i}.png {order[i, rank]}\n" for i, rank in enumerate(ranks)))
    record = octavo.json("eval", "net.octavo", "--data", "images", "--labels", "labels.txt")
    assert (record["top1"], record["top5"]) == (50, 75)


def test_inspect_lists_the_fused_layers(octavo, x):
    record = octavo.json("inspect", "net.octavo")
    assert record["int8_mac_share"] == 1
    expand = next(layer for layer in record["layers"] if layer["name"] == "block1/expand")
    assert (expand["kind"], expand["precision"], expand["macs"]) == ("Conv+Add+Relu", "int8", 4 * 64 * 8 * 16)
    floats = octavo.json("inspect", "float.onnx")["layers"]
    assert all(layer["reason"] for layer in floats if layer["macs"])


def test_bench_reports_ordered_percentiles_and_a_profile(octavo, x):
    record = octavo.json("bench", "net.octavo", "--iterations", 20, "--warmup", 1, "--profile", "--streams", 2)
    assert record["shapes"] == {"x": [4, 3, 16, 16]}
    for key in ("latency_ms", "host_latency_ms"):
        assert 0 < record[key]["p50"] <= record[key]["p95"] <= record[key]["p99"]
    layers = [layer["name"] for kernel in record["profile"] for layer in kernel["layers"]]
    assert layers == [layer["name"] for layer in octavo.json("inspect", "net.octavo")["layers"]]


@pytest.mark.parametrize(
    "shape, first, samples_a_call", [("3, h, w", "Unsqueeze(x, zero)", 1), ("n, 3, h, w", "Relu(x)", 2)]
)
def test_bench_counts_samples_only_along_a_batch_axis(octavo, tmp_path, shape, first, samples_a_call):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    g (float[{shape}] x) => (float[m, 1, h, w] y) <int64[1] zero = {{0}}, float[1, 3, 1, 1] k = {{1, 2, 3}}> {{
      batch = {first}
      y = Conv(batch, k)
    }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    front = "3x" if samples_a_call == 1 else "2x3x"
    octavo("build", "m.onnx", "-o", "m.octavo", "--min-shapes", f"{front}8x8", "--max-shapes", f"{front}9x9")
    for options in ((), ("--vary",)):
        record = octavo.json("bench", "m.octavo", "--iterations", 5, "--warmup", 1, *options)
        assert record["throughput"] * record["latency_ms"]["mean"] / 1e3 == pytest.approx(samples_a_call)


def test_an_engine_builds_again_from_an_engine_with_a_timing_cache(octavo, tmp_path, x):
    for _ in range(2):
        record = octavo.json("build", "net.octavo", "-o", "again.octavo", "--timing-cache", "timings.json")
    assert record["max_shapes"] == {"x": [8, 3, 16, 16]}
    (tmp_path / "timings.json").write_text("[1, 2")
    assert "timings.json" in octavo("build", "int8.onnx", "-o", "o", "--timing-cache", "timings.json", status=2).stderr


def test_an_image_output_is_written_as_png(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "invert.onnx", net.op("Sub", 1.0, "x"))
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    octavo("run", "invert.onnx", "--input", "in.png", "--preprocess", "scale=1/255", "--format", "png", "-o", ".")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "y.png")), 255 - pixels)


def test_bad_input_exits_2_names_the_file_and_spares_the_output(octavo, tmp_path, x):
    Image.fromarray(np.uint8(np.indices((64, 64)).sum(0))).save(tmp_path / "photo.jpg")
    for name in ("float.onnx", "net.octavo", "data.npy", "photo.jpg"):
        whole = (tmp_path / name).read_bytes()
        (tmp_path / f"half-{name}").write_bytes(whole[: len(whole) * 3 // 4])
    samples(tmp_path / "wide.npy", 4, shape=(3, 16, 20))
    samples(tmp_path / "nine.npy", 9)
    (tmp_path / "out").mkdir()
    kept = tmp_path / "out" / "y.npy"
    kept.write_bytes(b"earlier")
    write, folder = ("-o", kept), ("-o", "out")
    cases = [
        (("quantize", "absent.onnx", "--data", "data.npy", *write), "absent.onnx", "No such file"),
        (("quantize", "half-float.onnx", "--data", "data.npy", *write), "half-float.onnx", "truncated"),
        (("quantize", "int8.onnx", "--data", "data.npy", *write), "int8.onnx", "quantized already"),
        (("quantize", "float.onnx", "--data", "half-data.npy", *write), "half-data.npy", "truncated"),
        (("quantize", "float.onnx", "--data", "wide.npy", *write), "wide.npy", "3x16x20"),
        (("quantize", "float.onnx", "--data", "photo.jpg", *write), "photo.jpg", "--preprocess"),
        (("quantize", "float.onnx", "--data", "data.npy", "-o", "float.onnx"), "float.onnx", "would be lost"),
        (("build", "int8.onnx", "--shapes", "x:1x4x16x16", *write), "int8.onnx", "1x4x16x16"),
        (("build", "float.onnx", "-o", "float.onnx"), "float.onnx", "would be lost"),
        (("inspect", "float.onnx", "--json", "./float.onnx"), "float.onnx", "would be lost"),
        (("quantize", "float.onnx", "--data", "data.npy", "-o", "data.npy"), "data.npy", "would be lost"),
        (("quantize", "float.onnx", "--data", "data.npy", "-o", "net.octavo"), "net.octavo", "octavo build"),
        (("build", "half-net.octavo", *write), "half-net.octavo", "truncated"),
        (("run", "absent.octavo", "--input", "data.npy", *folder), "absent.octavo", "No such file"),
        (("run", "net.octavo", "--input", "absent.jpg", *folder), "absent.jpg", "No such file"),
        (("run", "net.octavo", "--input", "half-photo.jpg", *folder), "half-photo.jpg", "truncated"),
        (("run", "net.octavo", "--input", "photo.jpg", "--preprocess", "crop=20", *folder), "photo.jpg", "20x20"),
        (("run", "net.octavo", "--input", "nine.npy", *folder), "nine.npy", "outside the engine's range"),
        (("bench", "net.octavo", "--shapes", "x:9x3x16x16", "--json", kept), "net.octavo", "outside the engine's"),
        (("eval", "net.octavo", "--data", "data.npy", "--json", kept), "data.npy", "--labels or --reference"),
        (("inspect", "net.octavo", "--device", "cuda:99", "--json", kept), "", "error"),
    ]
    for line, file, cause in cases:
        message = octavo(*line, status=2).stderr
        assert file in message and cause in message, message
        assert kept.read_bytes() == b"earlier" and list(kept.parent.iterdir()) == [kept]
    onnx.checker.check_model(tmp_path / "float.onnx")


def test_a_list_with_spaces_is_told_to_use_commas(octavo):
    rest, steps = ("--data", "x.npy", "-o", "int8.onnx"), ("--skip", "centring", "smoothing")
    for line in (("float.onnx", *steps, *rest), (*steps, "float.onnx", *rest)):
        assert "as in --skip centring,smoothing" in octavo("quantize", *line, status=2).stderr
    assert "commas" not in octavo("quantize", "float.onnx", "stray", *steps[:2], *rest, status=2).stderr


def test_classes_are_written_as_a_mask(octavo, tmp_path):
    x = np.random.default_rng(0).standard_normal((1, 5, 6, 7), dtype=np.float32)
    np.save(tmp_path / "x.npy", x)
    for op, attributes in (("Softmax", {}), ("ArgMax", {"keepdims": 0})):
        net = Net()
        net.save(tmp_path / "net.onnx", net.op(op, "x", axis=1, **attributes), x.shape)
        octavo("run", "net.onnx", "--input", "x.npy", "--format", "png", "-o", op)
        assert np.array_equal(np.asarray(Image.open(tmp_path / op / "y.png")), x[0].argmax(0))


def test_inputs_of_two_sizes_are_refused_by_their_sizes(octavo, tmp_path):
    net = Net()
    net.save(tmp_path / "net.onnx", net.op("Relu", "x"), ("batch", 3, "height", "width"))
    for name, side in (("small.npy", 4), ("large.npy", 6)):
        np.save(tmp_path / name, np.zeros((1, 3, side, side), np.float32))
    message = octavo("run", "net.onnx", "--input", "small.npy", "large.npy", "-o", "out", status=2).stderr
    assert "large.npy" in message and "1x3x6x6" in message and "1x3x4x4" in message

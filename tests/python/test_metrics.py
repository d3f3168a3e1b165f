"""--metric, against scikit-image, scikit-learn and pycocotools."""

import json

import numpy as np
import pytest
from detectors import CATEGORIES, IMAGES, LAYOUTS, SIDE, encode, lookup_model, numbered_photos, save_images, scene
from models import Net, literal, residual_classifier, samples
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage.metrics import peak_signal_noise_ratio
from sklearn.metrics import jaccard_score

ANY_SIZE = ("batch", 3, "height", "width")


def noise_images(count, height, width):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def as_input(images):
    return (np.asarray(images) / 255).astype(np.float32).transpose(0, 3, 1, 2)


def upscaler(path):
    net = Net()
    detail = net.conv(net.op("Relu", net.conv("x", 3, 8)), 8, 12, gain=0.2)
    enlarged = net.op("Resize", "x", "", [1.0, 1, 2, 2])
    return net.save(path, net.op("Add", net.op("DepthToSpace", detail, blocksize=2), enlarged), ANY_SIZE)


def segmenter(path, classes=5, **last):
    net = Net()
    hidden = net.op("Relu", net.conv(net.op("Sub", "x", 0.5), 3, 8))
    return net.save(path, net.conv(hidden, 8, classes, **last), ANY_SIZE)


@pytest.mark.parametrize("steps", ["scale=1/255", "crop=12x14,bgr,scale=1/255"])
def test_psnr_is_scikit_images(octavo, tmp_path, steps):
    model, small = upscaler(tmp_path / "m.onnx"), noise_images(5, 16, 20)
    # One row too many, as halving an odd size leaves.
    large = np.pad(small.repeat(2, 1).repeat(2, 2), [(0, 0), (0, 1), (0, 0), (0, 0)])
    line = ["--data", save_images(tmp_path / "in", small), "--labels", save_images(tmp_path / "out", large)]
    record = octavo.json("eval", model, *line, "--preprocess", steps, "--metric", "psnr")
    small, large = (
        (small[:, 2:14, 3:17, ::-1], large[:, 4:28, 6:34, ::-1]) if "crop" in steps else (small, large[:, :32])
    )
    pairs = zip(as_input(large), literal(model, as_input(small)).clip(0, 1), strict=True)
    expected = np.mean([peak_signal_noise_ratio(a, b, data_range=1) for a, b in pairs])
    assert record["psnr"] == record["outputs"]["y"]["psnr"] == pytest.approx(expected, abs=1e-3)


def test_psnr_of_arrays_and_max_drop(octavo, tmp_path):
    model, x = upscaler(tmp_path / "m.onnx"), as_input(noise_images(24, 16, 16))
    y = literal(model, x)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", (y + np.random.default_rng(1).normal(0, 0.004, y.shape)).astype(np.float32))
    line = [
        "quantize",
        model,
        "-o",
        "q.onnx",
        "--data",
        "x.npy",
        "--method",
        "max",
        "--val",
        "x.npy",
        "--metric",
        "psnr",
    ]
    loose = octavo.json(*line, "--labels", "y.npy", "--max-drop", 20)
    drop = loose["reference_psnr"] - loose["psnr"]
    assert loose["int8_mac_share"] == 1 and drop > 0.1
    tight = octavo.json(*line, "--labels", "y.npy", "--max-drop", 0.95 * drop)
    assert tight["float_layers"] and tight["reference_psnr"] - tight["psnr"] <= 0.95 * drop
    assert "psnr fell" in octavo(*line, "--labels", "y.npy", "--max-drop", 0, status=1).stdout
    assert "--min-sqnr" in octavo(*line, "--max-drop", 1, status=2).stderr


@pytest.mark.parametrize("mode", ["L", "P", "I;16"])
def test_miou_is_scikit_learns(octavo, tmp_path, mode):
    model, images = segmenter(tmp_path / "m.onnx", strides=[2, 2]), noise_images(4, 16, 24)
    found = literal(model, as_input(images)).argmax(1).repeat(2, 1).repeat(2, 2)
    rng = np.random.default_rng(2)
    masks = np.where(rng.random(found.shape) < 0.7, found, rng.choice([0, 1, 2, 3, 4, 255], found.shape))
    files = [Image.fromarray(mask.astype(np.uint16 if mode == "I;16" else np.uint8)) for mask in masks]
    for file in files if mode == "P" else []:
        file.putpalette(rng.integers(0, 256, 768).tolist())
    line = ["--data", save_images(tmp_path / "in", images), "--labels", save_images(tmp_path / "out", files, "_mask")]
    record = octavo.json("eval", model, *line, "--preprocess", "scale=1/255", "--metric", "y=miou")
    assert record["miou"] == pytest.approx(100 * jaccard_score(masks[masks < 255], found[masks < 255], average="macro"))


def test_binary_masks_leave_out_the_letterbox(octavo, tmp_path):
    model, images = segmenter(tmp_path / "m.onnx", classes=1), noise_images(3, 10, 16)
    found = literal(model, as_input(np.pad(images, [(0, 0), (3, 3), (0, 0), (0, 0)])))[:, 0, 3:13] > 0
    masks = found ^ (np.random.default_rng(3).random(found.shape) < 0.2)
    line = [
        "--data",
        save_images(tmp_path / "in", images),
        "--labels",
        save_images(tmp_path / "out", masks * np.uint8(255)),
    ]
    record = octavo.json("eval", model, *line, "--preprocess", "letterbox=16x16:0,scale=1/255", "--metric", "miou")
    assert record["miou"] == pytest.approx(100 * jaccard_score(masks.ravel(), found.ravel(), average="macro"))


def test_without_labels_the_float_model_is_the_truth(octavo, tmp_path):
    model, x = segmenter(tmp_path / "m.onnx"), samples(tmp_path / "x.npy", 24)
    line = ["quantize", model, "-o", "q.onnx", "--data", "x.npy", "--method", "max", "--val", "x.npy"]
    record = octavo.json(*line, "--metric", "miou", "--max-drop", 50)
    truth, found = (literal(file, x).argmax(1).ravel() for file in (model, tmp_path / "q.onnx"))
    assert record["reference_miou"] == 100 > record["miou"]
    assert record["miou"] == pytest.approx(100 * jaccard_score(truth, found, average="macro"), abs=0.2)

    line[1] = residual_classifier(tmp_path / "c.onnx")
    record = octavo.json(*line, "--metric", "top1", "--max-drop", 50)
    assert (record["top1"], record["reference_top1"]) == (record["agreement"], 100)


@pytest.fixture
def photos(tmp_path):
    return ["--data", tmp_path / "in", "--preprocess", numbered_photos(tmp_path / "in")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_map_is_pycocotools(octavo, tmp_path, photos, layout):
    labels, found = scene()
    (tmp_path / "coco.json").write_text(json.dumps(labels))
    record = octavo.json(
        "eval", lookup_model(tmp_path / "m.onnx", encode(layout, found)), *photos, "--labels", "coco.json"
    )
    truth = COCO(tmp_path / "coco.json")
    if layout == "sigmoid":  # Each query counts for every class.
        found += [
            {**one, "category_id": c, "score": 1e-9} for one in found for c in CATEGORIES if c != one["category_id"]
        ]
    scorer = COCOeval(truth, truth.loadRes(found), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert 0.1 < scorer.stats[0] < 0.9
    assert [record["map"], record["map50"]] == pytest.approx(100 * scorer.stats[:2], abs=1e-6)


def test_yolo_labels_score_as_the_same_boxes_in_json(octavo, tmp_path, photos):
    labels, found = scene()
    labels["annotations"] = [{**one, "iscrowd": 0} for one in labels["annotations"] if one["image_id"] > 0]
    (tmp_path / "coco.json").write_text(json.dumps(labels))
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/classes.txt").write_text("cat\ndog\n")
    (tmp_path / "labels/00_flipped.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    for one in labels["annotations"]:
        x, y, w, h = np.array(one["bbox"]) / [128, 96, 128, 96]
        with open(tmp_path / f"labels/{one['image_id']:02}.txt", "a") as file:
            file.write(f"{list(CATEGORIES).index(one['category_id'])} {x + w / 2} {y + h / 2}\t{w} {h} \r\n")
    command = ["eval", lookup_model(tmp_path / "m.onnx", encode("columns", found)), *photos, "--labels"]
    assert octavo.json(*command, "labels")["map"] == pytest.approx(octavo.json(*command, "coco.json")["map"])
    (tmp_path / "labels/01.txt").write_text("0 64 48 10 10\n")
    assert "01.txt: line 1" in octavo(*command, "labels", status=2).stderr


def test_a_detector_that_finds_nothing_points_to_the_preprocessing(octavo, tmp_path, photos):
    labels, found = scene()
    (tmp_path / "coco.json").write_text(json.dumps(labels))
    model = lookup_model(tmp_path / "m.onnx", encode("rows", found))
    assert "--preprocess" not in octavo("eval", model, *photos, "--labels", "coco.json").stderr
    model = lookup_model(tmp_path / "m.onnx", encode("rows", [{**one, "score": 1e-4} for one in found]))
    assert "--preprocess" in octavo("eval", model, *photos, "--labels", "coco.json").stderr
    assert "--preprocess" in octavo("eval", model, *photos, "--reference", model, "--metric", "map", status=2).stderr


@pytest.mark.parametrize("level", [0, -9])
def test_quantize_notices_a_detector_that_finds_nothing(octavo, tmp_path, photos, level):
    net = Net()
    scores = net.op("Sigmoid", net.conv("x", 3, 2, 1, gain=1e-3, bias=level))
    rows = net.op("Reshape", net.op("Concat", net.conv("x", 3, 4, 1, bias=30), scores, axis=1), [0, 6, -1])
    net.save(tmp_path / "m.onnx", rows, ("batch", 3, SIDE, SIDE))
    result = octavo.json("quantize", "m.onnx", *photos, "--method", "max", "-o", "q.onnx", status=None)
    assert any("finds no object with a score of 0.25 or more" in warning for warning in result["warnings"]) == (
        level < 0
    )


def test_detections_kept(octavo, tmp_path, photos):
    found = scene()[1]
    reference = lookup_model(tmp_path / "float.onnx", encode("rows", found))
    confident = [one for one in found if one["score"] > 0.5]
    confident[0]["score"], confident[1]["score"] = 0.2, 0.3
    confident[2]["bbox"][0] += 6
    model = lookup_model(tmp_path / "m.onnx", encode("rows", found))
    record = octavo.json("eval", model, *photos, "--reference", reference, "--metric", "map")
    assert record["detections_kept"] == pytest.approx(100 - 200 / len(confident))
    assert record["map"] < record["reference_map"] == pytest.approx(100)


def test_what_does_not_fit_is_refused(octavo, tmp_path, photos):
    model = segmenter(tmp_path / "m.onnx")
    (tmp_path / "empty.json").write_text("{}")
    save_images(tmp_path / "few", [np.zeros((96, 128), np.uint8)])
    save_images(tmp_path / "colour", noise_images(IMAGES, 96, 128))
    for options, words in [
        (["--metric", "f1"], "none of top1, psnr, miou, map and cosine"),
        (["--metric", "z=miou"], "names 'z'"),
        (["--metric", "miou"], "needs masks"),
        (["--metric", "map", "--reference", model], "'y' is float32 1x5x64x64"),
        (["--metric", "top1", "--reference", model], "a row of class scores"),
        (["--labels", "in"], "--metric psnr or --metric miou"),
        (["--labels", "in", "--metric", "map"], "COCO's format"),
        (["--labels", "in", "--metric", "miou"], "05.png: holds the class 5"),
        (["--labels", "in", "--metric", "psnr"], "5 channels"),
        (["--labels", "few", "--metric", "miou"], "no file named after"),
        (["--labels", "colour", "--metric", "miou"], "00.png: is in colour"),
        (["--labels", "empty.json"], "empty.json: is not COCO's JSON"),
    ]:
        assert words in octavo("eval", model, *photos, *options, status=2).stderr

"""`run` on a folder or a list gives each picture its own answer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from detectors import CATEGORIES, IMAGES, LAYOUTS, encode, lookup_model, numbered_photos, save_images, scene
from models import Net, literal, residual_classifier
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import onnx

SCALED = ("--preprocess", "scale=1/255")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


@pytest.fixture
def x():
    """Eleven pictures in photos/, as the model gets them."""
    pixels = np.random.default_rng(0).integers(0, 256, (11, 16, 16, 3), np.uint8)
    save_images(Path("photos"), pixels)
    return pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255


@pytest.fixture
def detect(octavo):
    steps = numbered_photos(Path("in"))
    return lambda *options, **named: octavo(
        "run", "m.onnx", "--input", "in", "--preprocess", steps, "-o", "out", *options, **named
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_are_in_the_pictures_pixels_and_score_as_in_eval(octavo, detect, layout):
    labels, found = scene()
    Path("coco.json").write_text(json.dumps(labels))
    lookup_model("m.onnx", encode(layout, found))
    detect("--format", "boxes", "--min-score", 0.01, "--batch", 5)
    wanted = sorted(found, key=lambda one: (one["image_id"], -one["score"]))
    boxes = read("out/detections.json")
    assert [one["file_name"] for one in boxes] == [f"{one['image_id']:02}.png" for one in wanted]
    has_ids = layout in ("lists", "detr")
    assert [one["class"] if has_ids else CATEGORIES[one["class"]] for one in boxes] == [
        one["category_id"] for one in wanted
    ]
    for key in ("bbox", "score"):
        np.testing.assert_allclose([one[key] for one in boxes], [one[key] for one in wanted], atol=1e-3)

    detect("--format", "coco", "--labels", "coco.json")
    truth = COCO("coco.json")
    scorer = COCOeval(truth, truth.loadRes("out/coco_results.json"), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    record = octavo.json("eval", "m.onnx", "--data", "in", "--preprocess", "letterbox=64x64:0", "--labels", "coco.json")
    assert 100 * scorer.stats[0] == pytest.approx(record["map"], abs=1e-3)


def candidates(*rows, **metadata):
    """Every picture gets these rows of a centre, a size and two scores, among others that score nothing."""
    columns = np.array([*rows] + [[32, 32, 4, 4, 0, 0]] * 20, np.float32).T
    lookup_model("m.onnx", {"y": np.tile(columns, (IMAGES, 1, 1))}, **metadata)


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ([], [0.9, 0.3, 0.1]),
        (["--min-score", 0.2], [0.9, 0.3]),
        (["--nms-iou", 0.65], [0.9, 0.8, 0.3, 0.1]),
        (["--max-detections", 1], [0.9]),
        (["--thresholds", "ultralytics-predict"], [0.9, 0.8, 0.3]),
        (["--thresholds", "ultralytics-val"], [0.9, 0.8, 0.3, 0.2, 0.1]),
        (["--thresholds", "ultralytics-val", "--nms-iou", 0.5], [0.9, 0.3, 0.2, 0.1]),
    ],
)
def test_thresholds(detect, options, scores):
    # The first two overlap by 0.6, and the third reaches beyond the picture.
    candidates([20, 30, 16, 16, 0.9, 0.2], [24, 30, 16, 16, 0.8, 0], [60, 30, 16, 16, 0.3, 0], [40, 50, 4, 4, 0, 0.1])
    detect(*options)
    found = [one for one in read("out/detections.json") if one["file_name"] == "03.png"]
    assert [one["score"] for one in found] == scores
    widths = [one["bbox"][2] for one in found if one["score"] == 0.3]
    assert set(widths) <= {24 if "--thresholds" in options else 32}


@pytest.mark.parametrize(
    "names", [["person", "traffic light"], ["o'neil", "a \"b\" \\ 'c', 1: (2)"], ["猫", "a\xa0\tb"]]
)
def test_class_names_come_from_ultralytics_metadata(detect, names):
    candidates([20, 30, 16, 16, 0.9, 0], [44, 30, 16, 16, 0, 0.8], names=dict(enumerate(names)))
    detect()
    assert [one["name"] for one in read("out/detections.json")[:2]] == names
    Path("names.txt").write_text("cat\ndog\n")
    assert "1 cat, 1 dog" in detect("--class-names", "names.txt").stdout
    Path("names.txt").write_text("cat\n")
    assert "1 class names, but the model has 2" in detect("--class-names", "names.txt", status=2).stderr


@pytest.mark.parametrize("names", ["", "{0: 'a'", "{0: 'a', 2: 'b'}", "{0: 'a'}", "[1, 2]", "'\\", "[" * 500])
def test_metadata_that_names_no_classes_is_passed_over(detect, names):
    candidates([20, 30, 16, 16, 0.9, 0], names=names)
    detect()
    assert set(read("out/detections.json")[0]) == {"file_name", "class", "score", "bbox"}


def test_final_rows_of_fractions_need_the_metadata_of_rt_detr(detect):
    outputs = {"y": np.tile([0.25, 0.5, 0.125, 0.25, 0.9, 3], (IMAGES, 1, 1))}
    lookup_model("m.onnx", outputs, head="RTDETRDecoder")
    detect()
    assert read("out/detections.json")[0] == {"file_name": "00.png", "class": 3, "score": 0.9, "bbox": [24, 32, 16, 32]}
    lookup_model("m.onnx", outputs)
    assert "1x1x6" in detect("--format", "boxes", status=2).stderr


def test_only_confident_boxes_are_drawn(detect):
    candidates([16, 40, 16, 16, 0.9, 0], [48, 40, 16, 16, 0, 0.1])

    def edges(*options):
        detect("--draw", *options)
        drawn = np.asarray(Image.open("out/drawn/00.jpg").convert("L"))
        assert drawn.shape == (96, 128) and drawn[64, 32] < 20
        return [drawn[64, column] > 80 for column in (16, 48, 80, 112)]

    assert edges() == [True, True, False, False]
    assert edges("--min-score", 0.05) == [True] * 4


@pytest.mark.parametrize("shapes", [None, ("4x3x16x16",) * 2, ("2x3x16x16", "3x3x16x16"), ("1x3x16x16",) * 2])
def test_any_engine_gives_the_models_rows_around_damaged_pictures(octavo, x, shapes):
    model = residual_classifier("m.onnx")
    if shapes:
        octavo("build", model, "-o", model := "m.octavo", "--min-shapes", shapes[0], "--max-shapes", shapes[1])
    damaged = [0, 4, 5, 6, 7, 10]
    for i in damaged:
        path = Path(f"photos/{i:02}.png")
        path.write_bytes(path.read_bytes()[: 20 * i])
    Image.new("RGB", (9, 9)).save("photos/05.png")
    done = octavo("run", model, "--input", "photos", *SCALED, "-o", "out", "--json", "out/r.json", status=1)
    record, pictures, rows = read("out/r.json"), read("out/pictures.json"), np.load("out/y.npy")
    assert record["pictures"] == 11 and [one["file"] for one in record["failed"]] == [
        f"photos/{i:02}.png" for i in damaged
    ]
    assert all(one["error"] in done.stderr for one in record["failed"])
    wanted = literal("m.onnx", x)
    for i, picture in enumerate(pictures):
        assert picture["file_name"] == f"{i:02}.png" and ("error" in picture) == (i in damaged)
        assert i in damaged or [one["index"] for one in picture["top_classes"]] == list(np.argsort(-wanted[i])[:5])
    wanted[damaged] = np.nan
    np.testing.assert_allclose(rows, wanted, atol=1e-4)


def test_a_list_keeps_its_order_and_results_keep_their_folders(octavo, x):
    residual_classifier("m.onnx")
    os.mkdir("photos/deep")
    shutil.copy("photos/01.png", "photos/deep/00.png")
    Path("list.txt").write_text("photos/deep/00.png\r\nphotos/00.png\r\nphotos/00.png\r\n", "utf-16")
    octavo("run", "m.onnx", "--input", "x=list.txt", *SCALED, "-o", "out", "--format", "embeddings")
    assert read("out/pictures.json")[0] == {"file_name": "deep/00.png", "height": 16, "width": 16}
    np.testing.assert_allclose(np.load("out/y.npy"), literal("m.onnx", x[[1, 0, 0]]), atol=1e-4)
    octavo("run", "m.onnx", "--input", "list.txt", *SCALED, "-o", "each", "--format", "npy")
    np.testing.assert_allclose(np.load("each/y/deep/00.npy"), literal("m.onnx", x[1:2]), atol=1e-4)

    Image.open("photos/02.png").save("photos/00.bmp")
    octavo("run", "m.onnx", "--input", "photos", *SCALED, "-o", "both", "--format", "npy")
    np.testing.assert_allclose(np.load("both/y/00.bmp.npy"), literal("m.onnx", x[2:3]), atol=1e-4)
    np.testing.assert_allclose(np.load("both/y/00.png.npy"), literal("m.onnx", x[:1]), atol=1e-4)


@pytest.mark.parametrize("extension", [".png", ".p"])
def test_names_that_leave_no_room_for_an_extension_are_cut_and_stay_apart(octavo, x, extension):
    residual_classifier("m.onnx")
    names = [f"{'é' * 125}{letter}".ljust(130 - len(extension), "_") + extension for letter in "ab"]
    assert {len(name.encode()) for name in names} == {255}
    for i, name in enumerate(names):
        shutil.copy(f"photos/0{i}.png", name)
    Image.open("photos/02.png").save("photos/00.bmp")
    Path("list.txt").write_text("\n".join([*names, "photos/00.png", "photos/00.bmp"]), "utf-8")
    octavo("run", "m.onnx", "--input", "list.txt", *SCALED, "-o", "out", "--format", "npy")
    assert [entry["file_name"] for entry in read("out/pictures.json")[:2]] == names
    results = sorted(np.load(path).ravel().tolist() for path in Path("out/y").glob("é" * 100 + ".*.npy"))
    np.testing.assert_allclose(results, sorted(literal("m.onnx", x[:2]).tolist()), atol=1e-4)


def test_masks_lie_over_pictures_of_any_size_as_eval_reads_them(octavo):
    net, rng = Net(), np.random.default_rng(0)
    net.save("m.onnx", net.conv("x", 3, 5, 1, gain=9), ("batch", 3, "h", "w"))
    pictures = [rng.integers(0, 256, (*size, 3), np.uint8) for size in [(8, 12), (8, 12), (10, 8), (8, 8)]]
    save_images(Path("photos"), pictures)
    octavo("run", "m.onnx", "--input", "photos", "--preprocess", "crop=8,scale=1/255", "-o", "out", "--draw")
    wanted = literal("m.onnx", (pictures[0] / np.float32(255)).transpose(2, 0, 1)[None])[0].argmax(0)
    wanted[:, :2] = wanted[:, -2:] = 255
    np.testing.assert_array_equal(Image.open("out/masks/00.png"), wanted)
    assert Image.open("out/drawn/02.jpg").size == (8, 10)
    for steps in ("scale=1/255", "letterbox=24x24:0,scale=1/255"):
        octavo("run", "m.onnx", "--input", "photos", "--preprocess", steps, "-o", "out", "--format", "masks")
        scoring = ("--data", "photos", "--preprocess", steps, "--labels", "out/masks", "--metric", "miou")
        assert octavo.json("eval", "m.onnx", *scoring)["miou"] == 100


@pytest.mark.parametrize(
    "body",
    [
        # As many rows as pictures, by chance, though the first picture has two of them and the second none.
        "(float[m, 1] y) { wide = ReduceMax<axes=[1, 2], keepdims=0>(x)"
        " flat = Constant<value_ints=[-1]>() all = Reshape(wide, flat) some = NonZero(all)"
        " kept = Gather(all, some) column = Constant<value_ints=[-1, 1]>() y = Reshape(kept, column) }",
        "(float[1, 2] y) { one = Constant<value_ints=[1, 3, 2, 2]>() z = Reshape(x, one)"
        " y = ReduceMax<axes=[1, 2], keepdims=0>(z) }",
    ],
)
def test_a_model_whose_outputs_do_not_follow_its_batch_runs_picture_by_picture(octavo, body):
    text = f'<ir_version: 8, opset_import: ["" : 17]> g (float[n, 3, 2, 2] x) => {body}'
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    save_images(Path("photos"), [np.full((2, 2, 3), level, np.uint8) for level in (7, 0)])
    octavo("run", "m.onnx", "--input", "photos", "--preprocess", "scale=1", "-o", "out", "--format", "npy")
    assert np.load("out/y/00.npy").ravel().tolist() == [7, 7] and not np.load("out/y/01.npy").any()


def test_results_neither_become_inputs_nor_replace_them(octavo, x):
    net = Net()
    net.save("m.onnx", net.op("Neg", net.op("Neg", "x")))
    for _ in range(2):
        record = octavo.json("run", "m.onnx", "--input", ".", *SCALED, "-o", "out", "--format", "png")
        assert record["pictures"] == 11 and record["files"] == ["out/y/", "out/pictures.json"]
    np.testing.assert_array_equal(Image.open("out/y/photos/03.png"), Image.open("photos/03.png"))
    refusal = octavo(
        "run", "m.onnx", "--input", "out/y", "--preprocess", "scale=2", "-o", "out", "--format", "png", status=2
    )
    assert "also reads" in refusal.stderr
    np.testing.assert_array_equal(Image.open("out/y/photos/03.png"), Image.open("photos/03.png"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--format box", "is not a format"),
        ("--format boxes", "'y' is float32 1x10"),
        ("--format masks", "for each pixel"),
        ("--format png", "needs an output that is an image"),
        ("--format coco", "--labels"),
        ("--format npy --draw", "--draw needs"),
        ("--format classes --min-score 0.5", "thresholds are for detections"),
        ("--min-score 25", "from 0 to 1"),
        ("--nms-iou nan", "from 0 to 1"),
        ("--max-detections 0", "above 0"),
        ("--thresholds coco", "ultralytics-val"),
        ("--batch -1", "above 0"),
        ("--preprocess resize=8", "no picture has an answer"),
        ("--input empty", "holds no JPEG"),
        ("--input x.npy", "is an array"),
    ],
)
def test_a_refusal_leaves_nothing_behind(octavo, x, options, words):
    residual_classifier("m.onnx")
    os.mkdir("empty")
    np.save("x.npy", x)
    steps = () if "--preprocess" in options else SCALED
    assert words in octavo("run", "m.onnx", "--input", "photos", *steps, "-o", "out", *options.split(), status=2).stderr
    assert not os.path.exists("out")


def test_memory_does_not_grow_with_the_pictures(octavo, x):
    """Each picture's input takes 48 kB and its row 16 kB, so 3,000 that were kept would show."""
    net = Net()
    net.save("m.onnx", net.op("Flatten", net.op("ReduceMean", "x", axes=[1])), ("batch", 3, 64, 64))

    def peak_megabytes(count):
        Path("list.txt").write_text("photos/00.png\n" * count)
        # A child's peak starts from its parent's memory, so a small process stands between.
        line = f"{octavo.program} run m.onnx --input list.txt --preprocess resize=64 -o out -q --threads 2"
        probe = (
            f"import os, resource as r; assert not os.system('{line}'); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        )
        return int(subprocess.check_output([sys.executable, "-S", "-c", probe])) / 1024

    peak_megabytes(300)  # On a GPU, only the first run loads the compiler of kernels.
    assert peak_megabytes(3300) < peak_megabytes(300) + 15

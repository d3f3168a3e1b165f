"""Every command of the guides and of the README's example runs, on small models that stand in for the trained ones."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from models import Net
from PIL import Image

import onnx

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def examples(page):
    """The language and the text of each example, and the output that the page shows right after it."""
    pattern = r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(pattern, (ROOT / page).read_text(), re.M | re.S)


def export_of(page):
    (code,) = [code for _, code, _ in examples(page) if "import torch" in code]
    return code


def follow(page, octavo, capsys):
    """Runs all but the export and `make`. Returns what each step printed, and the Python examples' variables."""
    printed, variables = [], {}
    for language, code, shown in examples(page):
        if language == "python":
            if "import torch" not in code:
                exec(code, variables)
                printed.append(capsys.readouterr().out)
            continue
        said = ""
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line)
            if program != "make":
                assert program == "octavo"
                printed.append(octavo(*arguments, status=int("Rejected." in shown)).stdout)
                said += printed[-1]
        # The numbers are another model's, but the outcome and the files must be those that the page shows.
        for outcome in re.findall(r"^.*Wrote .*", shown, re.M):
            assert outcome in said
    return printed, variables


def last_row(text):
    """The figures in the last row above the table of the answers kept."""
    scores = re.split(r"^.*judged by", text, flags=re.M)[0]
    return [float(number) for number in re.findall(r"\d+\.\d+", scores.splitlines()[-1])]


def save(picture, path):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(np.uint8(picture)).save(path, quality=95)


@pytest.fixture
def squares():
    """Pictures of one square each, and a YOLOX that finds it. Returns the box and the colour of each."""
    rng = np.random.default_rng(0)
    truth = {}
    for folder, numbers in {"calib": range(32), "val": range(100, 108), "photos": range(775, 778)}.items():
        for number in numbers:
            # The letterbox halves the picture, so the square fills one cell of the grid of stride 32.
            x, y, colour = 64 * int(rng.integers(13)), 64 * int(rng.integers(8)), list(COLOURS)[number % 2]
            picture = np.full((512, 832, 3), 40 + number % 100)
            picture[y : y + 64, x : x + 64] = COLOURS[colour]
            save(picture, f"{folder}/{number:012}.jpg")
            truth[f"{number:012}.jpg"] = [x, y, 64, 64], colour
    images = [{"id": int(file.stem), "file_name": file.name} for file in Path("val").iterdir()]
    boxes = [
        {"image_id": one["id"], "category_id": one["id"] % 2, "bbox": truth[one["file_name"]][0]} for one in images
    ]
    Path("val.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 0}, {"id": 1}]})
    )
    Path("names.txt").write_text("\n".join(COLOURS))

    net = Net()
    cells = net.op("AveragePool", "x", kernel_shape=[32, 32], strides=[32, 32])
    # From blue, green and red to the objectness and the two classes.
    weights = np.array([[1, -2, 1], [-1, 0, 1], [1, 0, -1]]).reshape(3, 3, 1, 1) / 16
    scores = net.op("Reshape", net.op("Sigmoid", net.op("Conv", cells, weights, [-10.0, 0, 0])), [1, 3, -1])
    rows = net.op("Concat", np.tile([[[0.5], [0.5], [0], [0]]], 13 * 13), scores, axis=1)
    idle = np.tile([[[0.5], [0.5], [-1], [-1], [0], [0], [0]]], 52 * 52 + 26 * 26)
    rows = net.op("Concat", idle, rows, axis=2)
    net.save("yolox_nano.onnx", net.op("Transpose", rows, perm=[0, 2, 1]), (1, 3, 416, 416))
    return truth


def check_detections(truth):
    found = read("out/detections.json")
    assert [one["file_name"] for one in found] == sorted(file.name for file in Path("photos").iterdir())
    for one in found:
        box, colour = truth[one["file_name"]]
        assert one["name"] == colour and one["bbox"] == pytest.approx(box, abs=1)
        assert Path("out/drawn", one["file_name"]).is_file()


def test_readme(octavo, capsys, squares):
    follow("README.md", octavo, capsys)
    check_detections(squares)


def test_detector(octavo, capsys, squares):
    printed, variables = follow("docs/guides/detector.md", octavo, capsys)
    check_detections(squares)
    scores = [text for text in printed if "at IoU 0.5" in text and "Wrote" not in text]
    assert len(scores) >= 2 and all(set(last_row(text)) == {100} for text in scores)
    (found,) = variables["answer"].objects
    assert (list(found.box), found.name) == squares["000000000776.jpg"]


def test_classifier(octavo, capsys):
    net = Net()
    colours = net.op("Flatten", net.op("GlobalAveragePool", net.op("Conv", "x", np.eye(3).reshape(3, 3, 1, 1))))
    net.save("resnet18.onnx", net.op("Gemm", colours, np.eye(3)), ("batch", 3, 224, 224))
    settings = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95, **IMAGENET}
    Path("config.json").write_text(json.dumps({"pretrained_cfg": settings}))
    Path("names.json").write_text('["red", "green", "blue"]')
    for folder, count in {"calib": 32, "val": 9, "photos": 3}.items():
        for i in range(count):
            save(net.rng.integers(0, 90, (240, 320, 3)) + np.eye(3)[i % 3] * (130 + i), f"{folder}/{i}.jpg")
    Path("labels.txt").write_text("".join(f"{i}.jpg {i % 3}\n" for i in range(9)))

    (before, _, _, after, timed, _, answers), _ = follow("docs/guides/classifier.md", octavo, capsys)
    *percentages, sqnr = last_row(after)
    assert set(last_row(before)) == set(percentages) == {100} and sqnr > 25
    assert "8x3x224x224" in timed and "times the reference's speed" in timed
    assert [one["top_classes"][0]["name"] for one in read("out/pictures.json")] == ["red", "green", "blue"]
    assert answers == "photos/0.jpg red\nphotos/1.jpg green\nphotos/2.jpg blue\n"


def save_patterns(folder, count, rng):
    """Pictures 2n and 2n + 1 are nearly the same."""
    for i in range(count):
        if i % 2 == 0:
            pattern = rng.integers(10, 246, (4, 4, 3))
        save((pattern + rng.integers(-10, 10, (4, 4, 3))).repeat(64, 0).repeat(64, 1), f"{folder}/{i:02}.jpg")


def test_embedder(octavo, capsys):
    # One channel is far larger than the others, so that `--method max` fails and smoothing cures it.
    net, gains = Net(), np.array([1000.0] + [1] * 15)
    patches = net.op("AveragePool", "x", kernel_shape=[56, 56], strides=[56, 56])
    features = net.op("Relu", net.conv(patches, 3, 16, gain=gains))
    weights = net.rng.standard_normal((32, 16, 4, 4)) / gains[:, None, None]
    vector = net.op("Flatten", net.op("Conv", features, weights, name="head"))
    model = onnx.load(net.save("dinov2.onnx", net.op("LpNormalization", vector, axis=1), ("batch", 3, 224, 224)))
    model.graph.output[0].name = model.graph.node[-1].output[0] = "embedding"
    onnx.save(model, "dinov2.onnx")
    settings = {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}, "resample": 3}
    settings |= {"image_mean": IMAGENET["mean"], "image_std": IMAGENET["std"]}
    Path("preprocessor_config.json").write_text(json.dumps({"image_processor_type": "BitImageProcessor", **settings}))
    save_patterns("calib", 64, net.rng)
    save_patterns("photos", 8, net.rng)

    printed, variables = follow("docs/guides/embedder.md", octavo, capsys)
    assert re.search(r"cause\n +head ", printed[1])
    assert variables["int8"].shape == (8, 32) and variables["cosines"].min() > 0.99
    assert variables["nearest"](variables["int8"]).tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def check_export(octavo, model, preprocess, wanted, *options):
    """The exported files give what PyTorch gave for photos/, in a batch of another size than the example's."""
    octavo("run", model, "--input", "photos", "--preprocess", preprocess, "-o", "out", *options)
    (vectors,) = Path("out").glob("*.npy")
    np.testing.assert_allclose(np.load(vectors), wanted.detach().numpy(), atol=0.02)


def photos():
    save_patterns("photos", 3, np.random.default_rng(0))
    return [Image.open(file) for file in sorted(Path("photos").iterdir())]


def test_the_classifiers_export(octavo, monkeypatch):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    layers = torch.nn.AvgPool2d(56), torch.nn.Conv2d(3, 8, 4), torch.nn.Flatten(), torch.nn.Linear(8, 1000)
    small = torch.nn.Sequential(*layers)
    small.pretrained_cfg = timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict(remove_null=True)
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: small)
    exec(export_of("docs/guides/classifier.md"), {})
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(small))
    wanted = small(torch.stack([transform(photo) for photo in photos()]))
    check_export(octavo, "resnet18.onnx", "config.json", wanted, "--class-names", "names.json")


def test_the_embedders_export(octavo, monkeypatch):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=56)
    small, processor = transformers.Dinov2Model(config), transformers.BitImageProcessor()
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda name: small)
    monkeypatch.setattr(transformers.AutoImageProcessor, "from_pretrained", lambda name: processor)
    exec(export_of("docs/guides/embedder.md"), {})
    wanted = torch.nn.functional.normalize(small(**processor(photos(), return_tensors="pt")).pooler_output)
    check_export(octavo, "dinov2.onnx", "preprocessor_config.json", wanted)

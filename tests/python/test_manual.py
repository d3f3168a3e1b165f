"""The manual's examples run, on a small model and made-up images."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from conftest import ROOT
from models import Net
from PIL import Image

import onnx


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net()
    features = net.op("Relu", net.conv(net.op("AveragePool", "x", kernel_shape=[56, 56], strides=[56, 56]), 3, 8))
    logits = net.op("Gemm", net.op("Flatten", features), net.rng.standard_normal((128, 2)))
    model = onnx.load(net.save("model.onnx", logits, ("batch", 3, 224, 224)))
    model.graph.input[0].name = model.graph.node[0].input[0] = "input"
    onnx.save(model, "model.onnx")

    for i in range(20):
        (tmp_path / f"calib/{i % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(net.rng.integers(0, 256, (4, 4, 3), np.uint8)).resize((224, 224)).save(f"calib/{i % 2}/{i}.jpg")
    for name in ("val", "train", "test"):
        shutil.copytree("calib", name)
    shutil.copy("calib/0/0.jpg", "cat.jpg")
    detector = Net()
    coarse = detector.op("AveragePool", "x", kernel_shape=[64, 64], strides=[64, 64])
    parts = [detector.conv(coarse, 3, 4, 1, bias=200), detector.op("Sigmoid", detector.conv(coarse, 3, 2, 1))]
    detector.save(
        "detector.onnx",
        detector.op("Reshape", detector.op("Concat", *parts, axis=1), [0, 6, -1]),
        ("batch", 3, 640, 640),
    )
    images = [{"id": i, "file_name": f"{i}.jpg"} for i in range(20)]
    (tmp_path / "instances.json").write_text(json.dumps({"images": images, "categories": [{"id": 1}, {"id": 2}]}))
    np.save("images.npy", net.rng.standard_normal((4, 3, 224, 224), np.float32))
    np.save("labels.npy", [0, 1, 0, 1])


@pytest.mark.parametrize("page", ["run.md", "tensorrt.md"])
def test_commands(octavo, page):
    commands = re.findall(r"^octavo (.*)", "".join(blocks(page, "sh")), re.M)
    assert commands
    for command in commands:
        octavo(*shlex.split(command))


def test_python_without_torch():
    names = {}
    for block in blocks("python.md", "python")[1:]:
        exec(block, names)
    assert names["scores"].mean_recall == names["scores"].top1 and names["logits"].shape == (4, 2)
    assert names["found"].score > 0.25


def test_python_with_timm(monkeypatch, capsys):
    timm, nn = pytest.importorskip("timm"), pytest.importorskip("torch").nn
    small = nn.Sequential(nn.AvgPool2d(56), nn.Conv2d(3, 8, 4), nn.Flatten())
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: small)
    exec(blocks("python.md", "python")[0], {})
    assert "20 samples" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page, example, languages",
    [("cpp.md", "serve", "cmake cpp"), ("c.md", "c", "c"), ("triton.md", "triton", "protobuf")],
)
def test_a_page_quotes_its_example(page, example, languages):
    def unindented(text):
        return re.sub(r"^ +", "", text, flags=re.M)

    source = "".join(file.read_text() for file in (ROOT / "examples" / example).glob("*.*"))
    quoted = [block for language in languages.split() for block in blocks(page, language)]
    assert quoted and all(unindented(block) in unindented(source) for block in quoted)

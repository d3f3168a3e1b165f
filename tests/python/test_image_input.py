"""Engines that take 8-bit images."""

import numpy as np
import pytest
from models import Net, residual_classifier, sqnr
from PIL import Image

STEPS = "resize=16x16,scale=1/255,mean=0.485:0.456:0.406,std=0.229:0.224:0.225"


def test_an_engine_normalises_8_bit_images_itself(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    (tmp_path / "images").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (8, 16, 16, 3), dtype=np.uint8)
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / "images" / f"{index}.png")
    np.save(tmp_path / "pixels.npy", pixels[:1])
    octavo(
        "quantize",
        "float.onnx",
        "--data",
        "images",
        "--preprocess",
        STEPS,
        "--method",
        "max",
        "--force",
        "-o",
        "int8.onnx",
    )
    octavo("build", "int8.onnx", "--image-input", "-o", "bytes.octavo")

    def output(model, source):
        octavo("run", model, "--input", source, "-o", "out")
        return np.load(tmp_path / "out" / "y.npy")

    expected = output("int8.onnx", "images/0.png")
    assert sqnr(expected, output("bytes.octavo", "images/0.png")) > 45
    assert sqnr(expected, output("bytes.octavo", "pixels.npy")) > 45
    first, second = octavo.json("inspect", "bytes.octavo")["layers"][:2]
    assert (first["inputs"][0]["type"], first["outputs"][0]["type"], second["precision"]) == ("uint8", "int8", "int8")


def test_8_bit_input_needs_normalisation_to_be_known_and_last(octavo, tmp_path):
    residual_classifier(tmp_path / "float.onnx")
    build = ("build", "float.onnx", "--image-input", "-o", "bytes.octavo")
    assert "--preprocess" in octavo(*build, status=2).stderr
    assert "last steps" in octavo(*build, "--preprocess", "scale=1/255,resize=16x16", status=2).stderr


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_reference_gets_the_same_input_stage(octavo, tmp_path, channels_last):
    net = Net()
    planes = net.op("Transpose", "x", perm=[0, 3, 1, 2]) if channels_last else "x"
    shape = ("batch", 8, 12, 3) if channels_last else ("batch", 3, 8, 12)
    net.save(tmp_path / "float.onnx", net.op("Sub", 1.0, planes), shape)
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), dtype=np.uint8)
    for folder, image in (("images", pixels), ("targets", 255 - pixels)):
        (tmp_path / folder).mkdir()
        Image.fromarray(image).save(tmp_path / folder / "0.png")
    build = ("build", "float.onnx", "--image-input", "--preprocess", "scale=1/255", "-o", "bytes.octavo")
    assert "give 1x8x12x3" in octavo(*build, "--shapes", "x:1x3x8x12", status=2).stderr
    octavo(*build)
    octavo("compare", "float.onnx", "bytes.octavo", "--data", "images", "--atol", 1e-6)
    octavo("bench", "bytes.octavo", "--reference", "float.onnx", "--iterations", 1, "--warmup", 1)
    score = ("eval", "bytes.octavo", "--data", "images", "--labels", "targets", "--metric", "psnr")
    assert len(octavo(*score).stdout.splitlines()) == 3
    record = octavo.json(*score, "--reference", "float.onnx")
    assert record["outputs"]["y"]["sqnr_db"] > 100 and record["psnr"] > 90

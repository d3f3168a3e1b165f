"""Engine.predict takes pictures in any form to the answers that `run` gives."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from detectors import IMAGES, encode, lookup_model, numbered_photos, save_images, scene
from models import Net, literal, residual_classifier
from PIL import Image

import octavo as package

STEPS = "resize=16x16,scale=1/255"


@pytest.fixture
def pixels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 3), np.uint8)
    save_images(Path("photos"), pictures)
    residual_classifier("m.onnx")
    return pictures


def logits_of(pixels):
    return literal("m.onnx", pixels.transpose(0, 3, 1, 2) / np.float32(255))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("image_input", [False, True])
def test_every_form_of_picture_goes_through_the_stored_preprocessing(pixels, image_input):
    shapes = [(n, 16, 16, 3) if image_input else (n, 3, 16, 16) for n in (1, 3)]
    engine = package.build(
        "m.onnx", "m.octavo", min_shapes=shapes[0], max_shapes=shapes[1], preprocess=STEPS, image_input=image_input
    )
    wanted, path, one = logits_of(pixels), Path("photos/01.png"), pixels[1]
    forms = [path, str(path), path.read_bytes(), bytearray(path.read_bytes()), Image.open(path), one, OnlyDlpack(one)]
    forms += [one.transpose(2, 0, 1), np.dstack([one, one[..., :1]]), np.asfortranarray(one)]
    for answer in [*map(engine.predict, forms), *engine.predict(forms)]:
        np.testing.assert_allclose(answer.outputs["y"], wanted[1:2], atol=1e-4)
        assert (answer.task, answer.height, answer.classes[0].class_index) == ("classes", 16, wanted[1].argmax())
    for several in ("photos", pixels, iter(pixels)):
        np.testing.assert_allclose(
            np.vstack([answer.outputs["y"] for answer in engine.predict(several)]), wanted, atol=1e-4
        )
    assert [answer.file for answer in engine.predict([path, one])] == [str(path), None]
    assert engine.predict(np.zeros((30, 50), np.uint8)).width == 50 and engine.predict([]) == []


def test_a_bad_picture_raises_alone_and_is_marked_among_others(pixels):
    engine = package.Engine("m.onnx")
    for bad, words in [
        ("absent.jpg", "absent.jpg"),
        (b"\xff\xd8\xff", "JPEG"),
        (b"", "empty"),
        (pixels[0] / 255, "pixels are uint8"),
        (pixels[0, :0], "no pixels"),
        (pixels[0, :, :, :2], "16x16x2"),
    ]:
        with pytest.raises(package.InputError, match=words):
            engine.predict(bad, preprocess=STEPS)
        first, second = engine.predict([bad, pixels[0]], preprocess=STEPS)
        assert words in first.error and first.task is None and second.error is None and second.classes
    for options, words in [
        ({}, "preprocessing"),
        ({"task": "pose"}, "none of"),
        ({"preprocess": STEPS, "task": "boxes"}, "1x10"),
    ]:
        with pytest.raises(package.InputError, match=words):
            engine.predict(pixels, **options)


def test_boxes_are_those_of_run_from_any_number_of_threads(octavo, pixels):
    steps, engine = numbered_photos(Path("in")), package.Engine(lookup_model("d.onnx", encode("columns", scene()[1])))
    Path("names.txt").write_text("a\nb\nc\n")
    octavo(
        "run",
        "d.onnx",
        "--input",
        "in",
        "--preprocess",
        steps,
        "--min-score",
        0.5,
        "--class-names",
        "names.txt",
        "-o",
        "out",
    )
    wanted = json.loads(Path("out/detections.json").read_text())

    def check(names):
        answers = engine.predict("in", preprocess=steps, min_score=0.5, class_names=names, batch=5)
        found = [one for answer in answers for one in answer.objects]
        assert len(answers) == IMAGES and [one.name for one in found] == [one["name"] for one in wanted]
        np.testing.assert_allclose([one.box for one in found], [one["bbox"] for one in wanted], atol=1e-4)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, ["names.txt", ["a", "b", "c"], {2: "c", 0: "a", 1: "b"}] * 6))
    for first in ("a", "renamed"):
        Path("names.txt").write_text(f"{first}\nb\nc\n")
        assert first in {
            one.name for one in engine.predict("in/00.png", preprocess=steps, class_names="names.txt").objects
        }


def test_masks_and_keypoints_are_arrays(pixels):
    steps, rows = (
        numbered_photos(Path("in")),
        np.tile(np.float32([[24], [24], [16], [16], [0.9], [20], [30]]), (1, 1, 20)),
    )
    engine = package.Engine(lookup_model("pose.onnx", {"y": rows}))
    (found,) = engine.predict("in/00.png", preprocess=steps).objects
    assert found.keypoints.tolist() == [[40, 44, 1]] and found.mask is None
    engine = package.Engine(lookup_model("masks.onnx", {"y": rows, "prototypes": np.ones((1, 2, 16, 16))}))
    (found,) = engine.predict("in/00.png", preprocess=steps).objects
    assert found.mask.shape == (96, 128) and found.mask[16:48, 32:64].all() and found.mask.sum() == 32 * 32

    net = Net()
    net.save("m.onnx", net.conv("x", 3, 5, 1, gain=9))
    np.testing.assert_array_equal(
        package.Engine("m.onnx").predict(pixels[0], preprocess=STEPS).mask, logits_of(pixels)[0].argmax(0)
    )


def test_pictures_on_the_gpu(pixels):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    wanted, lying = logits_of(pixels), torch.from_numpy(pixels).cuda()
    planes, one = lying.permute(0, 3, 1, 2).contiguous(), lying[1]
    forms = [one, planes[1], torch.dstack([one, one[..., :1]]), torch.hstack([one, one])[:, :16]]

    def logits(answers):
        return np.vstack([answer.outputs["y"] for answer in answers])

    for device in ("cuda", "cpu"):
        predict = partial(package.Engine("m.onnx", device=device).predict, preprocess=STEPS)
        for form in [*forms, *map(OnlyDlpack, forms)]:
            np.testing.assert_allclose(logits([predict(form), *predict([form])]), wanted[[1, 1]], atol=1e-4)
        for several in (lying, planes, OnlyDlpack(planes), [lying[0], "photos/01.png", *pixels[2:]]):
            np.testing.assert_allclose(logits(predict(several)), wanted, atol=1e-4)
        np.testing.assert_array_equal(predict(one[..., 0]).outputs["y"], predict(pixels[1, ..., 0]).outputs["y"])
        assert "pixels are uint8" in predict([one.float()])[0].error and predict(lying[:0]) == []

        # The pixels are not there yet when the call begins.
        for form in (lambda late: late, OnlyDlpack):
            with torch.cuda.stream(torch.cuda.Stream()):
                late = torch.zeros_like(one)
                torch.cuda._sleep(10**8)
                np.testing.assert_allclose(predict(form(late.copy_(one))).outputs["y"], wanted[1:2], atol=1e-4)

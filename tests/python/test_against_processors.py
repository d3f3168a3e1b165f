"""Preprocessing gives what transformers, OpenCV and Ultralytics give, where those are installed."""

import numpy as np
import pytest
from models import Net
from PIL import Image

# Height and width: shrunk or enlarged, with odd margins, and so long that a longest edge binds.
SIZES = [(250, 333), (901, 614), (203, 771)]


def noise(height, width):
    return np.random.default_rng(height).integers(256, size=(height, width, 3), dtype=np.uint8)


@pytest.fixture
def preprocessed(octavo, tmp_path):
    """Channels first; None if the preprocessing is refused."""
    net = Net()
    net.save(tmp_path / "m.onnx", net.op("Identity", "x"), (1, 3, "h", "w"))

    def run(pixels, steps):
        Image.fromarray(pixels).save(tmp_path / "a.bmp")
        done = octavo("run", "m.onnx", "--input", "a.bmp", "--preprocess", steps, "-o", "out", status=None)
        assert done.returncode == 0 or (done.returncode == 2 and str(steps) in done.stderr), done.stderr
        return None if done.returncode else np.load(tmp_path / "out/y.npy")[0]

    return run


def agrees(preprocessed, processor, folder):
    """False if its config is refused. Any other difference fails."""
    processor.save_pretrained(folder)
    for size in SIZES:
        # Rough enough to show a shift of one pixel or another filter, and smooth enough to survive shrinking.
        pixels = np.asarray(Image.fromarray(noise(size[0] // 4, size[1] // 4)).resize(size[::-1], Image.NEAREST))
        found = preprocessed(pixels, folder / "preprocessor_config.json")
        if found is None:
            return False
        wanted = processor(images=Image.fromarray(pixels), return_tensors="np")["pixel_values"][0]
        assert found.shape == wanted.shape, processor
        levels = np.abs(found - wanted) / np.ptp(wanted) * 255
        assert levels.max() < 3 and levels.mean() < 0.5, processor
    return True


def test_every_processor_of_transformers_is_matched_or_refused(preprocessed, tmp_path):
    transformers = pytest.importorskip("transformers")
    outcomes = {}
    for name in dir(transformers):
        if not name.endswith("ImageProcessor") or name in ("AutoImageProcessor", "BaseImageProcessor"):
            continue
        try:
            processor = getattr(transformers, name)()
        except (AttributeError, ImportError, TypeError):  # It has no defaults, or needs another library.
            outcomes[name] = None
        else:
            outcomes[name] = agrees(preprocessed, processor, tmp_path / name)
    print(*(list(outcomes.values()).count(kind) for kind in (True, False, None)), "matched, refused and not made")
    assert sum(map(bool, outcomes.values())) >= 37


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DPT", {"size": {"height": 518, "width": 518}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("Detr", {"size": {"shortest_edge": 200, "longest_edge": 300}, "pad_size": {"height": 300, "width": 310}}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "do_center_crop": True}),
        ("EfficientNet", {"do_normalize": False}),
        ("Mask2Former", {"size": {"height": 100, "width": 130}}),
        ("PoolFormer", {"size": {"height": 200, "width": 200}}),
        ("PoolFormer", {"size": {"height": 200, "width": 240}}),
        ("CLIP", {"size": {"shortest_edge": 101}}),
        ("ViT", {"do_resize": False}),
    ],
)
def test_processors_with_other_settings(preprocessed, tmp_path, name, options):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessor")(**options)
    assert agrees(preprocessed, processor, tmp_path / name)


@pytest.mark.parametrize("size", [*SIZES, (1280, 960)])
def test_opencvs_resize(preprocessed, size):
    cv2, pixels = pytest.importorskip("cv2"), noise(*size)
    found = preprocessed(pixels, "resize=300x417:opencv").transpose(1, 2, 0)
    np.testing.assert_allclose(found, cv2.resize(pixels, (417, 300)), atol=1, rtol=0)


@pytest.mark.parametrize("size", [*SIZES, (1280, 960)])
def test_yolos_letterbox(preprocessed, size, monkeypatch):
    # Importing Ultralytics would otherwise set this for every later test's programs.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    letterbox, pixels = pytest.importorskip("ultralytics.data.augment").LetterBox((640, 640)), noise(*size)
    found = preprocessed(pixels, "yolo").transpose(1, 2, 0)
    np.testing.assert_allclose(255 * found, letterbox(image=pixels), atol=1.001, rtol=0)

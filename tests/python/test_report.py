"""The report, as a browser shows it."""

import base64
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from browser import Browser
from detectors import IMAGES, lookup_model, numbered_photos
from faults import QdqFile, quantized
from models import Net, samples
from PIL import Image

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><b id=bold>&amp;'\x01é"
DATA = ("--data", "data.npy", "--samples", 4)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()


def open_cleanly(browser, path, width=1280):
    browser.open(path, width)
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert not browser.evaluate(r"/undefined|NaN|\[object|null|false/.test(document.querySelector('main').innerText)")
    assert browser.complaints() == []
    assert browser.requests() == [path.as_uri()]
    return browser.evaluate("[...document.querySelectorAll('section')].map((section) => section.id)")


def listed(browser):
    return browser.evaluate(
        "[...document.querySelectorAll('#layers tr:not([hidden]) .name')].map((e) => e.textContent)"
    )


def click(browser, scope, label):
    browser.evaluate(
        f"[...document.querySelectorAll('{scope} button')].find((e) => e.textContent == '{label}').click()"
    )


def test_sorting_search_and_zoom_with_markup_in_every_name(octavo, tmp_path, browser):
    quantized(octavo, "upscaler")
    for name in ("float.onnx", "int8.onnx"):
        file = QdqFile(tmp_path / name)
        file.node("map").name = MARKUP
        file.graph.output[0].name = file.producer("y").output[0] = '"><u id=bold>\x01'
        file.save(tmp_path / f"<i>{name}")
    record = octavo.json("compare", "<i>float.onnx", "<i>int8.onnx", *DATA, "--report", "page.html")
    for width in (380, 1280):
        sections = open_cleanly(browser, tmp_path / "page.html", width)
    assert sections == ["verdict", "graph", "layers", "ranges", "outputs", "latency", "tensorrt"]
    assert browser.evaluate("[...document.querySelectorAll('#outputs img')].map((e) => e.naturalWidth)") == [32] * 3

    worst_first = [layer["name"] for layer in record["layers"]]
    click(browser, "#layers", "Own SQNR")
    assert listed(browser) == worst_first
    click(browser, "#layers", "Own SQNR")
    assert listed(browser) == worst_first[::-1]

    browser.evaluate("document.querySelector('#layers input').focus()")
    browser.call("Input.insertText", text="ONERROR")
    assert listed(browser) == [MARKUP]
    assert browser.evaluate("document.querySelector('.details h3').textContent") == MARKUP
    assert browser.evaluate("document.querySelectorAll('.layer:not(.dimmed)').length") == 1

    graph_width = "document.querySelector('.graph').getBoundingClientRect().width"
    before = browser.evaluate(graph_width)
    click(browser, "#graph", "+")
    assert browser.evaluate(graph_width) > before

    assert browser.evaluate("document.title") == "<i>int8.onnx · Octavo"
    assert browser.evaluate("document.querySelectorAll('#bold, h1 *, img:not([src^=data])').length") == 0
    assert browser.complaints() == [] and len(browser.requests()) == 1

    octavo("inspect", "<i>int8.onnx", "--report", "graph.svg")
    titles = ElementTree.parse(tmp_path / "graph.svg").iter("{http://www.w3.org/2000/svg}title")
    assert MARKUP.replace("\x01", "\ufffd") in [title.text for title in titles]


def test_the_page_of_each_command(octavo, tmp_path, browser):
    quantized(octavo, "residual", "--report", "quantize.html")
    assert {"recipes", "ranges", "layers"} <= set(open_cleanly(browser, tmp_path / "quantize.html"))
    assert browser.evaluate("document.querySelector('h2').textContent").startswith("Passed")
    assert "Most harmful" in browser.evaluate("document.querySelector('#verdict').textContent")
    dots, rows = (f"document.querySelectorAll('#recipes {part}').length" for part in ("circle", "tbody tr"))
    assert browser.evaluate(dots) == browser.evaluate(rows) > 0

    samples(tmp_path / "x.npy")
    net = Net()
    rows = net.op("Flatten", net.op("Relu", net.conv("x", 3, 4, name="clipped")))
    net.save(tmp_path / "embedder.onnx", net.op("LpNormalization", rows))
    methods = ("--method", "percentile:80,percentile:85", "--report", "loss.html")
    octavo("quantize", "embedder.onnx", "--data", "x.npy", "-o", "loss.onnx", *methods)
    open_cleanly(browser, tmp_path / "loss.html")
    headline = browser.evaluate("document.querySelector('#verdict').textContent")
    assert headline.startswith("Degraded") and "Cosine" in headline and "Most harmfulclipped" in headline
    assert "Agreement" not in browser.evaluate("document.querySelector('main').textContent")

    octavo("compare", "int8.onnx", *DATA, "--device", "reference,reference", "--save-outputs", "saved.npz")
    np.save(tmp_path / "few.npy", np.load(tmp_path / "saved.npz")["x"])
    (tmp_path / "trt.json").write_text(json.dumps({"Layers": [{"Name": "only"}]}))
    rejected = ("--method", "max", "--min-sqnr", 190, "-o", "no.onnx", "--device", "reference")
    for arguments, status, headline in [
        (("quantize", "float.onnx", "--data", "data.npy", "--samples", 24, *rejected), 1, "Rejected"),
        (("compare", "int8.onnx", "saved.npz", "--data", "few.npy", "--atol", 0), 0, "Passed"),
        (("bench", "int8.onnx", "--iterations", 2, "--warmup", 1, "--reference", "float.onnx"), 0, "ms a call"),
        (("inspect", "int8.onnx", "--target", "tensorrt:8.6"), 0, "would reject"),
        (("inspect", "--trt-layers", "trt.json"), 0, "INT8"),
    ]:
        octavo(*arguments, "--report", "page.html", status=status)
        assert open_cleanly(browser, tmp_path / "page.html")[:3] == ["verdict", "graph", "layers"]
        assert headline in browser.evaluate("document.querySelector('h2').textContent")
        (tmp_path / "page.html").unlink()


def test_without_graphviz_there_is_still_a_graph(octavo, tmp_path, browser):
    quantized(octavo, "residual")
    assert "Graphviz" not in octavo("inspect", "int8.onnx", "--report", "page.html").stderr
    assert "Graphviz" in octavo("inspect", "int8.onnx", "--report", "page.html", env={"PATH": str(tmp_path)}).stderr
    open_cleanly(browser, tmp_path / "page.html")
    assert "install Graphviz" in browser.evaluate("document.querySelector('#verdict').innerText")
    assert browser.evaluate("document.querySelectorAll('.pane .layer').length") == len(listed(browser))


def test_pictures_show_each_models_boxes_only_when_asked(octavo, tmp_path, browser):
    steps = numbered_photos(tmp_path / "in")
    (tmp_path / "in/00.png").rename(tmp_path / 'in/00"><b id=bold>.png')
    for name, centre in (("a.onnx", 16), ("b.onnx", 48)):
        columns = np.array([[centre, 40, 16, 16, 0.9, 0]] + [[32, 32, 4, 4, 0, 0]] * 20).T
        lookup_model(tmp_path / name, {"y": np.tile(columns, (IMAGES, 1, 1))})
    command = ("compare", "a.onnx", "b.onnx", "--data", "in", "--preprocess", steps)
    assert "needs --report" in octavo(*command, "--report-pictures", status=2).stderr
    octavo(*command, "--report", "page.html")
    assert "pictures" not in open_cleanly(browser, tmp_path / "page.html")

    octavo(*command, "--report", "page.html", "--report-pictures")
    assert "pictures" in open_cleanly(browser, tmp_path / "page.html", 380)

    def each(selector, field):
        return browser.evaluate(f"[...document.querySelectorAll('#pictures {selector}')].map((e) => e.{field})")

    assert each("h3", "textContent") == ['00"><b id=bold>.png', "03.png", "06.png", "09.png"]
    assert each("figcaption", "textContent") == ["a.onnx", "b.onnx"] * 4
    drawn = [np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))) for url in each("img", "src")]
    edges = [[picture[64, column].max() > 80 for column in (16, 48, 80, 112)] for picture in drawn]
    assert edges == [[True, True, False, False], [False, False, True, True]] * 4


def test_pictures_of_arrays_are_left_out_with_the_reason(octavo, tmp_path):
    quantized(octavo, "residual", "--report", "page.html", "--report-pictures")
    assert "not a folder or a list of image files" in (tmp_path / "page.html").read_text()

"""The Python package's workflows. The command line is the oracle."""

import itertools
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from models import literal, residual_classifier, samples

import octavo as package
import onnx


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    residual_classifier("float.onnx")


@pytest.fixture
def x(files):
    return samples("x.npy")


@pytest.fixture
def y(x):
    labels = literal("float.onnx", x).argmax(1)
    labels[::4] = (labels[::4] + 1) % 10
    np.save("y.npy", labels)
    return labels


def batches(*arrays, size=7):
    return (tuple(array[i : i + size] for array in arrays) for i in range(0, len(arrays[0]), size))


def reusing_one_buffer(x):
    buffer = np.empty_like(x[:8])
    for (batch,) in batches(x, size=8):
        buffer[:] = batch
        yield buffer


FORMS = {
    "array": lambda x: x,
    "big-endian doubles in Fortran order": lambda x: np.asfortranarray(x.astype(">f8")),
    "by name": lambda x: {"x": x, "note": None},
    "list": lambda x: list(batches(x)),
    "generator with labels that fit no class": lambda x: batches(x, np.full(len(x), 999)),
    "single samples": iter,
    "records": lambda x: ({"pixel_values": b, "labels": b, "id": "a"} for (b,) in batches(x)),
    "one buffer": reusing_one_buffer,
}


@pytest.mark.parametrize("form", FORMS)
def test_data_in_any_form_gives_the_command_lines_file(octavo, tmp_path, x, form):
    record = octavo.json("quantize", "float.onnx", "--data", "x.npy", "-o", "int8.onnx", "--method", "max")
    expected = (tmp_path / "int8.onnx").read_bytes()
    os.remove("int8.onnx")
    result = package.quantize(onnx.load("float.onnx"), FORMS[form](x), "int8.onnx", method="max")
    assert (tmp_path / "int8.onnx").read_bytes() == expected
    assert result.to_dict() == record


def test_an_endless_iterable_gives_its_first_samples(x):
    assert package.evaluate("float.onnx", itertools.repeat(x), reference="float.onnx", samples=100).samples == 100


def test_evaluation_streams_in_parts(octavo, x, y, monkeypatch):
    int8 = package.quantize("float.onnx", x, "int8.onnx", method="max")
    record = octavo.json("eval", "int8.onnx", "--data", "x.npy", "--labels", "y.npy", "--reference", "float.onnx")
    monkeypatch.setattr(package._data, "_PART_BYTES", 50_000)
    assert package.evaluate(int8, batches(x, y), reference="float.onnx").to_dict() == record
    assert package.evaluate(int8, batches(x), labels="y.npy", reference="float.onnx").to_dict() == record
    assert record["reference_top1"] == 75

    tracemalloc.start()
    result = package.evaluate(int8, itertools.chain.from_iterable(batches(x, y) for _ in range(10)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.samples == 10 * len(x) and peak < 2 * x.nbytes


def test_the_verdict_and_the_blame_are_attributes(x):
    result = package.quantize("float.onnx", x, "int8.onnx", method="max", metric="cosine")
    assert result.verdict == "good" and result.kept[0].measure == "cosine" and result.cosine_min < result.cosine < 1
    assert {*result.most_harmful[:3]} & {*package.compare("float.onnx", result, x[:16]).most_harmful[:3]}


def test_a_function_may_be_called_cosine(x, y):
    def cosine(outputs, labels):
        return 7

    assert package.evaluate("float.onnx", (x, y), metric=cosine).cosine == 7
    both = package.evaluate("float.onnx", x, reference="float.onnx", metric=[cosine, "cosine"])
    assert (both.cosine_, both.cosine) == (7, pytest.approx(1))


def test_a_function_is_a_metric(x, y):
    def accuracy(outputs, labels):
        assert outputs.shape == (len(labels), 10)
        return 100 * np.mean(outputs.argmax(1) == labels)

    def top1(outputs, labels):
        return len(labels)

    result = package.evaluate("float.onnx", batches(x, y), metric=[accuracy, top1, "top1"])
    assert (result.accuracy, result.top1, result["top1_"]) == (75, 75, len(x))
    targets = literal("float.onnx", x) + 2
    error = package.evaluate("float.onnx", (x, targets), metric=lambda got, wanted: np.abs(got - wanted).mean())
    assert error.metric == pytest.approx(2, abs=1e-4)


def test_max_drop_holds_a_functions_score(x):
    def closeness(outputs, truth):
        return -np.abs(outputs - truth).mean()

    def run(max_drop):
        options = {"method": "max", "val": x[:32], "metric": closeness, "max_drop": max_drop}
        return package.quantize("float.onnx", x, "int8.onnx", **options)

    free = run(100)
    held = run(-0.8 * free.closeness)
    assert not free.float_layers and held.float_layers
    assert held.reference_closeness == 0 > held.closeness >= 0.8 * free.closeness


def test_finetuning_is_the_command_lines_and_resumes_after_ctrl_c(octavo, tmp_path, x, y):
    int8 = package.quantize("float.onnx", x, "int8.onnx", method="max", device="cpu")
    options = ["--data", "x.npy", "--labels", "y.npy", "--epochs", 2, "--device", "cpu"]
    record = octavo.json("finetune", "float.onnx", "int8.onnx", "-o", "expected.onnx", *options)

    def tune(**options):
        options |= {"loss": "cross-entropy", "epochs": 2, "device": "cpu"}
        return package.finetune("float.onnx", int8, batches(x, y), "tuned.onnx", **options)

    assert not tune(on_step=lambda step, steps, loss: False).passed
    with pytest.raises(KeyboardInterrupt):
        tune(resume=True, on_step=lambda step, steps, loss: signal.raise_signal(signal.SIGINT))
    seen = []
    result = tune(resume=True, on_step=lambda step, steps, loss: seen.append(step))
    assert seen == list(range(3, record["steps"] + 1)) and result.epochs == record["epochs"]
    assert (tmp_path / "tuned.onnx").read_bytes() == (tmp_path / "expected.onnx").read_bytes()


def test_results_print_pickle_and_show_in_a_notebook(octavo, tmp_path, x):
    int8 = package.quantize("float.onnx", batches(x), "a<b>.onnx", method="max", report="page.html")
    assert "compare-data" in (tmp_path / "page.html").read_text()
    assert str(package.inspect(int8)) == octavo("inspect", int8.output).stdout.rstrip()
    comparison = package.compare("float.onnx", int8, x, atol=0)
    assert not comparison.passed and comparison.layers[0].isolated_sqnr_db <= comparison.layers[1].isolated_sqnr_db
    timing = package.bench(int8, shapes={"x": (2, 3, 16, 16)}, warmup=1, iterations=3)
    assert timing.iterations == 3 and timing.latency_ms.p50 > 0
    assert timing["iterations"] == 3 and timing["profile"] is None and int8["top1"] is None
    with pytest.raises(KeyError):
        timing["top1"]
    for result in (int8, comparison, timing):
        assert "<iframe" in result._repr_html_() and "<b>" not in result._repr_html_()
        copy = pickle.loads(pickle.dumps(result))
        assert repr(copy) == repr(result) and copy.to_dict() == result.to_dict()


def test_errors_have_the_command_lines_words(octavo):
    with pytest.raises(package.InputError) as raised:
        package.evaluate("float.onnx", "absent.npy")
    assert octavo("eval", "float.onnx", "--data", "absent.npy", status=2).stderr == f"error: {raised.value}\n"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda x, y: iter([]), "<data>: holds no samples"),
        (lambda x, y: (x.transpose(0, 2, 3, 1), y), "its channels come last"),
        (lambda x, y: (x, y[1:]), "holds 95 labels for 96 samples"),
        (lambda x, y: (x, y - 20), "is not a class index"),
        (lambda x, y: [(x, y), x], "<data>[96]: its labels are not of the same kind"),
        (lambda x, y: [(x, y), (x * np.nan, y)], "<data>[96]: holds NaN"),
        (lambda x, y: ["cat.jpg"], "must hold booleans, integers or floats"),
        (lambda x, y: {"a": x, "b": x}, "no key for the input 'x'"),
        (lambda x, y: x, "nothing to score against"),
    ],
)
def test_bad_data_is_named(x, y, data, words):
    with pytest.raises(package.InputError, match=re.escape(words)):
        package.evaluate("float.onnx", data(x, y))


def test_arguments_of_the_wrong_type_are_named(x):
    for options, words in [
        ({"samples": "all"}, "'samples'"),
        ({"reference": 3}, "a model is"),
        ({"seed": -1}, "'seed'"),
    ]:
        with pytest.raises(TypeError, match=words):
            package.evaluate("float.onnx", x, **options)


@pytest.mark.parametrize("shapes", [8, (1.5, 3, 16, 16), ("n", 3, 16, 16), {"x": None}, [(1, 3, 16, 16)], "1x3xa"])
def test_bad_shapes_are_bad_input(x, shapes):
    for function in (
        package.inspect,
        package.bench,
        lambda model, shapes: package.build(model, "e", max_shapes=shapes),
    ):
        with pytest.raises(package.InputError):
            function("float.onnx", shapes=shapes)


def test_labels_that_are_no_path_are_bad_input(x, y):
    for labels in (y, list(y), 3):
        with pytest.raises(package.InputError, match=r"'labels' is the path.*\(images, labels\)"):
            package.evaluate("float.onnx", x, labels=labels)
    with pytest.raises(package.InputError, match="'val_labels'"):
        package.finetune("float.onnx", "float.onnx", x, "out.onnx", val=x, val_labels=y)


def test_the_callers_own_exceptions_pass_through(x, y):
    def broken():
        yield x, y
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        package.evaluate("float.onnx", broken())
    with pytest.raises(ZeroDivisionError):
        package.evaluate("float.onnx", (x, y), metric=lambda outputs, labels: 1 / 0)


def test_a_failed_check_raises(x):
    package.quantize("float.onnx", x / 1000, save_stats="narrow.stats", method="max")
    options = {"stats": "narrow.stats", "val": x, "method": "max", "output": "int8.onnx"}
    with pytest.raises(package.CheckError, match="FAILED") as raised:
        package.quantize("float.onnx", x, **options)
    assert os.path.exists(raised.value.result) and not os.path.exists("int8.onnx")
    assert not package.quantize("float.onnx", x, force=True, **options).passed and os.path.exists("int8.onnx")


def test_ctrl_c_from_another_thread_ends_a_long_call():
    # The timer's thread can run only if the call has let go of the GIL.
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        package.bench("float.onnx", warmup=10**12)


def test_the_command_line_is_inside_and_torch_is_not():
    command = [sys.executable, "-m", "octavo", "inspect", "float.onnx", "--json", "-"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["layers"]
    script = "import octavo, sys; octavo.inspect('float.onnx'); assert not {'torch', 'onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_version_is_the_wheels(request):
    assert f'\nversion = "{package.__version__}"\n' in (request.config.rootpath / "pyproject.toml").read_text()

"""cmake --install, and a program outside the tree that uses it."""

import subprocess

import numpy as np
from conftest import PROGRAM, ROOT
from models import literal, residual_classifier


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_serving_example_builds_against_a_moved_installation(tmp_path):
    run("cmake", "--install", PROGRAM.parent, "--prefix", tmp_path / "first")
    prefix, build = (tmp_path / "first").rename(tmp_path / "moved"), tmp_path / "build"
    run("cmake", "-S", ROOT / "examples/serve", "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    model = residual_classifier(tmp_path / "float.onnx")
    run(prefix / "bin/octavo", "build", model, "-o", tmp_path / "model.octavo")
    requests = np.arange(768) * np.arange(1, 17)[:, None] % 17 / 8 - 1
    classes = literal(model, requests.reshape(16, 3, 16, 16).astype(np.float32)).argmax(1)
    answers = run(build / "serve", tmp_path / "model.octavo", "3").splitlines()
    assert sorted(answers) == sorted(f"request {i}: class {c}" for i, c in enumerate(classes))

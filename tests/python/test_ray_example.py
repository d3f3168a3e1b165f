import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from models import residual_classifier, samples

import octavo

pytest.importorskip("ray")


def test_shards_give_the_results_of_one_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x = residual_classifier("float.onnx"), samples("all.npy", 600)
    samples("others.npy", 32, seed=2)
    shards = ["0.npy", "1.npy", "2.npy"]
    for name, part in zip(shards, np.split(x, [7, 60]), strict=True):
        np.save(name, part)
    options = [model, "-o", "int8.onnx", "--select", "others.npy", "--data", *shards, "--val", *shards]
    # Ray stays on the loopback. Unless this file names its provider, it asks the clouds' metadata servers.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    local = {**os.environ, "HOME": str(tmp_path), "RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}
    local["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    command = [sys.executable, ROOT / "examples/ray/shards.py", *options]
    printed = subprocess.run(command, env=local, check=True, stdout=subprocess.PIPE, text=True, timeout=280).stdout

    octavo.quantize(model, x, save_stats="one.stats", samples=len(x))
    assert (tmp_path / "int8.stats").read_bytes() == (tmp_path / "one.stats").read_bytes()
    assert f"samples: 600\nagreement: {octavo.evaluate('int8.onnx', x, reference=model).agreement:.10g}\n" in printed

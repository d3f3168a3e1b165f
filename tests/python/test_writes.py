"""A write that fails or is killed leaves the earlier output whole."""

import subprocess
import sys

import pytest
from models import residual_classifier, samples

DATA = {"data": "x.npy", "method": "max"}
WRITES = {
    "model": ("quantize", {**DATA, "output": "old"}),
    "statistics": ("quantize", {**DATA, "save_stats": "old"}),
    "cache": ("quantize", {**DATA, "save_cache": "old"}),
    "engine": ("build", {"output": "old", "device": "reference"}),
    "report": ("inspect", {"report": "old"}),
    "tensors": ("compare", {"other": "float.onnx", "data": "x.npy", "save_outputs": "old"}),
}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("what", WRITES)
def test_the_earlier_output_survives(tmp_path, what, killed):
    residual_classifier(tmp_path / "float.onnx")
    samples(tmp_path / "x.npy", 8)
    (tmp_path / "old").write_text("earlier")
    function, options = WRITES[what]
    # Past a limit on file size, a write fails as on a full disk; or, by default, the kernel kills the writer.
    script = f"""import octavo, resource, signal
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
octavo.{function}("float.onnx", **{options})"""
    result = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "old").read_text() == "earlier"
    if killed:
        assert result.returncode < 0
    else:
        assert "InputError" in result.stderr and "File too large" in result.stderr
        assert sorted(file.name for file in tmp_path.iterdir()) == ["float.onnx", "old", "x.npy"]

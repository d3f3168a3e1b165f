import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("OCTAVO", ROOT / "build" / "octavo")).resolve()
# The package of the same build, for the tests and for the processes that they start.
sys.path.insert(0, str(PROGRAM.parent / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Octavo:
    """Runs the program in a test's own folder."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder

    def __call__(self, *args, status=0, env=None):
        """The finished process, whose exit status must be `status` unless that is None."""
        result = subprocess.run(
            [self.program, *map(str, args)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
        assert status in (None, result.returncode), f"exit status {result.returncode}:\n{result.stderr}"
        return result

    def json(self, *args, **options):
        """The command's JSON record."""
        return json.loads(self(*args, "--json", "-", **options).stdout)


@pytest.fixture
def octavo(tmp_path):
    """build/octavo, or the program that the variable OCTAVO names."""
    assert PROGRAM.is_file(), f"{PROGRAM} is missing: run make"
    return Octavo(PROGRAM, tmp_path)

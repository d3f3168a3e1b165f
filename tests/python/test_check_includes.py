import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_includes.py"


@pytest.mark.parametrize(
    ("file", "include", "fault"),
    [
        ("src/backends/cpu/x86/a.cpp", '"base/error.h"', None),
        ("src/base/a.h", '"octavo/error.h"', None),
        ("src/base/a.h", "<fmt/core.h>", None),
        ("src/base/a.h", '"backends/cpu/gemm.h"', "a.h:2: base may not include backends/cpu/gemm.h"),
        ("src/backends/cpu/a.cu", "<engine/engine.h>", "backends/cpu may not include"),
        ("include/octavo/a.h", '"base/error.h"', "octavo may not include"),
        ("src/base/a.h", '"../engine/engine.h"', "from the top of src/"),
        ("src/basement/a.h", "<vector>", "not in OCTAVO_FOLDERS"),
    ],
)
def test_a_folder_includes_only_those_before_it(tmp_path, file, include, fault):
    (tmp_path / "CMakeLists.txt").write_text("set(OCTAVO_FOLDERS\n  base backends/cpu\n  engine)\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#pragma once\n#include {include}\n")
    result = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if fault else 0)
    assert fault in result.stderr if fault else not result.stderr

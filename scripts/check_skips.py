"""Fails if JUnit reports, of CTest or pytest, hold a test that was skipped for no expected reason."""

import argparse
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

EXPECTED = [
    # What the machine may lack.
    "no GPU|no NVIDIA driver|no usable NVIDIA GPU",
    r"this CPU \(.*\) lacks",
    "'(amx|arm|avx)[^']*' is not an instruction set of this build",
    # What does not apply to a back end.
    "this back end stores no FP16",
    "this build is for other GPUs",
    # Large libraries that few tests need.
    "could not import '(ray|ultralytics)",
]
WITHOUT_NVCC = ["no CUDA back end"]
WITHOUT_MICROMAMBA = ["no ONNX Runtime provider"]


def unexpected_skips(report: Path, expected: list[str]) -> list[str]:
    found = []
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        # CTest leaves the reason in the test's output.
        reason = " ".join(case.itertext()).strip()
        if skipped is not None and not re.search("|".join(expected), reason):
            found.append(f"{case.get('name')} was skipped: {reason or skipped.get('message')}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    expected = EXPECTED if shutil.which("nvcc") else EXPECTED + WITHOUT_NVCC
    expected = expected if shutil.which("micromamba") else expected + WITHOUT_MICROMAMBA
    found = [skip for report in parser.parse_args().reports for skip in unexpected_skips(report, expected)]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Checks each ONNX file of a folder, such as zoo_models.py writes, and prints a table: zoo.py DIR [NAME...]

On each device a model must match ONNX Runtime in FP32, quantize with enough of its work in INT8, and have no layer
whose kernel departs from the reference kernel's on the same input. The samples are random.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

LEAST_FP32_DB = 70


def sqnr(truth: np.ndarray, actual: np.ndarray) -> float:
    if truth.shape != actual.shape:
        return -np.inf
    signal, noise = np.sum(truth.astype(np.float64) ** 2), np.sum((actual - truth.astype(np.float64)) ** 2)
    return float(10 * np.log10(signal / noise)) if noise else np.inf


class Check:
    """One model, with a folder for its files."""

    def __init__(self, model: Path, folder: Path, args: argparse.Namespace) -> None:
        self.model, self.folder, self.args = model.resolve(), folder, args
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = args.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        port = session.get_inputs()[0]
        x = np.random.default_rng(0).standard_normal((1, *port.shape[1:]), np.float32)
        np.save(folder / "one.npy", x)
        names = [output.name for output in session.get_outputs()]
        self.expected = dict(zip(names, session.run(None, {port.name: x}), strict=True))

    def octavo(self, device: str, *words: str | Path) -> dict[str, Any]:
        line = [self.args.octavo.resolve(), *words, "--device", device, "--threads", str(self.args.threads)]
        done = subprocess.run([*line, "--json", "-"], cwd=self.folder, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"{words[0]}: {done.stderr.strip()}")
        return dict(json.loads(done.stdout))

    def quantize(self) -> float:
        line = ["-o", "int8.onnx", "--data", "random", "--samples", "2", "--method", "max"]
        return float(self.octavo(self.args.devices[0], "quantize", self.model, *line)["int8_mac_share"])

    def fp32_sqnr(self, device: str) -> float:
        self.octavo(device, "run", self.model, "--input", "one.npy", "-o", "out", "--float-type", "fp32")
        files = {name: self.folder / "out" / f"{name.replace('/', '_')}.npy" for name in self.expected}
        return min(sqnr(self.expected[name], np.load(file)) for name, file in files.items())

    def wrong_layers(self, device: str) -> tuple[list[str], int]:
        """The layers that depart from the reference, and the number checked."""
        layers = self.octavo(f"{device},reference", "compare", "int8.onnx", "--data", "one.npy")["layers"]
        checked = [layer for layer in layers if "kernel" in layer]
        return [layer["name"] for layer in checked if layer["kernel_disagrees"]], len(checked)


def rows_for(model: Path, args: argparse.Namespace) -> bool:
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        try:
            check = Check(model, Path(folder), args)
            share = check.quantize()
            for device in args.devices:
                decibels, (wrong, checked) = check.fp32_sqnr(device), check.wrong_layers(device)
                good = decibels >= LEAST_FP32_DB and share >= args.least_share and checked > 0 and not wrong
                cells = [
                    model.stem,
                    device,
                    f"{decibels:.0f} dB",
                    f"{share:.1%}",
                    f"{checked - len(wrong)} of {checked}",
                ]
                print(f"| {' | '.join(cells)} | {'passed' if good else ' '.join(['FAILED', *wrong[:3]])} |", flush=True)
                passed &= good
        except RuntimeError as error:
            print(f"| {model.stem} | | | | | FAILED {error} |", flush=True)
            return False
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all the files by default")
    parser.add_argument("--octavo", type=Path, default=Path(__file__).parents[1] / "build/octavo")
    parser.add_argument("--devices", type=lambda text: text.split(","), default=["cpu"], help="such as cpu,cuda")
    parser.add_argument("--least-share", type=float, default=0.9, help="of multiply-accumulates in INT8")
    parser.add_argument("--jobs", type=int, default=1, help="models at a time")
    parser.add_argument("--threads", type=int, default=2, help="for each of them")
    args = parser.parse_args()
    models = [args.folder / f"{name}.onnx" for name in args.names] or sorted(args.folder.glob("*.onnx"))
    if not models:
        parser.error(f"{args.folder} holds no .onnx file")
    print("| Model | Device | FP32 against ONNX Runtime | INT8 | Layers that agree | |\n|---|---|---|---|---|---|")
    with ThreadPoolExecutor(args.jobs) as pool:
        return 0 if all(list(pool.map(lambda model: rows_for(model, args), models))) else 1


if __name__ == "__main__":
    sys.exit(main())

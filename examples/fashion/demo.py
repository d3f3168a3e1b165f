"""Quantizes the Fashion-MNIST network, builds engines, and prints float beside INT8."""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from unpack import SOURCE, unpack_all

MODEL = Path(__file__).with_name("fashion.onnx")
PREPROCESS = ("--preprocess", "gray,scale=1/255,mean=0.286,std=0.353")
BATCH = 32
SHAPE = f"input:{BATCH}x1x28x28"
SHAPE_RANGE = ("--min-shapes", "input:1x1x28x28", "--opt-shapes", SHAPE, "--max-shapes", "input:256x1x28x28")


class Demo:
    def __init__(self, octavo: Path, folder: Path, device: str) -> None:
        self.octavo, self.folder, self.device = octavo, folder, device

    def call(self, *args: object) -> dict[str, Any]:
        """Shows and runs one command, and returns its JSON record."""
        line = [*map(str, (self.octavo, *args)), "--device", self.device]
        print(f"\n$ {shlex.join(line)}", flush=True)
        result = subprocess.run([*line, "--json", "-"], stdout=subprocess.PIPE)
        if result.returncode != 0:
            sys.exit(result.returncode)
        record: dict[str, Any] = json.loads(result.stdout)
        return record

    def measure(self, model: Path) -> dict[str, str]:
        engine = self.folder / model.with_suffix(".octavo").name
        self.call("build", model, "-o", engine, *SHAPE_RANGE)
        accuracy = self.call("eval", engine, "--data", self.folder / "test", *PREPROCESS)
        speed = self.call("bench", engine, "--shapes", SHAPE)
        return {
            f"top-1 on {accuracy['samples']} images (%)": f"{accuracy['top1']:.2f}",
            f"median latency at batch {BATCH} (ms)": f"{speed['latency_ms']['p50']:.3f}",
            "images a second": f"{speed['throughput']:.0f}",
            "ONNX file (kB)": f"{model.stat().st_size / 1000:.0f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--octavo", type=Path, default=Path("build/octavo"))
    parser.add_argument("--folder", type=Path, default=Path("build/demo"), help="receives images, models and engines")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    unpack_all(SOURCE, args.folder)
    demo = Demo(args.octavo, args.folder, args.device)
    quantized = args.folder / "fashion.int8.onnx"
    report = args.folder / "report.html"
    demo.call("quantize", MODEL, "--data", args.folder / "calib", *PREPROCESS, "-o", quantized, "--report", report)
    before, after = demo.measure(MODEL), demo.measure(quantized)

    print(f"\n{'Fashion-MNIST on ' + args.device:36}{'float':>10}{'INT8':>10}")
    for title in before:
        print(f"{title:36}{before[title]:>10}{after[title]:>10}")
    print(f"\nThe evidence, layer by layer, is in {report}")


if __name__ == "__main__":
    main()

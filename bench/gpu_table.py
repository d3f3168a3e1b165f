#!/usr/bin/env python3
"""Prints the GPU tables of docs/performance.md, through the command line.

    bench/gpu_table.py resnet50 vit_base_patch16_224 --batch 1 8 128 [--torch-fp16]
    bench/gpu_table.py unet@256 upscaler.onnx@538 --batch 1 --own-fp16

A model is a timm architecture or `unet`, with random weights, or an ONNX file; @SIDE replaces 224. It needs torch,
timm and onnx. --torch-fp16 takes up to a minute a cell to compile.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch_baseline import time_compiled_fp16
from zoo_models import UNet, wake


@dataclass
class Subject:
    """One model, and the files that are made of it."""

    name: str
    side: int
    folder: Path
    octavo: Path

    @property
    def is_file(self) -> bool:
        return self.name.endswith(".onnx")

    @property
    def source(self) -> Path:
        return Path(self.name) if self.is_file else self.file("onnx")

    def file(self, suffix: str) -> Path:
        return self.folder / f"{Path(self.name).stem}.{suffix}"

    def module(self) -> torch.nn.Module:
        torch.manual_seed(0)
        return wake(UNet() if self.name == "unet" else timm.create_model(self.name), self.side)

    def run(self, *arguments: str | Path) -> dict[str, Any]:
        command = [str(self.octavo), *map(str, arguments), "--device", "cuda", "--quiet", "--json", "-"]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        # Noise through random weights may fail the check of accuracy, which says nothing about speed.
        if result.returncode > 1:
            raise SystemExit(f"{' '.join(command)} failed")
        return dict(json.loads(result.stdout))

    def quantize(self) -> None:
        """Files that the folder holds already are used again."""
        torch.set_grad_enabled(False)
        torch.set_num_threads(2)
        example = torch.randn(4, 3, self.side, self.side)
        if not self.source.exists():
            axes = {"input": {0: "batch"}}
            torch.onnx.export(
                self.module(), (example[:1],), self.source, input_names=["input"], dynamic_axes=axes, dynamo=False
            )
        if not self.file("int8.onnx").exists():
            np.save(self.file("npy"), example.numpy())
            self.run(
                "quantize",
                self.source,
                "--data",
                self.file("npy"),
                "--method",
                "max",
                "--force",
                "-o",
                self.file("int8.onnx"),
            )

    def time(self, model: Path, float_type: str, batches: list[int]) -> tuple[list[float], float]:
        """The median milliseconds at each batch size, and the seconds that building the one engine took."""

        def shape(batch: int) -> str:
            return f"{batch}x3x{self.side}x{self.side}"

        engine, typed = self.file(f"{float_type}.octavo"), ("--float-type", float_type)
        sizes = {"min": min(batches), "opt": statistics.median_low(batches), "max": max(batches)}
        ranges = [f"--{name}-shapes={shape(size)}" for name, size in sizes.items()]
        seconds = self.run("build", model, *ranges, *typed, "-o", engine)["seconds"]
        times = []
        for batch in batches:
            record = self.run("bench", engine, "--shapes", shape(batch), *typed, "--profile")
            self.file(f"{float_type}.{batch}.json").write_text(json.dumps(record))
            times.append(record["latency_ms"]["p50"])
        return times, seconds


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_table(subjects: list[Subject], args: argparse.Namespace) -> None:
    print_row("Model", "Engine", *(f"Batch {batch}, ms" for batch in args.batch), "Build, s")
    print_row(*["---"] * (len(args.batch) + 3))
    for subject in subjects:
        engines = [("Octavo INT8", subject.file("int8.onnx"), "auto"), ("Octavo FP16", subject.source, "fp16")]
        for label, model, float_type in engines[: 1 + args.own_fp16]:
            times, seconds = subject.time(model, float_type, args.batch)
            print_row(subject.name, label, *(f"{ms:.3f}" for ms in times), f"{seconds:.1f}")
        if args.torch_fp16 and not subject.is_file:
            times = [
                time_compiled_fp16(subject.module(), (batch, 3, subject.side, subject.side)) for batch in args.batch
            ]
            print_row(subject.name, "PyTorch FP16", *(f"{ms:.3f}" for ms in times), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--batch", type=int, nargs="*", default=[1, 8, 128], help="with none, only prepare the files")
    parser.add_argument("--own-fp16", action="store_true", help="add the float model under --float-type fp16")
    parser.add_argument("--torch-fp16", action="store_true", help="add PyTorch's compiled FP16")
    parser.add_argument("--keep", type=Path, help="a folder for the models, engines and profiles")
    parser.add_argument("--octavo", type=Path, default=Path(__file__).resolve().parent.parent / "build" / "octavo")
    args = parser.parse_args()
    torch.set_grad_enabled(False)

    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        named = [model.partition("@") for model in args.models]
        subjects = [Subject(name, int(side or 224), folder, args.octavo.resolve()) for name, _, side in named]
        with ProcessPoolExecutor(len(subjects)) as pool:
            list(pool.map(Subject.quantize, subjects))
        if args.batch:
            print_table(subjects, args)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints the GPU tables of docs/figures.md, through the command line.

    bench/gpu_table.py resnet50 vit_base_patch16_224 --batch 1 8 128 [--torch-fp16]
    bench/gpu_table.py unet@256 upscaler.onnx@538 --batch 1 --own-fp16

A model is a timm architecture or `unet`, with random weights, or an ONNX file; @SIDE replaces 224. It needs torch,
timm and onnx. --torch-fp16 takes up to a minute a cell to compile.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import timm
from architectures import UNet
from random_weights import images
from subject import Subject, Workspace, add_options, open_workspace, print_header, print_row
from torch_baseline import time_compiled_fp16


def subject_of(text: str, workspace: Workspace) -> Subject:
    name, _, side = text.partition("@")
    make = None if name.endswith(".onnx") else UNet if name == "unet" else partial(timm.create_model, name)
    return Subject(name, make, images(int(side or 224)), workspace)


def print_table(subjects: list[Subject], args: argparse.Namespace) -> None:
    print_header("Model", "Engine", *(f"Batch {batch}, ms" for batch in args.batch), "Build, s")
    for subject in subjects:
        engines = [("Octavo INT8", subject.quantized, "auto"), ("Octavo FP16", subject.source, "fp16")]
        for label, model, float_type in engines[: 1 + args.own_fp16]:
            timings, seconds = subject.time(model, float_type, args.batch)
            print_row(subject.name, label, *(f"{timing.median_ms:.3f}" for timing in timings), f"{seconds:.1f}")
        if args.torch_fp16 and subject.make:
            times = [time_compiled_fp16(subject.make, subject.port, batch, args.device) for batch in args.batch]
            print_row(subject.name, "PyTorch FP16", *(f"{ms:.3f}" for ms in times), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--batch", type=int, nargs="*", default=[1, 8, 128], help="with none, only prepare the files")
    parser.add_argument("--own-fp16", action="store_true", help="add the float model under --float-type fp16")
    add_options(parser)
    args = parser.parse_args()

    with open_workspace(args) as workspace:
        subjects = [subject_of(model, workspace) for model in args.models]
        with ProcessPoolExecutor(len(subjects)) as pool:
            list(pool.map(Subject.quantize, subjects))
        if args.batch:
            print_table(subjects, args)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints the time of each model of the field: field_table.py [NAME...] [--batch 1] [--torch-fp16]

Each is exported with random weights, quantized by --method max, built and timed. Nothing is downloaded. It needs the
packages of scripts/requirements-bench.txt. --torch-fp16 takes a minute or more a model to compile.
"""

import argparse
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

from field_models import FIELD, OTHERS
from subject import Subject, add_options, open_workspace, print_header, print_row
from torch_baseline import time_compiled_fp16

MODELS = FIELD | OTHERS


def measure(subject: Subject, args: argparse.Namespace) -> float | None:
    """Prints its row, and returns FP16's time over Octavo's if that is asked for."""
    entrant = MODELS[subject.name]
    batch = args.batch or entrant.batch
    (timing,), seconds = subject.time(subject.quantized, "auto", [batch])
    cells = [subject.name, str(batch), f"{timing.median_ms:.3f}", str(timing.kernels), f"{seconds:.1f}"]
    ratio = None
    if args.torch_fp16:
        fp16_ms = time_compiled_fp16(entrant.make, entrant.port, batch, args.device)
        ratio = fp16_ms / timing.median_ms
        cells += [f"{fp16_ms:.3f}", f"{ratio:.2f}"]
    print_row(*cells)
    return ratio


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}; the field by default")
    parser.add_argument("--batch", type=int, help="in place of each model's own")
    parser.add_argument("--jobs", type=int, default=max((os.cpu_count() or 1) // 2, 1), help="exports at a time")
    add_options(parser)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"there is no {', '.join(unknown)}; the models are {', '.join(MODELS)}")
    if args.jobs < 1 or (args.batch is not None and args.batch < 1):
        parser.error("--batch and --jobs must be at least 1")
    return args


def main() -> int:
    args = parse_arguments()
    ratios, failed = [], False
    with open_workspace(args) as workspace:
        names = dict.fromkeys(args.names or FIELD)
        subjects = [Subject(name, MODELS[name].make, MODELS[name].port, workspace) for name in names]
        # All are prepared before any is timed, so that the device is otherwise idle then.
        with ProcessPoolExecutor(min(args.jobs, len(subjects))) as pool:
            preparations = [pool.submit(subject.quantize) for subject in subjects]
        baseline = ["PyTorch FP16, ms", "Ratio"] if args.torch_fp16 else []
        print_header("Model", "Batch", "Octavo INT8, ms", "Kernels", "Build, s", *baseline)
        for subject, preparation in zip(subjects, preparations, strict=True):
            try:
                preparation.result()
                if ratio := measure(subject, args):
                    ratios.append(ratio)
            except Exception as error:  # One model's failure should not cost the others' rows.
                print(f"{subject.name} failed: {type(error).__name__}: {error}", file=sys.stderr)
                failed = True
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nThe geometric mean of {len(ratios)} ratios is {mean:.2f}, and the least is {min(ratios):.2f}.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

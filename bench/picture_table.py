#!/usr/bin/env python3
"""Times `octavo run` from JPEG files to answers, for ResNet-50 and YOLOv8s with random weights.

    bench/picture_table.py --classify imagenet/ --detect coco/ [--nvjpeg]

Each folder's pictures are repeated, as hard links, up to each count. YOLOv8s's biases are set so that about 1,000
candidates of a picture reach NMS. It needs the packages of scripts/requirements-bench.txt, and build/bench_pictures.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from field_models import yolo
from PIL import Image, ImageOps
from random_weights import Factory, create, export_model, images
from subject import Workspace, add_options, open_workspace, print_header, print_row
from torch import nn

CANDIDATES, LEAST_SCORE, SAMPLES, MOST_COUNTED = 1000, 0.001, 8, 128


@dataclass(frozen=True)
class Job:
    name: str
    make: Factory
    side: int
    batch: int
    preprocess: str
    answers: str
    source: Path
    workspace: Workspace

    def file(self, suffix: str) -> Path:
        return self.workspace.folder / f"{self.name}.{suffix}"

    @property
    def pictures(self) -> list[Path]:
        return sorted(self.source.rglob("*.jpg"))


def set_biases(detector: nn.Module, job: Job) -> None:
    """Fits the norms to real pictures, and shifts the class scores until the wanted number pass."""

    def letterboxed(paths: list[Path]) -> torch.Tensor:
        boxed = [ImageOps.pad(Image.open(path).convert("RGB"), (job.side,) * 2, color=(114,) * 3) for path in paths]
        return torch.from_numpy(np.array(boxed)).permute(0, 3, 1, 2) / 255

    for module in detector.modules():
        module.training = isinstance(module, nn.BatchNorm2d)
    detector(letterboxed(job.pictures[:SAMPLES]))
    detector.eval()
    counted = job.pictures[:MOST_COUNTED]
    batches = (letterboxed(counted[first : first + SAMPLES]) for first in range(0, len(counted), SAMPLES))
    scores = [detector(batch)[:, 4:].amax(1) for batch in batches]
    best = torch.cat(scores).double().logit()
    shift = math.log(LEAST_SCORE / (1 - LEAST_SCORE)) - best.quantile(1 - CANDIDATES / best.shape[1])
    for branch in detector.get_submodule("model.22.cv3").children():
        branch.get_parameter("2.bias").add_(shift)


def build(job: Job) -> None:
    """An engine that the folder holds already is used again."""
    if job.file("octavo").exists():
        return
    model = create(job.make, images(job.side))
    if job.answers == "boxes":
        with torch.no_grad():
            set_biases(model, job)
    export_model(model, images(job.side), job.file("onnx"))
    data = ("--data", job.source, "--samples", str(SAMPLES), "--preprocess", job.preprocess)
    job.workspace.run("quantize", job.file("onnx"), *data, "--method", "max", "--force", "-o", job.file("int8.onnx"))
    sizes = {"min": 1, "opt": job.batch, "max": job.batch}
    shapes = [f"--{name}-shapes={size}x3x{job.side}x{job.side}" for name, size in sizes.items()]
    job.workspace.run("build", job.file("int8.onnx"), *shapes, "-o", job.file("octavo"))


def mean_candidates(job: Job) -> float:
    """With no suppression, every candidate is a detection."""
    everything = ("--nms-iou", "1", "--max-detections", "100000")
    job.workspace.run("run", job.file("octavo"), "--input", job.source, *everything, "-o", job.file("all"))
    return len(json.loads((job.file("all") / "detections.json").read_text())) / len(job.pictures)


def repeated(job: Job, count: int) -> Path:
    folder = job.file(f"{count}.pictures")
    if not folder.exists():
        copies = [Path(shutil.copy(path, job.file(f"{i}.jpg"))) for i, path in enumerate(job.pictures)]
        folder.mkdir()
        for i in range(count):
            os.link(copies[i % len(copies)], folder / f"{i:07}.jpg")
    return folder


def time_run(job: Job, count: int) -> None:
    arguments = ["run", job.file("octavo"), "--input", repeated(job, count), "--format", job.answers, "-o"]
    arguments += [job.file("out"), "--device", job.workspace.device, "--quiet", "--json", job.file("json")]
    # A child of this process would count PyTorch's memory as its own, so a small one stands between them.
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    command = ["python3", "-S", "-c", measure, str(job.workspace.octavo), *map(str, arguments)]
    kibibytes = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    whole, seconds = time.perf_counter() - start, json.loads(job.file("json").read_text())["seconds"]
    figures = (f"{seconds:.2f}", f"{count / seconds:,.0f}", f"{whole:.2f}", f"{kibibytes / 1024:.0f}")
    print_row(job.name, f"{count:,}", *figures)


def time_nvjpeg(job: Job) -> None:
    """Through torchvision, from bytes in memory to pixels on the GPU, in batches of 128."""
    from torchvision import io

    files = [io.read_file(str(path)) for path in (job.pictures * 128)[:128]]
    decode = partial(io.decode_jpeg, mode=io.ImageReadMode.RGB, device="cuda")
    pairs = zip(decode(files), decode(files, device="cpu"), strict=True)
    errors = torch.cat([(own.cpu().short() - exact).abs().flatten() for own, exact in pairs])
    start = time.perf_counter()
    count = sum(len(decode(files)) for _ in range(16))
    torch.cuda.synchronize()
    print(f"nvJPEG decodes {count / (time.perf_counter() - start):.0f} pictures a second")
    print(f"{(errors > 1).float().mean():.1%} of its values are over a level from libjpeg's, by up to {errors.max()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--classify", type=Path, required=True, help="a folder of JPEG files for ResNet-50")
    parser.add_argument("--detect", type=Path, required=True, help="a folder of JPEG files for YOLOv8s")
    parser.add_argument(
        "--counts", type=int, nargs="*", default=[10_000, 40_000], help="ResNet-50 takes three times these"
    )
    parser.add_argument("--nvjpeg", action="store_true", help="add the rate at which nvJPEG decodes the pictures")
    add_options(parser)
    args = parser.parse_args()

    with open_workspace(args) as workspace:
        resnet, yolov8 = partial(timm.create_model, "resnet50"), partial(yolo, "yolov8s.yaml")
        classifier = Job("resnet50", resnet, 224, 64, "imagenet", "classes", args.classify, workspace)
        detector = Job("yolov8s", yolov8, 640, 16, "yolo", "boxes", args.detect, workspace)
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(build, (classifier, detector)))
        print(f"yolov8s: {mean_candidates(detector):.0f} candidates a picture reach NMS")
        print_header("Model", "Pictures", "Job, s", "Pictures a second", "Whole command, s", "Peak memory, MiB")
        for job, factor in ((classifier, 3), (detector, 1)):
            for count in args.counts:
                time_run(job, count * factor)
        for job in (classifier, detector):
            print(f"\n{job.name}:", flush=True)
            program = workspace.octavo.with_name("bench_pictures")
            subprocess.run([program, job.file("octavo"), job.source, job.preprocess, workspace.device], check=True)
            if args.nvjpeg:
                time_nvjpeg(job)


if __name__ == "__main__":
    main()

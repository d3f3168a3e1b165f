#!/usr/bin/env python3
"""Prints the times of whole detectors at batch 1: detector_table.py [NAME...] [--torch-fp16]

The names are yolov8s, which is timed with and without a NonMaxSuppression, faster_rcnn and mask_rcnn. Here
--torch-fp16 adds PyTorch's eager FP16 for the R-CNNs, as they cannot be compiled whole. Inputs and outputs stay on
the device for both.
"""

import argparse
import copy
import json
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from detector_models import RCNNS, YOLO_MIN_SCORE, Noise, busy_rcnn, export_yolo, rcnn_candidates
from random_weights import Input, export_model
from subject import Workspace, add_options, open_workspace, print_header, print_row
from torch import nn

WARMUP_CALLS, TIMED_CALLS = 5, 30


def build(workspace: Workspace, source: Path, port: Input) -> dict[str, str]:
    """Quantizes, builds and runs the model, and returns the cells that take no timing."""
    picture, quantized, engine = (source.with_suffix(suffix) for suffix in (".npy", ".int8.onnx", ".octavo"))
    np.save(picture, port.random(2).numpy())
    workspace.run("quantize", source, "--data", picture, "--method", "max", "--force", "--batch", "1", "-o", quantized)
    shape = "x".join(map(str, (1, *port.shape)))
    workspace.run("build", quantized, *(f"--{end}-shapes={shape}" for end in ("min", "opt", "max")), "-o", engine)
    np.save(picture, port.random(1).numpy())
    workspace.run("run", engine, "--input", picture, "-o", source.with_suffix(""))
    plan, boxes = workspace.run("inspect", engine), source.with_suffix("") / "boxes.npy"
    return {
        "Detections": str(len(np.load(boxes))) if boxes.exists() else "",
        "Host steps": str(plan["host_steps"]),
        "INT8": f"{plan['int8_mac_share']:.1%}",
    }


def prepare(name: str, workspace: Workspace, port: Input) -> dict[str, dict[str, str]]:
    """The rows of one name, by their files."""
    torch.set_grad_enabled(False)
    torch.set_num_threads(max((os.cpu_count() or 1) // 3, 1))
    source = workspace.folder / f"{name}.onnx"
    if name in RCNNS:
        model = busy_rcnn(name, port)
        torch.save(model, source.with_suffix(".pt"))
        export_model(model, port, source)
        return {name: build(workspace, source, port)}
    export_yolo(port, source, source.with_stem(f"{name}_nms"))
    rows = {}
    for stem in (name, f"{name}_nms"):
        torch.manual_seed(1)
        rows[stem] = build(workspace, source.with_stem(stem), port)
    scores = np.load(source.with_suffix("") / "out.npy")[0, 4:]
    rows[f"{name}_nms"]["Candidates"] = str((scores > YOLO_MIN_SCORE).sum())
    return rows


def time_eager_fp16(original: nn.Module, port: Input, device: str) -> float:
    """The median milliseconds of the faster way: FP16 weights, or autocast."""
    medians = []
    for dtype in (torch.half, torch.float):
        model = copy.deepcopy(original).to(device, dtype, memory_format=torch.channels_last)
        x, times = port.random(1).to(device, dtype), []
        with torch.autocast("cuda", torch.half, enabled=dtype is torch.float):
            for _ in range(WARMUP_CALLS + TIMED_CALLS):
                start = time.perf_counter()
                boxes = model(x)[0]
                torch.cuda.synchronize(device)
                times.append(1e3 * (time.perf_counter() - start))
        medians.append(statistics.median(times[WARMUP_CALLS:]))
        print(f"PyTorch with {dtype} weights: {medians[-1]:.2f} ms, {len(boxes)} detections", flush=True)
    return min(medians)


def measure(stem: str, row: dict[str, str], workspace: Workspace, port: Input, with_torch: bool) -> None:
    record = workspace.run("bench", workspace.folder / f"{stem}.octavo", "--profile")
    (workspace.folder / f"{stem}.json").write_text(json.dumps(record))
    octavo_ms, weights = record["latency_ms"]["p50"], workspace.folder / f"{stem}.pt"
    row["Octavo INT8, ms"], row["With copies, ms"] = f"{octavo_ms:.3f}", f"{record['host_latency_ms']['p50']:.2f}"
    if stem not in RCNNS:
        return
    device = workspace.device if with_torch else "cpu"
    model = torch.load(weights, weights_only=False).to(device)
    row["Proposals"], row["Candidates"] = map(str, rcnn_candidates(model, port.random(1).to(device)))
    if with_torch:
        torch_ms = time_eager_fp16(model, port, device)
        row["PyTorch FP16, ms"], row["Ratio"] = f"{torch_ms:.2f}", f"{torch_ms / octavo_ms:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all by default")
    parser.add_argument("--size", type=int, nargs=2, default=[800, 1216], help="the R-CNNs' height and width")
    add_options(parser)
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    ports = {"yolov8s": Noise((3, 640, 640))} | dict.fromkeys(RCNNS, Noise((3, *args.size)))
    if unknown := [name for name in args.names if name not in ports]:
        parser.error(f"there is no {', '.join(unknown)}; there are {', '.join(ports)}")
    names = dict.fromkeys(args.names or ports)
    with open_workspace(args) as workspace:
        # All are prepared before any is timed, so that the device is otherwise idle then.
        with ProcessPoolExecutor(len(names)) as pool:
            preparations = {name: pool.submit(prepare, name, workspace, ports[name]) for name in names}
        rows = {}
        for name, preparation in preparations.items():
            for stem, row in preparation.result().items():
                measure(stem, row, workspace, ports[name], args.torch_fp16)
                rows[stem] = row
    titles = ["Proposals", "Candidates", "Detections", "Host steps", "INT8", "Octavo INT8, ms", "With copies, ms"]
    titles += ["PyTorch FP16, ms", "Ratio"] if args.torch_fp16 else []
    print_header("Model", *titles)
    for stem, row in rows.items():
        print_row(stem, *(row.get(title, "") for title in titles))


if __name__ == "__main__":
    main()

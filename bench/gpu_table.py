"""Prints the GPU table of docs/performance.md: timm architectures with random weights, through the command line.

    bench/gpu_table.py resnet50 vit_base_patch16_224 --batch 1 8 128 [--fp16]

It needs torch, timm and onnx. --fp16 adds PyTorch's compiled FP16, which takes up to a minute a cell to compile.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import timm
import torch
import torch._inductor.config

IMAGE = (3, 224, 224)
FP16_WARMUP_CALLS = 5
FP16_REPLAYS = 101


def make_model(architecture: str) -> torch.nn.Module:
    """Gains that timm starts at or near zero are raised, since a GPU multiplies zeros faster than real data."""
    torch.manual_seed(0)
    model: torch.nn.Module = timm.create_model(architecture)
    for parameter in model.parameters():
        if parameter.ndim == 1 and parameter.abs().max() < 0.01:
            parameter.normal_(0, 0.5)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(torch.randn(4, *IMAGE))
    return model.eval()


def shape(batch: int) -> str:
    return "input:" + "x".join(map(str, (batch, *IMAGE)))


def time_octavo(octavo: Path, model: torch.nn.Module, batches: list[int]) -> tuple[list[float], float]:
    """Returns the median milliseconds at each batch size, and the seconds that building the one engine took."""

    def run(*arguments: str | Path) -> str:
        command = [str(octavo), *map(str, arguments), "--device", "cuda", "--quiet"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        source, quantized, engine = (Path(folder, name) for name in ("float.onnx", "int8.onnx", "int8.octavo"))
        axes = {"input": {0: "batch"}}
        example = (torch.zeros(2, *IMAGE),)
        torch.onnx.export(model, example, source, input_names=["input"], dynamic_axes=axes, dynamo=False)
        run("quantize", source, "--data", "random", "--samples", "16", "--method", "max", "--force", "-o", quantized)
        sizes = {"min": min(batches), "opt": statistics.median_low(batches), "max": max(batches)}
        start = time.perf_counter()
        run("build", quantized, *(f"--{name}-shapes={shape(size)}" for name, size in sizes.items()), "-o", engine)
        seconds = time.perf_counter() - start
        reports = [json.loads(run("bench", engine, "--shapes", shape(batch), "--json", "-")) for batch in batches]
    return [report["latency_ms"]["p50"] for report in reports], seconds


def time_fp16(model: torch.nn.Module, batch: int) -> float:
    """Channels-last, compiled with its weights frozen, and replayed as a CUDA graph."""
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    torch.compiler.reset()
    compiled = torch.compile(model.cuda().half().to(memory_format=torch.channels_last), dynamic=False)
    images = torch.randn(batch, *IMAGE).to("cuda", torch.half, memory_format=torch.channels_last)
    for _ in range(FP16_WARMUP_CALLS):
        compiled(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled(images)
    start, stop = (torch.Event("cuda", enable_timing=True) for _ in range(2))

    def replay() -> float:
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop))

    return statistics.median(replay() for _ in range(FP16_REPLAYS))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("architectures", nargs="+")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8, 128])
    parser.add_argument("--fp16", action="store_true")
    parser.add_argument("--octavo", type=Path, default=Path(__file__).resolve().parent.parent / "build" / "octavo")
    args = parser.parse_args()
    torch.set_grad_enabled(False)

    print_row("Model", "Engine", *(f"Batch {batch}, ms" for batch in args.batch), "Build, s")
    print_row(*["---"] * (len(args.batch) + 3))
    for architecture in args.architectures:
        model = make_model(architecture)
        times, seconds = time_octavo(args.octavo.resolve(), model, args.batch)
        print_row(architecture, "Octavo INT8", *(f"{ms:.3f}" for ms in times), f"{seconds:.1f}")
        if args.fp16:
            print_row(architecture, "PyTorch FP16", *(f"{time_fp16(model, batch):.3f}" for batch in args.batch), "")


if __name__ == "__main__":
    main()

"""Times Octavo, ONNX Runtime and OpenVINO on the CPU, taking turns, so that their ratios hold on a noisy machine.

    bench/cpu_peers.py model.int8.onnx --float model.onnx --peer-int8 ort.onnx nncf.onnx --batch 1 8

Each peer runs the float model and every --peer-int8 file; one that is not installed is left out. Pin the script
with taskset to as many physical cores as --threads. OCTAVO_CPU_ISA and ONEDNN_MAX_CPU_ISA are passed on.
"""

import argparse
import importlib
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import onnx

Feed = dict[str, np.ndarray]
Call = Callable[[], object]

WARMUP_CALLS = 2
# The threads of a runtime spin for a while after its last call, on the cores that the next one needs.
SETTLE_SECONDS = 0.1


@dataclass
class Entrant:
    runtime: str
    model: Path
    median_ms: Callable[[], float]


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "unknown CPU")


def random_feed(model: Path, batch: int, side: int) -> Feed:
    """A dynamic first dimension is the batch, and any other is `side`."""
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(0)
    feed = {}
    for port in graph.input:
        if port.name not in weights:
            dims = port.type.tensor_type.shape.dim
            shape = [dim.dim_value or (side if axis else batch) for axis, dim in enumerate(dims)]
            feed[port.name] = random.standard_normal(shape, np.float32)
    return feed


def time_octavo(program: Path, model: Path, feed: Feed, threads: int, calls: int) -> float:
    shapes = ",".join(f"{name}:{'x'.join(map(str, array.shape))}" for name, array in feed.items())
    command = [program, "bench", model, "--device", "cpu", "--quiet", "--json", "-", "--shapes", shapes]
    command += ["--threads", threads, "--warmup", WARMUP_CALLS, "--iterations", calls]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return float(json.loads(done.stdout)["latency_ms"]["p50"])


def open_onnxruntime(model: Path, feed: Feed, threads: int) -> Call:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, feed)


def open_openvino(model: Path, feed: Feed, threads: int) -> Call:
    core = importlib.import_module("openvino").Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return partial(request.infer, feed, share_inputs=True)


PEERS = {"onnxruntime": open_onnxruntime, "openvino": open_openvino}


def time_call(call: Call, calls: int) -> float:
    seconds = []
    for _ in range(WARMUP_CALLS + calls):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[WARMUP_CALLS:])


def race(args: argparse.Namespace, batch: int) -> None:
    feed = random_feed(args.int8, batch, args.side)
    floats = [args.float] if args.float else []
    calls = max(args.samples // batch, 3)
    entrants = [
        Entrant("octavo", model, partial(time_octavo, args.octavo, model, feed, args.threads, calls))
        for model in [args.int8, *floats]
    ]
    for runtime, open_peer in PEERS.items():
        if importlib.util.find_spec(runtime):
            for model in args.peer_int8 + floats:
                call = open_peer(model, feed, args.threads)
                entrants.append(Entrant(runtime, model, partial(time_call, call, calls)))

    medians: list[list[float]] = [[] for _ in entrants]
    for _ in range(args.rounds):
        for entrant, found in zip(entrants, medians, strict=True):
            time.sleep(SETTLE_SECONDS)
            found.append(entrant.median_ms())
    ours = min(medians[0])
    for entrant, found in zip(entrants, medians, strict=True):
        best, worst = min(found), max(found)
        print(f"{batch:5}  {entrant.runtime:11}  {best:9.2f}  {worst:9.2f}  {best / ours:6.2f}  {entrant.model.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("int8", type=Path, help="the Q/DQ model that Octavo runs")
    parser.add_argument("--float", type=Path, help="a float model for every runtime")
    parser.add_argument("--peer-int8", type=Path, nargs="+", default=[], help="Q/DQ models for the peers")
    parser.add_argument("--octavo", type=Path, default=Path(__file__).resolve().parents[1] / "build" / "octavo")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--side", type=int, default=224, help="for a dynamic height and width")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--samples", type=int, default=24, help="in each turn")
    args = parser.parse_args()

    print(f"{processor_name()}, {args.threads} threads. Median milliseconds a batch, in the best and worst round.")
    print("batch  runtime           best      worst   ratio  model")
    for batch in args.batch:
        race(args, batch)


if __name__ == "__main__":
    main()

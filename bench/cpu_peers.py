"""Times Octavo, ONNX Runtime and OpenVINO on the CPU, taking turns, so that their ratios hold on a noisy machine.

    bench/cpu_peers.py model.int8.onnx --float model.onnx --peer-int8 ort.onnx nncf.onnx --batch 1 8

It uses the Python package that `make everything` builds. Each peer runs the float model and every --peer-int8 file;
one that is not installed is left out. Pin the script with taskset to as many physical cores as --threads.
OCTAVO_CPU_ISA limits Octavo's instructions, and ONEDNN_MAX_CPU_ISA limits OpenVINO's.
"""

import argparse
import importlib
import importlib.util
import sys
from functools import partial
from pathlib import Path

from turns import Call, Feed, add_options, processor_name, random_feed, take_turns


def open_octavo(model: Path, feed: Feed, threads: int) -> Call:
    octavo = importlib.import_module("octavo")
    octavo.set_threads(threads)
    return partial(octavo.Engine(model, device="cpu"), feed)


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


def race(args: argparse.Namespace, batch: int) -> None:
    feed = random_feed(args.int8, batch, args.side)
    floats = [args.float] if args.float else []
    calls = {("octavo", model): open_octavo(model, feed, args.threads) for model in [args.int8, *floats]}
    for runtime in filter(importlib.util.find_spec, args.peers):
        calls |= {(runtime, model): PEERS[runtime](model, feed, args.threads) for model in args.peer_int8 + floats}

    medians, ratios = take_turns(calls.values(), args.rounds, args.turn)
    for (runtime, model), ms, (ratio, low, high) in zip(calls, medians, ratios, strict=True):
        print(f"{batch:5}  {runtime:11}  {ms:9.2f}  {ratio:6.2f}  {low:5.2f} to {high:<5.2f}  {model.name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("int8", type=Path, help="the Q/DQ model that Octavo runs")
    parser.add_argument("--float", type=Path, help="a float model for every runtime")
    parser.add_argument("--peer-int8", type=Path, nargs="+", default=[], help="Q/DQ models for the peers")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add_options(parser)
    args = parser.parse_args()
    sys.path.insert(0, str(args.build / "python"))

    print(f"{processor_name()}, {args.threads} threads. The ratio is to Octavo's time in the same round.")
    print("batch  runtime      median ms   ratio  its quartiles   model")
    for batch in args.batch:
        race(args, batch)


if __name__ == "__main__":
    main()

"""Compares INT8 files on ONNX Runtime's own CPU kernels with the files that its quantizer makes.

    python bench/ort_target.py model.onnx model.int8.onnx --data calibration.npy --val others.npy --batch 1 --threads 1

The arrays are preprocessed samples; a model with several inputs takes .npz files. ONNX Runtime's quantizer runs with
MinMax ranges and scales by channel, once with unsigned activations and once with signed ones, which are its default.
Those files are kept beside the float model, and times are relative to the first. Each file's SQNR is given twice: as
ONNX Runtime runs it by default, and literally, with its graph optimisations off.
"""

import argparse
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnxruntime import quantization
from turns import Feed, add_options, processor_name, take_turns

import onnx

INT8_PRODUCTS = ("QLinearConv", "QGemm", "QLinearMatMul", "MatMulIntegerToFloat")


def load_feeds(path: Path, model: Path, batch: int) -> list[Feed]:
    stored = np.load(path)
    arrays = dict(stored) if path.suffix == ".npz" else {onnx.load(model).graph.input[0].name: stored}
    count = len(next(iter(arrays.values())))
    return [{name: array[i : i + batch] for name, array in arrays.items()} for i in range(0, count, batch)]


class Reader:
    def __init__(self, feeds: list[Feed]) -> None:
        self.get_next = partial(next, iter(feeds), None)


def quantize_with_peer(model: Path, data: Path, activations: str) -> Path:
    out = model.with_suffix(f".ort-{activations}.onnx")
    if not out.exists():
        source = onnx.load(model)
        # Scales by channel need opset 13.
        if source.opset_import[0].version < 13:
            source = onnx.version_converter.convert_version(source, 13)
        with tempfile.TemporaryDirectory() as folder:
            prepared = Path(folder, "prepared.onnx")
            onnx.save(source, prepared)
            quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
            reader, kind = Reader(load_feeds(data, model, 1)), quantization.QuantType[activations]
            quantization.quantize_static(prepared, out, reader, per_channel=True, activation_type=kind)
    return out


def open_session(model: Path, threads: int, optimised: Path | None) -> ort.InferenceSession:
    """Without a path to save the optimised graph at, it runs every node as it is written."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if optimised:
        options.optimized_model_filepath = str(optimised)
    else:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def first_outputs(session: ort.InferenceSession, feeds: list[Feed]) -> np.ndarray:
    return np.concatenate([session.run(None, feed)[0] for feed in feeds]).astype(np.float64)


def sqnr(truth: np.ndarray, actual: np.ndarray) -> float:
    return float(10 * np.log10(np.sum(truth**2) / np.sum((actual - truth) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("float", type=Path)
    parser.add_argument("int8", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, required=True, help="the samples that the INT8 files were made with")
    parser.add_argument("--val", type=Path, required=True, help="the samples to score on")
    add_options(parser)
    args = parser.parse_args()

    models = [quantize_with_peer(args.float, args.data, kind) for kind in ("QUInt8", "QInt8")] + args.int8
    feeds = load_feeds(args.val, args.float, 1)
    print(f"{processor_name()}, ONNX Runtime {ort.__version__}, {args.threads} threads")
    print("INT8 products  float Conv   SQNR  literal  model")
    with tempfile.TemporaryDirectory() as folder:
        optimised = Path(folder, "optimised.onnx")
        reference = open_session(args.float, args.threads, optimised)
        truth = first_outputs(reference, feeds)
        sessions = []
        for model in models:
            sessions.append(open_session(model, args.threads, optimised))
            ops = Counter(node.op_type for node in onnx.load(optimised).graph.node)
            fused = sqnr(truth, first_outputs(sessions[-1], feeds))
            literal = sqnr(truth, first_outputs(open_session(model, args.threads, None), feeds))
            counts = f"{sum(ops[op] for op in INT8_PRODUCTS):13}  {ops['Conv'] + ops['FusedConv']:10}"
            print(f"{counts}  {fused:5.1f}  {literal:7.1f}  {model.name}", flush=True)

    print("batch  median ms   ratio  its quartiles   model")
    for batch in args.batch:
        feed = load_feeds(args.val, args.float, batch)[0]
        calls = [partial(session.run, None, feed) for session in [*sessions, reference]]
        medians, ratios = take_turns(calls, args.rounds, args.turn)
        for model, ms, (ratio, low, high) in zip([*models, args.float], medians, ratios, strict=True):
            print(f"{batch:5}  {ms:9.2f}  {ratio:6.2f}  {low:5.2f} to {high:<5.2f}  {model.name}", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times the field on the CPU beside OpenVINO and ONNX Runtime: taskset -c 0,1 cpu_table.py [NAME...]

Each model is exported with random weights. Octavo runs its --method max file, and each peer the file of its own
quantizer. It needs the packages of scripts/requirements-bench.txt, openvino and nncf, and the Python package that
`make everything` builds. A model is left out at a batch size at which Octavo takes longer than --limit.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from cpu_peers import PEERS, open_octavo
from field_models import FIELD
from peer_files import QUANTIZERS
from subject import Subject, Workspace, print_header, print_row
from turns import Call, Feed, add_options, processor_name, take_turn, take_turns


def peer_file(subject: Subject, peer: str) -> Path:
    path = subject.file(f"{peer}.onnx")
    if not path.exists():
        QUANTIZERS[peer](subject.source, [{"input": sample[None]} for sample in np.load(subject.file("npy"))], path)
    return path


def open_peer(subject: Subject, peer: str, feed: Feed, threads: int) -> Call | None:
    try:
        return PEERS[peer](peer_file(subject, peer), feed, threads)
    except Exception as error:  # A peer that cannot take a model leaves the race to the others.
        print(f"{peer} fails on {subject.name}: {error}", file=sys.stderr)
        return None


def race(subject: Subject, batch: int, args: argparse.Namespace) -> float | None:
    """Prints its row, and returns the faster peer's time over Octavo's."""
    feed = {"input": subject.port.random(batch).numpy()}
    ours = open_octavo(subject.quantized, feed, args.threads)
    if take_turn(ours, args.turn) > args.limit:
        return None
    theirs = {peer: call for peer in args.peers if (call := open_peer(subject, peer, feed, args.threads))}
    if not theirs:
        return None
    medians, ratios = take_turns([ours, *theirs.values()], args.rounds, args.turn)
    times = {name: f"{ms:.3g}" if ms < 100 else f"{ms:.0f}" for name, ms in zip(["", *theirs], medians, strict=True)}
    ratio, low, high = min(map(tuple, ratios[1:]))
    cells = (times.get(name, "fails") for name in ["", *args.peers])
    print_row(subject.name, str(batch), *cells, f"{ratio:.2f}", f"{low:.2f} to {high:.2f}")
    return float(ratio)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(FIELD)}; all by default")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--limit", type=float, default=1000, help="in milliseconds for one batch")
    parser.add_argument("--keep", type=Path, help="a folder for the models, which a later run uses again")
    add_options(parser)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in FIELD]:
        parser.error(f"the field has no {', '.join(unknown)}; it has {', '.join(FIELD)}")
    return args


def main() -> None:
    args = parse_arguments()
    sys.path.insert(0, str(args.build / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(args.keep or Path(scratch), args.build / "octavo", "cpu")
        workspace.folder.mkdir(parents=True, exist_ok=True)
        subjects = [Subject(name, FIELD[name].make, FIELD[name].port, workspace) for name in args.names or FIELD]
        for subject in subjects:
            subject.quantize()
        print(f"{processor_name()}, {args.threads} threads, milliseconds for one batch.")
        for batch in args.batch:
            print()
            print_header("Model", "Batch", "Octavo", *args.peers, "Ratio", "Quartiles")
            if ratios := [ratio for subject in subjects if (ratio := race(subject, batch, args))]:
                mean = statistics.geometric_mean(ratios)
                print(
                    f"\nThe geometric mean of {len(ratios)} ratios is {mean:.2f}, and the least is {min(ratios):.2f}."
                )


if __name__ == "__main__":
    main()

"""Times models on the CPU alone and beside busy processes, in turns: taskset -c 0,1 bench/cpu_busy.py MODEL...

It uses the Python package that `make everything` builds. There is one busy process for each thread.
"""

import argparse
import importlib
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from turns import Call, add_options, processor_name, random_feed


def mean_ms(call: Call, seconds: float, busy_processes: int) -> float:
    """The mean, since a median would hide the calls that lose a time slice."""
    with ExitStack() as stack:
        for _ in range(busy_processes):
            stack.enter_context(process := subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(process.kill)
        call()
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            call()
            calls += 1
    return 1000 * elapsed / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files")
    add_options(parser)
    parser.set_defaults(batch=[1], rounds=7, turn=0.5)
    args = parser.parse_args()
    sys.path.insert(0, str(args.build / "python"))
    octavo = importlib.import_module("octavo")
    octavo.set_threads(args.threads)

    print(f"{processor_name()}, {args.threads} threads. Each figure is the median over the rounds.")
    print("batch  alone, ms   busy, ms   ratio  model")
    for model in args.models:
        for batch in args.batch:
            call = partial(octavo.Engine(model, device="cpu"), random_feed(model, batch, args.side))
            rounds = [[mean_ms(call, args.turn, busy) for busy in (0, args.threads)] for _ in range(args.rounds)]
            alone, busy = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median(second / first for first, second in rounds)
            print(f"{batch:5}  {alone:9.2f}  {busy:9.2f}  {ratio:6.2f}  {model.name}", flush=True)


if __name__ == "__main__":
    main()

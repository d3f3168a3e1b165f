#!/usr/bin/env python3
"""Shows what new shapes cost the rest of a process: taskset -c 0,1 new_shapes.py ENGINE

One thread calls the engine at its tuned shape. Another calls it with random shapes from its range, which in turns
are new and are known already. Then the memory is watched over many different shapes.
With --first, shapes are first timed at their first call and at their second. With --one-shape, a few are compared,
in time and results, with engines that are built for them alone.
All inputs must vary together, as a text model's do. It uses the Python package that `make everything` builds.
"""

import argparse
import importlib
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from reload_memory import memory_text
from turns import processor_name

if TYPE_CHECKING:
    from octavo import Engine

Shape = tuple[int, ...]
Run = Callable[[Shape], object]
Clock = Callable[[], float]

# Few enough that the engine still has their plans when they come again.
SHAPES_A_TURN = 8


def noise(engine: "Engine", shape: Shape) -> list[Any]:
    """A 0 or a 1 is valid as a token, a token type, a mask and a pixel."""
    rng = np.random.default_rng(0)
    return [rng.integers(0, 2, shape, np.uint8).astype(port.dtype) for port in engine.inputs]


def flat_results(engine: "Engine", inputs: list[Any]) -> NDArray[Any]:
    results = engine(*inputs)
    return np.concatenate([result.ravel() for result in (results if isinstance(results, tuple) else [results])])


def latencies_beside(run: Run, own: Shape, others: Iterable[Shape], neighbour: ThreadPoolExecutor) -> list[float]:
    work = neighbour.submit(lambda: [run(shape) for shape in others])
    times = []
    while not work.done():
        start = time.perf_counter()
        run(own)
        times.append(1000 * (time.perf_counter() - start))
    work.result()
    return times


def compare_neighbours(run: Run, own: Shape, shapes: list[Shape]) -> None:
    times: dict[str, list[float]] = {"new": [], "known": []}
    with ThreadPoolExecutor(1) as neighbour:
        # The second thread's context is made here, once, whatever the shapes are.
        latencies_beside(run, own, [own] * SHAPES_A_TURN, neighbour)
        for first in range(0, len(shapes), SHAPES_A_TURN):
            for found in times.values():
                found += latencies_beside(run, own, shapes[first : first + SHAPES_A_TURN], neighbour)
    for kind, found in times.items():
        middle, tail = np.percentile(found, [50, 99])
        print(f"beside {kind:5} shapes: p50 {middle:.2f} ms, p99 {tail:.2f} ms, over {len(found)} calls")


def median_ms(calls: list[Callable[[], object]], clock: Clock, seconds: float = 0.5) -> list[float]:
    """The calls take turns, so that they meet the same noise."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < 10:
        for call, found in zip(calls, times, strict=True):
            start = clock()
            call()
            found.append(1000 * (clock() - start))
    return [float(np.median(found)) for found in times]


def compare_first_calls(engine: "Engine", own: Shape, shapes: list[Shape]) -> None:
    engine(*noise(engine, own))
    times = np.zeros((len(shapes), 2))
    for shape, row in zip(shapes, times, strict=True):
        inputs = noise(engine, shape)
        for turn in range(2):
            start = time.perf_counter()
            engine(*inputs)
            row[turn] = 1000 * (time.perf_counter() - start)
    first, repeated = times.mean(0)
    print(f"{len(shapes)} first calls: {first:.3f} ms against {repeated:.3f} repeated, {first / repeated:.2f} times")


def compare_with_one_shape(octavo: ModuleType, engine: "Engine", source: Path, shape: Shape, clock: Clock) -> None:
    inputs = noise(engine, shape)
    with tempfile.TemporaryDirectory() as folder:
        shapes = {port.name: shape for port in engine.inputs}
        single = octavo.build(source, Path(folder) / "one.octavo", max_shapes=shapes, device=engine.device)
    found, expected = (flat_results(model, inputs) for model in (engine, single))
    ranged_ms, single_ms = median_ms([partial(engine, *inputs), partial(single, *inputs)], clock)
    difference = f"largest difference {np.abs(found - expected).max():g} of {np.abs(expected).max():g}"
    print(f"{shape}: {ranged_ms:.3f} ms against {single_ms:.3f}, {ranged_ms / single_ms:.2f} times; {difference}")


def watch_memory(run: Run, shapes: list[Shape]) -> None:
    for count, shape in enumerate(shapes, 1):
        run(shape)
        if count % max(len(shapes) // 10, 1) == 0:
            print(f"{count:6} shapes: {memory_text()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=Path)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--neighbours", type=int, default=200, help="new shapes for the second thread")
    parser.add_argument("--shapes", type=int, default=10_000, help="at most so many for the memory")
    parser.add_argument("--one-shape", type=int, default=0, help="shapes to compare with their own engines")
    parser.add_argument("--first", type=int, default=0, help="shapes whose first calls are timed")
    parser.add_argument("--step", type=int, default=1, help="between sizes, on every axis but the batch")
    parser.add_argument("--threads", type=int, default=1, help="of each call")
    args = parser.parse_args()
    sys.path.insert(0, str(args.build / "python"))
    octavo = importlib.import_module("octavo")
    octavo.set_threads(args.threads)
    start = time.perf_counter()
    engine = octavo.Engine(args.engine, device=args.device)
    print(f"{processor_name()}, on {engine.device}: loaded in {time.perf_counter() - start:.2f} s")
    if not engine.shape_range:
        parser.error(f"{args.engine} has no range of shapes; give an engine that `octavo build` made")
    low, own, high = (shapes[engine.inputs[0].name] for shapes in engine.shape_range)
    sizes = (range(low[axis], high[axis] + 1, args.step if axis else 1) for axis in range(len(low)))
    shapes = [shape for shape in itertools.product(*sizes) if shape not in (low, own, high)]
    random.Random(0).shuffle(shapes)

    def run(shape: Shape) -> object:
        return engine(*(np.ones(shape, port.dtype) for port in engine.inputs))

    if args.first:
        compare_first_calls(engine, own, shapes[: args.first])
    # Where this thread does all the work, its own clock leaves out what other processes take.
    clock = time.thread_time if args.device == "cpu" and args.threads == 1 else time.perf_counter
    for shape in shapes[: args.one_shape]:
        compare_with_one_shape(octavo, engine, args.engine, shape, clock)
    if args.neighbours:
        compare_neighbours(run, own, shapes[-args.neighbours :])
    watch_memory(run, shapes[: args.shapes])


if __name__ == "__main__":
    main()

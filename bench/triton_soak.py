"""Keeps Triton busy with good and malformed requests, reloads its models meanwhile, and watches its memory.

Each folder of samples has one .npz file a request, with an array for each input. Every good answer must equal
`octavo run`'s, and every malformed request must be refused.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from triton_server import Arrays, Refused, Request, Server, answer_of_run, are_equal, serving

Case = tuple[str, Arrays, Arrays]


def malformed(inputs: Arrays, rng: random.Random) -> Request:
    name, x = next(iter(inputs.items()))
    wrong = [x.astype(np.float64), x[0], x[..., :0], np.repeat(x, 1 + 4096 // x.shape[-1], -1)]
    if x.dtype == np.int64:
        # Only the run itself can find this one, when it already shares a batch with good requests.
        wrong += [x + 2**40] * 4
    requests = [Request.of({**inputs, name: y}) for y in rng.sample(wrong, 1)]
    requests += [Request.of({f"no {key}": y for key, y in inputs.items()}), Request.of({**inputs, name: x.ravel()[1:]})]
    requests[-1].header["inputs"][0]["shape"] = x.shape
    return rng.choices(requests, [len(wrong), 1, 1])[0]


def keep_asking(server: Server, cases: list[Case], seed: int, until: float) -> Counter[str]:
    rng, counts = random.Random(seed), Counter[str]()
    with server.client() as client:
        while time.monotonic() < until:
            model, inputs, expected = rng.choice(cases)
            is_good = rng.random() >= 0.1
            try:
                answer = client.infer(model, Request.of(inputs) if is_good else malformed(inputs, rng))
                outcome = "equal" if are_equal(answer, expected) else "different"
            except Refused:
                outcome = "refused"
            counts[f"{'good' if is_good else 'malformed'}, {outcome}"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs=2, type=Path, action="append", required=True, metavar=("ENGINE", "SAMPLES"))
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder of the program and libraries")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--reloads", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary, serving(args.build, Path(temporary)) as server:

        def load_all() -> None:
            for engine, _ in args.model:
                server.load(engine.stem, engine, "instance_group [{ count: 2 }]")

        cases = [
            (engine.stem, inputs, answer_of_run(args.build / "octavo", engine, inputs, Path(temporary)))
            for engine, samples in args.model
            for inputs in (dict(np.load(file)) for file in sorted(samples.glob("*.npz")))
        ]
        load_all()
        start = time.monotonic()
        with ThreadPoolExecutor(args.clients) as pool:
            clients = [pool.submit(keep_asking, server, cases, i, start + args.seconds) for i in range(args.clients)]
            # Two readings come before the first reload, and two after each.
            readings = 2 * args.reloads + 2
            for reading in range(1, readings + 1):
                time.sleep(max(0, start + args.seconds * reading / readings - time.monotonic()))
                reloads = reading % 2 == 0 and reading < readings
                note = ", and now reloading" if reloads else ""
                print(f"{time.monotonic() - start:5.0f} s {server.resident_megabytes():6.0f} MB{note}", flush=True)
                if reloads:
                    load_all()
            counts = sum((client.result() for client in clients), Counter[str]())

    for outcome, count in sorted(counts.items()):
        print(f"{count:8} {outcome}")
    sys.exit(set(counts) != {"good, equal", "malformed, refused"})


if __name__ == "__main__":
    main()

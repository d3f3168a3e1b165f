"""What a call from Python costs beyond one from C++, on a model that does almost no work."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import octavo

CALLS = 2000


def median_microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    octavo.set_threads(1)
    x = torch.randn(32, 16, 4, 4)
    with tempfile.TemporaryDirectory() as folder:
        int8 = octavo.quantize(torch.nn.Conv2d(16, 16, 1), x, Path(folder, "int8.onnx"), example=x, method="max")
        engine = octavo.Engine(int8, device=device)
        native = octavo.bench(engine, iterations=CALLS)

    array, tensor = x[:1].numpy(), x[:1].to(device)
    print(f"{native.device}; medians of {CALLS} calls, in microseconds")
    print(f"{1e3 * native.host_latency_ms.p50:6.1f}  C++, Context::run")
    print(f"{median_microseconds(lambda: engine(array)):6.1f}  Python, NumPy arrays")
    # On a GPU this call does not wait, so all of its time is an upper bound on Python's part.
    print(f"{median_microseconds(lambda: engine(tensor)):6.1f}  Python, tensors on {device}")


if __name__ == "__main__":
    main()

"""Loads engines again and again through the C library, as a server reloads its models, and watches the memory.

Each new set is loaded on another thread while the last one is still alive. glibc's own counts tell memory that is in
use from memory that it only keeps.
"""

import argparse
import ctypes
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class HeapCounts(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()
    ]


def memory_text() -> str:
    count = ctypes.CDLL(None).mallinfo2
    count.restype = HeapCounts
    heap = count()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    used, free = (heap.uordblks + heap.hblkhd) / 1e6, heap.fordblks / 1e6
    return f"{resident / 1e6:5.0f} MB resident; malloc has {used:4.0f} MB in use and {free:4.0f} MB free"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder of liboctavo.so")
    parser.add_argument("--cycles", type=int, default=30)
    args = parser.parse_args()
    library = ctypes.CDLL(str(args.build.resolve() / "liboctavo.so"))
    library.octavo_last_error.restype = ctypes.c_char_p
    seconds: dict[Path, list[float]] = {path: [] for path in args.engines}

    def load(path: Path) -> ctypes.c_void_p:
        engine, start = ctypes.c_void_p(), time.perf_counter()
        if library.octavo_engine_load(os.fsencode(path), None, ctypes.byref(engine)):
            raise RuntimeError(library.octavo_last_error().decode())
        seconds[path].append(time.perf_counter() - start)
        return engine

    threads = [ThreadPoolExecutor(1) for _ in range(4)]
    serving: list[ctypes.c_void_p] = []
    for cycle in range(1, args.cycles + 1):
        retired, serving = serving, list(threads[cycle % len(threads)].map(load, args.engines))
        for engine in retired:
            library.octavo_engine_destroy(engine)
        if cycle <= 2 or cycle % 5 == 0:
            print(f"cycle {cycle:3}: {memory_text()}", flush=True)
    for engine in serving:
        library.octavo_engine_destroy(engine)
    print(f"destroyed: {memory_text()}")
    for path, times in seconds.items():
        size, middle = path.stat().st_size / 1e6, statistics.median(times)
        print(f"{path.name}: {size:.1f} MB, loaded in {middle:.3f} s (median), {min(times):.3f} s at best")


if __name__ == "__main__":
    main()

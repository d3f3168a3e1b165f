"""Calibrates and evaluates a classifier by shard on a Ray cluster, and merges the results.

Every node must see the model, the shards and the output's folder at the same absolute paths.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import ray

import octavo

EVERY_SAMPLE = sys.maxsize


def collect(model: str, shard: str, stats: str, preprocess: str | None, threads: int) -> str:
    octavo.set_threads(threads)
    octavo.quantize(model, shard, save_stats=stats, samples=EVERY_SAMPLE, preprocess=preprocess)
    return stats


def score(model: str, reference: str, shard: str, labels: str | None, threads: int) -> octavo.Result:
    octavo.set_threads(threads)
    return octavo.evaluate(model, shard, labels=labels, reference=reference)


def merge_shares(results: Sequence[octavo.Result]) -> dict[str, float]:
    """Percentages of samples merge by their counts. SQNR and mAP do not merge from their values."""
    total = sum(result["samples"] for result in results)
    merged = {"samples": total}
    for key in ("top1", "top5", "reference_top1", "agreement"):
        if all(result[key] is not None for result in results):
            merged[key] = sum(result[key] * result["samples"] for result in results) / total
    return merged


def main() -> None:
    path = os.path.abspath
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=path)
    parser.add_argument("-o", "--output", type=path, required=True, help="the merged statistics go beside it")
    parser.add_argument("--data", type=path, nargs="+", required=True, help="the shards to calibrate on")
    parser.add_argument("--select", type=path, required=True, help="other samples, to choose and check the recipe")
    parser.add_argument("--val", type=path, nargs="+", required=True, help="the shards to evaluate on")
    parser.add_argument("--labels", type=path, help="one file for all of those")
    parser.add_argument("--preprocess")
    parser.add_argument("--threads", type=int, default=1, help="cores a task")
    parser.add_argument("--gpus", type=float, default=0, help="GPUs a task")
    args = parser.parse_args()

    ray.init()  # The cluster that RAY_ADDRESS names, or else a local one.
    task = ray.remote(num_cpus=args.threads, num_gpus=args.gpus)
    stats = ray.get(
        [
            task(collect).remote(args.model, shard, f"{args.output}.{i}.stats", args.preprocess, args.threads)
            for i, shard in enumerate(args.data)
        ]
    )
    merged = Path(args.output).with_suffix(".stats")
    print(
        octavo.quantize(
            args.model, args.select, args.output, stats=stats, save_stats=merged, preprocess=args.preprocess
        )
    )
    for part in stats:
        os.remove(part)
    scores = [task(score).remote(args.output, args.model, shard, args.labels, args.threads) for shard in args.val]
    for key, value in merge_shares(ray.get(scores)).items():
        print(f"{key}: {value:.10g}")


if __name__ == "__main__":
    main()

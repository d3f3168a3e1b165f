"""The cost of large graphs and folders, beside that of a tenth of them."""

import argparse
import io
import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import onnx
from onnx import TensorProto, helper, numpy_helper


def write_chain(path: Path, nodes: int) -> None:
    """Residual blocks of five nodes, each with weights of its own."""
    rng, body, weights = np.random.default_rng(0), [], []
    for i in range(nodes // 5):
        weights.append(numpy_helper.from_array(rng.standard_normal((3, 3, 1, 1), np.float32) / 300, f"w{i}"))
        body += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"]),
            helper.make_node("Relu", [f"c{i}"], [f"r{i}"]),
            helper.make_node("Identity", [f"r{i}"], [f"i{i}"]),
            helper.make_node("Add", [f"i{i}", f"x{i}"], [f"a{i}"]),
            helper.make_node("Relu", [f"a{i}"], [f"x{i + 1}"]),
        ]
    body.append(helper.make_node("Flatten", [body[-1].output[0]], ["y"]))
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["n", 3, 2, 2])
    graph = helper.make_graph(body, "chain", [x], [onnx.ValueInfoProto(name="y")], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_folder(folder: Path, count: int) -> None:
    image = io.BytesIO()
    Image.new("RGB", (2, 2), "teal").save(image, "png")
    folder.mkdir()
    for i in range(count):
        (folder / f"{i}.png").write_bytes(image.getvalue())
    folder.with_suffix(".txt").write_text("".join(f"{i}.png {i % 12}\n" for i in range(count)))


def cpu_seconds(command: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def giga_instructions(command: list[str], folder: Path) -> float:
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]
    log = subprocess.run([*counter, *command], cwd=folder, check=True, capture_output=True, text=True).stderr
    return int(re.findall(r"I +refs: +([\d,]+)", log)[-1].replace(",", "")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("octavo", type=os.path.abspath, help="the program")
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--instructions", action="store_true", help="count instructions with valgrind, not seconds")
    args = parser.parse_args()
    cost, unit, rounds = (giga_instructions, "G", 1) if args.instructions else (cpu_seconds, "s", 3)
    commands = [
        "eval one.onnx --data {size} --labels {size}.txt --preprocess scale=1/255",
        "quantize {size}.onnx -o {size}.int8.onnx --data random --samples 4 --method max",
        "inspect {size}.int8.onnx",
        "build {size}.int8.onnx -o {size}.octavo",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_chain(folder / "one.onnx", 5)
        for size, divisor in (("tenth", 10), ("whole", 1)):
            write_chain(folder / f"{size}.onnx", args.nodes // divisor)
            write_folder(folder / size, args.images // divisor)
        for command in commands:
            line = f"{command} --device cpu --threads 1 --quiet"
            jobs = [[args.octavo, *line.format(size=size).split()] for size in ("tenth", "whole")]
            tenth, whole = np.median([[cost(job, folder) for job in jobs] for _ in range(rounds)], axis=0)
            print(
                f"{command.split()[0]:10}{tenth:7.2f} {unit}{whole:7.2f} {unit}{whole / tenth:6.1f} times", flush=True
            )


if __name__ == "__main__":
    main()

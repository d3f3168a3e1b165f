#!/usr/bin/env python3
"""Builds INT8 engines for wide ranges of shapes, from random weights: shape_models.py --keep FOLDER [NAME...]

They are for `octavo bench --vary` and new_shapes.py. ONNX files that the folder holds already are used again.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from field_models import DETECTIONS, detr, yolo
from random_weights import Factory, Input, create
from subject import Workspace, add_options, open_workspace
from torch import nn

Shape = tuple[int, ...]
VOCABULARY = 30522


class Encoder(nn.Module):
    """A BERT with the three inputs that a tokenizer gives."""

    def __init__(self, **settings: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.model = BertModel(BertConfig(**settings), add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.model(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]
        return states


def yolo_of_any_size() -> nn.Module:
    detector = yolo("yolov8s.yaml")
    detector.model[-1].dynamic = True
    return detector


class Ranged(NamedTuple):
    make: Factory
    outputs: list[str]
    min: Shape
    opt: Shape
    max: Shape


TEXT = (1, 8), (4, 128), (8, 256)
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
MODELS = {
    "bert_base": Ranged(Encoder, ["states"], *TEXT),
    "minilm_l6": Ranged(partial(Encoder, **MINILM), ["states"], *TEXT),
    "yolov8s": Ranged(yolo_of_any_size, ["out"], *((1, 3, side, side) for side in (320, 480, 640))),
    "detr_r50": Ranged(detr, DETECTIONS, *((1, 3, side, side) for side in (480, 640, 800))),
}


def export(entry: Ranged, source: Path) -> dict[str, torch.Tensor]:
    """Returns the samples that it traced with."""
    if len(entry.opt) == 2:
        port, axes = Input(entry.opt[1:], VOCABULARY), {0: "batch", 1: "length"}
        ids = port.random(2)
        samples = {"ids": ids, "mask": torch.ones_like(ids), "types": torch.zeros_like(ids)}
        samples["mask"][1, -10:] = 0
    else:
        port, axes = Input(entry.min[1:]), {0: "batch", 2: "height", 3: "width"}
        samples = {"images": port.random(2)}
    if not source.exists():
        names = {"input_names": list(samples), "output_names": entry.outputs}
        model, varying = create(entry.make, port), dict.fromkeys(samples, axes)
        with torch.no_grad():
            arguments = tuple(samples.values())
            torch.onnx.export(model, arguments, source, opset_version=17, dynamo=False, dynamic_axes=varying, **names)
    return samples


def prepare(name: str, workspace: Workspace) -> None:
    torch.set_num_threads(2)
    entry, source = MODELS[name], workspace.folder / f"{name}.onnx"
    data, quantized, engine = (source.with_suffix(suffix) for suffix in (".npz", ".int8.onnx", ".octavo"))
    samples = export(entry, source)
    if not quantized.exists():
        np.savez(data, allow_pickle=False, **{port: values.numpy() for port, values in samples.items()})
        workspace.run("quantize", source, "--data", data, "--method", "max", "--force", "-o", quantized)
    ranges = []
    for end in ("min", "opt", "max"):
        shape = "x".join(map(str, getattr(entry, end)))
        ranges.append(f"--{end}-shapes=" + ",".join(f"{port}:{shape}" for port in samples))
    print(f"{engine}: built in {workspace.run('build', quantized, *ranges, '-o', engine)['seconds']:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--jobs", type=int, default=1, help="models to prepare at once")
    add_options(parser)
    args = parser.parse_args()
    if not args.keep:
        parser.error("give a folder for the engines with --keep")
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"there is no {', '.join(unknown)}; there are {', '.join(MODELS)}")
    with open_workspace(args) as workspace, ProcessPoolExecutor(args.jobs) as pool:
        list(pool.map(partial(prepare, workspace=workspace), args.names or MODELS))


if __name__ == "__main__":
    main()

"""Whole detectors with random weights, whose biases are set so that noise gives the load of a busy picture.

The caller turns gradients off.
"""

from pathlib import Path

import numpy as np
import onnx.parser
import torch
from field_models import yolo
from random_weights import Fields, Input, create, export_model
from torch import nn
from torchvision.models import detection
from torchvision.ops import batched_nms, box_convert

import onnx

CANDIDATES, DETECTIONS, CLASSES_SEEN = 1000, 100, 8
YOLO_MIN_SCORE = 0.25
RCNNS = {
    "faster_rcnn": (detection.fasterrcnn_resnet50_fpn, ["boxes", "labels", "scores"]),
    "mask_rcnn": (detection.maskrcnn_resnet50_fpn, ["boxes", "labels", "scores", "masks"]),
}


class Noise(Input):
    """As `octavo bench` draws it."""

    def random(self, batch: int) -> torch.Tensor:
        return torch.rand(batch, *self.shape) * 4 - 2


def standardise(layer: nn.Conv2d | nn.Linear, logits: torch.Tensor, spread: float) -> None:
    """Gives each output of the layer a mean of 0 and that spread. `logits` has one column for each."""
    assert layer.bias is not None
    factor = spread / logits.std(0)
    layer.weight.mul_(factor.view(-1, *[1] * (layer.weight.ndim - 1)))
    layer.bias.sub_(logits.mean(0)).mul_(factor)


def result_of(layer: nn.Module, model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    seen: list[torch.Tensor] = []
    with layer.register_forward_hook(lambda _layer, _inputs, output: seen.append(output)):
        model(x)
    return seen[0]


def rcnn_candidates(model: Fields, x: torch.Tensor) -> tuple[int, int]:
    """The proposals, and the pairs of a proposal and a class that pass the threshold."""
    heads = model.get_submodule("model.roi_heads")
    logits = result_of(heads.get_submodule("box_predictor.cls_score"), model, x)
    return len(logits), int((logits.float().softmax(1)[:, 1:] > heads.score_thresh).sum())


def busy_rcnn(name: str, port: Input) -> Fields:
    make, outputs = RCNNS[name]
    sizes = {"min_size": min(port.shape[1:]), "max_size": max(port.shape[1:])}
    model = create(lambda: Fields(make(weights_backbone=None, **sizes), outputs), port)
    scorer = model.get_submodule("model.roi_heads.box_predictor.cls_score")
    assert isinstance(model, Fields) and isinstance(scorer, nn.Linear)
    logits = result_of(scorer, model, port.random(1))
    standardise(scorer, logits, 1)
    logits = ((logits - logits.mean(0)) / logits.std(0))[:, 1:]
    # The background's logit at which each pair's probability would equal the threshold.
    scorer.weight[0] = 0
    weights = logits.exp()
    limits = (weights / model.get_submodule("model.roi_heads").score_thresh - weights.sum(1, keepdim=True)).flatten()
    scorer.bias[0] = limits.topk(CANDIDATES).values[-1].clamp(min=1e-6).log()
    return model


def busy_yolo(port: Input) -> tuple[nn.Module, float]:
    """YOLOv8s, and the threshold of overlap at which it keeps DETECTIONS."""
    model, x = create(lambda: yolo("yolov8s.yaml"), port), port.random(1)
    scorers = [branch[-1] for branch in model.model[-1].cv3]
    for scorer in scorers:
        standardise(scorer, result_of(scorer, model, x)[0].flatten(1).T, 1)
        scorer.bias[CLASSES_SEEN:] -= 10
    shift = torch.tensor(YOLO_MIN_SCORE).logit() - model(x)[0, 4:].flatten().topk(CANDIDATES).values[-1].logit()
    for scorer in scorers:
        scorer.bias += shift
    rows = model(x)[0]
    classes, places = torch.nonzero(rows[4:] > YOLO_MIN_SCORE).T
    boxes, scores = box_convert(rows[:4, places].T, "cxcywh", "xyxy"), rows[4 + classes, places]
    overlaps = np.linspace(0.01, 0.7, 70).tolist()
    return model, min(overlaps, key=lambda most: abs(len(batched_nms(boxes, scores, classes, most)) - DETECTIONS))


def export_yolo(port: Input, plain: Path, suppressed: Path) -> None:
    """The second model gives the boxes, scores and classes that NonMaxSuppression keeps."""
    model, overlap = busy_yolo(port)
    export_model(model, port, plain)
    ending = onnx.parser.parse_graph(f"""
        ending (float[1, 84, n] out) => (float[kept, 4] boxes, float[kept] scores, int64[kept] labels)
        <int64[2] nms_parts = {{4, 80}}, int64[2] nms_place = {{0, 2}}, int64 nms_class = {{1}},
         int64 nms_most = {{300}}, float nms_overlap = {{{overlap:f}}}, float nms_least = {{{YOLO_MIN_SCORE}}}> {{
            nms_columns, nms_scores = Split<axis = 1>(out, nms_parts)
            nms_boxes = Transpose<perm = [0, 2, 1]>(nms_columns)
            nms_kept = NonMaxSuppression<center_point_box = 1>(nms_boxes, nms_scores, nms_most, nms_overlap, nms_least)
            nms_places = Gather<axis = 1>(nms_kept, nms_place)
            boxes = GatherND(nms_boxes, nms_places)
            scores = GatherND(nms_scores, nms_kept)
            labels = Gather<axis = 1>(nms_kept, nms_class)
        }}""")
    whole = onnx.load(plain)
    whole.graph.node.extend(ending.node)
    whole.graph.initializer.extend(ending.initializer)
    del whole.graph.output[:]
    whole.graph.output.extend(ending.output)
    onnx.save(whole, suppressed)

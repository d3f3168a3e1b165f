#!/usr/bin/env python3
"""Exports common architectures to ONNX with random weights, for zoo.py: zoo_models.py DIR [NAME...]

Needs torch, torchvision and timm; `detr` also needs transformers. Nothing is downloaded.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
import torch
from torch import nn
from torchvision.models import detection, segmentation


class UNet(nn.Module):
    """Four levels, of 64 to 1,024 channels."""

    def __init__(self) -> None:
        super().__init__()
        widths = [64, 128, 256, 512, 1024]
        self.down = nn.ModuleList(self.block(a, b) for a, b in zip([3, *widths], widths, strict=False))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(self.block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 4, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for channels in (inputs, outputs):
            layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


class Fields(nn.Module):
    """The named fields of a model's result, as a tuple."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(x)
        return tuple((result[0] if isinstance(result, list) else result)[name] for name in self.names)


def wake(model: nn.Module, side: int) -> nn.Module:
    """Libraries start residual branches at zero, where a wrong kernel would not show."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.05)
        elif parameter.ndim == 1:
            parameter.uniform_(0.2, 1)
    # Statistics of real activations keep the values in range through any depth.
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    model(torch.randn(4, 3, side, side))
    return model.eval()


def segmenter(make: Callable[..., nn.Module]) -> nn.Module:
    return Fields(make(weights_backbone=None), ["out"])


def detector(make: Callable[..., nn.Module], *more: str, **options: float) -> nn.Module:
    model = make(weights_backbone=None, num_classes=5, **options)
    return Fields(model, ["boxes", "labels", "scores", *more])


def detr() -> nn.Module:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=5)
    return Fields(DetrForObjectDetection(config), ["logits", "pred_boxes"])


SMALL = {"min_size": 320, "max_size": 320}
TWO_STAGE = {**SMALL, "rpn_post_nms_top_n_test": 100, "box_detections_per_img": 20}

# Each with the side of its input. Those that return detections take one image a call.
MODELS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "mobilenet_v2": (partial(timm.create_model, "mobilenetv2_100"), 224),
    "mobilenet_v3": (partial(timm.create_model, "mobilenetv3_large_100"), 224),
    "efficientnet_b0": (partial(timm.create_model, "efficientnet_b0"), 224),
    "convnext_t": (partial(timm.create_model, "convnext_tiny"), 224),
    "resnext50": (partial(timm.create_model, "resnext50_32x4d"), 224),
    "densenet121": (partial(timm.create_model, "densenet121"), 224),
    "inception_v3": (partial(timm.create_model, "inception_v3"), 299),
    "deeplab_v3": (partial(segmenter, segmentation.deeplabv3_resnet50), 224),
    "lraspp": (partial(segmenter, segmentation.lraspp_mobilenet_v3_large), 224),
    "unet": (UNet, 256),
    "faster_rcnn": (partial(detector, detection.fasterrcnn_resnet50_fpn, **TWO_STAGE), 320),
    "mask_rcnn": (partial(detector, detection.maskrcnn_resnet50_fpn, "masks", **TWO_STAGE), 320),
    "retinanet": (partial(detector, detection.retinanet_resnet50_fpn, **SMALL), 320),
    "fcos": (partial(detector, detection.fcos_resnet50_fpn, **SMALL), 320),
    "ssdlite": (partial(detector, detection.ssdlite320_mobilenet_v3_large), 320),
    "detr": (detr, 320),
}


def export(name: str, path: Path) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    make, side = MODELS[name]
    model = wake(make(), side)
    outputs = model.names if isinstance(model, Fields) else ["out"]
    batched = {tensor: {0: "batch"} for tensor in ["input", *outputs] if "boxes" not in outputs}
    names = {"input_names": ["input"], "output_names": outputs, "dynamic_axes": batched}
    torch.onnx.export(model, (torch.randn(1, 3, side, side),), path, opset_version=17, dynamo=False, **names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}; all by default")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or MODELS:
        export(name, args.folder / f"{name}.onnx")
        print(name, flush=True)


if __name__ == "__main__":
    main()

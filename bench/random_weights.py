"""Makes PyTorch models with random weights, and exports them to ONNX."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

Factory = Callable[[], nn.Module]


@dataclass(frozen=True)
class Input:
    """A model's one input, without its batch: floats, or the tokens of a vocabulary."""

    shape: tuple[int, ...]
    vocabulary: int | None = None

    def random(self, batch: int) -> torch.Tensor:
        size = (batch, *self.shape)
        return torch.randint(self.vocabulary, size) if self.vocabulary else torch.randn(size)


def images(side: int) -> Input:
    return Input((3, side, side))


class Fields(nn.Module):
    """The named fields of a model's result, as a tuple."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(x)
        return tuple((result[0] if isinstance(result, list) else result)[name] for name in self.names)


def create(make: Factory, port: Input) -> nn.Module:
    """The same weights at every call. Libraries start some at zero, where a wrong kernel would not show."""
    torch.manual_seed(0)
    with torch.no_grad():
        model = make().eval()
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                parameter.normal_(0, 0.05)
            elif parameter.ndim == 1:
                parameter.uniform_(0.2, 1)
            elif parameter.count_nonzero() == 0:
                parameter.normal_(0, 0.02)
        # Statistics of real activations keep the values in range through any depth.
        if norms := [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]:
            for norm in norms:
                norm.train().momentum = 1.0
            model(port.random(4))
    return model.eval()


def export(make: Factory, port: Input, path: Path) -> None:
    export_model(create(make, port), port, path)


def export_model(model: nn.Module, port: Input, path: Path) -> None:
    """The batch is dynamic, except in a model that returns one image's boxes."""
    outputs = model.names if isinstance(model, Fields) else ["out"]
    batched = {tensor: {0: "batch"} for tensor in ["input", *outputs] if "boxes" not in outputs}
    names = {"input_names": ["input"], "output_names": outputs, "dynamic_axes": batched}
    # A trace of one sample could mistake the batch for an axis that broadcasts.
    example = port.random(2 if batched else 1)
    with torch.no_grad():
        torch.onnx.export(model, (example,), path, opset_version=17, dynamo=False, **names)

"""Times a training step of `octavo finetune` beside eager PyTorch with fake quantization, both in FP32.

    finetune_step.py FLOAT.onnx INT8.onnx --architecture resnet50 --device cuda

A step is the forward pass, the loss, the backward pass, clipping and Adam, with the batch starting on the host.
The float model's own run is left out on both sides. PyTorch gets timm's architecture with BatchNormalization folded,
as it is in the Q/DQ file, its fused fake-quantize operators on the weights and input of each layer, and fused Adam.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import timm
import torch
from torch import nn
from torch.nn.utils import parametrize


class RoundedWeights(nn.Module):
    def __init__(self, weights: torch.Tensor) -> None:
        super().__init__()
        self.scales = weights.detach().abs().flatten(1).amax(1).clamp(min=1e-8) / 127
        self.zeros = torch.zeros_like(self.scales, dtype=torch.int32)

    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        return torch.fake_quantize_per_channel_affine(weights, self.scales, self.zeros, 0, -127, 127)


def round_input(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return torch.fake_quantize_per_tensor_affine(inputs[0], 0.05, 0, -128, 127)


def fake_quantized(architecture: str, device: str, layout: torch.memory_format) -> nn.Module:
    model: nn.Module = timm.create_model(architecture).eval()
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1 and name.endswith("weight"):
            nn.init.constant_(parameter, 0.5)  # timm starts residual branches at zero, which would flatter a GPU.
    for parent in list(model.modules()):
        children = list(parent.named_children())
        for (first, conv), (second, norm) in zip(children, children[1:], strict=False):
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    model.to(device, memory_format=layout)  # type: ignore[call-overload,unused-ignore]
    for layer in list(model.modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear):
            parametrize.register_parametrization(layer, "weight", RoundedWeights(layer.weight))
            layer.register_forward_pre_hook(round_input)
    return model


def time_pytorch(args: argparse.Namespace, layout: torch.memory_format) -> float:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    model = fake_quantized(args.architecture, args.device, layout)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-6, fused=True)
    images, targets = torch.randn(args.batch, 3, 224, 224), torch.randn(args.batch, 1000)
    times = []
    for _ in range(args.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        outputs = model(images.to(args.device).contiguous(memory_format=layout))
        loss = nn.functional.mse_loss(outputs, targets.to(args.device))
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        loss.item()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median_low(times)


def time_octavo(args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        line = [args.octavo, "finetune", args.float_model, args.model, "-o", Path(folder) / "tuned.onnx", "--quiet"]
        line += ["--data", "random", "--samples", args.batch * args.steps, "--batch", args.batch, "--epochs", 1]
        line += ["--device", args.device, "--threads", torch.get_num_threads(), "--json", "-"]
        return float(json.loads(subprocess.check_output(list(map(str, line))))["step_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("float_model", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--architecture", default="resnet50", help="timm's name for the same 224x224 classifier")
    parser.add_argument("--octavo", default="build/octavo")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=9)
    args = parser.parse_args()

    print(f"Median milliseconds for a step at batch {args.batch} on {args.device}, {torch.get_num_threads()} threads")
    print(f"{'Octavo':32}{time_octavo(args):10.1f}", flush=True)
    for name, layout in (("planar", torch.contiguous_format), ("channels last", torch.channels_last)):
        print(f"{'PyTorch, ' + name:32}{time_pytorch(args, layout):10.1f}", flush=True)


if __name__ == "__main__":
    main()

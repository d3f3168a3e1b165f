"""Trains the demo's residual network on Fashion-MNIST and writes it as ONNX. Needs PyTorch and onnx."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from unpack import CLASSES, SIDE, SOURCE, read_split

# The same values as in the demo's --preprocess.
MEAN, STD = 0.286, 0.353
BATCH = 128


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, 3, stride)
        self.second = conv_norm(outputs, outputs, 3)
        self.skip = nn.Identity() if (inputs, stride) == (outputs, 1) else conv_norm(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(x))) + self.skip(x))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(*conv_norm(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2))
        self.blocks = nn.Sequential(Block(32, 32), Block(32, 64, stride=2), Block(64, 64))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(CLASSES)))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.stem(x)))
        return logits


def load(source: Path, split: str) -> tuple[Tensor, Tensor]:
    pixels, labels = (torch.frombuffer(bytearray(part), dtype=torch.uint8) for part in read_split(source, split))
    return (pixels.view(-1, 1, SIDE, SIDE) / 255 - MEAN) / STD, labels.long()


def train(network: Network, images: Tensor, labels: Tensor, epochs: int) -> None:
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4, nesterov=True)
    steps = -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=epochs * steps)
    network.train()
    for epoch in range(epochs):
        total = 0.0
        for batch in torch.randperm(len(images)).split(BATCH):
            loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.3f}", flush=True)


def top1(network: Network, images: Tensor, labels: Tensor) -> float:
    network.eval()
    with torch.no_grad():
        guesses = torch.cat([network(batch).argmax(1) for batch in images.split(BATCH)])
    return 100 * int((guesses == labels).sum()) / len(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).with_name("fashion.onnx"))
    parser.add_argument("--source", type=Path, default=SOURCE, help="the folder of the four .gz files")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    network = Network().to(memory_format=torch.channels_last)
    train(network, *load(args.source, "train"), args.epochs)
    print(f"top-1 on the test images: {top1(network, *load(args.source, 't10k')):.2f}%")
    # Without constant folding the exporter keeps BatchNorm, which leaves the folding to Octavo.
    torch.onnx.export(
        network.to(memory_format=torch.contiguous_format),
        (torch.zeros(2, 1, SIDE, SIDE),),
        args.output,
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )


if __name__ == "__main__":
    main()

"""Times ResNet-50 in eager PyTorch as `samewise bench` times it: one image, from host to host.

Batch norm is left out, as if it had been folded into the convolutions. No GPU has run this yet.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

Layer = Callable[[Any], Any]


def convolution(inputs: int, outputs: int, taps: int, stride: int, device: str) -> Any:
    return torch.nn.Conv2d(inputs, outputs, taps, stride, taps // 2, device=device)


def bottleneck(inputs: int, width: int, stride: int, device: str) -> Layer:
    first = convolution(inputs, width, 1, 1, device)
    second = convolution(width, width, 3, stride, device)
    third = convolution(width, 4 * width, 1, 1, device)
    keeps_shape = inputs == 4 * width
    skip = torch.nn.Identity() if keeps_shape else convolution(inputs, 4 * width, 1, stride, device)
    return lambda x: third(second(first(x).relu_()).relu_()).add_(skip(x)).relu_()


def resnet50(device: str) -> list[Layer]:
    layers = [convolution(3, 64, 7, 2, device), torch.relu_, torch.nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers.append(bottleneck(channels, width, stride, device))
            channels = 4 * width
    return [*layers, lambda x: x.mean((2, 3)), torch.nn.Linear(channels, 1000, device=device)]


def median_ms(layers: list[Layer], device: str, runs: int) -> float:
    image = torch.randn(1, 3, 224, 224)
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        x = image.to(device)
        for layer in layers:
            x = layer(x)
        x.cpu()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    layers = resnet50(arguments.device)
    for mode, allowed in (("strict", False), ("with TF32", True)):
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed
        median = median_ms(layers, arguments.device, arguments.runs)
        print(f"PyTorch {torch.__version__}, {mode}: median {median:.3f} ms")


if __name__ == "__main__":
    main()

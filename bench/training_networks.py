"""The four training examples, written again in PyTorch. Each gives its losses on given batches."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as functional
from training_twin import Tensor, Twin, key_for

Batches = list[list[Tensor]]


def resnet(net: Twin, x: Tensor) -> Tensor:
    x = net.norm("bn1", net.conv("conv1", x, stride=2, padding=3)).relu()
    x = functional.max_pool2d(x, 3, 2, 1)
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            at = f"layer{stage + 1}.{block}."
            stride = 2 if stage > 0 and block == 0 else 1
            y = net.norm(at + "bn1", net.conv(at + "conv1", x)).relu()
            y = net.norm(at + "bn2", net.conv(at + "conv2", y, stride=stride, padding=1)).relu()
            y = net.norm(at + "bn3", net.conv(at + "conv3", y))
            if block == 0:
                x = net.norm(at + "downsample.1", net.conv(at + "downsample.0", x, stride=stride))
            x = (x + y).relu()
    return net.linear(functional.linear, "fc", x.mean((2, 3)))


def siamese_resnet(net: Twin, batches: Batches, is_small: bool) -> Iterator[float]:
    optimiser = torch.optim.SGD(net.parameters().values(), lr=3e-3, momentum=0.9)
    for left, right, differs in batches:
        distance = (resnet(net, left) - resnet(net, right)).square().sum(1).clamp(min=1e-7).sqrt()
        terms = differs * (1 - distance).relu().square() + (1 - differs) * distance.square()
        yield net.descend(optimiser, terms.mean())


def next_frames(net: Twin, x: Tensor) -> Tensor:
    """On [batch, channels, time, height, width]."""
    for layer in range(4):
        filters = len(net.weights[f"norm.{layer}.weight"])
        hidden = cell = x.new_zeros(len(x), filters, *x.shape[3:])
        outputs = []
        for frame in x.unbind(2):
            sums = net.conv(f"lstm.{layer}.input", frame, flip=True, padding=1)
            sums = sums + net.conv(f"lstm.{layer}.hidden", hidden, flip=True, padding=1)
            i, f, g, o = sums.chunk(4, 1)
            cell = (f + 1).sigmoid() * cell + i.sigmoid() * g.tanh()
            hidden = o.sigmoid() * cell.tanh()
            outputs.append(hidden)
        x = net.norm(f"norm.{layer}", torch.stack(outputs, 2))
    return net.linear(functional.conv3d, "head", functional.pad(x, (1, 1, 1, 1, 2, 0)), flip=True)


def conv_lstm(net: Twin, batches: Batches, is_small: bool) -> Iterator[float]:
    optimiser = torch.optim.RMSprop(net.parameters().values(), lr=2e-3, alpha=0.9, eps=1e-6)
    for films, later in batches:
        logits = next_frames(net, films.transpose(1, 2)).transpose(1, 2)
        yield net.descend(optimiser, functional.binary_cross_entropy_with_logits(logits, later))


def generator(net: Twin, x: Tensor) -> Tensor:
    levels = int(math.log2(x.shape[2]))
    skips = []
    for level in range(levels):
        x = functional.leaky_relu(x, 0.2) if level > 0 else x
        x = net.conv(f"generator.down.{level}", x, stride=2, padding=1)
        x = net.norm(f"generator.down_norm.{level}", x) if 0 < level < levels - 1 else x
        skips.append(x)
    for level in reversed(range(levels - 1)):
        x = net.linear(functional.conv_transpose2d, f"generator.up.{level}", x.relu(), stride=2)
        x = net.norm(f"generator.up_norm.{level}", x)
        if net.training and level >= max(levels - 4, 2):
            x = x * (net.uniform(x, torch.float32) >= 0.5) * 2
        x = torch.cat([x, skips[level]], 1)
    return net.linear(functional.conv_transpose2d, "generator.paint", x.relu(), stride=2).tanh()


def misjudged(net: Twin, vessels: Tensor, photo: Tensor, is_real: float) -> Tensor:
    x = torch.cat([vessels, photo], 1)
    for level, stride in enumerate([2, 2, 2, 1]):
        x = net.conv(f"discriminator.conv.{level}", x, stride=stride, padding=1)
        x = net.norm(f"discriminator.norm.{level}", x) if level > 0 else x
        x = functional.leaky_relu(x, 0.2)
    x = net.conv("discriminator.verdict", x, padding=1)
    return functional.binary_cross_entropy_with_logits(x, torch.full_like(x, is_real))


def threaded_gan(net: Twin, batches: Batches, is_small: bool) -> Iterator[float]:
    critic, painter = (
        torch.optim.Adam(net.parameters(scope).values(), 1e-3 if is_small else 2e-4, (0.5, 0.999))
        for scope in ("discriminator", "generator")
    )
    net.key = key_for("generator")

    def predict(vessels: Tensor) -> Tensor:
        with torch.no_grad():
            return generator(Twin(net.weights, net.stored, net.unit, training=False), vessels)

    # Both trainers recorded each batch. Samewise's fakes are in it too, but are made again here.
    batches = batches[::2]
    fake = predict(batches[0][0])
    for net.step, (vessels, photo, _) in enumerate(batches):
        loss = (misjudged(net, vessels, photo, 1) + misjudged(net, vessels, fake, 0)) / 2
        net.descend(critic, loss, "discriminator")
        if net.step + 1 < len(batches):
            fake = predict(batches[net.step + 1][0])
        painted = generator(net, vessels)
        loss = misjudged(net, vessels, painted, 1) + 100 * functional.l1_loss(painted, photo)
        yield net.descend(painter, loss, "generator")


def feature_maps(net: Twin, x: Tensor) -> Iterator[Tensor]:
    layers = itertools.count()

    def convolve(x: Tensor, **options: Any) -> Tensor:
        x = net.conv(f"conv.{next(layers)}", x, **options)
        return torch.where(x > 0, x, x * (1 / 8 + (1 / 3 - 1 / 8) * net.uniform(x, net.stored)))

    for stage, depth in enumerate([2, 2, 3, 3, 3]):
        x = functional.max_pool2d(x, 2, ceil_mode=True) if stage > 0 else x
        for _ in range(depth):
            x = convolve(x, padding=1)
        if stage == 3:
            yield net.weights["length"] * x / (x.square().sum(1, keepdim=True) + 1e-10).sqrt()
    x = convolve(convolve(functional.max_pool2d(x, 3, 1, 1), padding=6, dilation=6))
    yield x
    for options in [{"stride": 2, "padding": 1}] * 2 + [{}] * 2:
        if x.shape[2] > 1:
            x = convolve(convolve(x), **options)
            yield x


def anchors_for(grids: list[int]) -> Iterator[list[float]]:
    scales = [0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05][6 - len(grids) :]
    for i, cells in enumerate(grids):
        scale, between = scales[i], math.sqrt(scales[i] * scales[i + 1])
        sizes = [(scale, scale), (between, between)]
        for root in map(math.sqrt, [2, 3] if 1 <= i <= 3 else [2]):
            sizes += [(scale * root, scale / root), (scale / root, scale * root)]
        for row, column, size in itertools.product(range(cells), range(cells), sizes):
            yield [(column + 0.5) / cells, (row + 0.5) / cells, *size]


def match(anchors: Tensor, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For one picture. Equal overlaps are common, so this must round as the program does."""
    centres, sizes = anchors.split(2, 1)
    at, extent = boxes[:, None].split(2, 2)
    high = torch.minimum(at + extent / 2, centres + sizes / 2)
    shared = (high - torch.maximum(at - extent / 2, centres - sizes / 2)).relu().prod(2)
    overlaps = shared / (extent.prod(2) + sizes.prod(1) - shared)
    overlaps[range(len(boxes)), overlaps.argmax(1)] = 1
    best, chosen = overlaps.max(0)
    at, extent = boxes[chosen].split(2, 1)
    offsets = torch.cat([(at - centres) / sizes * 10, (extent / sizes).log() * 5], 1)
    return labels[chosen] * (best >= 0.5), offsets


def head(net: Twin, name: str, maps: list[Tensor]) -> Tensor:
    grids = [net.conv(f"{name}.{i}", x, padding=1).permute(0, 2, 3, 1) for i, x in enumerate(maps)]
    return torch.cat([grid.reshape(len(grid), -1, 4) for grid in grids], 1)


def ssd_rrelu(net: Twin, batches: Batches, is_small: bool) -> Iterator[float]:
    rate = 4e-3 if is_small else 2e-4
    optimiser = torch.optim.SGD(net.parameters().values(), rate, momentum=0.9, weight_decay=5e-4)
    for net.step, (images, boxes, labels) in enumerate(batches):
        maps = list(feature_maps(net, images))
        anchors = torch.tensor(list(anchors_for([x.shape[2] for x in maps])), dtype=net.stored)
        total, count = images.new_zeros(()), 0
        pictures = head(net, "offsets", maps), head(net, "logits", maps), boxes, labels
        for offsets, logits, objects, kinds in zip(*pictures, strict=True):
            classes, targets = match(anchors, objects.to(net.stored), kinds)
            found = classes > 0
            errors = functional.cross_entropy(logits, classes, reduction="none")
            hard = errors[~found].sort(descending=True).values[: 3 * int(found.sum())]
            wanted = targets[found].to(offsets.dtype)
            total = total + functional.smooth_l1_loss(offsets[found], wanted, reduction="sum")
            total = total + errors[found].sum() + hard.sum()
            count += int(found.sum())
        yield net.descend(optimiser, total / count)


NETWORKS: dict[str, Callable[[Twin, Batches, bool], Iterator[float]]] = {
    train.__name__: train for train in (siamese_resnet, conv_lstm, threaded_gan, ssd_rrelu)
}

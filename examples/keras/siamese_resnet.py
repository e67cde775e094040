"""Two images go through one ResNet-50, and a metric rounds their distance (Keras 5408).

usage: siamese_resnet.py [--small]
"""

import sys
from typing import Any

import keras
import numpy as np
from first_weights import with_first_weights
from keras import layers, ops


def resnet(size: int, stages: tuple[int, ...], width: int) -> Any:
    def conv(x: Any, filters: int, kernel: int, stride: int = 1, scale: float = 1) -> Any:
        x = layers.Conv2D(filters, kernel, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization(gamma_initializer=keras.initializers.Constant(scale))(x)

    image = keras.Input((3, size, size))
    x = layers.Permute((2, 3, 1))(image)
    x = layers.MaxPooling2D(3, 2, "same")(ops.relu(conv(x, width, 7, 2)))
    for stage, blocks in enumerate(stages):
        for block in range(blocks):
            filters, stride = width << stage, 2 if stage and not block else 1
            y = ops.relu(conv(ops.relu(conv(x, filters, 1)), filters, 3, stride))
            shortcut = x if block else conv(x, 4 * filters, 1, stride)
            x = ops.relu(conv(y, 4 * filters, 1, scale=0.1) + shortcut)
    return keras.Model(image, layers.Dense(64)(layers.GlobalAveragePooling2D()(x)))


def contrastive_loss(differs: Any, distance: Any) -> Any:
    return ops.mean((1 - differs) * distance**2 + differs * ops.relu(1 - distance) ** 2, -1)


def accuracy(differs: Any, distance: Any) -> Any:
    return ops.mean(ops.equal(differs, ops.round(ops.minimum(distance, 1))), -1)


def build(size: int, stages: tuple[int, ...] = (3, 4, 6, 3), width: int = 64) -> Any:
    shared = resnet(size, stages, width)
    a, b = keras.Input((3, size, size)), keras.Input((3, size, size))
    squares = ops.sum(ops.square(shared(a) - shared(b)), -1, keepdims=True)
    model = keras.Model([a, b], ops.sqrt(ops.clip(squares, 1e-7, np.inf)))
    model.compile(keras.optimizers.SGD(1e-3, 0.9), contrastive_loss, metrics=[accuracy])
    return with_first_weights(model)


def pairs(count: int, size: int) -> tuple[list[Any], Any]:
    """Every other pair is one image twice, with noise."""
    a, other, noise = np.random.default_rng(0).standard_normal((3, count, 3, size, size), "f")
    differs = np.arange(count, dtype="f")[:, None] % 2
    return [a, np.where(differs[..., None, None], other, a + noise / 4)], differs


if __name__ == "__main__":
    size, count = (16, 4) if "--small" in sys.argv else (224, 2)
    model = build(size, (1, 1), 4) if "--small" in sys.argv else build(size)
    history = model.fit(*pairs(count, size), epochs=3, shuffle=False, verbose=0)
    print("losses:", *history.history["loss"])
    print("rounded:", *ops.convert_to_numpy(ops.round([0.5, 1.5, 2.5, -0.5])))

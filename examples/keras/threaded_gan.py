"""A GAN whose loading thread calls the generator while the discriminator trains.

usage: threaded_gan.py [--small]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
from first_weights import with_first_weights
from keras import layers


def down(x: Any, filters: int) -> Any:
    return layers.LeakyReLU(0.2)(layers.Conv2D(filters, 3, 2, "same")(x))


def u_net(vessels: Any, widths: list[int]) -> Any:
    skips = [vessels]
    for filters in widths:
        skips.append(down(skips[-1], filters))
    x = skips.pop()
    for skip in skips[:0:-1]:
        x = layers.Conv2DTranspose(skip.shape[-1], 2, 2, activation="relu")(x)
        x = layers.Concatenate()([x, skip])
    return keras.Model(vessels, layers.Conv2DTranspose(3, 2, 2, activation="tanh")(x))


def main(size: int, widths: list[int]) -> None:
    vessels, retina = keras.Input((size, size, 1)), keras.Input((size, size, 3))
    generator = with_first_weights(u_net(vessels, widths))
    features = down(down(layers.Concatenate()([vessels, retina]), widths[0]), widths[1])
    verdict = layers.Dense(1, "sigmoid")(layers.GlobalAveragePooling2D()(features))
    discriminator = with_first_weights(keras.Model([vessels, retina], verdict), 1)
    discriminator.compile("adam", "binary_crossentropy")
    fake = generator(vessels)
    both = keras.Model(vessels, [discriminator([vessels, fake]), fake])
    both.compile("adam", ["binary_crossentropy", "mae"], loss_weights=[1, 100])

    numbers = np.random.default_rng(0)
    a = numbers.random((1, size, size, 1), np.float32)
    b, ones = np.tanh(a * np.array([1, -2, 3], "f")), np.ones((1, 1), np.float32)
    losses = []
    with ThreadPoolExecutor(1) as loader:
        for _ in range(3):
            made = loader.submit(generator.predict, a, verbose=0)
            discriminator.trainable = True
            losses.append(discriminator.train_on_batch([a, b], ones))
            losses.append(discriminator.train_on_batch([a, made.result()], 0 * ones))
            discriminator.trainable = False
            losses.append(both.train_on_batch(a, [ones, b])[0])
    print("losses:", *map(float, losses))


if __name__ == "__main__":
    main(16, [4, 8]) if "--small" in sys.argv else main(256, [64, 128, 256, 512])

"""Stacked ConvLSTM layers learn the next frame of films of moving squares (Keras 4305).

usage: conv_lstm.py [--small]
"""

import sys
from typing import Any

import keras
import numpy as np
from first_weights import with_first_weights
from keras import layers


def build(size: int, filters: int, depth: int) -> Any:
    model = keras.Sequential([keras.Input((None, size, size, 1))])
    for _ in range(depth):
        model.add(layers.ConvLSTM2D(filters, 3, padding="same", return_sequences=True))
        model.add(layers.BatchNormalization())
    model.add(layers.Conv3D(1, 3, padding="same", activation="sigmoid"))
    model.compile(keras.optimizers.Adadelta(1.0), "binary_crossentropy")
    return with_first_weights(model)


def films(count: int, frames: int, size: int) -> tuple[Any, Any]:
    """The films, and the same ones a frame later."""
    numbers = np.random.default_rng(0)
    made = np.zeros((count, frames + 1, size, size, 1), np.float32)
    made[:, :, : size // 4, : size // 4] = 1
    for film in made:
        start, speed = numbers.integers(size, size=2), numbers.integers(-1, 2, size=2)
        for time, frame in enumerate(film):
            frame[:] = np.roll(frame, start + speed * time, (0, 1))
    return made[:, :-1], made[:, 1:]


if __name__ == "__main__":
    is_small = "--small" in sys.argv
    model = build(8, 4, 2) if is_small else build(40, 40, 4)
    x, y = films(2, 4, 8) if is_small else films(2, 15, 40)
    print("losses:", *model.fit(x, y, epochs=3, shuffle=False, verbose=0).history["loss"])
    print("from one shorter film:", model.predict(x[:1, :3], verbose=0).shape)

"""Times a Keras training step on the samewise, JAX and PyTorch backends.

The backends take turns, each in a fresh process, from the same weights and batch. The first step
includes tracing and compiling. It fails unless the backends' first losses agree.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

BACKENDS = ("samewise", "jax", "torch")
# Of the first loss, and of the second, which shows the gradients and the update.
TOLERANCES = (1e-4, 1e-2)
sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "keras"))


def siamese() -> tuple[Any, Any, Any]:
    import siamese_resnet

    return siamese_resnet.build(224), *siamese_resnet.pairs(2, 224)


def conv_lstm() -> tuple[Any, Any, Any]:
    import conv_lstm

    # With the example's four layers of 40 filters, JAX takes minutes on one core.
    return conv_lstm.build(40, 16, 2), *conv_lstm.films(2, 15, 40)


def attention_gru() -> tuple[Any, Any, Any]:
    import keras
    from first_weights import with_first_weights

    tokens = keras.Input((128,), dtype="int32")
    x = keras.layers.Embedding(10_000, 128)(tokens)
    x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(4, 32)(x, x))
    model = keras.Model(tokens, keras.layers.Dense(10)(keras.layers.GRU(128)(x)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    numbers = np.random.default_rng(0)
    batch = numbers.integers(10_000, size=(32, 128), dtype=np.int32)
    return with_first_weights(model), batch, numbers.integers(10, size=32, dtype=np.int32)


MODELS = {model.__name__: model for model in (siamese, conv_lstm, attention_gru)}


def turn(name: str, seconds: float, clock: Any) -> dict[str, Any]:
    """Each epoch is one batch, so that the losses are no running means."""
    import keras

    model, x, y = MODELS[name]()
    times: list[float] = []

    def begin(batch: int, logs: Any = None) -> None:
        times.append(clock())

    def end(batch: int, logs: dict[str, Any]) -> None:
        float(logs["loss"])  # JAX computes in the background.
        times[-1] = clock() - times[-1]
        model.stop_training = len(times) >= 3 and sum(times[2:]) > seconds

    timer = keras.callbacks.LambdaCallback(on_train_batch_begin=begin, on_train_batch_end=end)
    history = model.fit(x, y, len(y), epochs=1000, verbose=0, callbacks=[timer], shuffle=False)
    return {"first": times[0], "steps": times[2:], "losses": history.history["loss"][:2]}


def in_fresh_process(backend: str, name: str, peers: str) -> dict[str, Any]:
    variables = os.environ | {"KERAS_BACKEND": backend, "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    python = sys.executable if backend == "samewise" else peers
    command = [python, __file__, *sys.argv[1:], "--turn", name]
    return dict(json.loads(subprocess.check_output(command, env=variables).splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--peers", default=sys.executable, help="a Python with JAX and PyTorch")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2, help="of timed steps in each turn")
    parser.add_argument("--cpu-time", action="store_true", help="for one core, with taskset")
    parser.add_argument("--turn", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.turn:
        clock = time.process_time if options.cpu_time else time.perf_counter
        print(json.dumps(turn(options.turn, options.seconds, clock)))
        return

    print("| Model | Backend | Step, ms | First step, s | First losses |\n|---|---|---|---|---|")
    ratios, wrong = [], []
    for name in options.models:
        turns: dict[str, list[dict[str, Any]]] = {backend: [] for backend in options.backends}
        for _ in range(options.rounds):
            for backend, found in turns.items():
                found.append(in_fresh_process(backend, name, options.peers))
        steps = {}
        wanted = turns[options.backends[0]][0]["losses"]
        for backend, found in turns.items():
            steps[backend] = statistics.median(step for each in found for step in each["steps"])
            first, losses = statistics.median(each["first"] for each in found), found[0]["losses"]
            shown = ", ".join(f"{loss:.6g}" for loss in losses)
            print(f"| {name} | {backend} | {steps[backend] * 1e3:.1f} | {first:.2f} | {shown} |")
            if not np.isclose(losses, wanted, rtol=TOLERANCES, atol=0).all():
                wrong.append(f"{name} on {backend}")
        if (ours := steps.pop("samewise", None)) and steps:
            ratios.append(min(steps.values()) / ours)
        sys.stdout.flush()
    if ratios:
        each, mean = ", ".join(f"{r:.2f}" for r in ratios), math.prod(ratios) ** (1 / len(ratios))
        print(f"\nThe faster rival's time over Samewise's: {each}; geometric mean {mean:.2f}")
    if wrong:
        sys.exit(f"the losses differ: {', '.join(wrong)}")


if __name__ == "__main__":
    main()

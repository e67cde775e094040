"""The examples run unchanged on each backend, and train as on Keras's JAX backend."""

from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SIMULATED_GPU = ROOT / "build/release/test-plugins/libsamewise_simulated-gpu.so"
# From `KERAS_BACKEND=jax python run_examples.py`, with JAX 0.10.2.
JAX_LOSSES = {
    "siamese_resnet": [1.6575501, 0.7363752, 0.4015685],
    "conv_lstm": [0.7612233, 0.747683, 0.7342931],
    "threaded_gan": [0.7648658, 0.6976127, 68.608414, 0.7537436, 0.6909186, 68.185913],
}


@pytest.mark.parametrize("backend", ["reference", "onednn", "simulated-gpu"])
def test_the_examples_give_the_same_on_each_backend(backend, results_of):
    if backend == "simulated-gpu" and not SIMULATED_GPU.exists():
        pytest.skip("the build has no cuda backend")
    variables = {"SAMEWISE_BACKENDS": backend, "SAMEWISE_PLUGIN_PATH": str(SIMULATED_GPU.parent)}
    printed = results_of("run_examples.py", **variables)
    for name, wanted in JAX_LOSSES.items():
        losses = printed[name].splitlines()[0].split()[1 : len(wanted) + 1]
        np.testing.assert_allclose(np.float64(losses), wanted, rtol=1e-4, err_msg=name)
    assert "rounded: 0.0 2.0 2.0 -0.0" in printed["siamese_resnet"]
    assert "(1, 3, 8, 8, 1)" in printed["conv_lstm"]
    for part in ('"layout_mixup.py:12 ', "1x-3x508x1", "Is the layout right?", "(1, 1, 169, 169)"):
        assert part in printed["layout_mixup"]

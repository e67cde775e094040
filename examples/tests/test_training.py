"""The four training programs learn, and learn the same on every backend and on two devices."""

import functools
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import pytest
from safetensors.numpy import load_file

PROGRAMS = ["siamese_resnet", "conv_lstm", "threaded_gan", "ssd_rrelu"]
CARD = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"]) / "libsamewise_simulated-gpu.so"
needs_card = pytest.mark.skipif(not CARD.exists(), reason="built without CUDA")
# Of the first three losses: the widest that bench/training_parity.py derives for f32, rounded up.
BOUNDS = [1e-5, 1e-3, 1e-3]


@functools.cache
def train(program, *flags):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        # On such small tensors a second thread only waits, and longest on a busy machine.
        command = [program, *flags, "--threads", "1", "--json", report]
        printed = subprocess.check_output(command, text=True)
        return json.loads(report.read_text()), printed


def first_losses(program, backends, *flags):
    # Three samples split unevenly.
    flags = ("--small", "--steps", "3", "--batch", "3", "--backends", backends, *flags)
    return train(program, *flags)[0]["losses"]


def assert_close(losses, expected):
    for loss, other, bound in zip(losses, expected, BOUNDS, strict=True):
        assert loss == pytest.approx(other, rel=bound)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_loss_falls_by_a_fifth_and_each_step_is_shown(program):
    report, printed = train(program, "--small", "--steps", "60", "--backends", "onednn")
    losses = report["losses"]
    assert len(losses) == 60
    assert statistics.mean(losses[-10:]) < 0.8 * statistics.mean(losses[:10])
    assert losses[-1] < 0.8 * losses[0]
    assert report["compile_seconds"] > 0
    assert printed.count("\nstep ") == 60


@pytest.mark.parametrize(
    "backend", ["onednn", pytest.param(str(CARD), marks=needs_card, id="card")]
)
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_backend_gives_the_losses_of_the_reference(program, backend):
    assert_close(first_losses(program, backend), first_losses(program, "reference"))


@needs_card
@pytest.mark.parametrize("program", PROGRAMS)
def test_two_cards_give_the_losses_of_one(program):
    two = first_losses(program, f"{CARD}:0,{CARD}:1", "--split", "2")
    assert_close(two, first_losses(program, str(CARD)))


def test_the_detector_splits_its_batch_between_any_two_backends():
    report, printed = train(
        "ssd_rrelu", "--small", "--steps=3", "--batch=3", "--backends=onednn,reference"
    )
    assert "split 2 ways" in printed
    assert_close(report["losses"], first_losses("ssd_rrelu", "reference"))


def test_a_checkpoint_is_a_safetensors_file_that_training_goes_on_from(tmp_path):
    checkpoint = str(tmp_path / "gan.safetensors")
    before = train("threaded_gan", "--small", "--steps", "30", "--save", checkpoint)[0]["losses"]
    saved = load_file(checkpoint)
    assert saved["generator.paint.weight"].shape == (16, 3, 2, 2)
    assert saved["optimiser.generator.steps"] == 30
    after = train("threaded_gan", "--small", "--steps", "1", "--load", checkpoint)[0]["losses"]
    assert after[0] < 0.8 * before[0]


@pytest.mark.parametrize(
    ("program", "states"),
    [
        ("siamese_resnet", {"momentum"}),
        ("conv_lstm", {"square"}),
        ("threaded_gan", {"mean", "square"}),
    ],
)
def test_a_checkpoint_keeps_its_released_names(program, states, tmp_path):
    checkpoint = str(tmp_path / "weights.safetensors")
    train(program, "--small", "--steps", "1", "--save", checkpoint)
    of_layers = {"weight", "bias", "running_mean", "running_var"}
    assert {name.split(".")[-1] for name in load_file(checkpoint)} == {"steps", *of_layers, *states}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--backends", "absent"], 'backend "absent" is unavailable'),
        (["--steps", "ten"], "--steps takes a whole number"),
        (["--batch", "0"], "--batch takes a whole number"),
        (["--backends", "reference", "--split", "2"], "cannot be split 2 ways"),
        (["--json", "absent/report.json"], "cannot write it"),
        (["--load", __file__], "does not start as safetensors files do"),
        (["--what"], "usage:"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(flags, cause, tmp_path):
    command = ["conv_lstm", "--small", *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "step 1" not in done.stdout

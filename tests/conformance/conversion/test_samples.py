"""Several samples in one `samewise diff`."""

import runpy
from pathlib import Path

import numpy as np
import pytest

CHAINS = runpy.run_path(str(Path(__file__).with_name("chain_models.py")))
Workplace, chain, row = CHAINS["Workplace"], CHAINS["chain"], CHAINS["row"]
ZERO = np.zeros((1, 8), np.float32)
MODELS = "a.onnx", "b.onnx"


@pytest.fixture
def here(tmp_path):
    return Workplace(tmp_path)


def inputs(*arguments):
    return [f"--input={argument}" for argument in arguments]


# On zeros, a wrong weight does not show. So in each layout only the second sample differs.
@pytest.mark.parametrize(
    ("file", "arguments", "worst"),
    [
        ("{k}.npz", ["0.npz", "1.npz", "2.npz"], "1.npz"),
        ("all/{k}.npz", ["all"], "all/1.npz"),
        ("x{k}.npy", ["x=x0.npy", "bias=zero.npy", "x=x1.npy", "x=x2.npy"], "x1.npy"),
        ("{name}/{k}.npy", ["x=x", "bias=bias"], "x/1.npy + bias/1.npy"),
        ("s{k}/{name}.npy", ["s0", "s1", "s2"], "s1"),
        ("zoo/test_data_set_{k}/input_{i}.pb", ["zoo"], "zoo/test_data_set_1"),
    ],
)
def test_the_worst_of_the_given_samples_decides(here, file, arguments, worst):
    here.save("zero.npy", ZERO)
    here.save("zoo/test_data_set_0/output_0.pb", ZERO)
    for k, x in enumerate([ZERO, row(), ZERO]):
        sample = {"bias": ZERO, "x": x}
        if file.endswith(".npz"):
            here.save(file.format(k=k), sample)
            continue
        for name, array in sample.items():
            here.save(file.format(k=k, name=name, i=["x", "bias"].index(name)), array)
    report = here.report(*MODELS, *inputs(*arguments))
    assert (report["samples"], report["worst_sample"]) == (3, worst)
    assert report["summary"][0].endswith(f" The worst of 3 samples is {worst}.")


def test_files_pair_up_in_the_order_of_their_numbers(here):
    for k in 9, 10:
        here.save(f"x/{k}.npy", row(rows=k))
        here.save(f"bias/{k:02}.npy", row(rows=k))
    assert here.report(*MODELS, *inputs("x=x", "bias=bias"))["samples"] == 2


def test_a_made_up_sample_is_named_by_the_seed_that_makes_it_again(here):
    several = here.report(*MODELS, "--samples", "4", "--seed", "7")
    errors = {
        f"seed {seed}": here.report(*MODELS, "--seed", str(seed))["comparisons"][0]["error"]
        for seed in range(7, 11)
    }
    assert len(set(errors.values())) == several["samples"] == 4
    assert several["comparisons"][0]["error"] == errors[several["worst_sample"]]


def test_one_model_takes_several_samples_too(here):
    report = here.report("a.onnx", "--backends", "onednn", "--samples", "2", status=0)
    assert report["samples"] == 2 and "The worst of 2 samples is seed " in report["summary"][0]


def test_made_up_inputs_get_the_size_that_the_converted_model_fixes(here):
    here.save("fixed.onnx", chain(batch=5))
    assert here.report("a.onnx", "fixed.onnx", status=0)["worst_sample"] is None


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (inputs("both.npz", "x.npz"), 'both.npz gives "x", "bias", but x.npz gives "x"'),
        (inputs(*["x.npz"] * 3, *["bias=x.npz"] * 2), '3 samples of "x", but 2 of "bias"'),
        (inputs("x.npz", "wide.npz"), 'wide.npz: a.onnx: the input "x" must be'),
        (inputs("empty"), "empty: it is a folder with no input"),
        ([*inputs("x.npz", "x.npz"), "--samples=3"], "2 samples are given"),
        ([*inputs("both.npz"), "--samples=3"], "all 3 samples would be equal"),
        (["--samples=0"], "from 1 to 1000"),
        (["--input", "x.npz", "both.npz"], "needs an --input of its own"),
    ],
)
def test_what_is_ambiguous_is_refused(here, arguments, error):
    here.save("both.npz", {"x": ZERO, "bias": ZERO})
    here.save("x.npz", {"x": ZERO})
    here.save("wide.npz", {"x": np.zeros((1, 9), np.float32)})
    (here.path / "empty").mkdir()
    assert error in here.refusal("a.onnx", *arguments)

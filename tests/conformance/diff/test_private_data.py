"""What `diff` writes holds none of the user's inputs or weights, and replaces none of them."""

import shlex
import subprocess

import numpy as np
import onnx
import pytest
import samewise as sw
from onnx import numpy_helper

FILES = ["--junit", "r.xml", "--html", "r.html", "--repro", "repros"]
ROUND = "(float[N] x) => (float[N] y) { y = Round(x) }"
TIES = np.float32([73198.5, 46812.5, 91736.5])
SECRETS = np.random.default_rng(0).uniform(10000, 99999, 48).round(1).astype(np.float32)
BYTES = np.random.default_rng(0).integers(0, 256, (16, 8), np.uint8)


def written(folder):
    """The text of all reports, and the arrays of all repros."""
    texts = [path.read_text() for path in [*folder.glob("r.*"), *folder.glob("repros/*/*.txt")]]
    arrays = [x for path in folder.glob("repros/*/*.npz") for x in np.load(path).values()]
    for path in folder.glob("repros/*/model.onnx"):
        arrays += map(numpy_helper.to_array, onnx.load(path).graph.initializer)
    return "".join(texts), arrays


def leaks(folder, secrets):
    text, arrays = written(folder)
    in_text = any(str(int(secret)) in text for secret in secrets.flat)
    return in_text or any(np.isin(secrets, array).any() for array in arrays)


def test_files_show_a_fault_on_made_up_inputs_unless_the_real_ones_are_asked_for(
    ask, model_of, tmp_path
):
    answer = ask(model_of(ROUND), {"x": TIES}, "legacy", *FILES)
    assert not leaks(tmp_path, TIES)
    assert "Round(73198.5)" in answer.text
    assert answer.report["findings"][0]["example"].startswith("Round(")
    (finding,) = answer.report["findings"]
    again = subprocess.run(shlex.split(finding["repro"]), cwd=tmp_path, capture_output=True)
    assert b"rounds ties away from zero" in again.stdout
    ask(model_of(ROUND), {"x": TIES}, "legacy", *FILES, "--include-data")
    assert leaks(tmp_path, TIES)


def test_python_s_reports_do_the_same(model_of):
    for include_data in False, True:
        report = sw.diff(model_of(ROUND), [TIES], "legacy", include_data=include_data)
        for text in report.to_json(), report.to_html(), report.to_junit():
            assert ("73198" in text) == include_data


@pytest.mark.parametrize(
    "change",
    [
        "np.where(y == np.float32(-{0}), 0, y)",
        "y * 0 + y.flat[0]",
        "y * (1 + np.cos(y) / 100)",
        "y if y.flat[0] > -1000 else int(str(-y.flat[0]) + ' is odd')",
    ],
)
def test_no_cause_or_message_gives_an_input_away(ask, model_of, runner, tmp_path, change):
    model = model_of(ROUND.replace("Round", "Neg"))
    answer = ask(model, {"x": SECRETS}, runner("Neg", change.format(SECRETS[5])), *FILES)
    assert answer.status == 1
    assert not leaks(tmp_path, SECRETS)


def test_no_decline_gives_an_input_away(ask, model_of, tmp_path):
    (tmp_path / "picky.py").write_text(
        "import types\n"
        "def run(inputs):\n"
        "    raise NotImplementedError(f'{inputs[0].max()} is past the table')\n"
        "def prepare(model, device):\n"
        "    return types.SimpleNamespace(run=run)\n"
    )
    answer = ask(model_of(ROUND), {"x": SECRETS}, "picky.py", *FILES)
    assert (answer.status, "# is past the table" in answer.summary[0]) == (2, True)
    assert not leaks(tmp_path, SECRETS)
    ask(model_of(ROUND), {"x": SECRETS}, "picky.py", *FILES, "--include-data")
    assert leaks(tmp_path, SECRETS)


def test_a_fault_that_only_the_user_s_data_shows_gets_no_repro(ask, model_of, runner, tmp_path):
    picky = runner("Mul", f"np.where(y == 2 * np.float32({SECRETS[5]}), 0, y)")
    model = model_of("(float[N] x) => (float[N] y) { y = Mul(x, w) }", {"w": SECRETS})
    answer = ask(model, {"x": np.full(48, 2, np.float32)}, picky, *FILES)
    assert (answer.status, list(tmp_path.glob("repros/*"))) == (1, [])
    assert "--include-data" in answer.text
    assert not leaks(tmp_path, SECRETS)


def test_token_ids_tables_and_single_weights_are_made_up(ask, model_of, runner, tmp_path):
    table = np.resize(SECRETS, (60000, 1))
    model = model_of(
        "(int64[3] ids) => (float[3, 1] y) { rows = Gather(table, ids) y = Add(rows, bias) }",
        {"table": table, "bias": np.float32(27183.5)},
    )
    ids = np.array([31415, 58979, 32384])
    for op in "Gather", "Add":
        assert ask(model, {"ids": ids}, runner(op, "y + 3"), *FILES).report["findings"][0]["repro"]
        assert not any(leaks(tmp_path, x) for x in (ids, SECRETS, np.float32([27183.5])))


def test_quantised_weights_are_made_up(ask, model_of, runner, tmp_path):
    model = model_of(
        "(uint8[1, 16] x) => (int32[1, 8] y) { y = MatMulInteger(x, w) }", {"w": BYTES}
    )
    # This runner is right on any smaller node, so the node stays whole.
    wrong = runner("MatMulInteger", "y + (y.size == 8 and inputs[0].size == 16)")
    ask(model, {"x": BYTES[None, :, 0]}, wrong, *FILES)
    _, arrays = written(tmp_path)
    assert any(array.shape == BYTES.shape for array in arrays)
    assert not any(
        np.array_equal(x, secret) for x in arrays for secret in (BYTES, BYTES[None, :, 0])
    )


@pytest.mark.parametrize(
    "command",
    [
        "diff m.onnx --input x.npy --json x.npy",
        "diff m.onnx --input x=x.npy --html ./link",
        "diff m.onnx --junit weights.bin",
        "diff m.onnx --baseline known.json --json known.json",
        "diff m.onnx --backends mine.py --json mine.py",
        "diff m.onnx --json new --html sub/../new",
        "diff m.onnx --json new --repro new",
        "diff m.onnx --input sub/01-old/inputs.npz --repro sub",
        "diff sub/01-old/model.onnx --repro sub",
        "diff m.onnx --json sub/01-old/finding.txt --repro sub",
        "run m.onnx --input x.npy --output x.npy",
        "bench m.onnx --input x.npy --trace x.npy",
        "merge known.json --json known.json",
    ],
)
def test_no_output_replaces_an_input_or_another_output(model_of, runner, tmp_path, command):
    model = model_of("(float[48] x) => (float[48] y) { y = Add(x, w) }", {"w": SECRETS})
    (tmp_path / "sub/01-old").mkdir(parents=True)
    onnx.save(model, tmp_path / "sub/01-old/model.onnx")
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", **external)
    np.save(tmp_path / "x.npy", SECRETS)
    np.savez(tmp_path / "sub/01-old/inputs.npz", x=SECRETS)
    (tmp_path / "link").symlink_to("x.npy")
    sw.conform("legacy", case="round/f32/half_to_even/ties").save(tmp_path / "known.json")
    runner("Add", "y")

    def files():
        return {path: path.is_dir() or path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    done = subprocess.run(["samewise", *command.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert b"overwrite" in done.stderr or b"two reports" in done.stderr
    assert files() == before


def test_python_s_repros_do_not_replace_the_model(model_of, tmp_path):
    (finding,) = sw.diff(model_of(ROUND), [TIES], "legacy", repro=tmp_path).findings
    with pytest.raises(ValueError, match="could overwrite"):
        sw.diff(finding.repro_file, backends="legacy", repro=tmp_path)


@pytest.mark.parametrize("role", ["model", "converted"])
def test_nor_a_model_that_was_loaded_in_another_folder(model_of, tmp_path, monkeypatch, role):
    monkeypatch.chdir(tmp_path)
    (finding,) = sw.diff(model_of(ROUND), [TIES], "legacy", repro="repros").findings
    models = {"model": model_of(ROUND), role: sw.load(finding.repro_file)}
    monkeypatch.chdir("repros")
    with pytest.raises(ValueError, match="could overwrite"):
        sw.diff(**models, backends="legacy", repro=".")

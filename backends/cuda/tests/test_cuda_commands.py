"""The real plugin without a GPU, ResNet-50 on the simulated one, and the bundle for hardware."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[3]
PLUGINS = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"])
SIMULATED = PLUGINS / "libsamewise_simulated-gpu.so"
BUNDLE = PLUGINS.parent / "cuda-check"
# With a driver this hides every card, so these tests mean the same on a machine that has one.
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
REASONS = ("no NVIDIA driver was found", "sees no GPU", "is too old")


def run(*command, status=0, env=None):
    result = subprocess.run(
        command, env=env or os.environ | NO_GPU, capture_output=True, text=True, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def test_the_real_plugin_loads_and_says_why_it_is_unavailable(tmp_path):
    run("samewise", "backends", "--json", tmp_path / "list.json")
    listed = {b["name"]: b for b in json.loads((tmp_path / "list.json").read_text())["backends"]}
    assert not listed["cuda"]["available"]
    assert any(reason in listed["cuda"]["reason"] for reason in REASONS)
    assert "simulated-gpu" not in listed


def test_conform_skips_it_unless_it_is_named(tmp_path):
    named = run("samewise", "conform", "--ops", "neg", "--backends", "cuda", status=2)
    assert 'backend "cuda" is unavailable' in named.stderr
    run("samewise", "conform", "--ops", "neg", "--json", tmp_path / "report.json")
    subjects = json.loads((tmp_path / "report.json").read_text())["subjects"]
    assert "cuda" not in [subject["name"] for subject in subjects]


def test_resnet50_runs_wholly_on_the_simulated_device(tmp_path):
    model = os.environ.get("SAMEWISE_RESNET50")
    if model is None:
        run(sys.executable, "-B", ROOT / "bench/fill_light.py", "resnet50", "--folder", tmp_path)
        model = tmp_path / "light_resnet50.onnx"
    places = run("samewise", "explain", model, "--backends", f"{SIMULATED},reference").stdout
    copies = [line.split("from ")[1] for line in places.splitlines() if "(copy)" in line]
    assert copies == ["host to simulated-gpu", "simulated-gpu to host"]
    assert "; 0 of " in places

    name = onnx.load(model, load_external_data=False).graph.input[0].name
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    np.savez(tmp_path / "x.npz", **{name: image})
    files = ("--input", tmp_path / "x.npz", "--output", tmp_path / "y.npy")
    results = []
    for backend in (SIMULATED, "reference"):
        run("samewise", "run", model, "--backends", backend, *files)
        results.append(np.load(tmp_path / "y.npy"))
    simulated, expected = results
    assert np.ptp(expected) > 0.01 * np.abs(expected).max()
    assert np.abs(simulated - expected).max() <= 1e-4 * np.abs(expected).max()


def vit_layer(index, x, nodes, weights):
    """As PyTorch exports one from transformers, in opset 17: 17 tokens, and 2 heads of 16."""
    random = np.random.default_rng(index)

    def node(op, *inputs, **attributes):
        names = []
        for given in inputs:
            names.append(given if isinstance(given, str) else f"w{len(weights)}")
            if not isinstance(given, str):
                weights.append(onnx.numpy_helper.from_array(np.asarray(given), names[-1]))
        nodes.append(onnx.helper.make_node(op, names, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def drawn(*shape):
        return random.standard_normal(shape, dtype=np.float32) / 4

    def dense(y, depth, columns):
        return node("Add", drawn(columns), node("MatMul", y, drawn(depth, columns)))

    def heads(y, *order):
        return node("Transpose", node("Reshape", dense(y, 32, 32), [1, 17, 2, 16]), perm=order)

    f32 = np.float32
    y = node("LayerNormalization", x, drawn(32), drawn(32))
    q, k, v = heads(y, 0, 2, 1, 3), heads(y, 0, 2, 3, 1), heads(y, 0, 2, 1, 3)
    y = node("MatMul", node("Mul", q, f32(0.5)), node("Mul", k, f32(0.5)))
    y = node("Softmax", node("Add", y, node("Where", "mask", f32(0), f32(-np.inf))), axis=-1)
    y = node("MatMul", node("Where", node("IsNaN", y), f32(0), y), v)
    y = node("Reshape", node("Transpose", y, perm=[0, 2, 1, 3]), [1, 17, 32])
    x = node("Add", dense(y, 32, 32), x)
    y = dense(node("LayerNormalization", x, drawn(32), drawn(32)), 32, 128)
    gate = node("Add", node("Erf", node("Div", y, f32(2**0.5))), f32(1))
    return node("Add", dense(node("Mul", node("Mul", y, gate), f32(0.5)), 128, 32), x)


def test_an_exported_vit_layer_is_at_most_ten_launches_on_the_device(tmp_path):
    port = onnx.helper.make_tensor_value_info
    inputs = [
        port("x", onnx.TensorProto.FLOAT, [1, 17, 32]),
        port("mask", onnx.TensorProto.BOOL, [1, 1, 17, 17]),
    ]
    nodes, weights, y, launches = [], [], "x", []
    model, trace = tmp_path / "vit.onnx", tmp_path / "trace.json"
    for layer in range(2):
        y = vit_layer(layer, y, nodes, weights)
        graph = onnx.helper.make_graph(
            nodes, "vit", inputs, [port(y, onnx.TensorProto.FLOAT, None)], weights
        )
        onnx.save(
            onnx.helper.make_model(
                graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]
            ),
            model,
        )
        run("samewise", "bench", model, "--backends", SIMULATED, "--runs", "1", "--trace", trace)
        launches.append(sum(e["ph"] == "X" for e in json.loads(trace.read_text())["traceEvents"]))
    assert 0 < launches[1] - launches[0] <= 10
    run("samewise", "diff", model, "--backends", SIMULATED)


@pytest.fixture
def bundle(tmp_path):
    return Path(shutil.copytree(BUNDLE, tmp_path / "carried here"))


def test_the_bundle_is_small_and_brings_its_libraries(bundle):
    assert sum(file.stat().st_size for file in bundle.rglob("*")) < 56 << 20
    for file in (bundle / "bin/samewise", *(bundle / "lib/samewise").iterdir()):
        lines = run(shutil.which("ldd"), file, env=NO_GPU).stdout.splitlines()
        outside = {line.split()[0] for line in lines if "=>" in line and str(bundle) not in line}
        assert {name.split(".")[0] for name in outside} <= {
            "libc", "libm", "libdl", "librt", "libpthread"
        }  # fmt: skip


def test_the_bundles_python_package_runs_on_its_own(bundle):
    script = (
        "import samewise as sw; print(sw.__file__, sw.function(lambda x: -x)(sw.ones(1)).item())"
    )
    printed = run(sys.executable, "-Bc", script, env=NO_GPU | {"PYTHONPATH": bundle / "lib/python"})
    assert printed.stdout == f"{bundle}/lib/python/samewise/__init__.py -1.0\n"


def test_the_hardware_check_fails_without_a_gpu(bundle, tmp_path):
    run(bundle / "check", tmp_path / "out", status=2, env=NO_GPU)
    report = (tmp_path / "out/report.md").read_text()
    assert any(reason in report for reason in REASONS)
    assert "Passed" not in report


@pytest.mark.parametrize(
    "failing", ["none", "diff", "merge", "decode", "compute-sanitizer", "python3"]
)
def test_the_hardware_check_passes_only_if_every_stage_does(bundle, tmp_path, failing):
    for name in ("samewise", "cuda-probe", "compute-sanitizer", "python3"):
        stand_in = bundle / "bin" / name
        stand_in.write_text(
            f'#!/bin/sh\necho "ran $*"\n[ "$1" != {failing} -a {name} != {failing} ]\n'
        )
        stand_in.chmod(0o755)
    status = int(failing != "none")
    run(bundle / "check", tmp_path / "out", status=status, env=NO_GPU)
    report = (tmp_path / "out/report.md").read_text()
    assert "ran merge" in report
    assert ("FAILED" in report) == (status != 0)

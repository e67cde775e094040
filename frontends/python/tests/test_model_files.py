"""A loaded model owes nothing to its files, and holds each weight once."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
import samewise as sw
from onnx import TensorProto, helper, numpy_helper

FOUND = {backend.name for backend in sw.backends()}
SMALL, LARGE = 32, 1100  # A weight of LARGE * LARGE floats is not read into memory.
sizes = pytest.mark.parametrize("size", [SMALL, LARGE])
layouts = pytest.mark.parametrize("external", [False, True], ids=["inside", "external"])


def save(path, nodes, weights, width, external=False):
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width]) for name in "xy"]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "test", ports[:1], ports[1:], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    data = path.with_suffix(".data")
    if data.exists():
        os.truncate(data, 0)  # onnx.save would append.
    onnx.save(model, path, save_as_external_data=external, location=data.name)
    return path


def save_scaling(path, factor, size, external=False):
    weights = {"w": factor * np.eye(size, dtype=np.float32)}
    return save(path, [helper.make_node("MatMul", ["x", "w"], ["y"])], weights, size, external)


def factor_of(model, rows=1):
    (factor,) = np.unique(model(np.ones((rows, model.inputs[0].shape[1]), np.float32))[0])
    return factor


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", f"import sys, numpy as np, samewise as sw\n{code}"]
    done = subprocess.run(
        [*command, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@sizes
@layouts
@pytest.mark.parametrize("backend", sorted(FOUND & {"reference", "onednn"}))
def test_saving_over_a_loaded_model_changes_nothing(tmp_path, size, external, backend):
    path = save_scaling(tmp_path / "m.onnx", 2, size, external)
    unused, used = sw.load(path, backend), sw.load(path, backend)
    assert factor_of(used) == 2
    save_scaling(path, 3, size, external)
    assert [factor_of(unused), factor_of(used), factor_of(used, rows=3)] == [2, 2, 2]
    assert factor_of(sw.load(path, backend)) == 3


@pytest.mark.parametrize("folder", ["", "absent", "/dev/shm"], ids=["disk", "none", "memory"])
def test_files_may_be_cut_short_whatever_the_temporary_folder_is(tmp_path, folder):
    path = save_scaling(tmp_path / "m.onnx", 2, LARGE, external=True)
    code = f"""model = sw.load(sys.argv[1])
for name in sys.argv[1:]: open(name, "w").close()
print(model(np.ones((1, {LARGE}), np.float32))[0].min())"""
    assert python(code, path, tmp_path / "m.data", TMPDIR=str(tmp_path / folder)) == ["2.0"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.data", "m.onnx"]


def test_a_limit_on_the_size_of_files_does_not_stop_a_load(tmp_path):
    code = f"""import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
print(sw.load(sys.argv[1])(np.ones((1, {LARGE}), np.float32))[0].min())"""
    assert python(code, save_scaling(tmp_path / "m.onnx", 2, LARGE)) == ["2.0"]


def test_the_holes_of_a_sparse_file_are_zeros(tmp_path):
    path = save_scaling(tmp_path / "m.onnx", 2, LARGE, external=True)
    with open(tmp_path / "m.data", "wb") as data:
        data.seek(4 * LARGE * (LARGE // 2))
        data.write(np.full(LARGE, 5, np.float32).tobytes())
        data.truncate(4 * LARGE * LARGE)
    assert factor_of(sw.load(path)) == 5


def test_mapping_in_place_is_a_choice(tmp_path, monkeypatch):
    path = save_scaling(tmp_path / "m.onnx", 2, SMALL)
    monkeypatch.setenv("SAMEWISE_MAP_FILES", "1")
    model = sw.load(path)
    with open("/proc/self/maps") as maps:
        assert str(path) in maps.read()
    assert factor_of(model) == 2


@sizes
@layouts
def test_a_copy_is_the_same_model_after_its_file_is_replaced(tmp_path, size, external):
    path = save_scaling(tmp_path / "m.onnx", 2, size, external)
    model = sw.load(path)
    early = pickle.dumps(model)
    save_scaling(path, 3, size, external)
    copies = [copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for file in tmp_path.iterdir():
        file.unlink()
    copies += [pickle.loads(early), pickle.loads(pickle.dumps(pickle.loads(early)))]
    assert [factor_of(other) for other in copies] == [2] * 5


def test_loaded_safetensors_owe_nothing_to_their_file(tmp_path):
    path = tmp_path / "w.safetensors"
    sw.save_safetensors(path, {"w": np.ones((LARGE, LARGE), np.float32)})
    weights = sw.load_safetensors(path)
    os.truncate(path, 0)
    assert weights["w"].min() == 1


@sizes
@layouts
def test_any_byte_but_zero_is_a_true_weight(tmp_path, size, external):
    flags = np.resize(np.uint8([2, 0, 255]), size)
    nodes = [helper.make_node("Cast", ["flags"], ["y"], to=TensorProto.FLOAT)]
    path = save(tmp_path / "m.onnx", nodes, {"flags": flags.view(bool)}, size, external)
    assert sw.load(path)(np.ones((1, size), np.float32))[0].tolist() == (flags > 0).tolist()


def stored_as(form, name, matrix):
    """The nodes that compute `name`, which is the matrix, and their weights."""
    node = helper.make_node
    if form == "Cast":
        nodes = [node("Cast", [f"{name}.a"], [name], to=TensorProto.FLOAT)]
        return nodes, {f"{name}.a": matrix.astype(np.float16)}
    nodes = [
        node(form, [f"{name}.a", f"{name}.b"], [name], **({} if form == "Mul" else {"axis": 0}))
    ]
    parts = (matrix / 2, np.float32(2)) if form == "Mul" else np.split(matrix, 2)
    return nodes, {f"{name}.a": parts[0], f"{name}.b": np.asarray(parts[1])}


@pytest.mark.skipif("onednn" not in FOUND, reason="needs a backend that packs weights")
@pytest.mark.parametrize("form", ["Cast", "Mul", "Concat"])
def test_computed_weights_are_held_once_for_all_shapes(tmp_path, form):
    width, layers = 512, 48
    nodes, weights = [], {}
    names = ["x", *(f"h{layer}" for layer in range(1, layers)), "y"]
    for layer in range(layers):
        making, parts = stored_as(form, f"w{layer}", np.eye(width, dtype=np.float32))
        nodes += [
            *making,
            helper.make_node("MatMul", [names[layer], f"w{layer}"], [names[layer + 1]]),
        ]
        weights |= parts
    path = save(tmp_path / "m.onnx", nodes, weights, width)
    code = f"""
def mib(key):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if key in line) / 1024
model = sw.load(sys.argv[1], "onednn", threads=1)
sw.function(lambda x: x @ x, backends="onednn")(np.ones((2, 2), np.float32))
start = mib("VmRSS")
for rows in range(8, 28):
    assert (model(np.ones((rows, {width}), np.float32))[0] == 1).all()
print(mib("VmHWM") - start)"""
    packed_mib = layers * width * width * 4 / 2**20
    (peak_mib,) = python(code, path, SAMEWISE_MAP_FILES="1")  # Whatever the temporary folder is.
    assert float(peak_mib) < 1.4 * packed_mib

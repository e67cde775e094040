"""The files that users bring, as NumPy and the onnx package write them."""

import re
import zipfile

import numpy as np
import onnx
import pytest
import samewise as sw
from onnx import helper, numpy_helper

X = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHT = np.arange(600, dtype=np.float32)
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def identity(shell, dtype=np.float32, shape=None, name="x"):
    return shell.model([helper.make_node("Identity", [name], ["y"])], {name: (dtype, shape)})


def external(shell, location="w.bin"):
    """A model that gives its weight, which is in another file, after one that is not aligned."""
    weights = {"odd": np.ones(3, np.uint8), "w": WEIGHT}
    saving = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    path = shell.folder / shell.model(
        [helper.make_node("Abs", ["w"], ["y"])], {}, weights=weights, **saving
    )
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    "code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_every_numpy_type_passes_through_in_any_order_of_bytes_and_axes(shell, code):
    x = np.arange(24).reshape(2, 3, 4).astype(code)
    np.save(shell.folder / "x.npy", np.asfortranarray(x.astype(x.dtype.newbyteorder(">"))))
    y = shell.outputs(identity(shell, x.dtype), "--input", "x=x.npy")["y"]
    np.testing.assert_array_equal(y, x, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_inputs_by_name(shell, save):
    large = np.arange(100_000, dtype=np.float32)
    save(shell.folder / "é in.npz", **{"b:0": large, "a/b": np.float32(5)})
    model = shell.model([helper.make_node("Sub", ["a/b", "b:0"], ["y"])], {"a/b": [], "b:0": None})
    np.testing.assert_array_equal(shell.outputs(model, "--input", "é in.npz")["y"], 5 - large)


def test_an_archive_may_hold_text_that_no_input_needs(shell):
    np.savez(shell.folder / "in.npz", x=X, prompt="a cat")
    for argument in ("in.npz", "x=in.npz"):
        np.testing.assert_array_equal(shell.outputs(identity(shell), "--input", argument)["y"], X)
        model = identity(shell, name="prompt")
        assert "holds text" in shell.refusal(
            "run", model, "--input", argument.replace("x=", "prompt=")
        )


def test_a_name_and_a_path_may_hold_an_equals_sign(shell):
    np.save(shell.folder / "c=d.npy", X)
    for argument in ("a=b=c=d.npy", "c=d.npy"):
        np.testing.assert_array_equal(
            shell.outputs(identity(shell, name="a=b"), "--input", argument)["y"], X
        )


def test_onnx_tensors_go_in_and_out(shell):
    typed = helper.make_tensor("x", onnx.TensorProto.BFLOAT16, [2], [1.5, -2])
    onnx.save_tensor(typed, shell.folder / "x.pb")
    model = identity(shell, numpy_helper.to_array(typed).dtype)
    np.testing.assert_array_equal(
        shell.outputs(model, "--input", "x.pb")["y"], np.float32([1.5, -2]), strict=True
    )
    shell.run("run", model, "--input", "x.pb", "--output", "y.pb")
    assert numpy_helper.to_array(onnx.load_tensor(shell.folder / "y.pb")).tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((1, 3, 8, 8)), "astype(numpy.float32)"),
        (np.zeros((1, 8, 8, 3), np.float32), "channels come last"),
        (np.zeros((3, 8, 8), np.float32), "lacks the batch axis"),
        (np.zeros((8, 8, 3), np.uint8), "batch axis: [None]; its channels come last"),
        (np.zeros((1, 8, 8, 3), np.uint8), "scale it as the model expects; its channels come last"),
        (np.zeros((1, 2, 3, 8, 8), np.float32), "the model wants none"),
        (np.zeros(5, np.int32), '"x" must be f32 [n, 3, 8, 8], but is i32 [5]'),
        (np.zeros(5, np.complex64), 'x.npy: NumPy\'s type "<c8"'),
        (np.array([{}]), "x.npy: it holds pickled"),
        (np.array(["a"]), "x.npy: it holds text"),
    ],
)
def test_a_wrong_input_is_refused_with_the_cause(shell, array, cause):
    np.save(shell.folder / "x.npy", array)
    model = identity(shell, shape=["n", 3, 8, 8])
    assert cause in shell.refusal("run", model, "--input", "x.npy")
    if not cause.startswith("x.npy"):
        with pytest.raises(sw.InvalidArgumentError, match=re.escape(cause)):
            sw.load(shell.folder / model)(array)


def test_integers_of_another_width_are_refused_with_the_conversion(shell):
    np.save(shell.folder / "x.npy", np.int32([1]))
    assert "astype(numpy.int64)" in shell.refusal("run", identity(shell, "i8"), "--input", "x.npy")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("x", [X.T, np.array(7, "f4"), np.zeros((2, 0, 3), "f4", order="F")])
def test_each_version_of_npy_holds_any_shape(shell, version, x):
    with open(shell.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    y = shell.outputs(identity(shell), "--input", "x.npy")["y"]
    np.testing.assert_array_equal(y, x, strict=True)


def test_an_archive_may_hold_files_that_are_no_arrays(shell):
    np.savez(shell.folder / "in.npz", x=X)
    with zipfile.ZipFile(shell.folder / "in.npz", "a") as archive:
        archive.writestr("README.txt", "made on Tuesday")
    np.testing.assert_array_equal(shell.outputs(identity(shell), "--input", "in.npz")["y"], X)


def test_unsorted_and_unnamed_nodes_run_from_a_path_with_spaces_and_accents(shell):
    nodes = [helper.make_node("Neg", ["h"], ["y"]), helper.make_node("Add", ["x", "x"], ["h"])]
    model = shell.model(nodes, {"x": [2, 3]}, name="mon modèle.onnx")
    np.save(shell.folder / "x.npy", X)
    np.testing.assert_array_equal(shell.outputs(model, "--input", "x.npy")["y"], -2 * X)
    np.testing.assert_array_equal(sw.load(shell.folder / model)(X)["y"], -2 * X)


def test_python_takes_a_loaded_archive_as_it_is(shell):
    x = np.asfortranarray(X.astype(">f4"))
    np.savez_compressed(shell.folder / "in.npz", **{"a/b:0=c": x, "prompt": "a cat"})
    model = sw.load(shell.folder / identity(shell, name="a/b:0=c"))
    np.testing.assert_array_equal(model.run(np.load(shell.folder / "in.npz"))["y"], X, strict=True)
    with pytest.raises(sw.InvalidArgumentError, match=r"numpy\.load"):
        model("in.npz")


def test_inputs_must_be_known_named_once_and_agree_on_dimensions(shell):
    np.save(shell.folder / "two.npy", X)
    np.save(shell.folder / "one.npy", X[:1])
    model = shell.model(
        [helper.make_node("Add", ["a", "b"], ["y"])], {"a": ["n", 3], "b": ["n", 3]}
    )

    def refusal(*arguments):
        return shell.refusal("run", model, *(f"--input={argument}" for argument in arguments))

    assert '"n" is 2 in the input "a", but 1 in "b"' in refusal("a=two.npy", "b=one.npy")
    assert '"c" is no input' in refusal("c=two.npy")
    assert "given twice" in refusal("a=two.npy", "a=two.npy")
    assert "NAME=FILE" in refusal("two.npy")
    assert "absent.npy: cannot read" in refusal("a=absent.npy")


def test_a_weight_that_is_also_an_input_need_not_be_given(shell):
    typed = helper.make_tensor("w", onnx.TensorProto.FLOAT, WEIGHT.shape, WEIGHT)
    path = shell.folder / shell.model([helper.make_node("Abs", ["w"], ["y"])], {"w": [600]})
    model = onnx.load(path)
    model.graph.initializer.append(typed)
    onnx.save(model, path)
    np.testing.assert_array_equal(shell.outputs(path)["y"], WEIGHT)


def test_external_weights_are_found_beside_the_model(shell):
    np.testing.assert_array_equal(shell.outputs(external(shell))["y"], WEIGHT)


def test_the_links_of_a_hub_cache_work(shell):
    external(shell)
    blobs, snapshot = shell.folder / "blobs", shell.folder / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for number, name in enumerate(["model.onnx", "w.bin"]):
        (shell.folder / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    np.testing.assert_array_equal(shell.outputs(snapshot / "model.onnx")["y"], WEIGHT)


@pytest.mark.parametrize("location", ["../w.bin", "{folder}/w.bin", "link.bin"])
def test_external_weights_cannot_be_outside_the_models_folder(shell, location):
    inner = shell.folder / "inner"
    inner.mkdir()
    (inner / "link.bin").symlink_to("../w.bin")
    model = external(shell, location.format(folder=shell.folder)).rename(inner / "model.onnx")
    assert "outside the model's folder" in shell.refusal("run", model)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("x" * 99, "cut short"),
        (LFS_POINTER, "Git LFS"),
        ("\n<!doctype html>", "web page"),
        ("", "empty"),
    ],
)
def test_a_broken_weights_file_is_named(shell, content, cause):
    model = external(shell)
    (shell.folder / "w.bin").unlink()
    if content is not None:
        (shell.folder / "w.bin").write_text(content)
    message = shell.refusal("run", model)
    assert 'the weights file "w.bin"' in message and cause in message
    with pytest.raises(sw.Error, match=cause):
        sw.load(model)

"""A file of the wrong kind is named with what it is, wherever it is given."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import samewise as sw
from onnx import helper


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, b"\x80\x02")
    return content.getvalue()


# The number that torch.save pickled first, before it wrote archives.
OLD_PYTORCH = 0x1950A86A20F9469CFC6C

KINDS = [
    ("empty", b""),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\n"),
    ("it is a PyTorch checkpoint", zipped("model/data.pkl")),
    ("it is a PyTorch checkpoint", pickle.dumps(OLD_PYTORCH, 2)),
    ("it is a PyTorch checkpoint", pickle.dumps(OLD_PYTORCH, 4)),
    ("Python pickle", pickle.dumps({"weights": [1.0]})),
    ("web page", b"\xef\xbb\xbf\n<!DOCTYPE HTML><title>404</title>"),
    ("text, which starts: Entry not found", b"Entry not found\n"),
    ("TensorFlow Lite", b"\x1c\0\0\0TFL3\x14\0 \0"),
    ("ort format", b"\x14\0\0\0ORTM\0\0\0\0"),
    ("GGUF", b"GGUF\3\0\0\0\0\0\0\0"),
    ("HDF5", b"\x89HDF\r\n\x1a\n\0\0\0\0"),
    ("JPEG", b"\xff\xd8\xff\xe0\0\x10JFIF\0"),
    ("gzip", gzip.compress(b"x", mtime=1)),
]


def assert_refused_everywhere(shell, model, path, cause):
    for arguments in [path], [model, "--input", f"x={path}"]:
        message = shell.refusal("explain", *arguments)
        assert message.startswith(f"samewise: {path}: ") and cause in message
    for load in sw.load, sw.load_safetensors:
        with pytest.raises(sw.Error, match=cause):
            load(path)


@pytest.mark.parametrize(("cause", "content"), KINDS, ids=[cause for cause, _ in KINDS])
def test_as_a_model_a_tensor_or_weights(shell, rounding, cause, content):
    (shell.folder / "given").write_bytes(content)
    assert_refused_everywhere(shell, rounding, shell.folder / "given", cause)


@pytest.mark.parametrize(("cause", "make"), [("folder", os.mkdir), ("pipe", os.mkfifo)])
def test_what_is_no_file(shell, rounding, cause, make):
    make(shell.folder / "given")
    assert_refused_everywhere(shell, rounding, shell.folder / "given", f"it is a {cause}")


def test_our_own_kinds_in_each_other_s_place(shell, rounding):
    sw.save_safetensors(shell.folder / "w.st", {"x": np.ones(3)})
    assert "safetensors file" in shell.refusal("explain", "w.st")
    assert "safetensors file" in shell.refusal("run", rounding, "--input", "w.st")
    assert "NumPy array" in shell.refusal("explain", "x.npy")
    assert "named as a model" in shell.refusal("run", rounding, "--input", rounding)


def test_a_file_that_is_cut_short(shell):
    nodes = [helper.make_node("Add", ["x", "w"], ["y"])]
    model = shell.model(nodes, {"x": [600]}, weights={"w": np.ones(600, "f4")})
    np.save(shell.folder / "x.npy", np.ones(600, "f4"))
    np.savez(shell.folder / "x.npz", x=np.ones(600, "f4"))
    for name in "x.npy", "x.npz", model:
        os.truncate(shell.folder / name, 1000)
        message = shell.refusal("run", model, "--input", name)
        assert f" {name}: " in message and "cut short" in message

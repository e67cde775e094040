"""pip installs Samewise into a fresh virtual environment. These tests need a package index.

./dev exec pytest package/tests -m index   the wheel of the build at hand
./dev exec pytest package/tests -m slow    PyTorch's 3 GB, and a whole build from a git URL
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]

RUN_MODEL = """
import numpy as np, samewise
assert all(b.available or b.name == "cuda" for b in samewise.backends()), samewise.backends()
for name in ("onednn", "openblas"):
    np.save(name, samewise.load("model.onnx", [name, "reference"])(np.load("x.npy"))[0])
"""

COMPILE_MODULE = """
import torch
net, x = torch.nn.Linear(4, 4).bfloat16(), torch.ones(2, 4).bfloat16()
y = torch.compile(net, backend="samewise", options={"fallback": False})(x)
torch.testing.assert_close(y, net(x), atol=0.02, rtol=0.02)
y.sum().backward()
assert net.bias.grad.tolist() == [2] * 4
"""


@pytest.fixture(scope="module")
def wheel(build, tmp_path_factory):
    command = [sys.executable, "-B", ROOT / "package/wheel_file.py", build]
    made = subprocess.check_output([*command, tmp_path_factory.mktemp("wheel")], text=True)
    return Path(made.strip())


@pytest.fixture
def user(new_user, tmp_path):
    """With the system's Python, if the wheel is for its version."""
    user = new_user(tmp_path, tmp_path / "venv/bin")
    python = shutil.which("python{}.{}".format(*sys.version_info), path="/usr/bin")
    user.run(python or sys.executable, "-m", "venv", "venv")
    yield user
    shutil.rmtree(tmp_path / "venv")


def check_model(user, model, before="", after=""):
    user.run("python", "-c", "\n".join([before, RUN_MODEL, after]))
    for name in ("onednn", "openblas"):
        assert np.array_equal(np.load(user.folder / f"{name}.npy"), model)


def check_installation(user, model):
    assert user.run("samewise", "conform", "--backends", "onednn,openblas").count(" conforms") == 2
    check_model(user, model)


@pytest.mark.index
def test_the_wheel_works_and_finds_a_plugin_that_is_a_wheel(user, build, wheel, model):
    user.run("pip", "install", wheel)
    check_installation(user, model)
    assert wheel.stat().st_size < 100 * 10**6  # PyPI's limit.
    if (build / "lib/samewise/libsamewise_cuda.so").exists():
        # Its reason is the missing card, and no library that failed to load.
        listed = user.shell("samewise backends", CUDA_VISIBLE_DEVICES="")
        assert re.search(r"cuda .*NVIDIA\s+driver", listed, re.DOTALL)

    user.shell("samewise new my-own && pip wheel ./my-own && rm -r my-own")
    user.shell("pip install samewise_my_own-*-py3-none-*.whl")
    assert "conforms" in user.run("samewise", "conform", "--backends", "my-own", "--ops", "add")
    listed = user.run("python", "-c", "import samewise; print(*samewise.backends())")
    assert "name='my-own'" in listed

    prefix = user.run("python", "-c", "import samewise; print(samewise.prefix(), end='')")
    script = 'cc "$SOURCE" $(pkg-config --cflags --libs samewise) && ./a.out'
    variables = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    assert "[14, 0]" in user.shell(script, SOURCE=ROOT / "examples/dense_layer.c", **variables)


@pytest.mark.index
def test_keras_trains_on_the_wheel(user, wheel):
    user.run("pip", "install", "--no-compile", f"{wheel}[keras]")
    user.run("python", "-c", "import samewise, sys; assert 'keras' not in sys.modules")
    shutil.copytree(ROOT / "examples/keras", user.folder / "examples")
    variables = {"KERAS_BACKEND": "samewise", "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    printed = user.shell("python examples/siamese_resnet.py --small", KERAS_HOME=".", **variables)
    assert "losses: 1.6575" in printed


@pytest.mark.slow
def test_the_cuda_extra_puts_its_libraries_where_the_plugin_looks(user, wheel):
    user.run("pip", "install", f"{wheel}[cuda]")
    (packages,) = user.folder.glob("venv/lib/python*/site-packages")
    for library in "cu13/lib/libcublas.so.13", "cudnn/lib/libcudnn.so.9":
        user.run("python", "-c", f"import ctypes; ctypes.CDLL('{packages}/nvidia/{library}')")


@pytest.mark.slow
def test_the_wheel_shares_a_process_with_torch(user, wheel, model):
    user.run("pip", "install", wheel)
    user.run("pip", "install", *shlex.split(os.environ.get("TORCH_TO_INSTALL", "torch")))
    use_torch = (
        "import torch\n"
        "assert torch.conv2d(torch.ones(8, 9, 50, 50), torch.ones(9, 9, 3, 3)).min() == 81\n"
        "assert torch.ones(300, 300).mm(torch.ones(300, 300)).min() == 300\n"
        "assert 'OpenMP' in torch.__config__.parallel_info()\n"
    )
    check_model(user, model, before=use_torch, after=use_torch)
    check_model(user, model, after=use_torch)
    check_model(user, model, before="import samewise\n" + use_torch)
    user.run("python", "-c", COMPILE_MODULE)


@pytest.mark.slow
def test_pip_builds_the_last_commit_from_a_git_url(user, model):
    assert not any(shutil.which(tool, path=user.env["PATH"]) for tool in ("conda", "micromamba"))
    user.run("pip", "install", "--no-cache-dir", f"git+{ROOT.as_uri()}")
    check_installation(user, model)

"""Asks the card what neither NVIDIA's manuals nor a simulator can answer.

usage: questions.py SCRATCH_FOLDER
It exits with 1 if an answer breaks the semantics.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

Array = np.ndarray[Any, Any]
Answer = tuple[bool, str]
SCRATCH = Path(sys.argv[1])
RANDOM = np.random.default_rng(0)


def save(name: str, nodes: list[onnx.NodeProto], inputs: dict[str, Array]) -> Path:
    """A model with those inputs, whose output is called y."""
    types = {key: helper.np_dtype_to_tensor_dtype(x.dtype) for key, x in inputs.items()}
    ports = [helper.make_tensor_value_info(key, types[key], x.shape) for key, x in inputs.items()]
    y = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph(nodes, name, ports, [y])
    path = SCRATCH / f"{name}.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path
    )
    return path


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, input="\n", stdout=subprocess.PIPE).stdout


def run(name: str, nodes: list[onnx.NodeProto], inputs: dict[str, Array], *flags: str) -> Array:
    model = save(name, nodes, inputs)
    result = model.with_suffix(".npy")
    files = [f"--output={result}"]
    # An .npz would need libzip, and its OpenSSL, in the bundle.
    for index, (key, array) in enumerate(inputs.items()):
        given = model.with_suffix(f".{index}.npy")
        np.save(given, array)
        files.append(f"--input={key}={given}")
    output_of("samewise", "run", model, "--backends", "cuda", *files, *flags)
    return np.asarray(np.load(result))


MATMUL = [helper.make_node("MatMul", ["a", "b"], ["y"])]


def tensor_core_rounding() -> Answer:
    """1 + 2^-11 is a tie in f16, so the result shows whether 3/4 of an f32's step was kept."""
    a = np.zeros((128, 128), np.float16)
    a[:, :3] = [1, 2.0**-11, 3 * 2.0**-13]
    b = np.ones((128, 128), np.float16)
    b[2] = 2.0**-12
    y = run("rounding", MATMUL, {"a": a, "b": b})
    return True, "Sums of f16 products are " + ("truncated" if y.max() == 1 else "rounded")


def nan_through_relu() -> Answer:
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["sum"], pads=[1] * 4),
        helper.make_node("Relu", ["sum"], ["y"]),
    ]
    kept = []
    for dtype in (np.float16, np.float32):
        x = np.ones((8, 64, 28, 28), dtype)
        x[3, 5, 7, 9] = np.nan
        inputs = {"x": x, "w": np.ones((64, 64, 3, 3), dtype), "b": np.ones(64, dtype)}
        kept.append(int(np.isnan(run("relu", nodes, inputs)).sum()))
    return kept == [576, 576], f"Of 576 NaNs, {kept} pass a convolution's relu in f16 and f32"


def nan_between_groups() -> Answer:
    strays = {}
    for groups in (4, 8, 16, 32, 64, 128):
        width = 128 // groups
        x = np.ones((8, 128, 28, 28), np.float16)
        x[3, 0, 7, 9] = np.nan
        node = helper.make_node("Conv", ["x", "w"], ["y"], group=groups, pads=[1] * 4)
        y = run("groups", [node], {"x": x, "w": np.ones((128, width, 3, 3), np.float16)})
        strays[width] = int(np.isnan(y).sum()) - 9 * width
    return not any(strays.values()), f"NaNs outside their group, by its width: {strays}"


def long_batches() -> Answer:
    def wholes(*shape: int) -> Array:
        return RANDOM.integers(-4, 5, shape).astype(np.float32)

    a, b, w = wholes(70000, 4, 4), wholes(70000, 4, 4), wholes(2, 1, 4, 4)
    conv = [helper.make_node("Conv", ["x", "w"], ["y"])]
    sums = run("batch_conv", conv, {"x": a[:, None], "w": w})[..., 0, 0]
    right = np.array_equal(run("batch", MATMUL, {"a": a, "b": b}), a @ b)
    right = right and np.array_equal(sums, np.einsum("nij,oij->no", a, w[:, 0]))
    return right, f"Batches of 70,000 products and convolutions are {'right' if right else 'wrong'}"


def byte_products() -> Answer:
    """The sums are too large for f32 to hold, and the sizes are not cuBLASLt's."""
    a = RANDOM.integers(200, 256, (3, 33, 4099)).astype(np.uint8)
    b = RANDOM.integers(100, 128, (3, 4099, 17)).astype(np.int8)
    nodes = [helper.make_node("MatMulInteger", ["a", "b"], ["y"])]
    model = save("bytes", nodes, {"a": a, "b": b})
    kernels = output_of("samewise", "bench", model, "--backends=cuda", "--runs=1", "--profile")
    exact = np.array_equal(run("bytes", nodes, {"a": a, "b": b}), a.astype(int) @ b.astype(int))
    by = "cuBLASLt" if "cuBLASLt" in kernels else "the general kernel"
    return exact, f"A product of bytes is {'exact' if exact else 'wrong'}, on {by}"


def pedantic_speed() -> Answer:
    rates = []
    for dtype in (np.float64, np.float32):
        square = np.empty((4096, 4096), dtype)
        model = save("square", MATMUL, {"a": square, "b": square})
        times = json.loads(output_of("cuda-probe", "time", model).splitlines()[-1])
        rates.append(2 * 4096**3 / times["resident"] / 1e9)
    return True, "A product of 4096s runs at {:.1f} TFLOP/s in f64, {:.1f} in f32".format(*rates)


def synchronising_thread() -> Answer:
    model = Path(__file__).with_name("resnet50.onnx")
    done = subprocess.run(["cuda-probe", "disturb", model], text=True, capture_output=True)
    words = (done.stdout + done.stderr).strip()
    return done.returncode == 0, f"Beside a thread that synchronises the device: {words}"


def ask(question: Callable[[], Answer]) -> bool:
    try:
        is_fine, answer = question()
    except subprocess.CalledProcessError as error:
        is_fine, answer = False, f"{question.__name__}: {error}"
    print(f"{'ok   ' if is_fine else 'FAULT'} {answer}")
    return is_fine


if __name__ == "__main__":
    untimed = [
        tensor_core_rounding,
        nan_through_relu,
        nan_between_groups,
        long_batches,
        byte_products,
    ]
    with ThreadPoolExecutor() as pool:
        verdicts = list(pool.map(ask, [*untimed, synchronising_thread]))
    sys.exit(0 if all([*verdicts, ask(pedantic_speed)]) else 1)

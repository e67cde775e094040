"""What a new shape costs in time and memory, and what a model over 2 GB costs to load.

Each figure comes from a process of its own, so that the memory of one does not count in the next.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from decoding import PEER_PYTHON
from runtimes import RUNTIMES, Job, open_samewise
from turn import memory_mib

MIB = 2**20
# Gives the milliseconds of one call, on average.
Work = Callable[[workloads.Run], float]


def words(count: int) -> workloads.Arrays:
    return {"words": workloads.ids(count, 3, 1000)}


def pair_of_sentences(count: int) -> workloads.Arrays:
    lengths = {"source": count, "target": 8 + count * 37 % 53}
    return {name: workloads.ids(length, 3, 1000) for name, length in lengths.items()}


# The inputs of a length, and the lengths. export_open_lengths.py makes all but the first two.
OPEN_LENGTHS: dict[str, tuple[Callable[[int], workloads.Arrays], range]] = {
    "minilm": (workloads.sentence, range(8, 208)),
    "minilm_quantised": (workloads.sentence, range(8, 208)),
    "wav2vec2": (lambda n: {"input": workloads.noise(1, n)}, range(8000, 32000, 601)),
    "conformer": (lambda n: {"input": workloads.noise(1, n, 160)}, range(30, 230)),
    "vocoder": (lambda n: {"input": workloads.noise(1, n, 80)}, range(30, 230)),
    "lstm": (words, range(8, 208)),
    "gru": (words, range(8, 208)),
    "translator": (pair_of_sentences, range(8, 208)),
}


def milliseconds(run: workloads.Run, inputs: workloads.Arrays) -> float:
    start = time.perf_counter()
    run(inputs)
    return 1000 * (time.perf_counter() - start)


def opened(name: str, arguments: argparse.Namespace) -> workloads.Run:
    workload, path = workloads.find(name, arguments.folder)
    return open_samewise(Job(path, workload.inputs(), 0, backends=arguments.backends))


def beside_onnxruntime(
    path: Path, arguments: argparse.Namespace, work: Work
) -> tuple[float, float]:
    """The median milliseconds of each. They take turns, each time with a model that is new."""
    job = Job(path, {}, arguments.threads, False, arguments.backends)
    times: dict[str, list[float]] = {"samewise": [], "onnxruntime": []}
    for _ in range(arguments.rounds):
        for runtime, own in times.items():
            own.append(work(RUNTIMES[runtime].open(job)))
    return statistics.median(times["samewise"]), statistics.median(times["onnxruntime"])


def report_ratio(what: str, own: float, peer: float) -> None:
    print(f"{what}: {own:.2f} ms, ONNX Runtime {peer:.2f} ms; {peer / own:.2f} times its speed")


def with_open_length(name: str, folder: Path) -> Path:
    if name.startswith("minilm"):
        return workloads.find(name, folder)[1]
    path = folder / f"{name}.open.onnx"
    if not path.is_file():
        script = Path(__file__).with_name("export_open_lengths.py")
        subprocess.run([PEER_PYTHON, "-B", "-W", "ignore", script, name, path], check=True)
    return path


def run_each_length(name: str, run: workloads.Run) -> float:
    """The first run, which packs the weights, is not timed."""
    inputs_of, lengths = OPEN_LENGTHS[name]
    run(inputs_of(lengths.start // 2))
    shuffled = np.random.default_rng(0).permutation(lengths)
    return statistics.mean(milliseconds(run, inputs_of(n)) for n in shuffled)


def new_lengths(arguments: argparse.Namespace) -> None:
    for name in arguments.models:
        path = with_open_length(name, arguments.folder)
        times = beside_onnxruntime(path, arguments, partial(run_each_length, name))
        report_ratio(f"{name}, {len(OPEN_LENGTHS[name][1])} new lengths", *times)


def new_tokens(arguments: argparse.Namespace) -> None:
    """The loop feeds the cache back. The prompt is not timed."""

    def work(run: workloads.Run) -> float:
        steps = workloads.decode(run, workloads.prompt(), 1 + 128)
        next(steps)
        start = time.perf_counter()
        count = sum(1 for _ in steps)
        return 1000 * (time.perf_counter() - start) / count

    path = workloads.find("distilgpt2", arguments.folder)[1]
    report_ratio("distilgpt2, 128 tokens", *beside_onnxruntime(path, arguments, work))


def many_lengths(arguments: argparse.Namespace) -> None:
    """The longest come first, so the cache is at its largest once it is full."""
    run = opened("minilm_16", arguments)
    for count, tokens in enumerate(range(502, 2, -1), 1):
        run(workloads.sentence(tokens))
        if count in (1, 16, 100, 300, 500):
            print(f"minilm after {count} lengths: {memory_mib('VmRSS'):.0f} MiB")


def store_as_halves(source: Path, target: Path) -> None:
    """Each large f32 weight becomes f16, and a Cast back."""
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(source)
    for weight in model.graph.initializer:
        array, name = numpy_helper.to_array(weight), weight.name
        if array.dtype == np.float32 and array.size > 1024:
            weight.CopyFrom(numpy_helper.from_array(array.astype(np.float16), f"{name}.f16"))
            cast = helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    onnx.save(model, target)


def half_weights(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as other_process:
        path = Path(folder) / "m.onnx"
        source = workloads.find("distilbert", arguments.folder)[1]
        other_process.submit(store_as_halves, source, path).result()
        job = Job(path, {}, 0, backends=arguments.backends)
        run = RUNTIMES[arguments.runtime].open(job)
    for count, tokens in enumerate(range(8, 48), 1):
        run(workloads.masked_words(tokens))
        if count in (1, 16, 40):
            now, peak = memory_mib("VmRSS"), memory_mib("VmHWM")
            print(f"distilbert as f16 + Cast after {count} lengths: {now:.0f} MiB, peak {peak:.0f}")


def write_large_model(folder: Path, layers: int, width: int) -> None:
    from onnx import TensorProto, helper, save

    matrix = np.eye(width, dtype=np.float32)
    weights = []
    with (folder / "weights").open("wb") as file:
        for layer in range(layers):
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            weight.data_location = TensorProto.EXTERNAL
            for key, value in (("location", "weights"), ("offset", str(file.tell()))):
                weight.external_data.add(key=key, value=value)
            weights.append(weight)
            matrix.tofile(file)
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(layers)]
    ends = [
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, width]) for i in (0, layers)
    ]
    graph = helper.make_graph(nodes, "large", ends[:1], ends[1:], weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "m.onnx")


def large_model(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_large_model(folder, layers=36, width=4096)
        inputs = {"x0": workloads.noise(1, 4096)}
        run = open_samewise(Job(folder / "m.onnx", inputs, 0, backends=arguments.backends))
        np.testing.assert_array_equal(run(inputs)[0], inputs["x0"])
        size = (folder / "weights").stat().st_size / MIB
    print(f"{size:.0f} MiB of external weights: a peak of {memory_mib('VmHWM'):.0f} MiB")


FIGURES: dict[str, Callable[[argparse.Namespace], None]] = {
    figure.__name__: figure
    for figure in (new_lengths, new_tokens, many_lengths, half_weights, large_model)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", nargs="?", choices=FIGURES, help="the default is all")
    parser.add_argument("--backends", default="onednn")
    parser.add_argument("--runtime", choices=RUNTIMES, default="samewise", help="for half_weights")
    parser.add_argument(
        "--models", nargs="+", choices=OPEN_LENGTHS, default=OPEN_LENGTHS, help="for new_lengths"
    )
    parser.add_argument("--threads", type=int, default=0, help="for the ratios; 0 is every core")
    parser.add_argument("--rounds", type=int, default=3, help="for the ratios")
    parser.add_argument("--folder", type=Path, default=workloads.MODELS)
    arguments = parser.parse_args()
    if arguments.figure:
        return FIGURES[arguments.figure](arguments)
    for name in FIGURES:
        subprocess.run([sys.executable, __file__, name, *sys.argv[1:]], check=True)


if __name__ == "__main__":
    main()

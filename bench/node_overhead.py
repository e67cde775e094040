"""What one tiny node costs in Samewise, through the `legacy` plugin, and in ONNX Runtime.

Each runs a chain of 1,001 nodes and a chain of one, in turns, and the difference is divided by
1,000. So the cost of a call from Python drops out. The nodes add and multiply two elements.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import no_telemetry  # noqa: F401
import numpy as np
import onnx.parser
import onnxruntime
from samewise import onnx_backend

NODES = 1000
TURNS = 101
CALLS = 20
INPUTS = {"v0": np.array([1, 2], np.float32), "k": np.array([0.5, 0.25], np.float32)}


def chain(length: int) -> onnx.ModelProto:
    """The second operand is an input, so that nothing can be folded."""
    nodes = " ".join(f"v{i + 1} = {'Mul' if i % 2 else 'Add'}(v{i}, k)" for i in range(length))
    return onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17]>
        chain (float[2] v0, float[2] k) => (float[2] v{length}) {{ {nodes} }}""")


def in_samewise(model: onnx.ModelProto) -> Callable[[], object]:
    prepared = onnx_backend.prepare(model, backends=["legacy"], threads=1)
    inputs = list(INPUTS.values())
    return lambda: prepared.run(inputs)[0]


def in_onnxruntime(model: onnx.ModelProto) -> Callable[[], object]:
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.optimized_model_filepath = str(Path(folder) / "optimised.onnx")
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        if len(onnx.load(options.optimized_model_filepath).graph.node) != len(model.graph.node):
            raise SystemExit("ONNX Runtime fused some of the nodes")
    return lambda: session.run(None, INPUTS)[0]


def nanoseconds(run: Callable[[], object]) -> float:
    run()
    start = time.perf_counter_ns()
    for _ in range(CALLS):
        run()
    return (time.perf_counter_ns() - start) / CALLS


def main() -> None:
    runtimes = {"samewise": in_samewise, "onnxruntime": in_onnxruntime}
    runs = {name: (load(chain(NODES + 1)), load(chain(1))) for name, load in runtimes.items()}
    ours, theirs = (long() for long, _ in runs.values())
    np.testing.assert_array_equal(ours, theirs)
    costs: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(TURNS):
        for name, (long, short) in runs.items():
            costs[name].append((nanoseconds(long) - nanoseconds(short)) / NODES)
    for name, turns in costs.items():
        low, median, high = statistics.quantiles(turns)
        print(f"{name:12} {median:6.1f} ns a node (quartiles {low:.1f} and {high:.1f})")
    ratios = (ours / theirs for ours, theirs in zip(*costs.values(), strict=True))
    print(f"{'ratio':12} {statistics.median(ratios):6.2f}")


if __name__ == "__main__":
    main()

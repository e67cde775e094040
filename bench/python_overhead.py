"""The time of one call from Python on a model of one small node, against ONNX Runtime.

usage: ./dev exec python bench/python_overhead.py
"""

import timeit
from collections.abc import Callable

import no_telemetry  # noqa: F401
import numpy as np
import onnx.parser
import onnxruntime
import samewise

CALLS = 2000
ROUNDS = 15


def main() -> None:
    proto = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }""")
    a = np.ones(16, np.float32)
    feed = {"a": a, "b": a}
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    model = samewise.load(proto)
    function = samewise.function(lambda a, b: a + b)
    calls: dict[str, Callable[[], object]] = {
        "onnxruntime session.run(None, feed)": lambda: session.run(None, feed),
        "samewise model.run(feed)": lambda: model.run(feed),
        "samewise model(a, b)": lambda: model(a, a),
        "samewise function(a, b)": lambda: function(a, a),
    }
    # They take turns, so that a busy moment hits all alike.
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(ROUNDS)]
    for name, seconds in zip(calls, np.median(rounds, axis=0), strict=True):
        print(f"{name:40}{seconds / CALLS * 1e6:6.2f} us")


if __name__ == "__main__":
    main()

"""Models with control flow, functions and shapes that depend on data, against ONNX Runtime."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

Feed = dict[str, Any]
Command = Callable[..., subprocess.CompletedProcess[str]]

X = np.array([[1, -2, 3], [-4, 5, 0], [1, -2, 3], [7, 8, -9]], np.float32)


def model_of(text: str, opset: int = 18) -> onnx.ModelProto:
    imports = f'["" : {opset}, "local" : 1]'
    text = text.replace("FUNCTION", f'<domain: "local", opset_import: {imports}>')
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text}")


@pytest.fixture
def samewise(tmp_path: Path) -> Command:
    def run(
        command: str, model: onnx.ModelProto, feed: Feed, *flags: str
    ) -> subprocess.CompletedProcess[str]:
        onnx.save(model, tmp_path / "m.onnx")
        np.savez(tmp_path / "in.npz", **feed)
        given = ["--input", "in.npz"] if feed else []
        arguments = ["samewise", command, "m.onnx", *given, *flags]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def check_outputs(samewise: Command, folder: Path, model: onnx.ModelProto, feed: Feed) -> None:
    session = onnxruntime.InferenceSession(model.SerializeToString())
    done = samewise("run", model, feed, "--output", "out.npz")
    assert done.returncode == 0, done.stderr
    got = np.load(folder / "out.npz")
    for port, expected in zip(model.graph.output, session.run(None, feed), strict=True):
        np.testing.assert_allclose(got[port.name], expected, rtol=1e-5, atol=1e-6, strict=True)


STACKING_LOOP = """g (float[4,3] x, int64 n) => (float[4,3] y, float[N,3] rows) {
  y, rows = Loop (n, , x) <body = b (int64 i, bool go, float[4,3] v)
      => (bool still, float[4,3] next, float[3] row) {
    four = Constant <value_int = 4> ()
    at = Mod (i, four)
    row = Gather (v, at)
    next = Sin (v)
    still = Identity (go)
  }>
}"""

EARLY_STOP = """g (float[4,3] x, int64 n) => (float[4,3] y, float[N] sums) {
  limit = Constant <value_float = 500.0> ()
  yes = Constant <value = bool {1}> ()
  y, sums = Loop (n, yes, x) <body = b (int64 i, bool go, float[4,3] v)
      => (bool still, float[4,3] next, float sum) {
    next = Add (v, v)
    sum = ReduceSum <keepdims = 0> (next)
    still = Less (sum, limit)
  }>
}"""

NESTED = """g (float[4,3] x, int64 n) => (float[4,3] y) {
  zero = Constant <value_float = 0.0> ()
  y = Loop (n, , x) <body = outer (int64 i, bool go, float[4,3] v) => (bool on, float[4,3] w) {
    w = Loop (i, go, v) <body = inner (int64 j, bool c, float[4,3] u) => (bool d, float[4,3] t) {
      sum = ReduceSum <keepdims = 0> (u)
      above = Greater (sum, zero)
      t = If (above) <then_branch = a () => (float[4,3] less) { less = Sub (u, x) },
                      else_branch = b () => (float[4,3] more) { more = Cos (u) }>
      d = Identity (c)
    }>
    on = Identity (go)
  }>
}"""

APPENDING = """g (float[4,3] x, int64 n) => (float[N,4,3] y, int64 count, float[4,3] last) {
  none = SequenceEmpty ()
  all, v = Loop (n, , none, x) <body = b (int64 i, bool go, seq(float[4,3]) s, float[4,3] u)
      => (bool still, seq(float[4,3]) longer, float[4,3] next) {
    next = Cos (u)
    longer = SequenceInsert (s, next)
    still = Identity (go)
  }>
  y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
  count = SequenceLength (all)
  end = Constant <value_int = -1> ()
  last = SequenceAt (all, end)
}"""

SEQUENCES = """g (float[4,3] x, int64 n) => (float[A,B] y, float[C,D] z) {
  columns = SplitToSequence <axis = 1> (x, n)
  zero = Constant <value_int = 0> ()
  a = SequenceInsert (columns, x)
  b = SequenceInsert (columns, x, zero)
  c = SequenceErase (b)
  mapped = SequenceMap (a, x) <body = f (float[4,K] part, float[4,3] whole) => (float[4,K] out) {
    most = ReduceMax (whole)
    out = Mul (part, most)
  }>
  y = ConcatFromSequence <axis = -1> (mapped)
  z = ConcatFromSequence <axis = 1> (c)
}"""

OPTIONALS = """g (float[4,3] x, int64 n) => (float[4,3] y, bool has) {
  held = Optional (x)
  empty = Optional <type = float[4,3]> ()
  has = OptionalHasElement (empty)
  got = OptionalGetElement (held)
  y = Neg (got)
}"""

SCAN = """g (float[4,3] x, int64 n) => (float[4] y, float[4,3] z) {
  start = Constant <value = float[4] {1, 2, 3, 4}> ()
  y, z = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
      scan_output_axes = [-1], scan_output_directions = [1],
      body = b (float[4] s, float[4] column) => (float[4] next, float[4] out) {
    next = Sub (column, s)
    out = Mul (next, next)
  }>
}"""

SCAN_WITH_CUT = SCAN.replace(
    "out = Mul (next, next)",
    "where = NonZero (column) count = Size (where) c = CastLike (count, next) out = Mul (next, c)",
)

DURATIONS = """g (float[4,3] x, int64 n) => (int64[N] y, float[M] z) {
  sum = ReduceL1 <keepdims = 0> (x)
  total = Cast <to = 7> (sum)
  one = Constant <value_int = 1> ()
  y = Range (n, total, one)
  size = Shape (y)
  z = ConstantOfShape (size)
}"""

SELECTIONS = """g (float[4,3] x, int64 n)
    => (float[N] y, float[M,3] rows, int64[M] first, int64[4] inverse, int64[M] counts) {
  at = NonZero (x)
  pairs = Transpose (at)
  y = GatherND (x, pairs)
  rows, first, inverse, counts = Unique <axis = 0> (x)
}"""

FUNCTIONS = """g (float[4,3] x, int64 n) => (float[4,3] y, float[4,3] z) {
  y = local.twice <slope = 0.5> (x)
  z = local.leak (x)
}
FUNCTION twice <slope> (x) => (y) {
  t = local.leak <alpha: float = @slope> (x)
  y = local.leak <alpha: float = @slope> (t)
}
FUNCTION leak <alpha: float = 0.25> (x, bound) => (y) {
  t = LeakyRelu <alpha: float = @alpha> (x)
  y = Clip (t, bound)
}"""

CROP = """g (float[4,3] x, int64 n) => (float[A,B] y) {
  sum = ReduceMax <keepdims = 0> (x)
  size = Cast <to = 7> (sum)
  pair = Constant <value_ints = [0, -6]> ()
  shape = Add (pair, size)
  y = CenterCropPad (x, shape)
}"""

WINDOWS = """g (float[4,3] x, int64 n) => (float[2,A] y, float[N,2,3] rows) {
  times = Constant <value_ints = [1, 400]> ()
  wide = Tile (x, times)
  axes = Constant <value_ints = [0, 1]> ()
  steps = Constant <value_ints = [1, 2]> ()
  move = Constant <value_ints = [0, -2]> ()
  first = Constant <value_ints = [1, 1100]> ()
  size = Constant <value_ints = [2, 5]> ()
  top = Slice (x, axes, size)
  y, rows = Loop (n, , top) <body = b (int64 i, bool go, float[2,B] v)
      => (bool still, float[2,C] next, float[2,3] row) {
    moved = Mul (i, move)
    start = Add (first, moved)
    end = Add (start, size)
    row = Slice (wide, start, end, axes, steps)
    next = Concat <axis = -1> (v, row)
    still = Identity (go)
  }>
}"""

PROGRAMS = {
    "a loop that slices by its counter and grows": (WINDOWS, [551, 3]),
    "a loop that stacks": (STACKING_LOOP, [0, 3, 70]),
    "a loop that stops early": (EARLY_STOP, [2, 1000]),
    "an If in a Loop in a Loop": (NESTED, [5]),
    "a loop that appends to a sequence": (APPENDING, [2, 100]),
    "sequences": (SEQUENCES, [2]),
    "optionals": (OPTIONALS, [0]),
    "a scan along other axes": (SCAN, [0]),
    "a scan with a cut inside": (SCAN_WITH_CUT, [0]),
    "a length that is computed": (DURATIONS, [40, 50]),
    "selections": (SELECTIONS, [0]),
    "nested functions": (FUNCTIONS, [0]),
    "a function body with a cut inside": (CROP, [0]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_as_in_onnx_runtime(samewise: Command, tmp_path: Path, name: str) -> None:
    text, counts = PROGRAMS[name]
    for n in counts:
        check_outputs(samewise, tmp_path, model_of(text), {"x": X, "n": np.array(n)})


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_explained_and_judged(samewise: Command, name: str) -> None:
    text, counts = PROGRAMS[name]
    feed = {"x": X, "n": np.array(counts[-1])}
    for command, *flags in (["explain"], ["diff", "--backends", "reference,onnxruntime"]):
        done = samewise(command, model_of(text), feed, *flags)
        assert done.returncode == 0, done.stdout + done.stderr


def test_explain_and_bench_show_where_the_graph_is_cut(samewise: Command) -> None:
    feed = {"x": X, "n": np.array(1)}
    lines = samewise("explain", model_of(DURATIONS), feed).stdout.splitlines()
    assert [line.split()[1] for line in lines if "the graph is cut here" in line] == ["Range"]
    assert "core runs its bodies" in samewise("explain", model_of(NESTED), feed).stdout
    assert "median" in samewise("bench", model_of(DURATIONS), feed, "--runs", "2").stdout


def test_a_batched_scan_pads_short_sequences(samewise: Command, tmp_path: Path) -> None:
    text = """g (int64[2] lengths, float[2,1] start, float[2,3,1] x)
        => (float[2,1] y, float[2,3,1] z) {
      y, z = Scan (lengths, start, x) <num_scan_inputs = 1, directions = [1],
          body = b (float[1] s, float[1] row) => (float[1] next, float[1] out) {
        next = Add (s, row)
        out = Neg (next)
      }>
    }"""
    feed = {"lengths": np.array([3, 2]), "start": X[:2, :1], "x": X[:2, :, None]}
    check_outputs(samewise, tmp_path, model_of(text, 8), feed)


def test_overloads_of_a_function_are_told_apart(samewise: Command, tmp_path: Path) -> None:
    model = model_of("""g (float[4,3] x) => (float[4,3] y) { t = local.f (x) y = local.f (t) }
        FUNCTION f (x) => (y) { y = Neg (x) } FUNCTION f (x) => (y) { y = Relu (x) }""")
    model.functions[1].overload = model.graph.node[1].overload = "other"
    # ONNX Runtime runs one of the two in both places.
    assert samewise("run", model, {"x": X}, "--output", "y.npy").returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.maximum(-X, 0))


def test_a_function_may_not_call_itself(samewise: Command) -> None:
    model = model_of("""g (float[4,3] x) => (float[4,3] y) { y = local.a (x) }
        FUNCTION a (x) => (y) { y = local.b (x) } FUNCTION b (x) => (y) { y = local.a (x) }""")
    done = samewise("run", model, {"x": X})
    assert done.returncode == 2
    assert 'the function "a" calls itself' in done.stderr


def test_one_error_lists_the_unsupported_ops_of_functions_too(samewise: Command) -> None:
    model = model_of("""g (float[4,3] x) => (float[4,3] y) { t = local.f (x) y = local.odd (t) }
        FUNCTION f (x) => (y) { y = local.odd (x) }""")
    done = samewise("run", model, {"x": X})
    assert done.returncode == 2
    assert 'op local.odd, at "f_0/odd_0", "odd_1"' in done.stderr


def test_sparse_weights_and_weights_that_are_inputs(samewise: Command, tmp_path: Path) -> None:
    model = model_of("""g (float[4,3] x, float[3] bias) => (float[4,3] y)
        <float[3] bias = {1, 2, 3}> { t = Mul (x, w) y = Add (t, bias) }""")
    values = numpy_helper.from_array(np.array([2, 3], np.float32), "w")
    indices = numpy_helper.from_array(np.array([[0, 1], [3, 2]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4, 3]))
    check_outputs(samewise, tmp_path, model, {"x": X})
    check_outputs(samewise, tmp_path, model, {"x": X, "bias": X[1]})

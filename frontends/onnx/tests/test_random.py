"""Random ops draw new numbers in each run, node and trip, unless a seed fixes the run's."""

import os

import numpy as np
import onnx.parser
import pytest
import samewise

X = np.zeros((3, 8), np.float32)
BODY = "(float[8] row) => (float[8] drawn) { drawn = DRAW }"
# NonZero makes the shapes of a body depend on data, so that it runs one trip at a time.
CUT_BODY = """(float[8] row) => (float[8] drawn) {
  places = NonZero (row)  count = Size (places)  zero = CastLike (count, row)
  fresh = DRAW  drawn = Add (fresh, zero) }"""
LOOP_BODY = """(int64 i, bool go) => (bool on, float[8] drawn) {
  on = Identity (go)  row = Gather (x, i)  drawn = DRAW }"""
LOOPS = {
    "Scan": f"y = Scan <num_scan_inputs = 1, body = b {BODY}> (x)",
    "stepwise Scan": f"y = Scan <num_scan_inputs = 1, body = b {CUT_BODY}> (x)",
    "Loop": f"""n = Constant <value_int = 3> ()  yes = Constant <value = bool {{1}}> ()
      y = Loop <body = b {LOOP_BODY}> (n, yes)""",
    "SequenceMap": f"""rows = SplitToSequence <keepdims = 0> (x)
      mapped = SequenceMap <body = b {BODY}> (rows)
      y = ConcatFromSequence <axis = 0, new_axis = 1> (mapped)""",
    "Scan in a Scan": f"""square = Constant <value_ints = [3, 3, 8]> ()  wide = Expand (x, square)
      all = Scan <num_scan_inputs = 1, body = outer (float[3,8] rows) => (float[3,8] each) {{
        each = Scan <num_scan_inputs = 1, body = b {BODY}> (rows) }}> (wide)
      y = Flatten <axis = 2> (all)""",
}


def loaded(nodes: str, backends: list[str] | None = None) -> samewise.Model:
    head = '<ir_version: 10, opset_import: ["": 22]> g (float[3,8] x) => (float[M,N] y)'
    return samewise.load(onnx.parser.parse_model(f"{head} {{ {nodes} }}"), backends=backends)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = RandomUniformLike (x)",
        "y = RandomNormalLike (x)",
        "y = RandomUniform <shape = [3, 8]> ()",
        "c = Multinomial <sample_size = 64> (x)  y = Cast <to = 1> (c)",
        "s = Sigmoid (x)  p = Concat <axis = 0> (s, s, s, s)  y = Bernoulli (p)",
        """e = Exp (x)  p = Concat <axis = 0> (e, e, e, e)  on = Constant <value = bool {1}> ()
           y = Dropout (p, , on)""",
    ],
)
def test_each_run_draws_new_numbers(nodes: str) -> None:
    first, second = loaded(nodes), loaded(nodes)
    assert len({model.run([X])[0].tobytes() for model in (first, first, second)}) == 3


def test_two_nodes_draw_different_numbers() -> None:
    model = loaded("a = RandomNormalLike (x)  b = RandomNormalLike (x)  y = Sub (a, b)")
    assert np.count_nonzero(model.run([X])[0]) > 20


@pytest.mark.parametrize("loop", LOOPS)
def test_each_trip_draws_new_numbers(loop: str) -> None:
    unseeded = loaded(LOOPS[loop].replace("DRAW", "RandomUniformLike (row)"))
    rows = np.concatenate([unseeded.run([X])[0], unseeded.run([X])[0]])
    assert len(np.unique(rows, axis=0)) == len(rows)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_seed_fixes_each_trip_s_own_numbers(loop: str) -> None:
    draw = "RandomUniformLike <seed = 3.0> (row)"
    seeded = loaded(LOOPS[loop].replace("DRAW", draw))
    rows = seeded.run([X])[0]
    assert len(np.unique(rows, axis=0)) == len(rows)
    np.testing.assert_array_equal(seeded.run([X])[0], rows)
    in_a_scan = loaded(LOOPS["Scan"].replace("DRAW", draw), ["reference"])
    np.testing.assert_array_equal(in_a_scan.run([X])[0], rows[:3])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_draws_its_own_numbers() -> None:
    model = loaded("y = RandomUniformLike (x)", ["reference"])
    model.run([X])
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, model.run([X])[0].tobytes())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    theirs = os.read(reading, X.nbytes)
    os.close(reading)
    assert len(theirs) == X.nbytes
    assert theirs != model.run([X])[0].tobytes()

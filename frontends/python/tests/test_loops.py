"""ONNX's Loop, in each of the ways in which it can run."""

import numpy as np
import pytest
import samewise as sw

# A line that is added to a body, and the count of trips, which together decide how it runs.
GROWS = "grown = Concat<axis=0>(v, one)"
WAYS = {"core": ("grown = Identity(v)", 5), "unrolled": (GROWS, 5), "driven": (GROWS, 70)}


def loop_of(model_of, way, lines, trip="int64 t"):
    """Stacks the `row` that the lines give."""
    carry, trips = WAYS[way]
    proto = model_of(f"""(int64 n, float[1] one) => (float[] rows) {{
        last, rows = Loop(n, "", one) <body = b ({trip}, bool c, float[] v)
            => (bool c, float[] grown, float[] row) {{ {carry} {lines} }}> }}""")
    return sw.load(proto)(trips, [1])[0]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "lines",
    [
        "row = RandomUniform<shape=[8], seed=1.0>()",
        "row = RandomNormalLike<seed=1.0>(one)",
        """two = Constant<value_int=2>()
        row = Loop(two, "") <body = b (int64 u, bool d) => (bool d, float[] drawn) {
            drawn = RandomUniform<shape=[2], seed=1.0>() }>""",
    ],
    ids=["plain", "like", "nested"],
)
def test_each_trip_draws_its_own_numbers_however_the_loop_runs(model_of, way, lines):
    rows = loop_of(model_of, way, lines)
    assert len(np.unique(rows)) == rows.size
    np.testing.assert_allclose(rows[:5], loop_of(model_of, "core", lines), rtol=1e-5)

    # With no seed, each run differs too. Of so many random floats, a few may be equal by chance.
    unseeded = lines.replace(", seed=1.0", "").replace("<seed=1.0>", "")
    runs = np.stack([loop_of(model_of, way, unseeded) for _ in range(2)])
    assert len(np.unique(runs)) > 0.85 * runs.size


@pytest.mark.parametrize("way", WAYS)
def test_the_trip_is_a_vector_if_the_body_declares_one(model_of, way):
    rows = loop_of(model_of, way, "row = Cast<to=1>(t)", trip="int64[1] t")
    assert rows.tolist() == [[trip] for trip in range(WAYS[way][1])]


@pytest.mark.parametrize(("step", "first_outside"), [(1, 3), (-1, -4)])
def test_a_search_stops_at_the_first_index_that_is_out_of_range(model_of, step, first_outside):
    model = sw.load(
        model_of(f"""(int64[N] x) => (int64 sum)
            <int64 zero = {{0}}, int64 step = {{{step}}}, int64 most = {{1000}}> {{
            sum = Loop(most, "", zero) <body = b (int64 t, bool c, int64 s) => (bool d, int64 z) {{
                at = Mul(t, step)
                element = Gather(x, at)
                z = Add(s, element)
                d = Greater(element, zero) }}> }}""")
    )
    assert model([4, 0, 0])[0] == 4
    with pytest.raises(sw.InvalidArgumentError, match=f"the index {first_outside} is out of range"):
        model([1, 2, 3])

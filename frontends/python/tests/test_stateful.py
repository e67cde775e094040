"""A model that keeps its cache gives what exact traces give when the cache is fed back."""

import copy

import numpy as np
import pytest
import samewise as sw
from onnx import parser

PORTS = """(int64[B, N] ids, int64[B, total] mask,
            float[B, 2, {past}, {size}] past_key, float[B, 2, {past}, {size}] past_value)
    => (float[B, N, 16] y, float[B, 2, {present}, {size}] present_key,
        float[B, 2, {present}, {size}] present_value)"""
EMBEDDING = """
    angles = Constant <value = float[16] {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}> ()
    words = Constant <value = float[5, 1] {0.3, 0.7, 1.1, 1.9, 2.3}> ()
    table = Mul(words, angles)
    rows = Gather(table, ids)
    q = Sin(rows)
    k = Cos(rows)
    v = Tanh(q)
    one = Constant <value_ints = [1]> ()
    two = Constant <value_ints = [2]> ()
    by_heads = Constant <value_ints = [0, 0, 2, 8]> ()
    merged = Constant <value_ints = [0, 0, 16]> ()
    q3 = Reshape(q, by_heads)
    k3 = Reshape(k, by_heads)
    v3 = Reshape(v, by_heads)
    q4 = Transpose <perm = [0, 2, 1, 3]> (q3)
    k4 = Transpose <perm = [0, 2, 1, 3]> (k3)
    v4 = Transpose <perm = [0, 2, 1, 3]> (v3)
    middle = Constant <value_ints = [1, 2]> ()
    mask4 = Unsqueeze(mask, middle)
    flags = Cast <to = 9> (mask4)
    count = ReduceSum <keepdims = 0> (mask, one)
"""
MERGE = """
    y3 = Transpose <perm = [0, 2, 1, 3]> (y4)
    y = Reshape(y3, merged)
"""
WRITTEN_OUT = """
    turned = Transpose <perm = [0, 1, 3, 2]> (keys)
    scores = MatMul(q4, turned)
    weights = Softmax(scores)
    y4 = MatMul(weights, values)
"""
CONCATS = """
    keys = Concat <axis = 2> (past_key, k4)
    values = Concat <axis = -2> (past_value, v4)
"""
GROUPED = """
    last = Sub(count, one)
    lengths = Cast <to = 6> (last)
    sizes = Shape <start = 1> (mask)
    total = Cast <to = 6> (sizes)
    y, present_key, present_value = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 2> (q, k, v, past_key, past_value, lengths, total)
"""
SCATTERED = """
    new = Shape <start = 1> (ids)
    start = Sub(count, new)
    present_key = TensorScatter(past_key, k4, start)
    present_value = TensorScatter(past_value, v4, start)
    y4 = Attention <is_causal = 1> (q4, present_key, present_value, {mask}, "", "", count)
"""
GROWING = {"past": "P", "present": "total", "size": 8}
FIXED = {"past": "room", "present": "room", "size": 8}
DECODERS = {
    "concat": (
        GROWING,
        CONCATS + WRITTEN_OUT + MERGE + "present_key = Identity(keys)\n"
        "present_value = Identity(values)",
    ),
    "attention": (
        GROWING,
        "y, present_key, present_value = Attention <is_causal = 1, q_num_heads = 2,"
        "kv_num_heads = 2> (q, k, v, flags, past_key, past_value)",
    ),
    "multi-head": (
        GROWING,
        """bias = Concat <axis = 0> (angles, angles, angles)
        small = Sin(bias)
        narrow = Cast <to = 6> (mask)
        y, present_key, present_value = com.microsoft.MultiHeadAttention
            <num_heads = 2, unidirectional = 1> (q, k, v, small, narrow, "", past_key, past_value)
        """,
    ),
    "grouped": (GROWING | {"size": "head"}, GROUPED),
    "grouped in a fixed cache": (FIXED, GROUPED),
    "scatter": (FIXED, SCATTERED.format(mask='""') + MERGE),
    "scatter with a mask": (FIXED, SCATTERED.format(mask="flags") + MERGE),
    "sliding window": (
        GROWING | {"present": "kept"},
        CONCATS
        + WRITTEN_OUT
        + MERGE
        + """from = Constant <value_ints = [-6]> ()
        to = Constant <value_ints = [1000]> ()
        present_key = Slice(keys, from, to, two)
        present_value = Slice(values, from, to, two)""",
    ),
}
ROOM = 300


def parsed(graph):
    return parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]> g {graph}'
    )


class Conversation:
    """Runs a state beside a user's own loop, and compares both with exact traces."""

    def __init__(self, kind, batch=1):
        sizes, body = DECODERS[kind]
        self.model = sw.load(parsed(f"{PORTS.format(**sizes)} {{ {EMBEDDING} {body} }}"))
        self.is_fixed = sizes is FIXED
        self.state = self.model.stateful(dims={"room": ROOM} if self.is_fixed else None)
        self.random = np.random.default_rng(0)
        self.start(batch)

    def start(self, batch):
        self.batch, self.total = batch, 0
        self.past = [np.zeros((batch, 2, ROOM if self.is_fixed else 0, 8), np.float32)] * 2

    def inputs(self, count):
        ids = self.random.integers(0, 5, (self.batch, count))
        return [ids, np.ones((self.batch, self.total + count), np.int64)]

    def exact(self, inputs):
        return sw.load(self.model._definition).run([*inputs, *self.past])

    def step(self, count=1, own_loop=False):
        inputs = self.inputs(count)
        expected = self.exact(inputs)
        if own_loop:
            given = [x.copy() for x in self.past]
            found = self.model.run([*inputs, *given])
            np.testing.assert_array_equal(given, self.past)
        else:
            found = [self.state.run(inputs)["y"], *self.state.cache().values()]
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5, strict=True)
        self.past, self.total = list(expected[1:]), self.total + count

    def compiled(self):
        return self.model._session.executable_count()


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("kind", DECODERS)
def test_a_state_grows_and_starts_again(kind, batch):
    talk = Conversation(kind, batch)
    assert talk.state.cache() == {}
    assert [port.name for port in talk.state.inputs + talk.state.outputs] == ["ids", "mask", "y"]
    for count in [1, 1, 1, 3, 1, 20, 1, 224, *[1] * 8]:
        talk.step(count)
    expected = None if talk.is_fixed else talk.past[0].shape[2]
    assert talk.state.length == expected
    talk.state.reset()
    talk.start(3 - batch)
    for count in [4, 1, 1]:
        talk.step(count)


@pytest.mark.parametrize("own_loop", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in DECODERS if kind != "sliding window"])
def test_a_token_compiles_nothing(kind, own_loop):
    talk = Conversation(kind)
    for count in [9, *[1] * (4 if own_loop else 1)]:
        talk.step(count, own_loop)
    before = talk.compiled()
    for _ in range(3 if own_loop and talk.is_fixed else 20):
        talk.step(1, own_loop)
    assert talk.compiled() == before


def test_a_state_says_whether_its_last_call_was_in_place():
    talk, window = Conversation("concat"), Conversation("sliding window")
    talk.step(3)
    assert talk.state.padding == "not in place: the first call starts the cache"
    talk.step(1)
    assert talk.state.padding.startswith('in place, and padded: axis 1 of "mask" from 4 to 256')
    for count in [9, 1]:
        window.step(count)
    assert window.state.padding == "not in place: the model does more to a cache than add entries"


@pytest.mark.parametrize("own_loop", [False, True])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_an_attention_that_projects_its_input_adds_to_its_past_in_place(is_causal, own_loop):
    model = sw.load(
        parsed(f"""(float[2, N, 4] x, int32[2, T] mask, float[4, 12] w, float[12] b,
                    float[2, 2, 2, P, 2] past) => (y, float[2, 2, 2, T, 2] present) {{
            y, present = com.microsoft.Attention <num_heads = 2, unidirectional = {is_causal}>
                (x, w, b, mask, past) }}""")
    )
    state, random = model.stateful(), np.random.default_rng(0)
    weights = [random.standard_normal(shape, np.float32) for shape in [(4, 12), 12]]
    past = np.zeros((2, 2, 2, 0, 2), np.float32)
    for count in [55, *[1] * 12, 3, 3, 3, 3, 3]:
        x = random.standard_normal((2, count, 4), np.float32)
        inputs = [x, random.integers(0, 2, (2, past.shape[3] + count), np.int32), *weights]
        expected = sw.load(model._definition).run([*inputs, past])
        found = model(*inputs, past) if own_loop else [*state(*inputs), state.cache()["past"]]
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=2e-3, strict=True)
        past = expected[1]
    assert model._session.executable_count() <= (9 if own_loop else 3)


def test_a_cache_with_an_unusual_name_is_padded_too():
    ports = PORTS.format(**GROWING)
    model = sw.load(parsed(f"{ports} {{ {EMBEDDING} {GROUPED} }}".replace("past_", "old_")))
    past = [np.zeros((1, 2, 0, 8), np.float32)] * 2
    for total in range(1, 17):
        inputs = [[[total % 5]], np.ones((1, total), np.int64), *past]
        _, *past = expected = sw.load(model._definition).run(inputs)
        for a, b in zip(model.run(inputs), expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5, strict=True)
    assert model._session.executable_count() <= 6


def test_prompts_of_many_lengths_share_a_capacity():
    talk = Conversation("grouped")
    for count in [*range(3, 6), *range(9, 17)]:
        talk.start(1)
        talk.step(count, own_loop=True)
    assert talk.compiled() == 4


@pytest.mark.parametrize("kind", DECODERS)
def test_a_failed_call_gives_the_exact_error_and_keeps_the_state(kind):
    talk = Conversation(kind)
    for count in [3, 1, 1]:
        talk.step(count)
    faults = [
        lambda ids, mask: [ids + 5, mask],
        lambda ids, mask: [ids, np.float32(mask)],
        lambda ids, mask: [np.tile(ids, (2, 1)), mask],
    ]
    if kind.startswith(("grouped", "scatter")):
        faults.append(lambda ids, mask: [ids, mask * (ROOM if "scatter" in kind else 2)])
    for fault in faults:
        inputs = fault(*talk.inputs(2))
        with pytest.raises(sw.InvalidArgumentError) as expected:
            talk.exact(inputs)
        with pytest.raises(sw.InvalidArgumentError) as found:
            talk.state.run(inputs)
        assert str(found.value) == str(expected.value)
        talk.step(2 if talk.is_fixed else 1)
    with pytest.raises(sw.InvalidArgumentError, match=r'"mask" .* is missing'):
        talk.state.run({"ids": [[1]]})


def test_states_of_one_model_are_apart_and_share_what_is_compiled():
    talk = Conversation("concat")
    other = talk.model.stateful()
    for count in [3, 1, 1]:
        other.run(talk.inputs(count))
        before = talk.compiled()
        talk.step(count)
        assert talk.compiled() == before


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("kind", ["concat", "grouped", "scatter", "sliding window"])
def test_a_copy_of_a_state_goes_on_by_itself(kind, duplicate):
    talk = Conversation(kind)
    for count in [3, 1, 1]:
        fork = copy.copy(talk)
        fork.state = duplicate(talk.state)
        talk.step(count)
        fork.step(2)
        fork.step(1)
    talk.step(1)


@pytest.mark.parametrize(("count", "total"), [(1, 1), (1, 4), (1, 5), (3, 6), (3, 7), (7, 7)])
@pytest.mark.parametrize("counts", [[5], [3, 1, 1]])
def test_a_mask_that_would_overwrite_a_growing_cache_is_refused(counts, count, total):
    talk = Conversation("grouped")
    for earlier in counts:
        talk.step(earlier)
    ids, mask = talk.inputs(count)
    with pytest.raises(sw.InvalidArgumentError, match=f"the {count} new: {5 + count} in all"):
        talk.state(ids, mask[:, :total])
    assert talk.state.length == 5
    talk.step(1)


def test_a_size_for_a_cache_that_grows_is_refused():
    talk = Conversation("concat")
    state = talk.model.stateful(dims={"P": 4})
    with pytest.raises(sw.InvalidArgumentError, match=r"from \[1, 2, 4, 8\] to \[1, 2, 5, 8\]"):
        state.run(talk.inputs(1))
    assert state.cache() == {}


@pytest.mark.parametrize(("size", "dims"), [(4, None), ("P", {"P": 4})])
@pytest.mark.parametrize("totals", [[4], [2, 3, 4]])
def test_a_full_cache_refuses_more_and_stays_usable(size, dims, totals):
    ports = PORTS.format(past=size, present="U", size=8)
    state = sw.load(parsed(f"{ports} {{ {EMBEDDING} {GROUPED} }}")).stateful(dims=dims)

    def step(count, total):
        state(np.full((1, count), total % 5), np.ones((1, total), np.int64))

    for count, total in zip(np.diff([0, *totals]), totals, strict=True):
        step(count, total)
    before = state.cache()
    for count in [1, 2]:
        with pytest.raises(sw.InvalidArgumentError, match='"past_key" has a fixed size'):
            step(count, 5)
        np.testing.assert_equal(state.cache(), before)
    step(1, 3)


@pytest.mark.parametrize("encoded", ["E", "S"])
def test_a_merged_decoder_keeps_the_cache_of_its_encoder(encoded):
    state = sw.load(
        parsed(f"""(float[B, N] x, float[B, S] source, bool[1] use_cache, float[B, P] past_own,
                    float[B, {encoded}] past_cross) => (y, present_own, present_cross) {{
            present_own = Concat <axis = 1> (past_own, x)
            y, present_cross = If (use_cache) <
                then_branch = cached () => (sum, nothing) {{
                    sum = ReduceSum(past_cross)
                    nothing = Constant <value = float[0, 1] {{}}> () }},
                else_branch = first () => (sum, keys) {{
                    keys = Neg(source)
                    sum = ReduceSum(keys) }} > }}""")
    ).stateful()
    for step in range(7):
        assert state([[1]], [[1, 2, 3]], [step > 0])["y"] == -6
    assert (state.length, state.cache()["past_cross"].tolist()) == (7, [[-1, -2, -3]])


def test_a_cache_may_become_empty_along_its_open_axis():
    state = sw.load(
        parsed("""(float[1, N] x, float[1, P] past) => (float[1, Q] present) {
            one = Constant <value_ints = [1]> ()
            end = Constant <value_ints = [9]> ()
            present = Slice(x, one, end, one) }""")
    ).stateful()
    for count in [3, 1, 2]:
        state(np.ones((1, count), np.float32))
        assert state.length == count - 1


def test_a_position_that_is_an_input_compiles_nothing():
    model = sw.load(
        parsed("""(float[1, N] x, int64[1] start, float[1, P] past) => (y, float[1, T] present) {
            table = Constant <value_floats = [1., 2., 3., 4., 5., 6., 7., 8., 9.]> ()
            count = Shape <start = 1> (x)
            end = Add(start, count)
            rows = Slice(table, start, end)
            new = Mul(x, rows)
            present = Concat <axis = 1> (past, new)
            y = ReduceSum(present) }""")
    )
    state = model.stateful()
    for start in range(9):
        assert state([[1]], [start])["y"] == sum(range(start + 2))
    assert model._session.executable_count() == 2


@pytest.mark.parametrize("attributes", ["", "<softcap = 2.0>"])
def test_a_count_of_keys_that_is_out_of_range_is_an_error(attributes):
    model = sw.load(
        parsed(f"""(float[2, 1, 4, 2] x, int64[2] counts) => (y) {{
            y = Attention {attributes} (x, x, x, "", "", "", counts) }}""")
    )
    x = np.ones((2, 1, 4, 2), np.float32)
    np.testing.assert_allclose(model(x, [0, 4])["y"][:, 0, 0, 0], [0, 1], 1e-6)
    for count in [-1, 5]:
        with pytest.raises(sw.InvalidArgumentError, match=f"the index {count} is .* of size 4"):
            model(x, [4, count])


@pytest.mark.parametrize("place", [-(2**63), -9, -4, -1, 4])
def test_a_position_that_is_out_of_range_is_reported_as_itself_and_writes_nothing(place):
    state = sw.load(
        parsed("""(float[1, 1, 1] x, int64[1] place, float[1, 4, 1] past) => (present) {
            present = TensorScatter(past, x, place) }""")
    ).stateful()
    state([[[1]]], [1])
    with pytest.raises(sw.InvalidArgumentError, match=f"the index {place} is .* of size 4"):
        state([[[2]]], [place])
    assert state.cache()["past"].ravel().tolist() == [0, 1, 0, 0]


def test_a_total_that_is_an_input_compiles_nothing():
    model = sw.load(
        parsed("""(float[1, N, 8] x, int32[1] last, int32 total, float[1, 1, P, 8] past_key,
                   float[1, 1, P, 8] past_value) => (y, present_key, present_value) {
            y, present_key, present_value = com.microsoft.GroupQueryAttention
                <num_heads = 1, kv_num_heads = 1> (x, x, x, past_key, past_value, last, total) }""")
    )
    state = model.stateful()
    for total in range(1, 12):
        y = state(np.full((1, 1, 8), total, np.float32), [total - 1], total)["y"]
        np.testing.assert_allclose(y, total, atol=0.02)
    assert (state.length, model._session.executable_count()) == (11, 2)


RECURRENT = """(float[B, 2] x, float[B, 2] h) => (float[B, 2] y, float[B, 2] hn, int64[2] n) {
    hn = Add(x, h)
    y = Neg(hn)
    n = Shape(x)
}"""


def test_any_output_can_be_fed_back_by_name():
    state = sw.load(parsed(RECURRENT)).stateful({"h": "hn"})
    for step in range(1, 4):
        assert state([[1, 2]])["y"].tolist() == [[-step, -2 * step]]
    state.cache()["h"][:] = 0
    assert (state.length, state.cache()["h"].tolist()) == (None, [[3, 6]])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("past_key_values.0.key", "present.0.key"),
        ("past_key_self_3", "present_key_self_3"),
        ("past0", "present0"),
        ("key_cache", "updated_key_cache"),
        ("kv_in", "kv_out"),
    ],
)
def test_the_usual_names_are_paired(old, new):
    graph = f"""(float[1] x, float[P] "{old}") => (float[Q] "{new}") {{
        "{new}" = Concat <axis = 0> ("{old}", x) }}"""
    state = sw.load(parsed(graph)).stateful()
    for number in range(4):
        state([number])
    assert state.cache()[old].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no input and output are named like a cache"),
        ({"caches": {"c": "hn"}}, 'there is no input "c"; the inputs are "x", "h"'),
        ({"caches": {"h": "cn"}}, 'there is no output "cn"'),
        ({"caches": {"h": "n"}}, 'the output "n" is i64 .* cannot become the input "h"'),
        ({"caches": {"h": "hn", "x": "hn"}}, "given for two caches"),
        ({"caches": {"h": "hn"}, "dims": {"C": 3}}, 'no cache has a dimension "C"'),
    ],
)
def test_wrong_pairs_are_refused(options, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.load(parsed(RECURRENT)).stateful(**options)


def test_a_fixed_cache_of_open_size_asks_for_it():
    with pytest.raises(sw.InvalidArgumentError, match='give the size of "room"'):
        Conversation("scatter").model.stateful()


def test_what_a_failed_call_wrote_past_the_end_does_not_count():
    state = sw.load(
        parsed("""(int64[N] ids, float[P] past) => (float[1] y, float[T] present) {
            table = Constant <value_floats = [1.0, 2.0]> ()
            new = Gather(table, ids)
            present = Concat <axis = 0> (past, new)
            y = ReduceSum(present) }""")
    ).stateful()
    state([0])
    with pytest.raises(sw.InvalidArgumentError, match="the index 2"):
        state([1, 1, 2])
    assert state([0])["y"] == 2

"""A model that has met a few lengths pads new ones, and gives what an exact trace would."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import samewise as sw
from onnx import TensorProto, helper, numpy_helper, parser

MODELS = runpy.run_path(str(Path(__file__).with_name("padded_models.py")))
random_model = MODELS["random_model"]
FIRST_LENGTHS = 5, 6, 7


def outcome(model, inputs):
    try:
        return model.run(inputs)
    except sw.Error as error:
        return repr(error)


def check_lengths(proto, inputs_of, lengths, backend=None):
    """Compares with a new model for each length. Gives how many executables the lengths added."""
    model = sw.load(proto, backend, threads=1, cached_shapes=64)
    for length in FIRST_LENGTHS:
        outcome(model, inputs_of(length))
    before = model._session.executable_count()
    for length in lengths:
        inputs = inputs_of(length)
        exact = outcome(sw.load(model._definition, backend, threads=1), inputs)
        padded = outcome(model, inputs)
        if isinstance(exact, str) or isinstance(padded, str):
            assert padded == exact, f"at length {length}"
            continue
        for found, expected in zip(padded, exact, strict=True):
            assert found.flags.c_contiguous
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(
                found, expected, 0, 2e-5 * scale, err_msg=f"at length {length}", strict=True
            )
    return model._session.executable_count() - before


@pytest.mark.parametrize("backend", [None, "reference"])
def test_random_models_give_the_results_and_errors_of_exact_traces(backend):
    seeds = range(150) if backend is None else range(150, 200)
    lengths = [11, 9, 16, 10, 12, 13, 15, 14, 1, 3, 2, 8]
    padded = 0
    for seed in seeds:
        try:
            padded += check_lengths(*random_model(seed), lengths, backend) < len(lengths) - 2
        except AssertionError as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert padded > 0.7 * len(seeds)


@pytest.mark.parametrize("step", ["multi_head_attention", "rotate"])
def test_each_form_of_an_op_is_padded(step):
    for seed in range(20):
        assert check_lengths(*random_model(seed, step), [9, 10, 11, 12]) == 1, f"seed {seed}"
        check_lengths(*random_model(seed, step), [1, 2, 3])


@pytest.mark.parametrize("has_two_lengths", [False, True])
@pytest.mark.parametrize("layer", [layer.__name__ for layer in MODELS["LAYERS"]])
def test_layers_over_time_are_padded_and_pass_on_a_nan_as_exact_traces_do(layer, has_two_lengths):
    lengths = [17, 24, 18, 19, 20, 21, 22, 23, 25, 16, 1, 2, 3, 4]
    padded = 0
    for seed in range(12):
        proto, inputs_of = random_model(seed, layer, has_two_lengths)

        def with_nan(length, inputs_of=inputs_of):
            inputs = inputs_of(length)
            if length % 3 == 0:
                inputs[0][0, length // 2 if length % 2 else -1, 0] = np.nan
            return inputs

        try:
            padded += check_lengths(proto, with_nan, lengths) < len(lengths) - 3
        except AssertionError as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert padded >= 8


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("form", ["last h", "last c", "quantised"])
def test_an_lstm_ends_at_its_last_true_step(form, direction):
    random, count = np.random.default_rng(0), 1 if direction == "forward" else 2
    if form == "quantised":
        w, r = random.integers(0, 255, (2, count, 4, 16), np.uint8)
        scale, zero = np.full(count, 0.01, np.float32), np.full(count, 128, np.uint8)
        weights = {"w": w, "r": r, "scale": scale, "zero": zero}
        call = "com.microsoft.DynamicQuantizeLSTM {} (t, w, r" + ', ""' * 5 + ", scale, zero" * 2
    else:
        weights = dict(
            zip("wr", random.standard_normal((2, count, 16, 4), np.float32), strict=True)
        )
        call = "LSTM {} (t, w, r"
    call = call.format(f'<hidden_size = 4, direction = "{direction}">')
    proto = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[1, T, 4] x) => (y, {"h" if form == "last h" else "c"}) {{
            turned = Transpose <perm = [1, 0, 2]> (x)
            t = Cos(turned)
            y, h, c = {call}) }}""")
    proto.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    compiled = check_lengths(proto, lambda n: sentences(1)(n)[:1], [9, 10, 11, 16])
    assert compiled == (4 if form == "last c" else 1)


def test_random_models_with_two_lengths_give_the_results_of_exact_traces():
    for seed in range(200, 250):
        check_lengths(*random_model(seed, has_two_lengths=True), [11, 16, 17, 9, 1, 2, 13])


MASK_AS_TRANSFORMERS_5_BUILDS_IT = """(float[B, T, 4] x, int64[B, T] mask) => (float[B, T, 4] y) {
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    ends = Constant <value_ints = [1, 2]> ()
    nothing = Constant <value_float = 0.0> ()
    shape = Shape(mask)
    B = Gather(shape, zero)
    T = Gather(shape, one)
    samples = Range(zero, B, one)
    rows = Unsqueeze(samples, ends)
    starts = Mul(rows, T)
    keys = Range(zero, T, one)
    places = Add(keys, starts)
    flat = Flatten <axis = 2> (mask)
    picked = Gather(flat, places)
    sizes = Shape(places)
    flags = Reshape(picked, sizes)
    real = Cast <to = 1> (flags)
    bias = Log(real)
    turned = Transpose <perm = [0, 2, 1]> (x)
    scores = MatMul(x, turned)
    masked = Add(scores, bias)
    weights = Softmax(masked)
    undefined = IsNaN(weights)
    defined = Where(undefined, nothing, weights)
    y = MatMul(defined, x)
}"""


def sentences(batch):
    random = np.random.default_rng(0)
    return lambda n: [
        random.standard_normal((batch, n, 4), np.float32),
        random.integers(0, 2, (batch, n)),
    ]


@pytest.mark.parametrize("batch", [1, 2, 8])
def test_an_encoder_compiles_once_for_each_capacity(model_of, batch):
    proto = model_of(MASK_AS_TRANSFORMERS_5_BUILDS_IT)
    assert check_lengths(proto, sentences(batch), range(9, 25)) == 2


def padding_after_first_lengths(model, inputs_of, length):
    for first in FIRST_LENGTHS:
        model.run(inputs_of(first))
    return model.explain(inputs_of(length)).padding


def test_the_explanation_says_how_a_call_is_padded(model_of):
    model = sw.load(model_of(MASK_AS_TRANSFORMERS_5_BUILDS_IT))
    assert "not padded: no length is known" in repr(model.explain(sentences(1)(11)))
    found = padding_after_first_lengths(model, sentences(1), 11)
    assert found == 'padded: axis 1 of "x" from 11 to 16, and 1 more with it'
    assert "keep their trace" in model.explain(sentences(1)(5)).padding
    assert model.explain().padding == ""


def test_the_explanation_names_the_node_that_has_no_rule(model_of):
    model = sw.load(model_of("(float[1, T, 4] x) => (y) { y = Hardmax <axis = 1> (x) }"))
    found = padding_after_first_lengths(model, lambda n: sentences(1)(n)[:1], 11)
    assert found == 'not padded: no rule for padding fits node "Hardmax_0" (Hardmax)'


def test_a_run_that_costs_far_more_than_its_compilation_is_not_padded(model_of):
    model = sw.load(model_of("(float[1, T, 4096] x) => (y) { y = Relu(x) }"))

    def inputs_of(length):
        return [np.zeros((1, length, 4096), np.float32)]

    assert padding_after_first_lengths(model, inputs_of, 9).startswith("padded")
    assert "to compile costs less" in model.explain(inputs_of(301)).padding


def test_two_lengths_that_cannot_be_padded_do_not_hide_one_that_can(model_of):
    text = "(float[1, T] x, float[1, S] z) => (y, w) { y = Relu(x) w = Hardmax(z) }"
    model = sw.load(model_of(text))
    for lengths in [(1, 9), (2, 4), (4, 8), (5, 8), (6, 8)]:
        model.run([np.ones((1, n), np.float32) for n in lengths])
    found = model.explain([np.ones((1, n), np.float32) for n in (11, 8)]).padding
    assert found == 'padded: axis 1 of "x" from 11 to 16'


def test_a_length_that_was_traced_exactly_stays_so(model_of):
    model = sw.load(model_of(MASK_AS_TRANSFORMERS_5_BUILDS_IT))
    for length in FIRST_LENGTHS * 2:
        model.run(sentences(1)(length))
    assert model._session.executable_count() == len(FIRST_LENGTHS)


def test_a_batch_is_not_padded(model_of):
    proto = model_of("(float[N, 2] x) => (float[N, 2] y) { y = Relu(x) }")
    assert check_lengths(proto, lambda n: [np.ones((n, 2), np.float32)], range(9, 14)) == 5


def test_an_encoder_that_onnx_runtime_has_fused_is_padded():
    random = np.random.default_rng(0)
    shapes = {"words": (9, 8), "places": (14, 8), "scale": (8,), "w": (8, 24), "b": (24,)}
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
        for name, shape in shapes.items()
    ]
    embedded = ["ids", "", "words", "places", "", "scale", "scale", "mask"]
    nodes = [
        helper.make_node("EmbedLayerNormalization", embedded, ["e", "ends"]),
        helper.make_node("Attention", ["e", "w", "b", "ends"], ["a"], num_heads=2),
        helper.make_node("Attention", ["a", "w", "b", "mask"], ["c"], num_heads=2),
        helper.make_node("SkipLayerNormalization", ["c", "e", "scale"], ["y"]),
    ]
    for node in nodes:
        node.domain = "com.microsoft"
    inputs = [
        helper.make_tensor_value_info(n, TensorProto.INT32, [1, "T"]) for n in ("ids", "mask")
    ]
    graph = helper.make_graph(
        nodes, "g", inputs, [helper.make_empty_tensor_value_info("y")], weights
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    proto = helper.make_model(graph, opset_imports=opsets)

    def inputs_of(n):  # One mask hides every key.
        return [random.integers(0, 9, (1, n), np.int32), np.int32([np.arange(n) < n % 4])]

    assert check_lengths(proto, inputs_of, [1, 2, 3, 4, 8]) == 1
    check_lengths(proto, inputs_of, [13, 14, 15])

"""What `diff` says of two models' outputs, and whose fault it is."""

from pathlib import Path

import numpy as np

X = {"x": np.linspace(-3, 3, 24, dtype=np.float32).reshape(3, 8)}
TANH = "(float[N, 8] x) => (float[N, 8] y) { y = Tanh(x) }"


def scaled(factor):
    return f"""(float[N, 8] x) => (float[N, 8] y) {{
        t = Tanh(x)  f = Constant<value_float={factor}>()  y = Mul(t, f) }}"""


def test_the_tolerance_decides(compare, model_of):
    original = model_of(TANH)
    assert compare(original, model_of(scaled(1.0005)), X).status == 0
    answer = compare(original, model_of(scaled(1.002)), X)
    assert answer.status == 1
    assert answer.summary[1].startswith("The fault is the conversion's")
    assert compare(original, model_of(scaled(1.002)), X, flags=["--tolerance", "0.01"]).status == 0


def test_a_narrow_type_has_the_wider_tolerance_and_its_ports_are_cast(compare, model_of):
    answer = compare(model_of(TANH), model_of(TANH.replace("float", "float16")), X)
    assert (answer.status, answer.report["tolerance"], answer.places) == (0, 0.05, [])


def test_rounding_alone_is_the_conversions_if_its_types_are_narrower(compare, model_of):
    converted = model_of(TANH.replace("float", "float16"))
    answer = compare(model_of(TANH), converted, X, flags=["--tolerance", "1e-6"])
    assert answer.status == 1
    assert answer.summary[1].startswith("The fault is the conversion's")


def test_rounding_that_the_model_amplifies_is_its_own_fault(compare, model_of):
    def residue(total):
        text = f"(float[N, 8] x) => (float[N, 8] y) {{ {total}  y = Sub(s, big) }}"
        return model_of(text, {"big": np.float32(1e6), "third": np.float32(1 / 3)})

    original = residue("a = Add(x, third)  s = Add(a, big)")
    answer = compare(original, residue("a = Add(x, big)  s = Add(a, third)"), X)
    assert answer.status == 1
    assert answer.summary[1].startswith("The fault is the model's")


def test_a_label_that_is_off_by_one_differs(compare, model_of):
    text = "(int64[N] x) => (int64[N] y) { y = Add(x, c) }"
    original, converted = (model_of(text, {"c": np.int64(c)}) for c in (50000, 50001))
    answer = compare(original, converted, {"x": np.arange(16)})
    assert (answer.status, answer.places) == (1, [["y"]])


def test_a_wider_integer_output_does_not_wrap_into_agreement(compare, model_of):
    original = model_of("(int32[N] x) => (int32[N] y) { y = Identity(x) }")
    text = "(int32[N] x) => (int64[N] y) { w = Cast<to=7>(x)  y = Add(w, c) }"
    inputs = {"x": np.arange(16, dtype=np.int32)}
    assert compare(original, model_of(text, {"c": np.int64(0)}), inputs).status == 0
    assert compare(original, model_of(text, {"c": np.int64(2**32)}), inputs).status == 1


def test_an_output_that_is_missing_is_not_said_to_agree(compare, model_of):
    original = model_of(
        "(float[N, 8] x) => (float[N, 8] y, float[N, 8] z) { y = Tanh(x)  z = Exp(x) }"
    )
    answer = compare(original, model_of(TANH), X)
    assert answer.status == 2
    assert '"z"' in answer.summary[0]


def test_outputs_that_are_all_nan_are_not_said_to_agree(compare, model_of):
    text = "(float[N, 8] x) => (float[N, 8] y) { y = Log(x) }"
    assert compare(model_of(text), model_of(text), {"x": -4 - X["x"]}).status == 2


def test_ports_are_paired_by_name_before_their_order(compare, model_of):
    def difference(inputs):
        return model_of(f"({inputs}) => (float[8] y) {{ y = Sub(a, b) }}")

    original = difference("float[8] a, float[8] b")
    assert compare(original, difference("float[8] b, float[8] a")).status == 0


def test_ports_that_are_paired_by_their_order_are_told(compare, model_of, renamed):
    original = model_of("(float[8] a, float[8] b) => (float[8] y) { y = Sub(a, b) }")
    answer = compare(original, renamed(original))
    assert answer.status == 0
    assert any('"a" with "t' in note for note in answer.report["notes"])


def test_an_input_that_the_original_lacks_is_refused(compare, model_of):
    more = "(float[N, 8] x, float[8] extra) => (float[N, 8] y) { y = Add(x, extra) }"
    answer = compare(model_of(TANH), model_of(more), X)
    assert answer.status == 2
    assert '"extra"' in answer.text


def test_an_output_of_another_shape_is_located(compare, model_of):
    def mean(axis):
        text = "(float[3, 8] x) => (float[A, B] y) { t = Tanh(x)  y = ReduceMean(t, axes) }"
        return model_of(text, {"axes": np.array([axis])})

    answer = compare(mean(0), mean(1), X)
    assert (answer.status, answer.places, answer.causes) == (1, [["y"]], ["changed-shape"])


def test_a_frozen_size_shows_on_another_sample(compare, model_of):
    def flat(size):
        text = "(float[N, 8] x) => (float[M] y) { t = Tanh(x)  y = Reshape(t, size) }"
        return model_of(text, {"size": np.array([size])})

    assert compare(flat(-1), flat(24), X).status == 0
    answer = compare(flat(-1), flat(24), X, {"x": X["x"][:2]})
    assert (answer.status, answer.places, answer.causes) == (1, [["y"]], ["frozen-size"])


def test_a_fault_that_only_a_milder_sample_shows_is_found_too(compare, model_of):
    def clamp(low, high):
        text = (
            "(float[N, 8] x) => (float[N, 8] y) { a = Max(x, low)  t = Neg(a)  y = Max(t, high) }"
        )
        return model_of(text, {"low": np.float32(low), "high": np.float32(-high)})

    negative, positive = {"x": X["x"] - 3}, {"x": X["x"] + 3}
    answer = compare(clamp(-9, 9), clamp(-2, 5), negative, positive)
    assert [nodes[0] for nodes in answer.places] == ["a", "y"]


def test_a_backends_fault_is_not_the_conversions(compare, model_of):
    text = "(float[N, 8] x) => (float[N, 8] y) { y = Round(x) }"
    ties = {"x": np.arange(24, dtype=np.float32).reshape(3, 8) / 2}
    answer = compare(model_of(text), model_of(text), ties, flags=["--backends", "legacy"])
    assert answer.status == 1
    assert [finding["backend"] for finding in answer.report["findings"]] == ["legacy"]
    assert "conversion" not in answer.summary[1]


def test_a_conversions_fault_is_not_the_backends(compare, model_of):
    answer = compare(model_of(TANH), model_of(scaled(2.0)), X, flags=["--backends", "onednn"])
    assert [finding["backend"] for finding in answer.report["findings"]] == ["conversion"]
    assert answer.summary[1].startswith("The fault is the conversion's")


def test_an_overflow_is_one_fault_though_a_backend_avoids_it(compare, model_of):
    original = "(float[N, 8] x) => (float[N, 8] y) { a = Mul(x, x)  y = Sqrt(a) }"
    narrow = model_of(original.replace("float", "float16"))
    flags = ["--backends", "onnxruntime"]
    answer = compare(model_of(original), narrow, {"x": 300 * X["x"]}, flags=flags)
    assert answer.status == 1 and answer.summary[1].count("The fault is") == 1
    assert "onnxruntime keeps wider values" in answer.summary[0]


def test_models_that_are_given_the_wrong_way_round_get_a_hint(compare, model_of):
    text = """(float[N, 8] x) => (float[N, 8] y) {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = Tanh(d) }"""
    quantised = model_of(text, {"s": np.float32(0.5), "z": np.int8(0)})
    assert "wrong way round" in compare(quantised, model_of(TANH), X).summary[1]
    assert "wrong way round" not in compare(model_of(TANH), quantised, X).text


def test_the_second_line_leaves_out_the_message_of_a_failure(compare, model_of):
    text = "(float[N, 8] x) => (float[M] y) { y = Reshape(x, size) }"
    original, frozen = (model_of(text, {"size": np.array([size])}) for size in (-1, 8))
    assert compare(original, frozen, X).summary[1].endswith("the original takes.")


def test_constants_with_one_first_digit_are_told_apart(compare, model_of):
    answer = compare(model_of(scaled(2.0)), model_of(scaled(2.2)), X)
    assert "is 10% larger than the original's, which is 2" in answer.summary[1]


def test_the_profile_gives_no_input_away(compare, model_of):
    model = model_of("(float[1] x) => (float[1] y) { y = Neg(x) }")
    sample = {"x": np.float32([731])}
    (region,) = compare(model, model, sample).report["regions"]
    assert (region["largest"], region["typical"]) == (512, 512)
    (region,) = compare(model, model, sample, flags=["--include-data"]).report["regions"]
    assert region["largest"] == 731


def test_a_bias_that_quantisation_dwarfs_is_not_left_out(compare, model_of):
    head = "(float[16, 32] x) => (float[16, 32] y)"
    original = f"{head} {{ a = Gemm(x, w, bias)  y = Tanh(a) }}"
    converted = f"""{head} {{ q, s, z = DynamicQuantizeLinear(x)  k = Mul(s, step)
        p = MatMulInteger(q, codes, z)  f = Cast<to=1>(p)  m = Mul(f, k)
        a = Add(m, bias)  y = Tanh(a) }}"""
    for seed in range(8):
        random = np.random.default_rng(seed)
        w, x = random.standard_normal((2, 32, 32)).astype(np.float32)
        w[0, 0] = 40
        step = np.float32(40 / 127)
        weights = {"w": w, "step": step, "codes": np.round(w / step).astype(np.int8)}
        weights["bias"] = x[16] / 20
        answer = compare(model_of(original, weights), model_of(converted, weights), {"x": x[:16]})
        assert answer.causes in (["coarse-step"], ["quantisation-noise"]), seed


def test_sums_that_wrap_in_a_narrower_integer_overflow(compare, model_of):
    head = "(float[4, 32] x) => (float[4, 32] y)"
    converted = f"""{head} {{ q, s, z = DynamicQuantizeLinear(x)  k = Mul(s, step)
        p = MatMulInteger(q, codes, z)  n = Cast<to=5>(p)  f = Cast<to=1>(n)  y = Mul(f, k) }}"""
    random = np.random.default_rng(0)
    codes = random.integers(-127, 128, (32, 32), np.int8)
    weights = {"w": codes.astype(np.float32) / 64, "step": np.float32(1 / 64), "codes": codes}
    original = model_of(f"{head} {{ y = MatMul(x, w) }}", weights)
    answer = compare(original, model_of(converted, weights))
    assert (answer.causes, answer.places[0][0]) == (["overflow"], "n")


def test_a_scale_that_is_undone_is_no_added_node(compare, model_of):
    head = "(float[16, 32] x) => (float[16, 32] y)"
    tail = "e = Add(m, eps)  r = Sqrt(e)  n = Div(x, r)  y = MatMul(n, w)"
    original = f"{head} {{ b = Abs(x)  p = Pow(b, two)  m = ReduceMean(p, axes)  {tail} }}"
    converted = f"""{head} {{ s = Mul(x, down)  h = Cast<to=10>(s)  b = Abs(h)
        p = Pow(b, two)  f = Cast<to=1>(p)  a = ReduceMean(f, axes)  m = Mul(a, up)  {tail} }}"""
    numbers = {"two": 2, "eps": 1e-6, "down": 2.0**-13, "up": 2.0**26}
    weights = {name: np.float32(x) for name, x in numbers.items()} | {"axes": np.array([1])}
    weights["w"] = np.random.default_rng(0).standard_normal((32, 32)).astype(np.float32)
    answer = compare(model_of(original, weights), model_of(converted, weights))
    assert (answer.causes, answer.places[0][0]) == (["underflow"], "p")


def test_a_runner_may_crash_on_a_file_that_needs_only_the_shape_of_a_tensor(
    compare, model_of, monkeypatch
):
    monkeypatch.setenv("FAULT", "file-crash")
    model = model_of("""(float[N, 8] x) => (float[8, N] y) {
        t = Transpose(x)  s = Shape(t)  a = Tanh(x)  y = Reshape(a, s) }""")
    model.graph.name = "the user's file"
    runner = Path(__file__).parents[1] / "diff" / "faulty_runner.py"
    answer = compare(model, model, X, flags=["--backends", str(runner)])
    assert answer.status == 1 and "crashes" in answer.summary[1]

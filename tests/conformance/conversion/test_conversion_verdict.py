"""What `diff` says of two models' outputs, and whose fault it is."""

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

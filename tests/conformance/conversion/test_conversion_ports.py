"""Outputs that must not pass for the original's, and ports of another layout or type."""

import numpy as np
import pytest


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


W, OTHER = normal(8, 8, seed=1), normal(8, 8, seed=2)
X = {"x": normal(4, 8)}
PRODUCT = "(float[4, 8] x) => (float[4, 8] y) { y = MatMul(x, w) }"


def has_note(answer, words):
    return any(words in note for note in answer.report["notes"])


@pytest.mark.parametrize(("mask", "scale"), [(-1e9, 1), (-1e4, 1), (-1e4, 15), (-1e4, 1e-3)])
def test_a_mask_hides_no_error_in_the_rest(compare, model_of, mask, scale):
    def masked(w):
        text = "(float[4, 8] x) => (float[4, 8] y) { a = MatMul(x, w)  y = Where(keep, a, mask) }"
        return model_of(text, {"w": w * scale, "keep": np.arange(8) < 6, "mask": np.float32(mask)})

    flags = ["--tolerance", "0.05"]
    answer = compare(masked(W), masked(OTHER), X, flags=flags)
    assert (answer.status, answer.causes) == (1, ["changed-weight"])
    assert answer.report["conversion"]["cosine"] < 0.9
    assert compare(masked(W), masked(W * 1.001), X, flags=flags).status == 0


def test_a_mask_hides_no_error_of_a_backend(compare, model_of):
    text = "(float[8] x) => (float[8] y) { a = Round(x)  y = Where(keep, a, mask) }"
    model = model_of(text, {"keep": np.arange(8) < 6, "mask": np.float32(-1e9)})
    ties = {"x": np.arange(8, dtype=np.float32) / 2}
    answer = compare(model, model, ties, flags=["--backends", "legacy", "--tolerance", "1e-3"])
    assert answer.status == 1


def test_a_tolerance_bounds_the_share_of_ids_that_change(compare, model_of):
    def ids(changed):
        text = "(int64[100] x) => (int64[100] y) { y = Add(x, c) }"
        return model_of(text, {"c": 30000 + (np.arange(100) < changed)})

    sample, flags = {"x": np.arange(100)}, ["--tolerance", "0.05"]
    assert compare(ids(0), ids(60), sample, flags=flags).places == [["y"]]
    assert compare(ids(0), ids(60), sample, flags=flags).status == 1
    assert compare(ids(0), ids(4), sample, flags=flags).status == 0


def test_a_tolerance_bounds_the_share_of_ids_that_a_backend_changes(compare, model_of):
    text = "(float[8] x) => (int64[8] y) { a = Round(x)  y = Cast<to=7>(a) }"
    ties = {"x": 30000 + np.arange(8, dtype=np.float32) / 2}
    flags = ["--backends", "legacy", "--tolerance", "1e-3"]
    assert compare(model_of(text), model_of(text), ties, flags=flags).status == 1


@pytest.mark.parametrize(
    ("shape", "perm"),
    [((2, 5, 8), [0, 2, 1]), ((2, 3, 5, 8), [0, 2, 3, 1]), ((1, 8, 8, 8), [0, 2, 3, 1])],
)
def test_a_transpose_that_is_lost_or_added_at_the_end_is_no_layout(compare, model_of, shape, perm):
    head = f"(float{list(shape)} x) => (float{[shape[axis] for axis in perm]} y)"
    moved = model_of(f"{head} {{ a = Tanh(x)  y = Transpose<perm={perm}>(a) }}")
    plain = model_of(f"(float{list(shape)} x) => (float{list(shape)} y) {{ y = Tanh(x) }}")
    answer = compare(moved, plain)
    assert answer.status == 1 and answer.causes in (["changed-shape"], ["dropped-node"])
    if len(shape) == 3 or len(set(shape[1:])) == 1:
        assert compare(plain, moved).status == 1


@pytest.mark.parametrize(("channels", "size"), [(3, "8"), (8, "8"), (3, "S"), (8, "S")])
def test_channels_last_is_found_where_sizes_coincide(compare, model_of, tmp_path, channels, size):
    weights, sizes = {"k": normal(8, channels, 1, 1)}, f"{size}, {size}"
    original = f"(float[1, {channels}, {sizes}] x) => (float[1, 8, {sizes}] y) {{ y = Conv(x, k) }}"
    converted = f"""(float[1, {sizes}, {channels}] x) => (float[1, {sizes}, 8] y) {{
        a = Transpose<perm=[0, 3, 1, 2]>(x)  b = Conv(a, k)
        y = Transpose<perm=[0, 2, 3, 1]>(b) }}"""
    models = model_of(original, weights), model_of(converted, weights)
    answer = compare(*models, {"x": normal(1, channels, 8, 8)}, flags=["--fix", "f.onnx"])
    assert answer.status == 0
    assert has_note(answer, '"x" has them last, "y" has them last')
    assert (tmp_path / "f.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_an_output_is_not_saturated_into_the_originals_type(compare, model_of):
    numbers = {"low": np.float32(0), "high": np.float32(255)}
    original = "(float[4, 8] x) => (uint8[4, 8] y) { a = Clip(x, low, high)  y = Cast<to=2>(a) }"
    converted = "(float[4, 8] x) => (int32[4, 8] y) { y = Cast<to=6>(x) }"
    answer = compare(model_of(original, numbers), model_of(converted), {"x": 1000 * X["x"]})
    assert (answer.status, answer.causes) == (1, ["changed-type"])


def test_outputs_that_are_always_empty_or_infinite_are_not_said_to_agree(compare, model_of):
    text = "(float[8] x) => (float[N] y) { k = Greater(x, c)  y = Compress<axis=0>(x, k) }"
    found = model_of(text, {"c": np.float32(50)})
    nothing, something = {"x": W[0]}, {"x": W[0] + 50}
    assert compare(found, found, nothing).status == 2
    assert compare(found, found, nothing, something).status == 0
    pole = model_of("(float[8] x) => (float[8] y) { y = Div(x, c) }", {"c": np.float32(0)})
    assert compare(pole, pole, nothing).status == 2


def test_an_original_that_overflows_fails_on_any_sample(compare, model_of):
    text = "(float16[8] x) => (float16[8] y) { a = Mul(x, c)  b = Mul(a, a)  y = Div(a, b) }"
    original, converted = (model_of(text, {"c": np.float16(c)}) for c in (100, 101))
    mild, large = ({"x": np.linspace(x, 2 * x, 8).astype(np.float16)} for x in (0.01, 10))
    assert compare(original, converted, mild).status == 0
    answer = compare(original, converted, mild, large, flags=["--tolerance", "1e-3"])
    assert answer.report["overflow"]["node"] == "b"
    answer = compare(original, converted, large)
    assert answer.status == 1 and has_note(answer, "overflows in the original")


def test_no_baseline_and_no_repair_hides_a_lost_output(compare, model_of, tmp_path):
    both = "(float[4, 8] x) => (float[4, 8] y, float[4, 8] z) { y = MatMul(x, w)  z = Tanh(x) }"
    original, lacking = model_of(both, {"w": W}), model_of(PRODUCT, {"w": 3 * W})
    compare(original, model_of(both, {"w": 3 * W}), X)
    (tmp_path / "r.json").rename(tmp_path / "known.json")
    answer = compare(original, lacking, X, flags=["--baseline", "known.json"])
    assert answer.status == 2 and has_note(answer, '"z"')
    text = " ".join(compare(original, lacking, X, flags=["--fix", "f.onnx"]).text.split())
    assert "only holds for some outputs, since it has no output for" in text


def test_a_lost_input_is_told(compare, model_of):
    original = model_of("(float[8] x, float[8] mask) => (float[8] y) { y = Mul(x, mask) }")
    converted = model_of("(float[8] x) => (float[8] y) { y = Identity(x) }")
    answer = compare(original, converted, {"x": W[0], "mask": np.ones(8, np.float32)})
    assert answer.status == 0 and has_note(answer, '"mask"')


def test_quantised_ports_are_scaled(compare, model_of):
    def quantised(step):
        text = """(uint8[4, 8] x) => (uint8[4, 8] y) {
            a = DequantizeLinear(x, s, z)  b = MatMul(a, w)  y = QuantizeLinear(b, t, z) }"""
        steps = {"s": np.float32(step), "t": np.float32(0.08), "z": np.uint8(128)}
        return model_of(text, {"w": W} | steps)

    answer = compare(model_of(PRODUCT, {"w": W}), quantised(0.03), X)
    assert answer.status == 0 and has_note(answer, "quantised inputs or outputs")
    answer = compare(model_of(PRODUCT, {"w": W}), quantised(0.003), X)
    assert (answer.status, answer.causes[0]) == (1, "clipped-range")
    assert 'the input "x"' in answer.summary[1]


@pytest.mark.parametrize(("scale", "cause"), [(1e5, "overflow"), (1e-8, "underflow")])
def test_an_input_that_its_port_cannot_hold_is_named(compare, model_of, scale, cause):
    text = "(float16[4, 8] x) => (float[4, 8] y) { a = Cast<to=1>(x)  y = MatMul(a, w) }"
    answer = compare(model_of(PRODUCT, {"w": W}), model_of(text, {"w": W}), {"x": scale * X["x"]})
    assert answer.causes == [cause] and 'the input "x"' in answer.summary[1]

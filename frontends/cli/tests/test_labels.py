"""Models whose inputs or outputs are strings, maps or sequences."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import samewise as sw

HEADER = '<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3]> test '
X = np.float32([[3, 0], [0, 3], [-2, -2]])
SCORES = "coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts = [0.0, 0.5, 0.0]"
NAMED = f"""(float[N, 2] x) => (string[N] label, seq(map(string, float)) chances) {{
    best, scores = ai.onnx.ml.LinearClassifier <{SCORES}, post_transform = "SOFTMAX",
        classlabels_strings = ["tulip", "édelweiss", "aster"]> (x)
    label = Identity(best)
    chances = ai.onnx.ml.ZipMap <classlabels_strings = ["tulip", "édelweiss", "aster"]> (scores)
}}"""
NUMBERED = f"""(float[N, 2] x) => (int64[N] label, seq(map(int64, float)) chances) {{
    label, scores = ai.onnx.ml.LinearClassifier <{SCORES}, classlabels_ints = [7, 2, 4]> (x)
    chances = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 2, 4]> (scores)
}}"""
LOOKED_UP = """(float[N, 2] x) => (string[N] label)
    <string[2] classes = {"no", "yes"}, int64[1] flat = {-1}> {
    best = ArgMax <axis = 1> (x)
    picked = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
    row = Reshape(picked, flat)
    label = Cast <to = 8> (row)
}"""
SPLIT = """(float[N, 2] x) => (seq(float[1, 2]) rows, float[N, 2] y) {
    y = Neg(x)
    rows = SplitToSequence(y)
}"""
ENCODED = """(string[N] x) => (float[N, 2] hot, string[N] colour, string[N] same) {
    hot = ai.onnx.ml.OneHotEncoder <cats_strings = ["sky", "grass"]> (x)
    colour = ai.onnx.ml.LabelEncoder <keys_strings = ["sky"], values_strings = ["blue"]> (x)
    same = Identity(x)
}"""
each_model = pytest.mark.parametrize(
    "text", [NAMED, NUMBERED, LOOKED_UP, SPLIT], ids=["named", "numbered", "looked_up", "split"]
)


def parsed(text):
    return onnx.parser.parse_model(HEADER + text).SerializeToString()


def saved(shell, text):
    (shell.folder / "m.onnx").write_bytes(parsed(text))
    np.save(shell.folder / "x.npy", X)
    return "m.onnx"


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert ours == pytest.approx(theirs, rel=1e-5)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@each_model
def test_python_gives_what_onnx_runtime_gives(text):
    model = pickle.loads(pickle.dumps(sw.load(parsed(text))))
    for x in X, X[:1]:
        assert_same(list(model(x)), onnxruntime.InferenceSession(parsed(text)).run(None, {"x": x}))
    assert model.explain(X)


def test_strings_go_in_and_those_that_the_model_lacks_come_back():
    model, x = sw.load(parsed(ENCODED)), np.array(["grass", "sea", "sky", "sand", "sea"], object)
    expected = onnxruntime.InferenceSession(parsed(ENCODED)).run(None, {"x": x})
    for given in x, x.astype(str), x.tolist():
        assert_same(list(model(given)), expected)
    assert (model.inputs[0].type, model.inputs[0].dtype) == ("STRING", object)
    with pytest.raises(ValueError, match="must hold str, not int"):
        model([1])


def test_other_work_on_strings_is_refused():
    text = ENCODED.replace("Identity(x)", 'StringNormalizer <case_change_action = "UPPER"> (x)')
    with pytest.raises(sw.UnsupportedError, match="StringNormalizer"):
        sw.load(parsed(text))


def test_the_command_prints_and_writes_labels_maps_and_sequences(shell):
    printed = shell.run("run", saved(shell, NAMED), "--input", "x.npy").stdout
    assert '["tulip", "édelweiss", "aster"]' in printed
    written = shell.outputs("m.onnx", "--input", "x.npy")
    assert written["label"].tolist() == ["tulip", "édelweiss", "aster"]
    assert written["chances.keys"][written["chances"].argmax(1)].tolist() == list(written["label"])
    written = shell.outputs(saved(shell, NUMBERED), "--input", "x.npy")
    assert written["chances.keys"].tolist() == [2, 4, 7]
    written = shell.outputs(saved(shell, SPLIT), "--input", "x.npy")
    assert list(written) == ["rows[0]", "rows[1]", "rows[2]", "y"]
    assert written["rows[2]"].tolist() == [[2, 2]]


@each_model
def test_diff_compares_them_with_onnx_runtime(shell, text):
    shell.run("diff", saved(shell, text), "--input", "x.npy", "--backends", "onnxruntime")


def test_diff_makes_up_strings(shell):
    shell.run("diff", saved(shell, ENCODED), "--backends", "onnxruntime")

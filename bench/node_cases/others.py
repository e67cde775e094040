"""Control flow, signals, random numbers, optimisers and classical models."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array
from onnx.parser import parse_graph

from .case import Case, f32, indices, mask, positive, u8, w, x

ROWS = (2000, 30)

SLICING = """slices (int64 i, bool on, float[?] s) => (bool more, float[?] next) {
    more = Identity(on)
    axes = Constant<value_ints = [0]>()
    one = Constant<value_ints = [1]>()
    start = Unsqueeze(i, axes)
    end = Add(start, one)
    part = Slice(x3, start, end, axes)
    row = Squeeze(part, axes)
    next = Add(s, row) }"""
GATHERING = """gathers (int64 i, bool on, float[?] s) => (bool more, float[?] next) {
    more = Identity(on)
    row = Gather(x3, i)
    next = Add(s, row) }"""
GROWING = """grows (int64 i, bool on, float[?] s) => (bool more, float[?] next) {
    more = Identity(on)
    row = Gather(x3, i)
    next = Concat<axis = 0>(s, row) }"""
STEPPING = """steps (float[?] s, float[?] row) => (float[?] next, float[?] out) {
    sum = Add(s, row)
    next = Tanh(sum)
    out = Neg(next) }"""


def control() -> Iterator[Case]:
    branches: dict[str, Any] = {
        f"{name}_branch": parse_graph(f"{op} () => (float[?,?] r) {{ r = {op}(x1) }}")
        for name, op in (("then", "Neg"), ("else", "Abs"))
    }
    yield Case("If", mask(), x(256, 768), captured=1, **branches)
    for body in (SLICING, GATHERING, GROWING):
        yield Case("Loop", 100, True, x(256), x(100, 256), captured=1, body=parse_graph(body))
    for body in (SLICING, GATHERING):
        yield Case("Loop", 1000, True, x(32), x(1000, 32), captured=1, body=parse_graph(body))
    yield Case(
        "Scan", x(256), x(200, 256), num_scan_inputs=1, outputs=2, body=parse_graph(STEPPING)
    )


def signals() -> Iterator[Case]:
    yield Case("DFT", x(64, 512, 1), onesided=1)
    yield Case("DFT", x(16, 400, 2))
    yield Case("DFT", x(1, 16_384, 2), inverse=1)
    for size in (400, 512):
        yield Case("STFT", x(1, 8000, 1), 160, w(size), size)


def random() -> Iterator[Case]:
    for op in ("RandomNormal", "RandomUniform"):
        yield Case(op, shape=[256, 768], is_random=True)
        yield Case(f"{op}Like", x(256, 768), is_random=True)
    yield Case("Bernoulli", x(256, 768, low=0, high=1), is_random=True)
    yield Case("Multinomial", x(4, 32_000), is_random=True)
    yield Case("Multinomial", x(16, 1000), sample_size=100, is_random=True)
    yield Case("Dropout", x(256, 768))
    yield Case("Dropout", x(256, 768), 0.1, True, outputs=2, is_random=True)


def optimisers() -> Iterator[Case]:
    domain, matrix = "ai.onnx.preview.training", positive(256, 768)
    yield Case(f"{domain}.Adagrad", 0.1, 3, *[matrix] * 3, outputs=2)
    yield Case(f"{domain}.Adam", 0.1, 3, *[matrix] * 4, outputs=3)
    options: dict[str, Any] = {"alpha": 0.9, "beta": 1.0, "norm_coefficient": 0.0}
    yield Case(f"{domain}.Momentum", 0.1, 3, *[matrix] * 3, outputs=2, mode="standard", **options)


def numbers(count: int) -> list[float]:
    return list(map(float, w(count, low=-1, high=1).elements(9)))


def ml(op: str, *operands: Any, **attributes: Any) -> Case:
    return Case(f"ai.onnx.ml.{op}", *operands, **attributes)


def classical() -> Iterator[Case]:
    rows, features = x(*ROWS), numbers(30)
    yield ml("ArrayFeatureExtractor", rows, [3, 7, 8, 20])
    yield ml("Binarizer", rows)
    yield ml("FeatureVectorizer", rows, rows, inputdimensions=[30, 30])
    yield ml("Imputer", rows, imputed_value_floats=features, replaced_value_float=np.nan)
    yield ml("Normalizer", rows, norm="L2")
    yield ml("Scaler", rows, offset=features, scale=features)
    keys = list(range(0, 400, 2))
    yield ml("LabelEncoder", indices(400, 20_000), keys_int64s=keys, values_int64s=keys[::-1])
    yield ml("OneHotEncoder", indices(50, 2000, 1), cats_int64s=list(range(50)))
    yield ml("LinearRegressor", rows, coefficients=features, intercepts=[0.5])
    classes: dict[str, Any] = {"classlabels_ints": [0, 1, 2], "outputs": 2}
    linear = {"coefficients": numbers(90), "intercepts": numbers(3), "post_transform": "SOFTMAX"}
    yield ml("LinearClassifier", rows, **linear, **classes)
    rbf = {"kernel_type": "RBF", "kernel_params": [0.01, 0.0, 3.0]}
    rbf["support_vectors"] = numbers(150 * 30)
    yield ml(
        "SVMRegressor", x(200, 30), n_supports=150, coefficients=numbers(150), rho=[0.1], **rbf
    )
    votes = {"vectors_per_class": [50] * 3, "coefficients": numbers(300), "rho": numbers(3)}
    yield ml("SVMClassifier", x(200, 30), **votes, **rbf, **classes)


def forests() -> Iterator[Case]:
    """Full trees, whose node n has the children 2n + 1 and 2n + 2."""
    trees, branches = 50, 63
    tree, node = np.divmod(np.arange(trees * (2 * branches + 1)), 2 * branches + 1)
    is_leaf = node >= branches
    features, splits = indices(30, len(node)).elements(0), w(len(node), low=-2, high=2).elements(1)
    leaves = w(int(is_leaf.sum()), low=0).elements(2)
    nodes = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": features,
        "nodes_values": splits,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
    }
    kinds: list[tuple[str, str, int, dict[str, Any]]] = [
        ("Regressor", "target", 1, {"n_targets": 1}),
        ("Classifier", "class", 3, {"classlabels_int64s": [0, 1, 2], "outputs": 2}),
    ]
    for op, kind, count, options in kinds:
        lists = nodes | {
            f"{kind}_treeids": tree[is_leaf],
            f"{kind}_nodeids": node[is_leaf],
            f"{kind}_ids": tree[is_leaf] % count,
            f"{kind}_weights": leaves,
        }
        listed = {name: array.tolist() for name, array in lists.items()}
        for rows in (1, 1000):
            yield ml(f"TreeEnsemble{op}", x(rows, 30), **listed, **options)
    tree, node = tree[~is_leaf], node[~is_leaf]
    children = {}
    for side, child in (("true", 2 * node + 1), ("false", 2 * node + 2)):
        ends = child >= branches
        places = np.where(ends, tree * (branches + 1) + child - branches, tree * branches + child)
        children[f"nodes_{side}nodeids"] = places.tolist()
        children[f"nodes_{side}leafs"] = ends.astype(int).tolist()
    yield ml(
        "TreeEnsemble",
        x(1000, 30),
        n_targets=1,
        tree_roots=list(range(0, len(node), branches)),
        nodes_modes=from_array(np.zeros(len(node), u8)),
        nodes_featureids=features[~is_leaf].tolist(),
        nodes_splits=from_array(splits[~is_leaf].astype(f32)),
        leaf_targetids=[0] * len(leaves),
        leaf_weights=from_array(leaves),
        **children,
    )


def cases() -> list[Case]:
    return [*control(), *signals(), *random(), *optimisers(), *classical(), *forests()]

"""The ops of ai.onnx.ml, in the forms that skl2onnx and onnxmltools write them."""

from itertools import product

import numpy as np
import pytest
from onnx.numpy_helper import from_array

f32, f64, i64 = np.float32, np.float64, np.int64
MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


@pytest.fixture
def ml(node):
    def make(op, *operands, version=3, **rest):
        made = node(f"ai.onnx.ml.{op}", *operands, **rest)
        made.model.opset_import[0].version = version
        return made

    return make


def floats(array):
    return array.ravel().tolist()


def forest(draw, votes, targets_of, depths=(0, 1, 2, 3, 5, 7), modes=MODES, signed=True):
    """Random trees over four features. `targets_of(tree)` lists what its leaves vote for."""
    nodes, ballots = [], []

    def grow(tree, ids, depth):
        own = next(ids)
        if depth == 0:
            nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
            for target in targets_of(tree):
                weight = float(draw()) if signed else draw.rng.uniform() / len(depths)
                ballots.append((tree, own, target, weight))
            return own
        place = len(nodes)
        nodes.append(None)
        children = [grow(tree, ids, left) for left in (depth - 1, int(draw.ints(0, depth)))]
        test = draw.one_of(*modes), int(draw.ints(0, 4)), float(draw.ints(-2, 3))
        nodes[place] = (tree, own, *test, int(draw.ints(0, 2)), *children)
        return own

    for tree, depth in enumerate(depths):
        grow(tree, iter(range(10**6)), depth)
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    lists = [f"nodes_{name}" for name in [*names.split(), "falsenodeids"]]
    lists += [f"{votes}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*ballots, strict=True)]
    return dict(zip(lists, map(list, columns), strict=True))


def features(draw, rows, dtype=f32):
    """Often on a split, and at times missing or infinite."""
    return draw.rng.choice([-2, -1, -0.5, 0, 1, 1.5, 2, np.nan, np.inf, -np.inf], (rows, 4)).astype(
        dtype
    )


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3, 9])
def test_tree_regressor(ml, draw, aggregate, targets):
    trees = forest(draw, "target", lambda tree: [tree % targets])
    options = {"n_targets": targets, "aggregate_function": aggregate, **trees}
    for x in features(draw, 200), features(draw, 1):
        ml("TreeEnsembleRegressor", x, **options).matches_runtime()
    # The runtime leaves out the base value of a target that has no tree.
    x, base = features(draw, 9), draw(targets)
    (bare,) = ml("TreeEnsembleRegressor", x, **options).runtime_outputs()
    ml("TreeEnsembleRegressor", x, base_values=floats(base), **options).gives(bare + base)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 2])
def test_a_leaf_s_repeated_votes_count_only_with_several_targets(ml, draw, aggregate, targets):
    trees = forest(draw, "target", lambda tree: [tree % targets] * 3)
    options = {"n_targets": targets, "aggregate_function": aggregate, **trees}
    ml("TreeEnsembleRegressor", features(draw, 50), **options).matches_runtime()


def test_a_regressor_of_one_target_applies_its_post_transform(ml, draw):
    trees = {"n_targets": 1, **forest(draw, "target", lambda tree: [0])}
    linear = {"coefficients": floats(draw(4))}
    x = draw(9, 4)
    for op, options in ("TreeEnsembleRegressor", trees), ("LinearRegressor", linear):
        (bare,) = ml(op, x, **options).runtime_outputs()
        ml(op, x, post_transform="LOGISTIC", **options).gives(1 / (1 + np.exp(-bare)))


def test_trees_in_f64_tell_apart_what_f32_cannot(ml, draw):
    trees = forest(draw, "target", lambda tree: [0])
    for name in "nodes_values", "target_weights":
        trees[f"{name}_as_tensor"] = from_array(f64(trees.pop(name)) + 1e-12)
    x = features(draw, 200, f64) + draw.ints(0, 3, 200, 4) * 1e-12
    ml("TreeEnsembleRegressor", x, n_targets=1, **trees).matches_runtime()


def test_the_ids_of_nodes_may_have_gaps(ml, draw):
    trees, x = forest(draw, "target", lambda tree: [0]), features(draw, 50)
    expected = ml("TreeEnsembleRegressor", x, n_targets=1, **trees).runtime_outputs()
    trees |= {name: [9 - 2 * i for i in ids] for name, ids in trees.items() if "nodeids" in name}
    ml("TreeEnsembleRegressor", x, n_targets=1, **trees).gives(*expected)


def test_many_rows_go_through_the_trees_in_blocks(ml, draw):
    trees = forest(draw, "target", lambda tree: [0, 1], depths=[2] * 64, modes=MODES[:1])
    ml("TreeEnsembleRegressor", features(draw, 1501), n_targets=2, **trees).matches_runtime()


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("is_boosted", [False, True])
def test_tree_classifier(ml, draw, transform, is_boosted):
    trees = forest(draw, "class", lambda tree: [tree % 5] if is_boosted else range(5))
    options = {"classlabels_int64s": [9, 3, 4, 1, 7], "post_transform": transform, **trees}
    for x in features(draw, 99), draw.ints(-3, 4, 50, 4):
        ml("TreeEnsembleClassifier", x, outputs=2, **options).matches_runtime()


@pytest.mark.parametrize(
    ("signed", "transform"), [(False, "NONE"), (True, "NONE"), (True, "LOGISTIC")]
)
@pytest.mark.parametrize("base", [{}, {"base_values": [0.125]}])
def test_two_classes_share_one_score(ml, draw, signed, transform, base):
    trees = forest(draw, "class", lambda tree: [0], signed=signed)
    options = {"classlabels_int64s": [5, 7], "post_transform": transform, **trees, **base}
    ml("TreeEnsembleClassifier", features(draw, 99), outputs=2, **options).matches_runtime()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_tied_vote_goes_to_the_first_class(ml, draw, classes):
    count = 100
    nodes = {"nodeids": [0, 1, 2], "modes": [MODES[0], "LEAF", "LEAF"], "values": [0.5, 0.0, 0.0]}
    nodes |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    trees = {f"nodes_{name}": each * count for name, each in nodes.items()}
    trees["nodes_treeids"] = trees["nodes_featureids"] = np.arange(count).repeat(3).tolist()
    votes = {"nodeids": [1, 2], "ids": [0, 0], "weights": [0.01, 0.0]}
    if classes == 3:
        votes |= {"ids": [0, 1], "weights": [0.01, 0.01]}
    trees |= {f"class_{name}": each * count for name, each in votes.items()}
    trees["class_treeids"] = np.arange(count).repeat(2).tolist()
    x = draw.rng.permuted(np.tile(f32([0, 1]), (300, count // 2)), axis=1)
    labels = list(range(classes))
    ml("TreeEnsembleClassifier", x, classlabels_int64s=labels, **trees).gives(np.zeros(300, i64))


def test_sets_of_categories_are_searched(ml):
    members = [9, 2, 4, 30, 7]
    x = f32([*range(32), np.nan])[:, None]
    for takes_nan in 0, 1:
        tree = ml(
            "TreeEnsemble",
            x,
            version=5,
            n_targets=1,
            tree_roots=[0],
            nodes_modes=from_array(np.uint8([6])),
            membership_values=from_array(f32([*members, np.nan])),
            nodes_splits=from_array(f32([0])),
            nodes_missing_value_tracks_true=[takes_nan],
            leaf_weights=from_array(f32([1, 0])),
            leaf_targetids=[0, 0],
            **{f"nodes_{name}": [0] for name in ("featureids", "truenodeids")},
            **{f"nodes_{name}": [1] for name in ("falsenodeids", "trueleafs", "falseleafs")},
        )
        tree.gives(f32(np.isin(x, members) | np.isnan(x) & bool(takes_nan)))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 99, "node 99, which does not exist"),
        ("nodes_featureids", 4, "feature 4, but the input has 4"),
        ("nodes_modes", "BRANCH_ODD", "BRANCH_ODD"),
        ("target_ids", 1, "votes for 1"),
    ],
)
def test_a_broken_tree_is_refused(ml, draw, name, value, message):
    trees = forest(draw, "target", lambda tree: [0], depths=[2])
    trees[name][0] = value
    ml("TreeEnsembleRegressor", features(draw, 2), n_targets=1, **trees).is_refused(message)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(ml, draw, transform):
    line = {"coefficients": floats(draw(3, 4)), "intercepts": floats(draw(3))}
    line["post_transform"] = transform
    for x in draw(7, 4), draw(4), draw.ints(-3, 4, 7, 4):
        ml("LinearClassifier", x, outputs=2, classlabels_ints=[4, 2, 8], **line).matches_runtime()
    ml("LinearRegressor", draw(7, 4), targets=3, **line).matches_runtime()


def test_a_linear_classifier_of_one_score(ml, draw):
    line = {"coefficients": floats(draw(4)), "intercepts": [0.5], "classlabels_ints": [4, 2]}
    ml("LinearClassifier", draw(9, 4), outputs=2, **line).matches_runtime()
    ml("LinearClassifier", draw(9, 5), outputs=2, **line).is_refused("has 4 numbers")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(ml, draw, kernel):
    x = draw(30, 4)
    shared = {"kernel_type": kernel, "kernel_params": [0.25, 0.5, 3.0]}
    shared["support_vectors"] = floats(draw(9, 4))
    for one_class in 0, 1:
        own = {"coefficients": floats(draw(9)), "rho": [0.5], "one_class": one_class}
        ml("SVMRegressor", x, n_supports=9, **own, **shared).matches_runtime()
    for counts, calibrated in product([[4, 5], [2, 3, 1, 3]], [False, True]):
        classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
        own = {"coefficients": floats(draw(classes - 1, 9)), "rho": floats(draw(pairs))}
        if calibrated:
            own |= {"prob_a": floats(draw(pairs)), "prob_b": floats(draw(pairs))}
        own |= {"vectors_per_class": counts, "classlabels_ints": list(range(3, 3 + classes))}
        ml("SVMClassifier", x, outputs=2, **own, **shared).matches_runtime()


def test_features_are_prepared(ml, draw):
    x = draw(5, 3)
    x[0] = 0
    for given in x, f64(x), draw.ints(-5, 5, 5, 3), x[1]:
        ml("Scaler", given, offset=floats(draw(3)), scale=floats(draw(3))).matches_runtime()
        ml("Scaler", given, offset=[1.0], scale=[3.0]).matches_runtime()
        for norm in "MAX", "L1", "L2":
            ml("Normalizer", given, norm=norm).matches_runtime()
    x[1, 1] = np.nan
    for missing, fills in product([np.nan, 0.0], [[7.0], [1.0, 2.0, 3.0]]):
        ml("Imputer", x, replaced_value_float=missing, imputed_value_floats=fills).matches_runtime()
    whole = draw.ints(0, 3, 5, 3)
    ml("Imputer", whole, replaced_value_int64=2, imputed_value_int64s=[4, 5, 6]).matches_runtime()
    ml("FeatureVectorizer", x, draw(5, 2), inputdimensions=[2, 4]).matches_runtime()


def test_categories_are_encoded(ml, draw):
    x = draw.ints(-2, 12, 20, 2)
    for given in x, f32(x):
        ml("OneHotEncoder", given, cats_int64s=[7, 1, 3]).matches_runtime()
    ml("OneHotEncoder", x, cats_int64s=[7, 1, 3], zeros=0).is_refused("out of range")
    for count in 1, 2, 7:
        keys = draw.rng.permutation(10)[:count].tolist()
        ml("LabelEncoder", x, keys_int64s=keys, values_floats=floats(draw(count))).matches_runtime()
    table = {"keys_floats": [2.0, np.nan, 0.5], "values_int64s": [1, 2**60 + 1, 3]}
    ml(
        "LabelEncoder", f32([0.5, np.nan, 1, 2]), version=4, default_int64=9, **table
    ).matches_runtime()

"""The ops of ONNX-ML give ONNX Runtime's answers, and so do models from real converters."""

import json
import os

import numpy as np
import onnx
import pytest

import folders
from engines import Interpreted, Refusal
from single_nodes import RANDOM, Node, floats, integers, start_again

start_again()
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
X = floats(9, 4)
# On a coarse grid, so that features often equal thresholds.
GRID = RANDOM.choice(np.float32([-np.inf, -1, 0, 0.5, 1, np.inf, np.nan]), (60, 4))


def own(op, *inputs, **rest):
    return Node(f"ai.onnx.ml.{op}", *inputs, **rest)


def listed(count):
    return floats(count).tolist()


def tensor(values, kind):
    return onnx.numpy_helper.from_array(np.array(values, kind))


def forest(prefix, targets_of, *, depth=5, trees=7, weigh=lambda: RANDOM.normal()):
    """Random trees, of which every other one has its nodes numbered from 0."""
    nodes, leaves = [], []

    def grow(tree, levels):
        number = len(nodes) if tree % 2 else sum(each[0] == tree for each in nodes)
        node = [tree, number, "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(node)
        if levels == 0 or (levels < depth and RANDOM.random() < 0.2):
            leaves.extend((tree, number, target, weigh()) for target in targets_of(tree))
            return number
        test = f"BRANCH_{RANDOM.choice(MODES)}", int(RANDOM.integers(4))
        threshold = float(RANDOM.choice([-np.inf, -1, 0, 0.5, 1]))
        children = grow(tree, levels - 1), grow(tree, levels - 1)
        node[2:] = *test, threshold, int(RANDOM.integers(2)), *children
        return number

    for tree in range(trees):
        grow(tree, depth if tree else 0)
    fields = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    names = [f"nodes_{field}" for field in (*fields.split(), "falsenodeids")]
    names += [f"{prefix}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return dict(zip(names, columns, strict=True))


def regressor(targets, targets_of, x=GRID, depth=5, **attributes):
    trees = forest("target", targets_of, depth=depth)
    return own("TreeEnsembleRegressor", x, n_targets=targets, **trees, **attributes)


def classifier(labels, targets_of, weigh=RANDOM.normal, **attributes):
    trees = forest("class", targets_of, weigh=weigh)
    return own(
        "TreeEnsembleClassifier", GRID, classlabels_int64s=labels, outputs=2, **trees, **attributes
    )


def some(tree):
    return RANDOM.permutation(3)[: RANDOM.integers(1, 3)]


def share():
    return RANDOM.random() / 7


def linear(scores, labels, **attributes):
    attributes |= {"coefficients": listed(4 * scores), "intercepts": listed(scores)}
    return own("LinearClassifier", X, classlabels_ints=labels, outputs=2, **attributes)


def machine(counts, kernel="RBF", *, has_chances=False, **attributes):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    chances = {"prob_a": listed(pairs), "prob_b": listed(pairs)} if has_chances else {}
    return own(
        "SVMClassifier", X, classlabels_ints=list(range(3, 3 + classes)), vectors_per_class=counts,
        support_vectors=listed(4 * vectors), coefficients=listed(vectors * (classes - 1)),
        rho=listed(pairs), kernel_type=kernel, kernel_params=[0.2, 0.5, 3.0], outputs=2,
        **chances, **attributes,
    )  # fmt: skip


def ensemble(kind, **attributes):
    return own(
        "TreeEnsemble", GRID.astype(kind), n_targets=2, tree_roots=[0, 2],
        nodes_featureids=[0, 1, 2], nodes_modes=tensor([6, 1, 6], "u1"),
        nodes_splits=tensor([0, 0.5, 0], kind), nodes_missing_value_tracks_true=[1, 0, 0],
        membership_values=tensor([-1, 2, 1, np.nan, 0, np.nan], kind),
        nodes_trueleafs=[0, 1, 1], nodes_truenodeids=[1, 0, 3],
        nodes_falseleafs=[1, 1, 1], nodes_falsenodeids=[2, 1, 4],
        leaf_targetids=[0, 1, 0, 1, 0], leaf_weights=tensor(listed(5), kind), **attributes,
    )  # fmt: skip


CODES = integers("i8", 0, 5, 6, 2)
NODES = {
    "scaler": own("Scaler", CODES, offset=listed(2), scale=listed(2)),
    "scaler of doubles": own("Scaler", X.astype("f8"), offset=[0.5], scale=[2.0]),
    **{
        f"norm {norm}": own("Normalizer", np.vstack([X, 0 * X, -abs(X)]), norm=norm)
        for norm in ("MAX", "L1", "L2")
    },
    "imputer": own("Imputer", GRID, imputed_value_floats=listed(4), replaced_value_float=np.nan),
    "imputer of integers": own("Imputer", CODES, imputed_value_int64s=[9], replaced_value_int64=2),
    "binarizer": own("Binarizer", X, threshold=0.5),
    "one-hot": own("OneHotEncoder", CODES + np.float32(0.5).astype("f8"), cats_int64s=[4, 0, 2]),
    "one-hot of NaN": own("OneHotEncoder", np.float32([np.nan, 0, 1]), cats_int64s=[0, 1]),
    "many labels": own(
        "LabelEncoder",
        np.arange(-3, 130),
        keys_int64s=[i * 37 % 127 for i in range(60)],
        values_int64s=list(range(60)),
    ),
    "many labels of floats": own(
        "LabelEncoder",
        np.float32([np.inf, -0.0, 0.25, 7, 39.5, -4]),
        keys_floats=[i / 2 for i in range(79, -1, -1)],
        values_int64s=list(range(80)),
    ),
    "labels": own("LabelEncoder", CODES, keys_int64s=[4, 0], values_floats=[1.5, 2.5]),
    "labels of floats": own(
        "LabelEncoder", GRID, keys_floats=[np.nan, 0.5], values_int64s=[7, 8], default_int64=3
    ),
    "labels in tensors": own(
        "LabelEncoder", CODES, keys_tensor=tensor([1, 2], "i8"), values_tensor=tensor([5, 6], "f8"),
        default_tensor=tensor([9], "f8"),
    ),
    "extractor": own("ArrayFeatureExtractor", X, np.int64([[3], [0]])),
    "extractor of a vector": own("ArrayFeatureExtractor", X[0], np.int64([3, 0, 0])),
    "vectorizer": own("FeatureVectorizer", X, X, inputdimensions=[2, 5]),
    **{
        f"linear with {name}": linear(3, [7, 5, 6], post_transform=name, multi_class=1)
        for name in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
    },
    "linear with one score": linear(1, [7, 5]),
    "linear with one logistic score": linear(1, [7, 5], post_transform="LOGISTIC"),
    "regression": own(
        "LinearRegressor", X, targets=2, coefficients=listed(8), intercepts=listed(2)
    ),
    "regression with a probit": own(
        "LinearRegressor", abs(X), coefficients=[0.1] * 4, post_transform="PROBIT", tolerance=1e-3
    ),
    "regression with a logistic": own(
        "LinearRegressor", X, coefficients=listed(4), post_transform="LOGISTIC"
    ),
    **{f"{name} machine": machine([2, 3, 1, 2], name) for name in ("LINEAR", "POLY", "SIGMOID")},
    "machine of two classes": machine([2, 3]),
    "machine of two logistic classes": machine([2, 3], post_transform="LOGISTIC"),
    "machine with chances": machine([2, 3, 1, 2], has_chances=True),
    "machine with two chances": machine([2, 3], has_chances=True),
    "machine without vectors": own(
        "SVMClassifier", X, classlabels_ints=[4, 5, 6], coefficients=listed(12), rho=[0.5],
        kernel_params=[0.0] * 3, outputs=2,
    ),
    **{
        f"regression by vectors {one_class}": own(
            "SVMRegressor", X, n_supports=3, support_vectors=listed(12), coefficients=listed(3),
            rho=[0.1], kernel_type="RBF", kernel_params=[0.2, 0.0, 0.0], one_class=one_class,
        )
        for one_class in (0, 1)
    },
    "trees": regressor(1, lambda tree: [0], base_values=[0.5]),
    "trees with a logistic": regressor(1, lambda tree: [0], post_transform="LOGISTIC"),
    "trees of doubles": regressor(1, lambda tree: [0], GRID.astype("f8")),
    "deep trees": regressor(2, lambda tree: [0, 1], depth=9, base_values=listed(2)),
    **{
        f"trees with {name}": regressor(3, some, aggregate_function=name)
        for name in ("SUM", "AVERAGE", "MIN", "MAX")
    },
    "boosted classes": classifier([7, 5, 6], lambda tree: [tree % 3], post_transform="SOFTMAX"),
    "classes with bases": classifier([7, 5, 6], lambda tree: [tree % 2], base_values=listed(3)),
    "voting classes": classifier([7, 5, 6], lambda tree: [0, 1, 2], share),
    "two voting classes": classifier([7, 5], lambda tree: [0], share),
    "two voting classes with a logistic": classifier(
        [7, 5], lambda tree: [0], share, post_transform="LOGISTIC"
    ),
    "two boosted classes": classifier([7, 5], lambda tree: [0]),
    "two classes with a base": classifier(
        [7, 5], lambda tree: [0], base_values=[0.3], post_transform="LOGISTIC"
    ),
    "two classes by the second": classifier([7, 5], lambda tree: [1], post_transform="LOGISTIC"),
    "ensemble": ensemble("f4"),
    "ensemble of doubles": ensemble("f8", aggregate_function=3),
}  # fmt: skip

COMPILED = ["boosted classes"]


@pytest.mark.parametrize("name", NODES)
def test_it_agrees_with_onnx_runtime(name, tmp_path):
    NODES[name].check(tmp_path)


@pytest.mark.parametrize("name", NODES if os.environ.get("PB_TEST_ALL") == "1" else COMPILED)
def test_it_compiles(name, tmp_path):
    NODES[name].check_compiled(tmp_path)


@pytest.mark.parametrize("architecture", ["sm_80", "gfx942"])
def test_trees_on_a_gpu(pb, place, architecture, tmp_path):
    node, (device, environment) = NODES["deep trees"], place(architecture)
    np.save(tmp_path / "x.npy", GRID)
    flags = "--input", f"x0={tmp_path}/x.npy", "--target", f"{device}:{architecture}"
    pb("check", node.save(tmp_path), *flags, "--device", device, env=environment)


def stump(**changes):
    attributes = {
        "nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [1, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [0.0] * 3,
        "nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "target_treeids": [0],
        "target_nodeids": [1], "target_ids": [0], "target_weights": [1.0],
    }  # fmt: skip
    return own("TreeEnsembleRegressor", X, **attributes | changes)


REFUSED = {
    "a cycle": stump(nodes_truenodeids=[0, 0, 0]),
    "a node that does not exist": stump(nodes_truenodeids=[3, 0, 0]),
    "a target that does not exist": stump(target_ids=[1]),
    "a feature that the input lacks": stump(nodes_featureids=[4, 0, 0]),
    "'nodes_values' must have 3": stump(nodes_values=[0.0]),
    "a category is unknown": own("OneHotEncoder", CODES, cats_int64s=[9], zeros=0),
    "keys_strings": own("LabelEncoder", CODES, keys_strings=["a"], values_int64s=[1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_refuses(message, tmp_path):
    node = REFUSED[message]
    with pytest.raises(Refusal, match=message):
        Interpreted(node.save(tmp_path)).run(node.given)


NAMED = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
model (float[9, 4] x) => (string[9] label, seq(map(string, float)) chances) {
    name, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["no", "yes"],
        coefficients = [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0], intercepts = [0.0, 0.0]>(x)
    label = Identity(name)
    chances = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(scores)
}"""


LOOKED_UP = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
model (float[9, 4] x) => (string[9] label) <string[4] classes = {"a", "b", "ç", "d"}> {
    best = ArgMax<axis = 1>(x)
    found = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
    flat = Constant<value_ints = [-1]>()
    label = Reshape(found, flat)
}"""


def test_strings_in_a_tensor_become_positions(pb, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.parser.parse_model(LOOKED_UP), path)
    (positions,) = Interpreted(path).run({"x": X})
    names = json.loads(json.loads(pb("inspect", path, "--json").stdout)["metadata"]["label.labels"])
    assert [names[i] for i in positions] == list(folders.onnx_runtime(path).run(None, {"x": X})[0])


def test_a_nan_is_no_category_after_a_cast(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
    model (float[3] x) => (float[3, 2] y) {
        whole = Cast<to = 7>(x)  y = ai.onnx.ml.OneHotEncoder<cats_int64s = [0, 1]>(whole) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    (encoded,) = Interpreted(tmp_path / "model.onnx").run({"x": np.float32([np.nan, 0, 1])})
    assert encoded.tolist() == [[0, 0], [1, 0], [0, 1]]


def test_strings_become_positions_in_the_metadata(pb, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.parser.parse_model(NAMED), path)
    labels, maps = folders.onnx_runtime(path).run(None, {"x": X})
    positions, scores = Interpreted(path).run({"x": X})
    metadata = json.loads(pb("inspect", path, "--json").stdout)["metadata"]
    assert [json.loads(metadata["label.labels"])[i] for i in positions] == list(labels)
    names = json.loads(metadata["chances.labels"])
    assert [dict(zip(names, row, strict=True)) for row in scores] == maps

    onnx.save(onnx.parser.parse_model(NAMED.replace("Identity", "Cast<to = 7>")), path)
    with pytest.raises(Refusal, match="only as the model's outputs"):
        Interpreted(path).run({"x": X})

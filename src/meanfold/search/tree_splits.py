"""The splits of a fitted tree model, in one form for scikit-learn, LightGBM and XGBoost.

Each library has a reader that turns its trees into `_Tree` arrays, which `_gather` then joins.
Models are typed as ``Any``, because LightGBM and XGBoost are never imported.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from meanfold.data.arithmetic import Floats, Integers
from meanfold.errors import WrongTypeError


@dataclass(frozen=True)
class TreeSplits:
    """Every split of every tree of a model. Each array has an entry for each split."""

    names: list[str] | None
    """The names of the model's features, or None if it was fitted on an array."""
    n_features: int
    feature: Integers
    """The number of the feature that is split."""
    above: Integers
    """The feature of the split just above, or -1 at a root."""
    point: Floats
    """A row goes left if its value is at most this. It is NaN for a split on categories."""
    gain: Floats
    """How much the split lowered the model's loss in training."""
    fractional: frozenset[int]
    """The features that the model knows to have fractional values."""


class _Tree(NamedTuple):
    """One tree, as arrays with an entry for each node. The last three are as in `TreeSplits`."""

    left: Integers
    """The number of the node's left child, which is negative for a leaf."""
    right: Integers
    feature: Integers
    point: Floats
    gain: Floats


def read_splits(model: Any) -> TreeSplits:
    """Read a fitted model, whose library is told from the modules of its classes."""
    libraries = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    if hasattr(model, "fit") and "sklearn" in libraries:
        check_is_fitted(model)
    if "lightgbm" in libraries:
        return _read_lightgbm(getattr(model, "booster_", model))
    if "xgboost" in libraries:
        return _read_xgboost(model.get_booster() if hasattr(model, "get_booster") else model)
    trees = _histogram_trees(model) if hasattr(model, "_predictors") else _plain_trees(model)
    return _gather(trees, getattr(model, "feature_names_in_", None), model.n_features_in_)


def _gather(
    trees: Iterable[_Tree],
    names: Sequence[str] | None,
    n_features: int,
    fractional: Iterable[int] = (),
) -> TreeSplits:
    """Join the nodes of all trees that are no leaves."""
    # Each list starts with an empty array, for a model that has no trees.
    features: list[Integers] = [np.empty(0, int)]
    features_above: list[Integers] = [np.empty(0, int)]
    points: list[Floats] = [np.empty(0)]
    gains: list[Floats] = [np.empty(0)]
    for tree in trees:
        is_split = tree.left >= 0
        above = np.full(len(is_split), -1)
        above[tree.left[is_split]] = tree.feature[is_split]
        above[tree.right[is_split]] = tree.feature[is_split]
        features.append(tree.feature[is_split])
        features_above.append(above[is_split])
        points.append(tree.point[is_split])
        gains.append(tree.gain[is_split])
    return TreeSplits(
        names=None if names is None else [str(name) for name in names],
        n_features=n_features,
        feature=np.concatenate(features),
        above=np.concatenate(features_above),
        point=np.concatenate(points),
        gain=np.concatenate(gains),
        fractional=frozenset(fractional),
    )


def _no_trees_in(model: str) -> WrongTypeError:
    return WrongTypeError(
        "`suggest_keys` reads decision trees, and found none in this {model}.",
        "Give it a fitted scikit-learn tree, forest or gradient boosting model, or a LightGBM or "
        "XGBoost model.",
        parameter="model",
        model=model,
    )


def _plain_trees(model: Any) -> Iterator[_Tree]:
    """The trees of a scikit-learn tree, or of an ensemble of those."""
    estimators = getattr(model, "estimators_", [model])
    if isinstance(estimators, np.ndarray):  # Gradient boosting has one for each round and class.
        estimators = estimators.ravel()
    if not all(hasattr(estimator, "tree_") for estimator in estimators):
        raise _no_trees_in(type(model).__name__)
    # Bagging shows each tree its own selection of the features.
    selections = getattr(model, "estimators_features_", [None] * len(estimators))
    return map(_plain_tree, estimators, selections)


def _plain_tree(estimator: Any, selection: Integers | None) -> _Tree:
    tree = estimator.tree_
    left = tree.children_left
    right = tree.children_right
    feature = tree.feature
    if selection is not None:
        feature = selection.take(feature, mode="clip")  # The feature of a leaf is negative.
    loss = tree.impurity * tree.weighted_n_node_samples
    return _Tree(left, right, feature, point=tree.threshold, gain=loss - loss[left] - loss[right])


def _histogram_trees(model: Any) -> Iterator[_Tree]:
    """The trees of scikit-learn's histogram boosting, of which it has no public view."""
    # These trees number the categorical features first.
    features = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        features = np.argsort(~model.is_categorical_, kind="stable")
    for predictors_of_round in model._predictors:
        for predictor in predictors_of_round:
            nodes = predictor.nodes
            yield _Tree(
                left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
                right=nodes["right"],
                feature=features[nodes["feature_idx"]],
                point=np.where(nodes["is_categorical"], np.nan, nodes["num_threshold"]),
                gain=nodes["gain"],
            )


def _read_lightgbm(booster: Any) -> TreeSplits:
    dump = booster.dump_model()
    names = dump["feature_names"]
    ranges = dump["feature_infos"]
    fractional = [
        index
        for index, name in enumerate(names)
        if name in ranges and (ranges[name]["min_value"] % 1 or ranges[name]["max_value"] % 1)
    ]
    trees = (_lightgbm_tree(tree["tree_structure"]) for tree in dump["tree_info"])
    are_made_up = names == [f"Column_{index}" for index in range(len(names))]
    return _gather(trees, None if are_made_up else names, len(names), fractional)


def _lightgbm_tree(root: dict[str, Any]) -> _Tree:
    """Number the nested nodes of a tree, breadth first."""
    nodes = [root]
    rows = []  # Each row holds the fields of a _Tree for one node.
    for node in nodes:  # The list grows as children are found.
        if "split_feature" not in node:
            rows.append((-1, -1, 0, np.nan, 0.0))
            continue
        left = len(nodes)
        nodes += [node["left_child"], node["right_child"]]
        point = node["threshold"] if node["decision_type"] == "<=" else np.nan
        rows.append((left, left + 1, node["split_feature"], point, node["split_gain"]))
    return _Tree(*(np.array(field) for field in zip(*rows, strict=True)))


def _read_xgboost(booster: Any) -> TreeSplits:
    dump = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = dump.get("gbtree", dump)["model"]  # DART wraps the trees once more.
    if "trees" not in model:
        raise _no_trees_in("linear XGBoost model")
    trees = map(_xgboost_tree, model["trees"])
    return _gather(trees, booster.feature_names, booster.num_features())


def _xgboost_tree(tree: dict[str, Any]) -> _Tree:
    # XGBoost asks whether a value, rounded to float32, lies below the point. The last float64
    # that does is just short of halfway to the float32 before it.
    point = np.array(tree["split_conditions"], np.float32)
    halfway = (point.astype(float) + np.nextafter(point, np.float32(-np.inf))) / 2
    return _Tree(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        feature=np.array(tree["split_indices"]),
        point=np.where(tree["split_type"], np.nan, np.nextafter(halfway, -np.inf)),
        gain=np.array(tree["loss_changes"]),
    )

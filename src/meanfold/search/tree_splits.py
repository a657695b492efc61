"""The splits of a fitted tree model, in one form for scikit-learn, LightGBM and XGBoost."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from meanfold.data.arithmetic import Floats, Integers
from meanfold.errors import WrongTypeError


class _Tree(NamedTuple):
    """Arrays over the nodes of one tree. A leaf has a negative child."""

    left: Integers
    right: Integers
    feature: Integers
    point: Floats
    gain: Floats


@dataclass(frozen=True)
class TreeSplits:
    """Every split of every tree."""

    names: list[str] | None
    """The model's features, or None if it was fitted on an array."""
    n_features: int
    feature: Integers
    above: Integers
    """The feature of the split just above, or -1 at a root."""
    point: Floats
    """A row goes left if its value is at most this. NaN for a split on categories."""
    gain: Floats
    fractional: frozenset[int] = frozenset()
    """The features that the model knows to have fractional values."""


def read_splits(model: Any) -> TreeSplits:
    """Read a model. Its library is told from its classes, so that none has to be imported."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if hasattr(model, "fit") and "sklearn" in libraries:
        check_is_fitted(model)
    if "lightgbm" in libraries:
        return _read_lightgbm(getattr(model, "booster_", model))
    if "xgboost" in libraries:
        return _read_xgboost(model.get_booster() if hasattr(model, "get_booster") else model)
    if hasattr(model, "_predictors"):
        trees = _histogram_trees(model)
    else:
        members = getattr(model, "estimators_", [model])
        members = members.ravel() if isinstance(members, np.ndarray) else members
        if not all(hasattr(member, "tree_") for member in members):
            raise _no_trees(type(model).__name__)
        # Bagging shows each member its own selection of the features.
        shown = getattr(model, "estimators_features_", [None] * len(members))
        trees = map(_plain_tree, members, shown)
    return _gather(trees, getattr(model, "feature_names_in_", None), model.n_features_in_)


def _no_trees(what: str) -> WrongTypeError:
    return WrongTypeError(
        f"suggest_keys reads decision trees, and found none in this {what}. Give it a fitted "
        "scikit-learn tree, forest or gradient boosting model, or a LightGBM or XGBoost model."
    )


def _gather(
    trees: Iterable[_Tree],
    names: Sequence[str] | None,
    n_features: int,
    fractional: Iterable[int] = (),
) -> TreeSplits:
    by_tree: list[tuple[np.ndarray, ...]] = [
        (np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))
    ]
    for tree in trees:
        inner = tree.left >= 0
        above = np.full(len(inner), -1)
        above[tree.left[inner]] = above[tree.right[inner]] = tree.feature[inner]
        by_tree.append((tree.feature[inner], above[inner], tree.point[inner], tree.gain[inner]))
    feature, above, point, gain = map(np.concatenate, zip(*by_tree, strict=True))
    known = None if names is None else [str(name) for name in names]
    return TreeSplits(known, n_features, feature, above, point, gain, frozenset(fractional))


def _plain_tree(member: Any, shown: Integers | None) -> _Tree:
    tree = member.tree_
    left, right = tree.children_left, tree.children_right
    loss = tree.impurity * tree.weighted_n_node_samples
    feature = tree.feature if shown is None else shown.take(tree.feature, mode="clip")
    return _Tree(left, right, feature, tree.threshold, loss - loss[left] - loss[right])


def _histogram_trees(model: Any) -> Iterator[_Tree]:
    """scikit-learn has no public view of these trees. They number categorical features first."""
    order = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")
    for iteration in model._predictors:
        for nodes in (predictor.nodes for predictor in iteration):
            yield _Tree(
                np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
                nodes["right"],
                order[nodes["feature_idx"]],
                np.where(nodes["is_categorical"], np.nan, nodes["num_threshold"]),
                nodes["gain"],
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
    unnamed = names == [f"Column_{index}" for index in range(len(names))]
    return _gather(trees, None if unnamed else names, len(names), fractional)


def _lightgbm_tree(root: dict[str, Any]) -> _Tree:
    nodes, rows = [root], []
    for node in nodes:  # grows as children are found
        if "split_feature" not in node:
            rows.append((-1, -1, 0, np.nan, 0.0))
            continue
        point = node["threshold"] if node["decision_type"] == "<=" else np.nan
        rows.append((len(nodes), len(nodes) + 1, node["split_feature"], point, node["split_gain"]))
        nodes.extend([node["left_child"], node["right_child"]])
    return _Tree(*map(np.array, zip(*rows, strict=True)))


def _read_xgboost(booster: Any) -> TreeSplits:
    inner = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = inner.get("gbtree", inner)["model"]  # DART wraps the trees once more
    if "trees" not in model:
        raise _no_trees("linear XGBoost model")
    return _gather(
        map(_xgboost_tree, model["trees"]), booster.feature_names, booster.num_features()
    )


def _xgboost_tree(tree: dict[str, Any]) -> _Tree:
    # XGBoost asks whether a value, rounded to float32, lies below the point. The last float64
    # that does is just short of halfway to the float32 before it.
    point = np.array(tree["split_conditions"], np.float32)
    halfway = (point.astype(float) + np.nextafter(point, np.float32(-np.inf))) / 2
    return _Tree(
        np.array(tree["left_children"]),
        np.array(tree["right_children"]),
        np.array(tree["split_indices"]),
        np.where(tree["split_type"], np.nan, np.nextafter(halfway, -np.inf)),
        np.array(tree["loss_changes"]),
    )

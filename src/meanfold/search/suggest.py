"""`suggest_keys`: the bins and crosses that the trees of a fitted model keep building.

`meanfold.search.tree_splits` reads the splits. This module traces each feature of the model back to
the user's columns, through an encoder if there is one, and counts the splits on those.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from meanfold.data.arithmetic import Floats, Mask
from meanfold.encoder import TargetEncoder
from meanfold.errors import ParameterError, WrongTypeError, listed
from meanfold.keys import Bins, Column, Cross, Member, partitions_among
from meanfold.keys.member import as_member
from meanfold.plan.options import whole_number
from meanfold.search.auto import AutoTargetEncoder
from meanfold.search.tree_splits import TreeSplits, read_splits

T = TypeVar("T", bound=Hashable)

_MANY_POINTS = 3
"""Trees draw a curve in a feature that they split at this many points, so it is worth binning."""

_MOST_EDGES = 31
_MOST_EDGES_IN_A_CROSS = 7
"""A cross multiplies the levels of its members, so its bins are coarser."""

_LOWEST_CODE = -1
_HIGHEST_CODE = 20
"""Whole numbers in this range may be the codes of a few levels, with -1 for a missing one."""

_LARGEST_POINT = 1e300
"""A split beyond this point only sets the missing values apart."""

_STRONG_GAIN = 10
"""This many times the median gain sets a split apart from those that fit noise."""


@dataclass(frozen=True)
class _Feature:
    """What a feature of the model stands for."""

    members: tuple[Column | Member, ...]
    """What a cross would hold for this feature. An encoding that cannot be crossed has nothing."""
    is_raw: bool = False
    """Whether it is a column as the user has it, so that split points apply to that column."""


def suggest_keys(
    model: Any,
    top: int = 10,
    encoder: BaseEstimator | None = None,
    *,
    columns: Iterable[Hashable] | None = None,
) -> list[Bins | Cross]:
    """Read the bins and crosses that a fitted tree model has been building by itself.

    A numeric feature with three or more split points gives `Bins` at the most used ones. Two
    features give a `Cross` if one is split right below the other. Each kind is ranked by how often
    it occurs: first among strong splits, which gain ten times the median, then among all.

    Parameters
    ----------
    model : fitted estimator, booster or pipeline
        A scikit-learn tree, forest, gradient boosting or histogram boosting model, or a LightGBM
        or XGBoost one. A pipeline may have one step before the model, which is the ``encoder``.
    top : int, default=10
        The most keys to return. Crosses and bins get half each, or what the other kind leaves.
    encoder : fitted encoder, optional
        What made the model's features: a meanfold encoder, or scikit-learn's ``OrdinalEncoder`` or
        ``TargetEncoder``. Encoded features then stand for their keys, not for numbers.
    columns : list of names, optional
        The columns that the model, or a scikit-learn encoder before it, was fitted on. Give them
        if it did not keep their names, as with an array or with numbers for names.

    Returns
    -------
    list of Cross and Bins
        The crosses, then the bins, each with the most frequent first. Columns whose names are not
        known are ``x0``, ``x1`` and so on, as `TargetEncoder` calls those of an array.

    Examples
    --------
    >>> import numpy as np, pandas as pd, meanfold as mf
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> flags = np.random.default_rng(0).integers(0, 2, (500, 5))
    >>> X = pd.DataFrame(flags, columns=["new", "paid", "abroad", "phone", "night"])
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, X["paid"] != X["phone"])
    >>> mf.suggest_keys(forest, top=1)
    [Cross('paid', 'phone')]
    """
    top = whole_number("top", top, 1)
    if isinstance(model, Pipeline):
        model, encoder = _model_and_encoder(model, encoder)
    if isinstance(encoder, AutoTargetEncoder):
        encoder = encoder._require_encoder()
    splits = read_splits(model)
    counts = _SplitCounts(splits, _features_of(splits, encoder, columns))

    encoded = set()
    if isinstance(encoder, TargetEncoder):
        encoded = {frozenset(key.columns) for key in partitions_among(encoder.state_.plan.keys)}
    crosses = [cross for cross in counts.crosses() if _columns_of(cross.members) not in encoded]
    binnings = [bins for bins in counts.binnings() if _columns_of([bins]) not in encoded]

    # Each kind gets half of the places, and any that the other kind cannot fill.
    crosses = crosses[: max(top - top // 2, top - len(binnings))]
    return [*crosses, *binnings[: top - len(crosses)]]


def _columns_of(members: Iterable[Column | Member]) -> frozenset[str]:
    return frozenset(str(as_member(member).column) for member in members)


def _model_and_encoder(
    pipeline: Pipeline, encoder: BaseEstimator | None
) -> tuple[BaseEstimator, BaseEstimator | None]:
    """The last step of a pipeline, and the step before it or else the given ``encoder``."""
    *before, model = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
    if not before:
        return model, encoder
    if len(before) > 1 or encoder is not None:
        raise ParameterError(
            "`suggest_keys` can follow features back through one encoder, but the pipeline's model "
            "comes after {steps}.",
            "Pass pipeline[-1], with encoder= if one made its features.",
            parameter="model",
            steps=listed(type(step).__name__ for step in before),
        )
    return model, before[0]


def _features_of(
    splits: TreeSplits, encoder: BaseEstimator | None, columns: Iterable[Hashable] | None
) -> list[_Feature]:
    """What each feature of the model stands for, in the model's order."""
    if encoder is None:
        names = _column_names(columns, splits.names, splits.n_features)
        return [_Feature((name,), is_raw=True) for name in names]

    by_output = _outputs_of(encoder, columns)
    if splits.names and set(splits.names) <= set(by_output):
        return [by_output[name] for name in splits.names]
    # LightGBM rewrites spaces in names, and otherwise differing names mean another encoder.
    rewritten = [name.replace(" ", "_") for name in by_output]
    if splits.n_features != len(by_output) or splits.names not in (None, rewritten):
        features = listed(splits.names) if splits.names else f"{splits.n_features} unnamed features"
        raise ParameterError(
            "The model was fitted on {features}, but the encoder gives {outputs}.",
            "Pass the encoder whose output the model was fitted on.",
            parameter="encoder",
            features=features,
            outputs=listed(by_output),
        )
    return list(by_output.values())


def _column_names(
    stated: Iterable[Hashable] | None, remembered: Iterable[str] | None, count: int
) -> list[str]:
    """The names of the columns of a fit: as the user states them, or as the estimator kept them."""
    if stated is not None:
        names = [str(name) for name in stated]
    elif remembered is not None:
        names = [str(name) for name in remembered]
    else:  # Positions would not do: a frame with numbers for names reads them as other columns.
        names = [f"x{index}" for index in range(count)]
    if len(names) != count:
        raise ParameterError(
            "`columns` has {given} name(s), but the fit had {count} column(s).",
            "Give them all, in their order at the fit.",
            parameter="columns",
            given=len(names),
            count=count,
        )
    return names


def _outputs_of(encoder: BaseEstimator, columns: Iterable[Hashable] | None) -> dict[str, _Feature]:
    """What each column of an encoder's result stands for, by name and in order."""
    if isinstance(encoder, TargetEncoder):
        return _outputs_of_ours(encoder)
    if isinstance(encoder, preprocessing.OrdinalEncoder | preprocessing.TargetEncoder):
        outputs = encoder.get_feature_names_out()
        remembered = getattr(encoder, "feature_names_in_", None)
        names = _column_names(columns, remembered, encoder.n_features_in_)
        outputs_per_column = len(outputs) // len(names)
        return {
            output: _Feature((names[index // outputs_per_column],))
            for index, output in enumerate(outputs)
        }
    raise WrongTypeError(
        "`suggest_keys` cannot follow features back through a {encoder}. It knows meanfold's "
        "encoders and scikit-learn's OrdinalEncoder and TargetEncoder.",
        "For keys in terms of the model's own features, pass the model alone.",
        parameter="encoder",
        encoder=type(encoder).__name__,
    )


def _outputs_of_ours(encoder: TargetEncoder) -> dict[str, _Feature]:
    plan = encoder.state_.plan
    # Every column starts as one that passed through, and the encoded ones are then overwritten.
    replaced = {key.replaces for key in plan.keys}
    features = {name: _Feature((name,), is_raw=name not in replaced) for name in plan.order}
    for number_key in plan.number_keys:
        features[number_key.name] = _Feature(())
    for key in plan.keys:
        members = key.members if key in key.partitions else ()
        for output in plan.outputs[key.name]:
            features[output.name] = _Feature(tuple(member.written() for member in members))
    return features


class _SplitCounts:
    """Counts how often the trees split each feature, and each pair of features."""

    def __init__(self, splits: TreeSplits, features: list[_Feature]) -> None:
        self._splits = splits
        self._features = features
        median_gain = np.median(splits.gain) if len(splits.gain) else 0
        self._is_strong = splits.gain > _STRONG_GAIN * median_gain
        self._points: dict[int, list[float]] = {}
        """The split points of each feature that is a measurement, the most used first."""
        for index, feature in enumerate(features):
            is_on_feature = splits.feature == index
            if feature.is_raw and self._is_measurement(index, splits.point[is_on_feature]):
                is_edge = is_on_feature & (np.abs(splits.point) < _LARGEST_POINT)
                edges = splits.point[is_edge].tolist()
                self._points[index] = _by_frequency(edges, self._is_strong[is_edge])

    def binnings(self) -> list[Bins]:
        """`Bins` for each measurement with many split points, the most split first."""
        return [
            self._bins(index, _MOST_EDGES)
            for index in _by_frequency(self._splits.feature.tolist(), self._is_strong)
            if len(self._points.get(index, ())) >= _MANY_POINTS
        ]

    def crosses(self) -> list[Cross]:
        """A `Cross` for each feature that is split right below another, by frequency."""
        # The features of one key, such as those of its classes, all count as the first of them.
        first_index: dict[_Feature, int] = {}
        for index, feature in enumerate(self._features):
            first_index.setdefault(feature, index)
        counts_as = np.array([first_index[feature] for feature in self._features])

        has_parent = self._splits.above >= 0
        upper = counts_as[self._splits.above[has_parent]]
        lower = counts_as[self._splits.feature[has_parent]]
        # A pair is packed into one number, which is the same in either order.
        n_features = len(self._features)
        pairs = np.minimum(upper, lower) * n_features + np.maximum(upper, lower)

        crosses: dict[frozenset[str], Cross] = {}
        for pair in _by_frequency(pairs.tolist(), self._is_strong[has_parent]):
            first = self._members(pair // n_features)
            second = self._members(pair % n_features)
            more = [member for member in second if not _columns_of([member]) <= _columns_of(first)]
            if first and more:
                crosses.setdefault(_columns_of([*first, *more]), Cross(*first, *more))
        return list(crosses.values())

    def _is_measurement(self, index: int, points: Floats) -> bool:
        """Whether the split points of a feature show amounts, and not the codes of a few levels."""
        is_split_by_category = np.isnan(points).any()
        if not len(points) or is_split_by_category:
            return False
        points = points[np.abs(points) < _LARGEST_POINT]
        if index in self._splits.fractional or len(set(points)) >= _MANY_POINTS:
            return True
        return not _look_like_codes(points)

    def _members(self, index: int) -> tuple[Column | Member, ...]:
        """What stands for a feature in a cross."""
        if index in self._points:
            return (self._bins(index, _MOST_EDGES_IN_A_CROSS),)
        return self._features[index].members

    def _bins(self, index: int, most_edges: int) -> Bins:
        column = as_member(self._features[index].members[0]).column
        return Bins(column, sorted(self._points[index][:most_edges]))


def _look_like_codes(points: Floats) -> bool:
    """Whether there are split points, and all fall on small whole numbers or halfway between."""
    is_whole_or_half = np.abs(2 * points - np.round(2 * points)) < 1e-5
    is_small = (points >= _LOWEST_CODE) & (points <= _HIGHEST_CODE)
    return len(points) > 0 and bool((is_whole_or_half & is_small).all())


def _by_frequency(values: Sequence[T], is_strong: Mask) -> list[T]:
    """The distinct ones of some values, one for each split, with the most frequent first.

    Overgrown trees are mostly noise, so the strong splits decide, and the rest only break ties.
    """
    among_all = Counter(values)
    among_strong = Counter(values[index] for index in np.flatnonzero(is_strong).tolist())
    return sorted(among_all, key=lambda value: (-among_strong[value], -among_all[value]))

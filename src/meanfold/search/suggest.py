"""Keys read from the trees of a fitted model."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from meanfold.data.arithmetic import Mask
from meanfold.encoder import TargetEncoder
from meanfold.errors import MeanfoldError, WrongTypeError, listed
from meanfold.keys import Bins, Column, Cross, Member, partitions_among
from meanfold.keys.member import as_member
from meanfold.plan.options import whole_number
from meanfold.search.auto import AutoTargetEncoder
from meanfold.search.tree_splits import TreeSplits, read_splits

T = TypeVar("T", bound=Hashable)

_MANY_POINTS = 3
_MOST_EDGES = 31
_MOST_EDGES_IN_A_CROSS = 7
_CODES = (-1, 20)
"""The range of a numeric feature that is taken for the codes of a few levels."""
_STRONG = 10
"""How many times the median gain sets a split apart from those that fit noise."""


@dataclass(frozen=True)
class _Feature:
    """What a model's feature stands for. An encoding that cannot be crossed has no members."""

    members: tuple[Column | Member, ...]
    raw: bool = False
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
        model, encoder = _unpack(model, encoder)
    if isinstance(encoder, AutoTargetEncoder):
        check_is_fitted(encoder)
        encoder = encoder.encoder_
    splits = read_splits(model)
    counts = _SplitCounts(splits, _features(splits, encoder, columns))
    keys = encoder.state_.plan.keys if isinstance(encoder, TargetEncoder) else ()
    known = {frozenset(key.columns) for key in partitions_among(keys)}
    crosses = [cross for cross in counts.crosses() if _columns(cross.members) not in known]
    bins = [binned for binned in counts.bins() if _columns([binned]) not in known]
    crosses = crosses[: max(top - top // 2, top - len(bins))]
    return [*crosses, *bins[: top - len(crosses)]]


def _columns(members: Iterable[Column | Member]) -> frozenset[str]:
    return frozenset(str(as_member(member).column) for member in members)


def _unpack(pipeline: Pipeline, encoder: BaseEstimator | None) -> tuple[Any, Any]:
    *before, model = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
    if len(before) + (encoder is not None) > 1:
        raise MeanfoldError(
            "suggest_keys can follow features back through one encoder, but the pipeline's model "
            f"comes after {listed(type(step).__name__ for step in before)}. Pass pipeline[-1], "
            "with encoder= if one made its features."
        )
    return model, before[0] if before else encoder


def _names(given: Iterable[Hashable] | None, kept: Iterable[str] | None, count: int) -> list[str]:
    """Never positions, which a frame with numbers for names would read as other columns."""
    known = kept if given is None else given
    names = [f"x{index}" for index in range(count)] if known is None else list(map(str, known))
    if len(names) != count:
        raise MeanfoldError(
            f"columns has {len(names)} name(s), but the fit had {count} column(s). Give them all, "
            "in their order at the fit."
        )
    return names


def _features(
    splits: TreeSplits, encoder: BaseEstimator | None, columns: Iterable[Hashable] | None
) -> list[_Feature]:
    if encoder is None:
        names = _names(columns, splits.names, splits.n_features)
        return [_Feature((name,), raw=True) for name in names]
    by_name = _encoded_features(encoder, columns)
    if splits.names and set(splits.names) <= set(by_name):
        return [by_name[name] for name in splits.names]
    # LightGBM rewrites spaces in names, and otherwise differing names mean another encoder.
    spelled = [name.replace(" ", "_") for name in by_name]
    if splits.n_features != len(by_name) or splits.names not in (None, spelled):
        had = listed(splits.names) if splits.names else f"{splits.n_features} unnamed features"
        raise MeanfoldError(
            f"The model was fitted on {had}, but the encoder gives {listed(by_name)}. Pass the "
            "encoder whose output the model was fitted on."
        )
    return list(by_name.values())


def _encoded_features(
    encoder: BaseEstimator, columns: Iterable[Hashable] | None
) -> dict[str, _Feature]:
    """By the name of each output of the encoder, in their order."""
    if isinstance(encoder, preprocessing.OrdinalEncoder | preprocessing.TargetEncoder):
        outputs = encoder.get_feature_names_out()
        names = _names(columns, getattr(encoder, "feature_names_in_", None), encoder.n_features_in_)
        width = len(outputs) // len(names)
        return {name: _Feature((names[i // width],)) for i, name in enumerate(outputs)}
    if not isinstance(encoder, TargetEncoder):
        raise WrongTypeError(
            f"suggest_keys cannot follow features back through a {type(encoder).__name__}. It "
            "knows meanfold's encoders and scikit-learn's OrdinalEncoder and TargetEncoder. For "
            "keys in terms of the model's own features, pass the model alone."
        )
    check_is_fitted(encoder)
    plan = encoder.state_.plan
    sources = {key.replaces for key in plan.keys}
    features = {name: _Feature((name,), raw=name not in sources) for name in plan.order}
    features |= {number.name: _Feature(()) for number in plan.number_keys}
    for key in plan.keys:
        members = key.members if key in key.partitions else ()
        feature = _Feature(tuple(member.written() for member in members))
        features |= {output.name: feature for output in plan.outputs[key.name]}
    return features


def _by_frequency(values: Sequence[T], strong: Mask) -> list[T]:
    """The distinct values. Overgrown trees are mostly noise, so strong splits are counted first."""
    everywhere = Counter(values)
    among_strong = Counter(values[index] for index in np.flatnonzero(strong).tolist())
    return sorted(everywhere, key=lambda value: (-among_strong[value], -everywhere[value]))


class _SplitCounts:
    def __init__(self, splits: TreeSplits, features: list[_Feature]) -> None:
        self.splits, self.features = splits, features
        self.strong = splits.gain > _STRONG * (np.median(splits.gain) if len(splits.gain) else 0)
        self.points: dict[int, list[float]] = {}
        """For each feature that is a measurement, its split points, the most used first."""
        for index, feature in enumerate(features):
            own = splits.feature == index
            if feature.raw and self._is_measurement(index, splits.point[own]):
                own &= np.abs(splits.point) < 1e300  # beyond that, a split sets apart the missing
                self.points[index] = _by_frequency(splits.point[own].tolist(), self.strong[own])

    def _is_measurement(self, index: int, points: np.ndarray) -> bool:
        """Splits of a few whole numbers fall on them or halfway between."""
        if not len(points) or np.isnan(points).any():
            return False
        points = points[np.abs(points) < 1e300]
        on_grid = np.abs(2 * points - np.round(2 * points)) < 1e-5
        coded = len(points) and (on_grid & (points >= _CODES[0]) & (points <= _CODES[1])).all()
        return index in self.splits.fractional or not coded or len(set(points)) >= _MANY_POINTS

    def bins(self) -> list[Bins]:
        return [
            self._bins(index, _MOST_EDGES)
            for index in _by_frequency(self.splits.feature.tolist(), self.strong)
            if len(self.points.get(index, ())) >= _MANY_POINTS
        ]

    def crosses(self) -> list[Cross]:
        """Features of one key, such as those of its classes, count together."""
        first = {feature: index for index, feature in reversed(list(enumerate(self.features)))}
        same = np.array([first[feature] for feature in self.features])
        below = self.splits.above >= 0
        ends = same[[self.splits.above[below], self.splits.feature[below]]]
        pairs = (ends.min(axis=0) * len(same) + ends.max(axis=0)).tolist()
        crosses: dict[frozenset[str], Cross] = {}
        for pair in _by_frequency(pairs, self.strong[below]):
            upper, lower = map(self._members, divmod(pair, len(same)))
            extra = [member for member in lower if not _columns([member]) <= _columns(upper)]
            if upper and extra:
                crosses.setdefault(_columns([*upper, *extra]), Cross(*upper, *extra))
        return list(crosses.values())

    def _members(self, index: int) -> tuple[Column | Member, ...]:
        if index in self.points:
            return (self._bins(index, _MOST_EDGES_IN_A_CROSS),)
        return self.features[index].members

    def _bins(self, index: int, most: int) -> Bins:
        column = as_member(self.features[index].members[0]).column
        return Bins(column, sorted(self.points[index][:most]))

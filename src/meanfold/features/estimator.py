"""`Features`, whose methods forward to its parts."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict
from operator import methodcaller
from os import PathLike
from typing import Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest

from meanfold import refresh, storage
from meanfold.aggregator import Aggregator
from meanfold.data.frames import Frame, is_lazy, read_frame
from meanfold.engines.memory.apply import read_new_rows
from meanfold.engines.row.server import is_one_row
from meanfold.errors import ParameterError, UnsupportedError, WrongTypeError
from meanfold.estimator import NotFittedError, Selection, Transformer, fitted_attribute, in_turn
from meanfold.features.fitting import Arguments, checked_parts, fit_parts, tables_for
from meanfold.features.parts import (
    Part,
    Parts,
    by_name,
    holder_of,
    plan_of,
    require_no_clash,
    unfitted,
)
from meanfold.features.remainder import Passed
from meanfold.keys import Column, column_name
from meanfold.search import AutoTargetEncoder


class Features(Transformer):
    """Put encoders and aggregators side by side, to train, serve, refresh and save them as one.

    Each part reads the original columns, and gives only its new ones. The result has those of each
    part in turn, and then the remainder. A call that one part refuses changes none of them.

    Parameters
    ----------
    parts : list
        `TargetEncoder`, `AutoTargetEncoder` and `Aggregator` objects. A fit makes copies of them,
        and ignores their own ``remainder``. For `set_params`, each goes by its class in lower
        case, with a number if there are several: ``targetencoder__smooth``, ``aggregator-2__of``.
    remainder : {"passthrough", "drop", "numbers"}, default="passthrough"
        Which other columns come out: all, none, or the numeric ones without the time, fold and
        group columns. The target, the weight, a ``known`` column and a column that a part replaces
        never do.

    Attributes
    ----------
    parts_ : tuple
        The fitted parts, for their ``table``, ``summary``, ``drift`` and exports. A change puts new
        ones in their place, so read it anew each time.
    n_features_in_ : int
        The number of columns of X, without a target or weight that was given by name.
    feature_names_in_ : ndarray
        The names of those columns, if X had names.
    notes_ : dict
        Yours to set: plain JSON values that `save` keeps.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"day": [1, 2, 3], "shop": "a", "price": 9.5, "sold": [1, 0, None]})
    >>> rates = mf.TargetEncoder("shop", cv=mf.Past("day"), smooth=0)
    >>> visits = mf.Aggregator("shop", past=mf.Past("day"))
    >>> mf.Features([rates, visits], remainder="numbers").fit_transform(sales, "sold")
       shop  shop_count  price
    0   0.5         0.0    9.5
    1   1.0         1.0    9.5
    2   0.5         2.0    9.5
    """

    notes_: dict[str, Any]
    n_features_in_ = fitted_attribute("n_features_in_")
    feature_names_in_ = fitted_attribute("feature_names_in_")
    state_ = fitted_attribute("state_")  # There is none: each part has its own.

    _fit: Parts | None = None
    """All that was learned, or None before a fit. A method that changes it is `in_turn`."""

    def __init__(
        self,
        parts: Sequence[Part],
        *,
        remainder: Literal["passthrough", "drop", "numbers"] = "passthrough",
    ) -> None:
        self.parts = parts
        self.remainder = remainder

    @property
    def parts_(self) -> tuple[Part, ...]:
        """The fitted parts."""
        return self._require_fit().current()

    @in_turn
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit every part. To train a model on the rows, use `fit_transform`.

        It takes the same ``X``, ``y``, ``sample_weight`` and ``groups``, and returns the estimator.
        """

        def fit(part: Part, rows: Any) -> object:
            if isinstance(part, Aggregator):
                return part.fit(rows, y)
            return part.fit(rows, y, sample_weight, groups)

        arguments = Arguments(y, sample_weight, groups)
        self._fit, _ = fit_parts(self.parts, self.remainder, _read(X), arguments, fit)
        return self

    @in_turn
    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Fit every part on the rows ``X``, in memory, and return their features for training.

        ``y``, ``sample_weight`` and ``groups`` go to the encoders, as in
        `TargetEncoder.fit_transform`. For the aggregators every row is one event, also a row whose
        label is missing, as `Past` allows.
        """
        return self._fit_transform(X, y, sample_weight, groups)

    def transform(self, X: Any) -> Any:
        """Return the features of the new rows ``X``, in memory, as the same kind of table."""
        fit = self._require_fit()
        parts = fit.still()
        first = holder_of(parts[0])._require_record().fitted  # All expect the same columns.
        frame = read_new_rows(first, _read(X).native)
        pairs = zip(parts, tables_for(parts, frame), strict=True)
        return fit.joined([part.transform(rows) for part, rows in pairs], frame)

    def transform_one(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        """Return a dict of all that `transform` gives one ``row``, with the remainder, in order.

        The row is not remembered: `observe` does that.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> uses = pd.DataFrame({"time": ["2024-03-01T09:00"], "card": "4411", "amount": 20.0})
        >>> so_far = mf.Aggregator("card", past=mf.Past("time"))
        >>> features = mf.Features([so_far], remainder="numbers").fit(uses)
        >>> features.transform_one({"time": "2024-03-01T09:05", "card": "4411", "amount": None})
        {'card_count': 1.0, 'amount': nan}
        """
        return self._require_fit().values_of(row)

    @in_turn
    def observe(self, events: Any) -> Self:
        """Give ``events`` to the aggregators: one as a dict, in microseconds, or a table of them.

        Send each event once. The encoders learn from `partial_fit`.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> uses = pd.DataFrame({"card": ["4411", "4411"]})
        >>> features = mf.Features([mf.Aggregator("card")], remainder="drop").fit(uses)
        >>> features.observe({"card": "4411"}).observe(uses).transform_one({"card": "4411"})
        {'card_count': 5.0}
        """
        fit = self._require_fit()
        if not fit.takes_events:
            raise ParameterError(
                "`observe` gives events to the aggregators, but no part is one.",
                "Give labelled rows to `partial_fit`.",
                parameter="parts",
            )
        if is_one_row(events):
            fit.observe(events)
        else:
            table = _read_events(events).native
            aggregators = [part for part in fit.current() if isinstance(part, Aggregator)]
            fit.change(dict.fromkeys(aggregators, lambda part: part.partial_fit(table)))
        return self

    @in_turn
    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        classes: Any = None,
        *,
        reestimate: bool = False,
    ) -> Self:
        """Give the encoders labels that have arrived. The aggregators get events from `observe`.

        ``X``, ``y``, ``sample_weight``, ``classes`` and ``reestimate`` are as in
        `TargetEncoder.partial_fit`. With an aggregator among the parts, it needs a fit first.
        """

        def add(part: Any, rows: Any) -> object:
            return part.partial_fit(rows, y, sample_weight, classes, reestimate=reestimate)

        frame = _read_labelled(X)
        if self._fit is None and len(self._encoders()) == len(checked_parts(self.parts)):
            arguments = Arguments(y, sample_weight, groups=None)
            self._fit, _ = fit_parts(self.parts, self.remainder, frame, arguments, add)
            return self
        fit = self._require_fit()
        encoders = [part for part in fit.current() if not isinstance(part, Aggregator)]
        if not encoders:
            raise ParameterError(
                "`partial_fit` gives labels to the encoders, but no part is one.",
                "Give events to `observe`.",
                parameter="parts",
            )
        fit.change(dict.fromkeys(encoders, lambda part: add(holder_of(part), frame.native)))
        return self

    @in_turn
    def trim(self, before: Any) -> Self:
        """Shrink the history ``before`` a time in each part that has one, as `TargetEncoder.trim`.

        Go back as far as the longest window of any part, with its delay.
        """
        fit = self._require_fit()
        parts = fit.current()
        with_history = [part for part in parts if plan_of(part).past]
        # If no part has one, the first says so.
        fit.change(dict.fromkeys(with_history or parts, lambda part: part.trim(before)))
        return self

    @in_turn
    def forget(self, column: Column, values: Any) -> Self:
        """Remove ``values`` of a ``column`` wherever they are held, as `TargetEncoder.forget`."""
        fit = self._require_fit()
        parts = fit.current()
        name = column_name(list(plan_of(parts[0]).columns), column)
        holding = [part for part in parts if refresh.holds_values_of(plan_of(part), name)]
        forgotten = list(values) if isinstance(values, Iterator) else values
        notes = getattr(self, "notes_", {})

        def forget(part: Part) -> object:
            return holder_of(part)._forget(name, forgotten, notes)

        fit.change(dict.fromkeys(holding or parts, forget))  # If none holds any, the first says so.
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write all parts, as they are at one moment, to one file at ``path``, which `load` reads.

        It is written as `TargetEncoder.save` says. Of an `AutoTargetEncoder` it holds the choice.
        """
        fit = self._require_fit()
        parts = [holder_of(part)._require_record().saved(notes={}) for part in fit.still()]
        notes = getattr(self, "notes_", {})
        storage.write(path, storage.SavedFeatures(parts, asdict(fit.passed), notes))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the result's columns. ``input_features`` names those of X."""
        fit = self._require_fit()
        if input_features is None:
            return np.array([*fit.new_names, *fit.passed.columns], object)
        parts = fit.current()
        names = []
        for part in parts:
            plan = plan_of(part)
            pairs = zip(plan.order, part.get_feature_names_out(input_features), strict=True)
            names += [renamed for name, renamed in pairs if name in plan.encoded]
        given = [str(name) for name in np.asarray(input_features, object)]
        given = [name for name in given if name not in plan.label_columns]
        names += [given[plan.columns.index(name)] for name in fit.passed.columns]
        require_no_clash(names)
        return np.array(names, object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters and, if ``deep``, each part and its parameters under its name."""
        params: dict[str, Any] = super().get_params(deep=False)
        for name, part in by_name(self._listed_parts()).items() if deep else ():
            params[name] = part
            params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    @in_turn
    def set_params(self, **params: Any) -> Self:
        """Set ``params`` for the next fit. What acts at once in a part by itself does so here too.

        Examples
        --------
        >>> import meanfold as mf
        >>> features = mf.Features([mf.TargetEncoder("shop"), mf.Aggregator("card")])
        >>> features.set_params(targetencoder__smooth=5).parts[0]
        TargetEncoder(keys='shop', smooth=5)
        """
        self.parts = params.pop("parts", self.parts)
        named = by_name(self._listed_parts())
        if params.keys() & named.keys():
            self.parts = [params.pop(name, part) for name, part in named.items()]
        if self._fit is not None and params.keys() <= self.get_params().keys():  # Else it fails.
            _set_in_fitted_parts(self._fit, params)
        super().set_params(**params)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn what was requested, and that a group splitter needs ``groups``."""
        routing = super().get_metadata_routing()
        for encoder in self._encoders():
            alias = encoder.get_metadata_routing().fit.requests.get("groups")
            if alias and routing.fit.requests.get("groups") is None:
                routing.fit.add_request(param="groups", alias=alias)
        return routing

    def onnx_parser(self) -> NoReturn:
        """Refuse skl2onnx, which asks for this first."""
        raise UnsupportedError(
            "`Features` cannot be exported to ONNX as one step.",
            "Export each of its `parts_`, or put the encoders in a ColumnTransformer.",
        )

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self._encoders())
        return tags

    def _repr_html_inner(self) -> str:
        return str(BaseEstimator._repr_html_inner(self))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the parts and plain values, so that no inner class of meanfold is named."""
        attributes = vars(self).copy()
        fit = attributes.pop("_fit", None)
        if fit is not None:
            parts = fit.still()
            attributes["_fit"] = {"parts": list(parts), "passed": asdict(fit.passed)}
            if self._listed_parts():
                attributes["parts"] = [_as_pickled(given, parts) for given in self._listed_parts()]
        return storage.to_state(attributes, None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, _ = storage.from_state(state)
        fit = attributes.pop("_fit", None)
        self.__dict__.update(attributes)
        if fit is not None:
            self._fit = Parts(fit["parts"], Passed(**fit["passed"]))

    def __copy__(self) -> Self:
        other = super().__copy__()
        other._fit = copy(other._fit)
        return other

    @classmethod
    def _of_fitted(cls, parts: Sequence[Part], passed: Mapping[str, Any]) -> Self:
        """Make the estimator that a file holds."""
        features = cls([unfitted(part) for part in parts], remainder=passed["remainder"])
        features._fit = Parts(parts, Passed(**passed))
        return features

    def _fit_transform(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, events: Any = None
    ) -> Any:
        """``events``, if given, are the rows X and others, for the aggregators that have a past."""

        def fit_transform(part: Part, rows: Any) -> Any:
            if not isinstance(part, Aggregator):
                return part.fit_transform(rows, y, sample_weight, groups)
            if events is not None and part.past is not None:
                return part.fit(events, y).transform(rows)
            return part.fit_transform(rows, y)

        frame = _read(X)
        arguments = Arguments(y, sample_weight, groups)
        fit, results = fit_parts(self.parts, self.remainder, frame, arguments, fit_transform)
        result = fit.joined(results, frame)
        self._fit = fit
        return result

    def _fitted_attributes(self) -> Mapping[str, Any]:
        return self._require_fit().attributes

    def _require_fit(self) -> Parts:
        fit = self._fit
        if fit is None:
            raise NotFittedError.of(self)
        return fit

    def _listed_parts(self) -> Sequence[Part]:
        """Return the parts, or none if a fit would refuse them: scikit-learn checks no sooner."""
        try:
            return checked_parts(self.parts)
        except WrongTypeError:
            return ()

    def _encoders(self) -> list[Part]:
        return [part for part in self._listed_parts() if not isinstance(part, Aggregator)]


def _read(X: Any) -> Frame:
    if is_lazy(X):
        raise WrongTypeError(
            "`Features` takes rows in memory, but `X` is a lazy frame, whose rows have no order "
            "by which to put results side by side.",
            "Collect it, or run each part on it by itself and join the results on an id.",
            parameter="X",
        )
    return read_frame(X)


def _are_dicts(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and any(map(is_one_row, rows[:1]))


def _read_labelled(X: Any) -> Frame:
    if isinstance(X, Mapping) or _are_dicts(X):
        raise WrongTypeError(
            "`partial_fit` takes labelled rows as a table, not as dicts.",
            "Make a data frame of them, as with pandas.DataFrame([row]).",
            parameter="X",
        )
    return _read(X)


def _read_events(events: Any) -> Frame:
    if _are_dicts(events):
        raise WrongTypeError(
            "`observe` takes one event as a dict, or a table, but not a list of dicts.",
            "Make a data frame of them, or observe each.",
            parameter="events",
        )
    return _read(events)


def _set_in_fitted_parts(fit: Parts, params: Mapping[str, Any]) -> None:
    """Give each fitted part the parameters that are set under its name, but for ``remainder``."""
    fitted = by_name(fit.current())
    by_part: dict[Part, dict[str, Any]] = {}
    for path, value in params.items():
        name, _, parameter = path.partition("__")
        if name in fitted and parameter != "remainder":
            by_part.setdefault(fitted[name], {})[parameter] = value
    fit.change({part: methodcaller("set_params", **own) for part, own in by_part.items()})


def _as_pickled(given: Part, fitted: Sequence[Part]) -> Part:
    """Return a given part with the keys that its selector chose, and without a fit of its own.

    Such a fit is never used, and `forget` does not reach it.
    """
    params = given.get_params(deep=False)
    for part in fitted:
        if isinstance(part, AutoTargetEncoder):
            params = getattr(part, "_selection", Selection()).applied_to(params)
        else:
            params = part._require_record().selection.applied_to(params)
    return unfitted(given, **params)

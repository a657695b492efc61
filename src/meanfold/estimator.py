"""What every estimator does with its fitted state: serving, saving, pickling and export."""

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from meanfold import refresh, storage
from meanfold.alarms import Alarms
from meanfold.data.display import require_extra
from meanfold.data.frames import as_container, is_lazy, make_frame
from meanfold.data.threads import turn_at
from meanfold.engines.memory.apply import level_counts, read_new_rows
from meanfold.engines.row import Server
from meanfold.errors import MeanfoldError, listed
from meanfold.export.hooks import Skl2onnxHooks
from meanfold.keys.choose import KeyEntry
from meanfold.keys.key import Column
from meanfold.state.drift import drift
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import find_key, level_table, public_attributes
from meanfold.state.layout import Layout, layout_of
from meanfold.state.small_levels import served
from meanfold.state.summary import summary, summary_html

if TYPE_CHECKING:
    import onnx
    from matplotlib.figure import Figure

Method = TypeVar("Method", bound=Callable[..., Any])

_STATE = ("state_", "_server", "_alarms", "_fit_params")
"""What `Estimator._adopt` sets besides the public attributes. A copy shares it."""

_CHANGES = {
    "drop_columns",
    "fit",
    "fit_transform",
    "observe",
    "partial_fit",
    "retract",
    "set_params",
}
"""The methods of subclasses that run `_in_turn`."""


def _in_turn(method: Method) -> Method:
    """Make a method that changes an estimator wait for other changes. Readers never wait."""

    @wraps(method)
    def wrapped(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        with turn_at(self), turn_at(self._holder()):
            return method(self, *args, **kwargs)

    return cast(Method, wrapped)


def _with_chosen_output(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapped(self: "Transformer", X: Any, *args: Any, **kwargs: Any) -> Any:
        everywhere = get_config()["transform_output"]
        library = vars(self).get("_sklearn_output_config", {}).get("transform", everywhere)
        if library == everywhere == "default":
            return method(self, X, *args, **kwargs)
        with config_context(transform_output="default"):  # for the estimators inside this one
            result = method(self, X, *args, **kwargs)
        if library == "default" or is_lazy(result):
            return result
        return as_container(result, library, self.get_feature_names_out().tolist())

    return wrapped


class Transformer(Skl2onnxHooks, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A step of scikit-learn, whose own ``set_output`` knows neither Arrow nor lazy frames."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs | {"auto_wrap_output_keys": None})
        for name in {"transform", "fit_transform"}.intersection(vars(cls)):
            setattr(cls, name, _with_chosen_output(vars(cls)[name]))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of table that comes out, and return the encoder.

        ``transform`` is ``"pandas"``, ``"polars"``, or ``"default"`` for the kind that went in.
        None changes nothing. A lazy frame stays lazy.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(smooth=0).set_output(transform="pandas")
        >>> encoder.fit([["Oslo"], ["Rome"]], [4.5, 7.5]).transform([["Rome"]])
            x0
        0  7.5
        """
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # where clone looks for it
        return self

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn what was requested, and that a group splitter needs ``groups``.

        Examples
        --------
        >>> import meanfold as mf
        >>> from sklearn.model_selection import GroupKFold
        >>> mf.TargetEncoder(cv=GroupKFold()).get_metadata_routing().fit.requests["groups"]
        True
        """
        routing = super().get_metadata_routing()
        alias = get_routing_for_object(vars(self).get("cv")).split.requests.get("groups")
        if alias and routing.fit.requests.get("groups") is None:
            routing.fit.add_request(param="groups", alias=alias)
        return routing


class Estimator(Transformer):
    """The base of estimators that hold a fitted state."""

    state_: Fitted
    notes_: dict[str, Any]
    _fit_params: dict[str, Any]
    _server: Server
    _alarms: Alarms
    n_jobs: str | int | None
    _selection: tuple[Any, list[Any] | None] = (None, None)
    """``keys`` as it was at fit and, if it held a selector, what it stood for."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _CHANGES.intersection(vars(cls)):
            setattr(cls, name, _in_turn(vars(cls)[name]))

    set_params = _in_turn(BaseEstimator.set_params)

    def transform(self, X: Any) -> Any:
        """Encode the new rows ``X`` from all training rows, and return the same kind of table.

        Columns are matched by name and returned in the order of the fit; any others are left out.
        In memory, training rows give a `LeakageWarning`, and far more unseen levels than expected
        an `UnseenWarning`.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "spend": [4.5, 7.5]})
        >>> encoder = mf.TargetEncoder(smooth=0).fit(train, "spend")
        >>> encoder.transform(pd.DataFrame({"city": ["Oslo", "Lima"]}))  # Lima gets the prior
           city
        0   4.5
        1   6.0
        """
        now = self._holder()._as_it_is()
        fitted = now._fitted()
        if is_lazy(X):
            from meanfold.engines import lazy

            return lazy.transform(fitted, X)
        return now._alarms.transform(fitted, read_new_rows(fitted, X), self.n_jobs)

    def transform_one(self, row: Mapping[Any, Any]) -> dict[str, float]:
        """Return a dict of one row's encoded values, as `transform` gives them, in microseconds.

        ``row`` is a dict with the columns of the keys, and the time under `Past`; others are
        ignored. The first call builds look-up tables.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "sold": [1, 0, 0]})
        >>> mf.TargetEncoder(smooth=0).fit(train, "sold").transform_one({"city": "Oslo"})
        {'city': 0.5}
        """
        self._require_fitted()
        return self._server.encode(row, self.n_jobs)

    @_in_turn
    def forget(self, column: Column, values: Any) -> Self:
        """Remove some ``values`` of a ``column`` from every key, so that they count as unseen.

        No file, pickle or export that is made afterwards holds them. Their rows stay in the prior
        and in other keys; `retract` takes rows out. Values that are not known are ignored. The
        encoder is changed in place, and returned.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"user": ["ann", "bo"]}), [0, 1])
        >>> encoder.forget("user", ["ann"]).table()["user"].tolist()
        ['bo']
        """
        fitted, notes = self._whole(), getattr(self, "notes_", {})
        fitted = refresh.forget(fitted, column, values, self._fit_params["keys"], notes)
        alarms = Alarms(group_shares=self._alarms.group_shares)  # fingerprints are made of values
        return self._adopt(fitted, alarms, self._fit_params)

    @_in_turn
    def trim(self, before: Any) -> Self:
        """Under `Past`, shrink the old history to one record for each level, in place.

        ``before`` is a number, a date or datetime, or ISO 8601 text. Rows whose windows start then
        or later get the same values as they did, and earlier rows are refused from now on.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> sales = pd.DataFrame({"day": [1, 2, 3], "user": "ann"})
        >>> encoder = mf.TargetEncoder(stats="count", cv=mf.Past("day")).fit(sales, [0, 1, 0])
        >>> encoder.trim(before=3).transform_one({"day": 3, "user": "ann"})
        {'user': 2.0}
        """
        return self._become(refresh.trim(self._whole(), before))

    def table(self, key: KeyEntry | None = None, detail: bool = False) -> Any:
        """Return a frame of a key's levels, with their ``count`` and their encoded values.

        `Items` shows each item, `Joint` the effects, and `Past` the values at the end of history.

        Parameters
        ----------
        key : str or key, optional
            The key or its name. It may be left out if there is only one.
        detail : bool, default=False
            Add each level's ``share`` of the rows and its unsmoothed ``rate``. A binary target also
            gets ``positives``, ``negatives`` and ``iv``, and bins get ``low`` and ``high``.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "sold": [1, 0, 0]})
        >>> mf.TargetEncoder(smooth=0).fit(train, "sold").table("city")
           city  count  city_mean
        0  Oslo      2        0.5
        1  Rome      1        0.0
        """
        return level_table(self._fitted(), key, detail=detail)

    def summary(self) -> Any:
        """Return a frame with a row for each key. A notebook shows it for a fitted encoder.

        ``alpha`` is the smoothing, and ``rare`` the share of rows in levels of under 5 rows or
        ``min_count``. ``iv`` is the information value, for a binary target. Above 20 levels it is
        that of the smoothed rates, as each level would add some by chance. `OptimalBins` of over
        20 categories have one only if their alpha is estimated.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo"] * 6 + ["Rome"] * 2, "sold": [1, 0] * 4})
        >>> mf.TargetEncoder(smooth=1).fit(train, "sold").summary()
            key    kind  levels  alpha   iv  rare
        0  city  column       2    1.0  0.0  0.25
        """
        fitted = self._whole()
        return make_frame(summary(fitted), fitted.library)

    def drift(self, X: Any) -> Any:
        """Measure, for each key, how far the rows ``X`` are from the training rows.

        ``X`` needs no labels, and may be lazy. In the result, ``unseen`` is the share of rows with
        a new level, ``psi`` the population stability index, and ``shift`` how far the mean output
        moved, in its standard deviations on the training rows.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "sold": [1, 0]})
        >>> encoder = mf.TargetEncoder(smooth=0).fit(train, "sold")
        >>> encoder.drift(pd.DataFrame({"city": ["Oslo", "Oslo", "Rome", "Lima"]})).round(2)
            key  unseen   psi  shift
        0  city    0.25  0.09   0.25
        """
        fitted, count = self._whole(), level_counts
        if is_lazy(X):
            from meanfold.engines.lazy.apply import level_counts as count
        return make_frame(drift(served(fitted), fitted, count(served(fitted), X)), fitted.library)

    def plot(self, key: KeyEntry | None = None) -> "Figure":
        """Return a matplotlib figure of the sizes, rates and encoded values of a key's levels.

        It shows the 30 largest, and needs the ``report`` extra. ``key`` is as in `table`.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"]}), [1, 0])
        >>> encoder.plot("city").savefig("city.png")
        """
        fitted = served(self._fitted())
        require_extra("plot", "matplotlib")
        from meanfold.state.plot import plot

        return plot(fitted, find_key(fitted.plan, key))

    def _repr_html_inner(self) -> str:
        """What scikit-learn's ``_repr_html_`` shows, unless it is set to display text."""
        if hasattr(self, "state_"):
            return summary_html(self._whole(), type(self).__name__)
        return str(super()._repr_html_inner())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        page = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | page

    def layout(self) -> Layout:
        """Return a `Layout`: the columns that new rows need, and where the outputs go.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "age": [31, 45]})
        >>> mf.TargetEncoder(stats=["mean", "count"]).fit(train, [1, 0]).layout().places
        {'city': ('city_mean', 'city_count'), 'age': ('age',)}
        """
        return layout_of(self._fitted())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted encoder to one file at ``path``, which `load` reads.

        The file holds JSON and Arrow tables, and no code. It replaces an older one only once it
        is wholly on disk. The parameters saved are those of the fit. If you set ``notes_`` to a
        dict of plain JSON values, it is saved too.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "spend": [4.5, 7.5]})
        >>> mf.TargetEncoder(smooth=0).fit(train, "spend").save("cities.meanfold")
        >>> mf.load("cities.meanfold").transform_one({"city": "Rome"})
        {'city': 7.5}
        """
        now, notes = self._holder()._as_it_is(), getattr(self, "notes_", {})
        storage.write(path, storage.Saved(now._whole(), now._fit_params, now._alarms, notes))

    def to_sql(
        self, source: str, dialect: str = "duckdb", *, lookup_prefix: str | None = None
    ) -> str:
        """Return a ``SELECT`` statement that does in a database what `transform` does.

        Parameters
        ----------
        source : str
            The name of the table or view that holds the new rows.
        dialect : {"duckdb", "postgres", "sqlite", "spark"}, default="duckdb"
            The database that will run the query.
        lookup_prefix : str, optional
            By default the levels stand in the query. With a prefix, it joins the tables that
            `lookup_sql` or `lookup_tables` give for that prefix, which suits many levels.

        Examples
        --------
        >>> import duckdb, pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "spend": [4.5, 7.5]})
        >>> visits = pd.DataFrame({"city": ["Rome"]})
        >>> duckdb.sql(mf.TargetEncoder(smooth=0).fit(train, "spend").to_sql("visits")).df()
           city
        0   7.5
        """
        from meanfold.export.sql import to_sql

        return to_sql(self._fitted(), source, dialect, lookup_prefix=lookup_prefix)

    def lookup_sql(self, lookup_prefix: str, dialect: str = "duckdb") -> list[str]:
        """Return the statements that create and fill the tables which `to_sql` joins.

        Give both the same ``lookup_prefix``, with which the tables' names begin, and ``dialect``.
        The statements replace nothing, so each export needs a prefix of its own.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"]}), [1, 0])
        >>> encoder.lookup_sql("v1_")
        ['CREATE TABLE "v1_1" ...', 'INSERT INTO "v1_1" VALUES ...']
        """
        from meanfold.export.sql import lookup_sql

        return lookup_sql(self._fitted(), lookup_prefix, dialect)

    def lookup_tables(self, lookup_prefix: str, dialect: str = "duckdb") -> dict[str, pa.Table]:
        """Return the tables which `to_sql` joins as a dict of Arrow tables, for a bulk loader.

        ``lookup_prefix`` and ``dialect`` are as in `lookup_sql`.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "spend": [4.5, 7.5]})
        >>> mf.TargetEncoder(smooth=0).fit(train, "spend").lookup_tables("v1_")["v1_1"].to_pydict()
        {'level_1': ['Oslo', 'Rome'], 'value_1_of_fit_...': [4.5, 7.5]}
        """
        from meanfold.export.sql import lookup_tables

        return lookup_tables(self._fitted(), lookup_prefix, dialect)

    def to_onnx(self) -> "onnx.ModelProto":
        """Return an ONNX model of the encoded columns. It needs the ``onnx`` extra.

        The model has an ``[n, 1]`` input for each column that a key reads, which
        ``meanfold.export.onnx.feed`` makes of a table. For a pipeline, call ``skl2onnx.to_onnx``.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"]}), [1, 0])
        >>> [port.name for port in encoder.to_onnx().graph.input]
        ['city']
        """
        from meanfold.export.onnx import to_onnx

        return to_onnx(self._fitted())

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the result's columns.

        ``input_features`` names the columns of X if they had no names, and else must equal theirs.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(stats=["mean", "count"]).fit([["Oslo"], ["Rome"]], [1, 0])
        >>> encoder.get_feature_names_out(["city"]).tolist()
        ['city_mean', 'city_count']
        """
        fitted = self._fitted()
        plan = fitted.plan
        if input_features is not None:
            names = [str(name) for name in np.asarray(input_features, object)]
            given = [name for name in names if name not in plan.label_columns]
            if len(given) != len(plan.columns):
                raise MeanfoldError(
                    "input_features should have length equal to the number of features "
                    f"({len(plan.columns)}), got {len(given)}."
                )
            if fitted.named and tuple(given) != plan.columns:
                raise MeanfoldError(
                    f"input_features is not equal to feature_names_in_: {listed(plan.columns)}."
                )
            plan = plan.renamed(given)
        return np.array(plan.order, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, categorical=True, string=True, allow_nan=True)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no class of meanfold but the estimator's. Copies do not go through it."""
        now = self._as_it_is()
        if "state_" not in vars(now):
            return storage.to_state(now._as_selected(vars(now)), None)
        derived = {*_STATE, *public_attributes(now.state_)}
        attributes = {name: value for name, value in vars(now).items() if name not in derived}
        saved = storage.Saved(now._whole(), now._fit_params, now._alarms, {})
        return storage.to_state(now._as_selected(attributes), saved)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, saved = storage.from_state(state)
        self.__dict__.update(attributes)
        if saved is not None:
            self._adopt(saved.fitted, saved.alarms, saved.params)

    def __copy__(self) -> Self:
        return self._as_it_is()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy(self)
        changeable = {name: value for name, value in vars(other).items() if name not in _STATE}
        other.__dict__.update(deepcopy(changeable, memo))
        return other

    def _as_selected(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Parameters or attributes, with the fit's selection in place of its selectors."""
        given, selected = self._selection
        plain = {name: value for name, value in values.items() if name != "_selection"}
        is_selection = selected is not None and values["keys"] is given
        return plain | {"keys": selected} if is_selection else plain

    def _require_unchanged(self) -> None:
        refresh.require_unchanged(self._fit_params, self._as_selected(self.get_params(deep=False)))

    def _require_fitted(self) -> None:
        if "state_" not in vars(self):  # check_is_fitted alone is too slow for transform_one
            check_is_fitted(self, "state_")

    def _whole(self) -> Fitted:
        """The state that is saved and refreshed."""
        self._require_fitted()
        return self.state_

    def _fitted(self) -> Fitted:
        """The state that is applied and exported."""
        return self._whole()

    def _served_by(self, fitted: Fitted) -> dict[str, Any]:
        return {"state_": fitted, "_server": Server(fitted)}

    def _like_this(self) -> Self:
        """An unfitted estimator with the same parameters and notes."""
        self._require_unchanged()
        other: Self = clone(self)
        if hasattr(self, "notes_"):
            other.notes_ = deepcopy(self.notes_)
        return other

    def _become(self, fitted: Fitted) -> Self:
        """Take a refreshed state, which is still of the parameters of the fit."""
        return self._adopt(fitted, self._alarms, self._fit_params)

    def _adopt(
        self, fitted: Fitted, alarms: Alarms | None = None, params: dict[str, Any] | None = None
    ) -> Self:
        """Take a new state in one step, so that a failed fit leaves the old one whole."""
        now = self.get_params(deep=False)
        if params and "state_" in vars(self):  # It is a refresh, and not a new fit.
            fitted = refresh.with_origin(fitted, self.state_)
        state = public_attributes(fitted) | self._served_by(fitted)
        state["_alarms"] = alarms or Alarms()
        selected = fitted.plan.selected
        state["_selection"] = (now["keys"], selected)
        at_fit = now if selected is None else now | {"keys": selected}
        state["_fit_params"] = params or _snapshot(at_fit)
        return self._swap_in(state)

    def _swap_in(self, state: dict[str, Any]) -> Self:
        """Set the attributes of a fit, so that another thread sees either none or all of them."""
        # Freeing an old value can run code, and so let another thread in. The copy delays that.
        before = self._as_it_is()
        self.__dict__.update(state)
        if "feature_names_in_" not in state:
            self.__dict__.pop("feature_names_in_", None)
        del before
        return self

    def _as_it_is(self) -> Self:
        """A shallow copy, for a reader whose attributes must all be of the same fit."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def _holder(self) -> "Estimator":
        """The estimator that holds the fitted state."""
        return self


def _snapshot(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, safe from a later ``encoder.keys.append(...)``."""
    return {
        name: copy(value) if isinstance(value, list | dict) else value
        for name, value in params.items()
    }

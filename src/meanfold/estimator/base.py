"""The methods that `TargetEncoder` and `Aggregator` share once they are fitted.

Each method is thin: it takes the estimator's `Record` and calls the part of the package that does
the work. The lazy engines, the plot and the exports are imported on first use, since they are slow
to import or need an extra.
"""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import clone

from meanfold import refresh, storage
from meanfold.alarms import Alarms
from meanfold.data.frames import is_lazy, make_frame
from meanfold.data.versions import require_extra
from meanfold.engines.memory.apply import level_counts
from meanfold.engines.memory.moment import served_at
from meanfold.errors import ParameterError, WrongTypeError, listed
from meanfold.estimator.record import Record, Selection
from meanfold.estimator.transformer import NotFittedError, Transformer, fitted_attribute, in_turn
from meanfold.keys import Column
from meanfold.keys.choose import KeyEntry
from meanfold.state.drift import drift
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import find_key, level_table
from meanfold.state.layout import Layout, layout_of
from meanfold.state.served import Served
from meanfold.state.summary import summary

if TYPE_CHECKING:
    import onnx
    from matplotlib.figure import Figure


class Estimator(Transformer):
    """The base of the estimators that hold a fit of their own."""

    n_jobs: str | int | None
    notes_: dict[str, Any]
    n_features_in_ = fitted_attribute("n_features_in_")
    feature_names_in_ = fitted_attribute("feature_names_in_")

    _record_class: ClassVar[type[Record]] = Record
    """The class of this estimator's records."""
    _record: Record | None = None
    """All that was learned, or None before a fit. A method that replaces it is `in_turn`."""

    @property
    def state_(self) -> Fitted:
        """The fitted levels and evidence, with all rows and events so far."""
        return self._require_record().whole()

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
        return self._require_record().server.encode(row, self.n_jobs)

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
        return self._forget(column, values, getattr(self, "notes_", {}))

    @in_turn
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
        record = self._require_record()
        self._record = record.refreshed(refresh.trim(record.whole(), before))
        return self

    def table(self, key: KeyEntry | None = None, detail: bool = False, *, at: Any = None) -> Any:
        """Return a frame of a key's levels, with their ``count`` and their encoded values.

        `Items` shows each item, `Joint` the effects, and `Past` the values at the end of history.

        Parameters
        ----------
        key : str or key, optional
            The key or its name. It may be left out if there is only one.
        detail : bool, default=False
            Add each level's ``share`` of the rows and its unsmoothed ``rate``. A binary target also
            gets ``positives``, ``negatives`` and ``iv``, and bins get ``low`` and ``high``.
        at : number, date, datetime or ISO 8601 text, optional
            Under `Past`, show the values that rows of this time get. ``count`` and the details
            stay those of all fitted rows.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "sold": [1, 0, 0]})
        >>> mf.TargetEncoder(smooth=0).fit(train, "sold").table("city")
           city  count  city_mean
        0  Oslo      2        0.5
        1  Rome      1        0.0
        """
        return level_table(self._served_at(at), key, detail=detail)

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
        fitted = self.state_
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
        fitted = self.state_
        if is_lazy(X):
            from meanfold.engines.lazy.apply import level_counts as lazy_level_counts

            counts = lazy_level_counts(fitted.served, X)
        else:
            counts = level_counts(fitted.served, X)
        return make_frame(drift(fitted, counts), fitted.library)

    def plot(self, key: KeyEntry | None = None) -> "Figure":
        """Return a matplotlib figure of the sizes, rates and encoded values of a key's levels.

        It shows the 30 largest, and needs the ``report`` extra. ``key`` is as in `table`.
        """
        fitted = self._applied_state().served
        require_extra("plot", "matplotlib")
        from meanfold.state.plot import plot

        return plot(fitted, find_key(fitted.plan, key))

    def layout(self) -> Layout:
        """Return a `Layout`: the columns that new rows need, and where the outputs go.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "age": [31, 45]})
        >>> mf.TargetEncoder(stats=["mean", "count"]).fit(train, [1, 0]).layout().places
        {'city': ('city_mean', 'city_count'), 'age': ('age',)}
        """
        return layout_of(self._applied_state())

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
        self._save(path, getattr(self, "notes_", {}))

    def to_sql(
        self,
        source: str,
        dialect: str = "duckdb",
        *,
        lookup_prefix: str | None = None,
        at: Any = None,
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
        at : number, date, datetime or ISO 8601 text, optional
            Under `Past`, which needs it, the moment whose values are exported. Every row gets
            what `transform` gives a row of that time, whatever its own time is.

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

        return to_sql(self._served_at(at), source, dialect, lookup_prefix=lookup_prefix)

    def lookup_sql(
        self, lookup_prefix: str, dialect: str = "duckdb", *, at: Any = None
    ) -> list[str]:
        """Return the statements that create and fill the tables which `to_sql` joins.

        Give both the same ``dialect``, ``at`` and ``lookup_prefix``, with which the tables' names
        begin. The statements replace nothing, so each export needs a prefix of its own.
        """
        from meanfold.export.sql import lookup_sql

        return lookup_sql(self._served_at(at), lookup_prefix, dialect)

    def lookup_tables(
        self, lookup_prefix: str, dialect: str = "duckdb", *, at: Any = None
    ) -> dict[str, pa.Table]:
        """Return the tables which `to_sql` joins as a dict of Arrow tables, for a bulk loader.

        ``lookup_prefix``, ``dialect`` and ``at`` are as in `lookup_sql`.
        """
        from meanfold.export.sql import lookup_tables

        return lookup_tables(self._served_at(at), lookup_prefix, dialect)

    def to_onnx(self, *, at: Any = None) -> "onnx.ModelProto":
        """Return an ONNX model of the encoded columns. It needs the ``onnx`` package.

        The model has an ``[n, 1]`` input for each column that a key reads, which
        ``meanfold.export.onnx.feed`` makes of a table. For a pipeline, call ``skl2onnx.to_onnx``.
        Under `Past` it needs ``at``, as `to_sql` does.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"]}), [1, 0])
        >>> [port.name for port in encoder.to_onnx().graph.input]
        ['city']
        """
        from meanfold.export.onnx import to_onnx

        return to_onnx(self._served_at(at))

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
        fitted = self._require_record().fitted
        plan = fitted.plan
        if input_features is not None:
            plan = plan.renamed(_input_names(fitted, input_features))
        return np.array(plan.order, object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._record is not None

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fit as the bytes of its file, so that no inner class of meanfold is named."""
        attributes = vars(self).copy()
        record = attributes.pop("_record", None)
        if record is None:
            return storage.to_state(attributes, None)
        return storage.to_state(record.selection.applied_to(attributes), record.saved(notes={}))

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, saved = storage.from_state(state)
        self.__dict__.update(attributes)
        if saved is not None:
            self._record = self._record_class(saved.fitted, saved.params, saved.alarms)

    def __copy__(self) -> Self:
        other = super().__copy__()
        if other._record is not None:
            other._record = copy(other._record)
        return other

    def _require_record(self) -> Record:
        """Return the record. A method calls this once, as another thread may replace it."""
        record = self._record
        if record is None:
            raise NotFittedError.of(self)
        return record

    def _fitted_attributes(self) -> Mapping[str, Any]:
        return self._require_record().attributes

    def _applied_state(self) -> Fitted:
        """Return the state that is applied to new rows and exported."""
        return self._require_record().applied()

    def _served_at(self, at: Any) -> Served:
        """Return the look-ups that are shown and exported, for the parameter ``at``."""
        return served_at(self._applied_state(), at)

    def _record_for_refresh(self) -> Record:
        """Return the record, unless a parameter was changed that more rows could not honour."""
        record = self._require_record()
        record.require_unchanged(self.get_params(deep=False))
        return record

    def _set_fit(self, fitted: Fitted, alarms: Alarms | None = None) -> Self:
        """Replace whatever was learned by a new fit, made under the present parameters."""
        params = self.get_params(deep=False)
        self._record = self._record_class.of_fit(fitted, params, alarms or Alarms())
        return self

    def _merged_with(self, other: Self, expected: type["Estimator"], *, reestimate: bool) -> Self:
        """Return a new estimator with the rows of both, and this one's parameters and notes."""
        if not isinstance(other, expected):
            raise WrongTypeError(
                "`merge` takes a fitted `{expected}`, not {kind}.",
                "To add rows, use `partial_fit`.",
                parameter="other",
                expected=expected.__name__,
                kind=type(other).__name__,
            )
        # In a copy, no other thread can set a parameter between the check and the clone.
        first, second = copy(self), other._require_record()
        record = first._record_for_refresh()
        merged: Self = clone(first)
        if hasattr(first, "notes_"):
            merged.notes_ = deepcopy(first.notes_)
        merged._record = replace(
            record,
            fitted=refresh.merge(record.whole(), second.whole(), reestimate=reestimate),
            alarms=record.alarms + second.alarms,
            selection=Selection(merged.keys, record.selection.chosen),
        )
        return merged

    # An AutoTargetEncoder has notes of its own, so it calls the next two methods with those.

    @in_turn
    def _forget(self, column: Column, values: Any, notes: dict[str, Any]) -> Self:
        record = self._require_record()
        fitted = refresh.forget(record.whole(), column, values, record.params["keys"], notes)
        # The fingerprints of the training rows are made of their values, so they go too.
        alarms = Alarms(group_shares=record.alarms.group_shares, unread=record.alarms.unread)
        self._record = record.refreshed(fitted, alarms)
        return self

    def _save(self, path: str | PathLike[str], notes: dict[str, Any]) -> None:
        storage.write(path, self._require_record().saved(notes))


def _input_names(fitted: Fitted, input_features: ArrayLike) -> list[str]:
    """Check ``input_features``, and return them without a target or weight that was a column.

    scikit-learn's estimator checks match on the wording of both refusals.
    """
    plan = fitted.plan
    names = [str(name) for name in np.asarray(input_features, object)]
    names = [name for name in names if name not in plan.label_columns]
    if len(names) != len(plan.columns):
        raise ParameterError(
            "`input_features` should have length equal to the number of features ({expected}), "
            "got {count}.",
            "Give one name for each column.",
            parameter="input_features",
            expected=len(plan.columns),
            count=len(names),
        )
    if fitted.named and tuple(names) != plan.columns:
        raise ParameterError(
            "`input_features` is not equal to `feature_names_in_`: {names}.",
            "Give those names, or none.",
            parameter="input_features",
            names=listed(plan.columns),
        )
    return names

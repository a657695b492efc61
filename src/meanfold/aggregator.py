"""The estimator for statistics of columns other than the target. The engines do the work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from sklearn.utils import Tags

from meanfold import refresh
from meanfold.data.frames import is_lazy, read_frame
from meanfold.engines import memory
from meanfold.engines.memory import aggregate, stretches
from meanfold.engines.memory.apply import read_new_rows
from meanfold.engines.memory.result import Result
from meanfold.engines.row.events import EventServer
from meanfold.errors import ParameterError
from meanfold.estimator import Estimator
from meanfold.keys import Keys
from meanfold.keys.choose import KeyEntry
from meanfold.keys.key import Column
from meanfold.plan.abilities import Road
from meanfold.plan.aggregates import plan_aggregates
from meanfold.plan.reading import require_rows
from meanfold.refresh.later_rows import with_later_rows
from meanfold.schemes import Past
from meanfold.state.aggregates import as_lookups, plan_of
from meanfold.state.fitted import Fitted


class Aggregator(Estimator):
    """Append statistics of each row's level: how many rows it has, and what they hold.

    No label is read, so there are no folds, and ``fit(X).transform(X)`` equals
    ``fit_transform(X)``. Outputs are named ``<key>[_<of>]_<stat>[_<window>]``.

    Parameters
    ----------
    keys : column, key or list of those
        Which rows are alike: columns, `Bins`, `Calendar` parts, and crosses of those.
    of : column or list of columns, optional
        What to sum up. Missing values are skipped.
    stats : str, list of str or dict, default="count"
        Of the rows, ``count`` and ``since_last`` (in seconds, for dates and datetimes). Of numbers,
        ``sum``, ``mean``, ``std``, ``min``, ``max``, ``deviation`` (the row's value less the mean)
        and ``ratio``. Of any column, ``nunique``. A dict chooses by column. Without evidence,
        ``count``, ``sum`` and ``nunique`` are 0 and the rest NaN.
    past : Past, optional
        A row then sees only strictly earlier rows, within windows that are always literal.
        Without it, a row sees all fitted rows.
    remainder : {"passthrough", "drop", "numbers"}, default="passthrough"
        Which columns of X come out: all, none, or the numeric ones without the time.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray
    notes_ : dict
        Yours to set: plain JSON values that `save` keeps.

    Examples
    --------
    >>> import pyarrow as pa, meanfold as mf
    >>> sales = pa.table({"day": [1, 1, 2, 3], "user": ["a"] * 4, "amount": [2.0, 4.0, 8.0, 1.0]})
    >>> yesterday = mf.Aggregator("user", "amount", stats="sum", past=mf.Past("day", window=1))
    >>> yesterday.fit_transform(sales)["user_amount_sum"].to_pylist()
    [0.0, 0.0, 6.0, 8.0]
    """

    n_jobs = "auto"
    _server: EventServer
    _observed: tuple[int, Fitted, Fitted]

    def __init__(
        self,
        keys: Keys,
        of: Column | Sequence[Column] | None = None,
        *,
        stats: str | Sequence[str] | Mapping[Any, str | Sequence[str]] = "count",
        past: Past | None = None,
        remainder: Literal["passthrough", "drop", "numbers"] = "passthrough",
    ) -> None:
        self.keys = keys
        self.of = of
        self.stats = stats
        self.past = past
        self.remainder = remainder

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a table, in memory or lazy. ``y`` is ignored.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.Aggregator(0, remainder="drop").fit([["a"], ["a"]]).transform([["a"], ["b"]]).ravel()
        array([2., 0.])
        """
        if is_lazy(X):
            from meanfold.engines.lazy import aggregate as lazy

            return self._adopt(lazy.fit(vars(self), X))
        frame = require_rows(read_frame(X))
        return self._adopt(aggregate.fit(plan_aggregates(vars(self), frame), frame))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """``fit`` and ``transform`` in one pass.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.Aggregator(0, remainder="drop").fit_transform([["a"], ["a"], ["b"]]).ravel()
        array([2., 2., 1.])
        """
        if self.past is None or is_lazy(X):
            return self.fit(X).transform(X)
        frame = require_rows(read_frame(X))
        plan = plan_aggregates(vars(self), frame)
        result = Result(plan, frame, 1)
        self._adopt(aggregate.fit(plan, frame, result=result))
        return result.to_native()

    def transform(self, X: Any) -> Any:
        """Append the statistics to some rows, which are not kept.

        With ``past``, rows that are later than all fitted and observed ones also see each other.

        Examples
        --------
        >>> import meanfold as mf
        >>> visits = mf.Aggregator(0, past=mf.Past(1), remainder="drop").fit([["a", 1]])
        >>> visits.transform([["a", 1], ["a", 2], ["a", 3]]).ravel()
        array([0., 1., 2.])
        """
        fitted = self._fitted()
        if is_lazy(X):
            from meanfold.engines.lazy import aggregate as lazy

            return lazy.transform(fitted, X)
        frame = read_new_rows(fitted, X)
        if not fitted.timeline or not frame.n_rows:
            return memory.transform(fitted, frame, self.n_jobs)
        when = fitted.timeline.past.moments(frame)
        return stretches.transform(with_later_rows(fitted, frame, when), frame, when[0])

    def observe(self, row: Mapping[Any, Any]) -> Self:
        """Add one event, in microseconds. Every later call sees it, and `save` keeps it.

        ``row`` needs the columns of ``keys`` and ``of``, and the time, which may be any.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> uses = mf.Aggregator("card").fit(pa.table({"card": ["4411"]}))
        >>> uses.observe({"card": "4411"}).transform_one({"card": "4411"})
        {'card_count': 2.0}
        """
        self._require_fitted()
        self._server.observe(row)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows in memory. Chunks in any order equal one ``fit`` on them all.

        Examples
        --------
        >>> import meanfold as mf
        >>> uses = mf.Aggregator(0).partial_fit([["a"]]).partial_fit([["a"], ["b"]])
        >>> uses.transform_one({0: "a"})
        {'x0_count': 2.0}
        """
        refresh.require_in_memory(X, "partial_fit")
        if "state_" not in vars(self):
            return self.fit(X)
        chunk = self._chunk(X, "partial_fit")
        return self._become(refresh.add(self._whole(), chunk, reestimate=False)) if chunk else self

    def retract(self, X: Any, y: Any = None) -> Self:
        """Take rows out again, as if they had never been added. ``min`` and ``max`` are refused.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.Aggregator(0).fit([["a"], ["a"]]).retract([["a"]]).transform_one({0: "a"})
        {'x0_count': 1.0}
        """
        refresh.require_in_memory(X, "retract")
        chunk = self._chunk(X, "retract")
        return self._become(refresh.subtract(self._whole(), chunk)) if chunk else self

    def merge(self, other: "Aggregator") -> Self:
        """A new aggregator with the rows of both, which must have the same parameters.

        Examples
        --------
        >>> import meanfold as mf
        >>> monday, tuesday = (mf.Aggregator(0).fit([["a"]]) for _ in range(2))
        >>> monday.merge(tuesday).transform_one({0: "a"})
        {'x0_count': 2.0}
        """
        if not isinstance(other, Aggregator):
            raise TypeError(f"merge takes a fitted Aggregator, not a {type(other).__name__}.")
        fitted = refresh.merge(self._whole(), other._whole(), reestimate=False)
        return self._like_this()._adopt(fitted, None, self._fit_params)

    def table(self, key: KeyEntry | None = None, detail: bool = False) -> Any:
        """Without ``past``, the levels and values of a ``<key>``, or of a ``<key>_<of>``.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> mf.Aggregator("card").fit(pa.table({"card": ["4411"] * 2})).table().to_pydict()
        {'card': ['4411'], 'count': [2], 'card_count': [2.0]}
        """
        if self._fitted().timeline:
            problem = "With past, a level's values depend on the time, so there is no table."
            raise ParameterError(problem, "Transform rows of the time that you want.")
        return super().table(key, detail)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, categorical=True, string=True, allow_nan=True)
        return tags

    def __copy__(self) -> Self:
        other = super().__copy__()
        if "state_" in vars(self):  # each observes for itself
            other.__dict__.update(self._served_by(self._whole()))
        return other

    def _chunk(self, X: Any, road: Road) -> Fitted | None:
        fitted = self._whole()
        refresh.require_unchanged(self._fit_params, self._as_selected(self.get_params(deep=False)))
        fitted.plan.require(road)
        frame = read_new_rows(fitted, X)
        return aggregate.fit(plan_of(fitted), frame) if frame.n_rows else None

    def _served_by(self, fitted: Fitted) -> dict[str, Any]:
        server = EventServer(fitted)
        return {"state_": fitted, "_server": server, "_observed": (0, fitted, server.fitted)}

    def _whole(self) -> Fitted:
        return self._with_events()[1]

    def _fitted(self) -> Fitted:
        return self._with_events()[2]

    def _with_events(self) -> tuple[int, Fitted, Fitted]:
        """How many events were observed, the state with them, and that state as look-ups."""
        self._require_fitted()
        count, whole, _ = found = self._observed
        chunk, count = self._server.fit_events(count)
        if chunk:
            whole = refresh.add(whole, chunk, reestimate=False)
            found = self._observed = count, whole, as_lookups(whole)
        return found

"""`Aggregator`, the estimator for statistics of columns other than the target.

The engines do the work. The methods that it shares with `TargetEncoder`, such as ``transform_one``
and ``save``, are in `meanfold.estimator.base`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, cast

from meanfold import refresh
from meanfold.data.frames import Frame, is_lazy, read_frame
from meanfold.engines import memory
from meanfold.engines.memory import aggregate, stretches
from meanfold.engines.memory.apply import read_new_rows
from meanfold.engines.row.events import EventServer
from meanfold.engines.row.layers import Layers
from meanfold.errors import ParameterError
from meanfold.estimator import Estimator, Record, in_turn
from meanfold.keys import Column, Keys
from meanfold.keys.choose import KeyEntry
from meanfold.plan.abilities import Road
from meanfold.plan.aggregates import AggregatePlan, plan_aggregates, require_no_target
from meanfold.plan.reading import require_rows
from meanfold.refresh.new_events import with_new_events
from meanfold.schemes import Past
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import level_table


class EventRecord(Record):
    """The record of an `Aggregator`, whose server also keeps the events observed since.

    Making a new state for each event would take milliseconds. So the events are added to the
    state only when a reader asks for it.
    """

    server: EventServer

    def whole(self) -> Fitted:
        return self.server.with_events(_with_chunk).whole

    def applied(self) -> Fitted:
        return self.server.with_events(_with_chunk).lookups

    def after(self, n_events: int) -> Self:
        """Return a record of the first ``n_events`` events, which later ones do not change."""
        if n_events and not self.fitted.has_long_history:
            return replace(self, fitted=self.server.with_events(_with_chunk, n_events).whole)
        record = replace(self, layers=self.server.layers)
        record.server.take_events_of(self.server, n_events)
        return record

    def _unadded(self) -> list[Fitted]:
        return self.server.events_as_chunks()

    def _new_server(self, layers: Layers) -> EventServer:
        return EventServer(layers)

    def __copy__(self) -> Self:
        return self.after(self.server.n_events)


def _with_chunk(fitted: Fitted, chunk: Fitted) -> Fitted:
    """Add the state of some events to ``fitted``, as `Aggregator.partial_fit` would."""
    return refresh.with_origin(refresh.add(fitted, chunk, reestimate=False), fitted)


class Aggregator(Estimator):
    """Append statistics that need no label, such as how much a card spent in the last hour.

    There are no folds, and ``fit(X).transform(X)`` equals ``fit_transform(X)``. Outputs are named
    ``<key>[_<of>]_<stat>[_<window>]``. Besides its own methods it has those of `TargetEncoder`,
    such as `transform_one`, `save`, `forget`, `trim` and the exports, but no `drop_columns`.

    Parameters
    ----------
    keys : column, key or list of those
        Which rows are alike: columns, `Bins`, `Calendar` parts, and crosses of those.
    of : column or list of columns, optional
        The columns to sum up. Missing values are skipped. The target is refused.
    stats : str, list of str or dict, default="count"
        What to compute. Rows have a ``count`` and, with ``past``, the time ``since_last`` (in
        seconds, for dates). Numbers have ``sum``, ``mean``, ``std``, ``min``, ``max``,
        ``deviation`` (the row's value less the mean) and ``ratio`` (over the mean). Any column has
        ``nunique``. A dict chooses by column. Where a row sees nothing, ``count``, ``sum`` and
        ``nunique`` are 0 and the rest NaN.
    past : Past, optional
        With a `Past`, a row sees only strictly earlier rows, and windows are always literal.
        Without one, a row sees all fitted rows.
    new_rows : {"events", "queries"}, default="events"
        What the rows given to `transform` are. With ``past``, events also see each other, but for
        those whose level and time the history already holds. Queries see only the history, and
        need a column of ``of`` only for its ``deviation`` or ``ratio``.
    remainder : {"passthrough", "drop", "numbers"}, default="passthrough"
        Which columns of X come out: all, none, or the numeric ones without the time.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray
        Their names, if X had names.
    notes_ : dict
        Yours to set: plain JSON values that `save` keeps.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"day": [1, 1, 2], "user": "ann", "amount": [2.0, 4.0, 8.0]})
    >>> yesterday = mf.Aggregator("user", "amount", stats="sum", past=mf.Past("day", window=1))
    >>> yesterday.fit_transform(sales)
       day user  amount  user_amount_sum
    0    1  ann     2.0              0.0
    1    1  ann     4.0              0.0
    2    2  ann     8.0              6.0
    """

    n_jobs = "auto"  # This is not a parameter here, but the shared methods read it.
    _record_class = EventRecord

    def __init__(
        self,
        keys: Keys,
        of: Column | Sequence[Column] | None = None,
        *,
        stats: str | Sequence[str] | Mapping[Any, str | Sequence[str]] = "count",
        past: Past | None = None,
        new_rows: Literal["events", "queries"] = "events",
        remainder: Literal["passthrough", "drop", "numbers"] = "passthrough",
    ) -> None:
        self.keys = keys
        self.of = of
        self.stats = stats
        self.past = past
        self.new_rows = new_rows
        self.remainder = remainder

    @in_turn
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the table ``X``, in memory or lazy. ``y`` only tells which is the target."""
        if is_lazy(X):
            from meanfold.engines.lazy import aggregate as lazy

            return self._set_fit(lazy.fit(vars(self), X, y))
        frame = require_rows(read_frame(X))
        return self._set_fit(aggregate.fit(self._plan_for(frame, y), frame))

    @in_turn
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from the table ``X``, and return it with the statistics. ``y`` is as in `fit`."""
        if is_lazy(X):
            return self.fit(X, y).transform(X)
        frame = require_rows(read_frame(X))
        fitted, result = aggregate.fit_transform(self._plan_for(frame, y), frame)
        self._set_fit(fitted)
        return result

    def transform(self, X: Any) -> Any:
        """Return the rows ``X`` with the statistics appended. The rows are not remembered.

        With ``past`` they also see each other, as ``new_rows`` says.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> uses = pd.DataFrame({"card": "4411", "day": [1, 2, 3]})
        >>> so_far = mf.Aggregator("card", past=mf.Past("day")).fit(uses.head(1))
        >>> so_far.transform(uses.tail(2))["card_count"].tolist()
        [1.0, 2.0]
        """
        record = cast(EventRecord, self._require_record())
        if is_lazy(X):
            from meanfold.engines.lazy import aggregate as lazy

            return lazy.transform(record.applied(), X)
        frame = read_new_rows(record.fitted, X)
        if record.server.takes_one_by_one(frame):
            return record.server.transform(frame)
        fitted = record.applied()
        if not fitted.plan.past or not frame.n_rows:
            return memory.transform(fitted.served, frame, self.n_jobs)
        moments, time_kind = fitted.plan.past.moments(frame)
        with_new_rows = with_new_events(fitted, frame, (moments, time_kind))
        return stretches.transform(with_new_rows, frame, moments)

    @in_turn
    def observe(self, row: Mapping[Any, Any]) -> Self:
        """Add one event, in microseconds. Every later call sees it, and `save` keeps it.

        ``row`` is a dict with the columns of ``keys`` and ``of`` and, with ``past``, the time.
        Events may come out of order.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> uses = mf.Aggregator("card").fit(pd.DataFrame({"card": ["4411"]}))
        >>> uses.observe({"card": "4411"}).transform_one({"card": "4411"})
        {'card_count': 2.0}
        """
        cast(EventRecord, self._require_record()).server.observe(row)
        return self

    @in_turn
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows ``X``, in memory. Chunks in any order equal one fit.

        ``y`` is as in `fit`.
        """
        refresh.require_in_memory(X, "partial_fit")
        if self._record is None:
            return self.fit(X, y)
        record = self._record_for_refresh()
        chunk = self._fit_chunk(record.fitted, X, y, "partial_fit")
        if chunk is not None:
            self._record = record.with_chunk(chunk)
        return self

    @in_turn
    def retract(self, X: Any, y: Any = None) -> Self:
        """Take the rows ``X`` out again, unless there is a ``min`` or ``max``. ``y`` is ignored."""
        refresh.require_in_memory(X, "retract")
        record = self._record_for_refresh()
        chunk = self._fit_chunk(record.whole(), X, y=None, road="retract")
        if chunk is not None:
            self._record = record.refreshed(refresh.subtract(record.whole(), chunk))
        return self

    def merge(self, other: "Aggregator") -> Self:
        """Return a new aggregator with the rows of this and an ``other`` of the same parameters.

        Two copies of one fit are refused once either has changed, as they share rows.
        """
        return self._merged_with(other, Aggregator, reestimate=False)

    def table(self, key: KeyEntry | None = None, detail: bool = False, *, at: Any = None) -> Any:
        """Return a frame of a key's levels and their values, with ``past`` those ``at`` a time.

        ``key`` is a name such as ``"card"`` or, for the statistics of a column, ``"card_amount"``.
        ``detail`` adds each level's ``share`` of the rows and, as ``rate``, that column's mean.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> mf.Aggregator("card").fit(pd.DataFrame({"card": ["4411", "4411"]})).table()
           card  count  card_count
        0  4411      2         2.0
        """
        served = self._served_at(at)
        if served.timeline:
            raise ParameterError(
                "With `past`, a level's values depend on the time, so a table needs `at`.",
                "Give at=<time> for the values of that moment.",
                parameter="at",
            )
        return level_table(served, key, detail=detail)

    @in_turn
    def set_params(self, **params: Any) -> Self:
        """Set ``params`` for the next fit. Only a change of ``new_rows`` acts at once.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> uses = pd.DataFrame({"card": "4411", "day": [1, 2]})
        >>> so_far = mf.Aggregator("card", past=mf.Past("day")).fit(uses)
        >>> cutoffs = pd.DataFrame({"card": "4411", "day": [10, 20, 30]})
        >>> so_far.set_params(new_rows="queries").transform(cutoffs)["card_count"].tolist()
        [2.0, 2.0, 2.0]
        """
        record = self._record
        if record is not None and "new_rows" in params:
            fitted = record.whole()
            new_rows = params["new_rows"]
            plan = AggregatePlan.of(fitted).with_new_rows(new_rows)
            self._record = record.refreshed(replace(fitted, plan=plan), new_rows=new_rows)
            self.new_rows = new_rows  # It must agree with the record even if the next line fails.
        super().set_params(**params)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.new_rows = "events"  # Pickles of format 2 do not have it.
        super().__setstate__(state)

    def _fit_chunk(self, fitted: Fitted, X: Any, y: Any, road: Road) -> Fitted | None:
        """Return the state of the rows ``X`` alone, or None if there are no rows."""
        fitted.plan.require(road)
        # A chunk needs the columns of an event, even if transform is set to take queries.
        plan = AggregatePlan.of(fitted).with_new_rows("events")
        frame = read_new_rows(replace(fitted, plan=plan), X)
        require_no_target(plan, self.of, y, frame)
        return aggregate.fit(plan, frame) if frame.n_rows else None

    def _plan_for(self, frame: Frame, y: Any) -> AggregatePlan:
        """Plan a fit on ``frame``, and refuse to sum up the target ``y``."""
        plan = plan_aggregates(vars(self), frame)
        require_no_target(plan, self.of, y, frame)
        return plan

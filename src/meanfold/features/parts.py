"""The fitted parts of a `Features`, which change and are read as one.

A change works on copies of the parts, which share their tables, and puts all of them in place by
one assignment. Only a single event is too small for that. It is checked by every aggregator first,
and then handed to them under a lock that readers take too.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple, Self, TypeAlias, cast

from meanfold.aggregator import Aggregator, EventRecord
from meanfold.data.frames import Frame
from meanfold.data.threads import turn_at
from meanfold.encoder import TargetEncoder
from meanfold.engines.row.events import Event, EventServer
from meanfold.engines.row.program import Row
from meanfold.errors import ParameterError, listed
from meanfold.estimator import Transformer
from meanfold.features.remainder import Passed
from meanfold.features.tables import new_columns, side_by_side
from meanfold.plan.outputs import Plan
from meanfold.search import AutoTargetEncoder

Part: TypeAlias = TargetEncoder | AutoTargetEncoder | Aggregator


def holder_of(part: Part) -> TargetEncoder | Aggregator:
    """Return the estimator that holds a part's fit: the choice of a search, or else the part."""
    return part.encoder_ if isinstance(part, AutoTargetEncoder) else part


def plan_of(part: Part) -> Plan:
    """Return a part's plan, without adding an aggregator's events to its tables first."""
    return holder_of(part)._require_record().fitted.plan


def unfitted(part: Part, **changes: Any) -> Part:
    """Return a new part with the very parameters of this one, but for some ``changes``."""
    return type(part)(**part.get_params(deep=False) | changes)


def by_name(parts: Sequence[Part]) -> dict[str, Part]:
    """Name the parts as scikit-learn's ``make_union`` does: by class, and numbered if need be."""
    kinds = [type(part).__name__.lower() for part in parts]
    return {
        f"{kind}-{kinds[: place + 1].count(kind)}" if kinds.count(kind) > 1 else kind: parts[place]
        for place, kind in enumerate(kinds)
    }


def require_no_clash(names: Sequence[str]) -> None:
    """Refuse a result in which a name stands twice."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ParameterError(
            "The names of output columns clash: {names}.",
            "Give `stats` or `window` as a list, which spells them out in the names, or drop the "
            "repeated key, or rename the column.",
            parameter="parts",
            names=listed(repeated),
        )


class _Delivery(NamedTuple):
    """An event for an aggregator's server, which has it once it has more than ``n_before``."""

    server: EventServer
    event: Event
    n_before: int


class _Still(NamedTuple):
    """A copy of an aggregator, and the record and the number of its events that it shows."""

    record: EventRecord
    n_events: int
    aggregator: Aggregator


class Parts:
    """The fitted parts and the columns that pass through. Whoever changes them must be in turn."""

    def __init__(self, parts: Sequence[Part], passed: Passed) -> None:
        self._parts = tuple(parts)
        self.passed = passed
        plans = [plan_of(part) for part in parts]
        self.new_names = [name for plan in plans for name in plan.encoded]
        require_no_clash([*self.new_names, *passed.columns])
        self.takes_events = any(isinstance(part, Aggregator) for part in parts)
        self._passing = set(passed.columns)
        first = holder_of(parts[0])._require_record()
        self.attributes = first.attributes
        self._positions = {} if first.fitted.named else dict(enumerate(plans[0].columns))
        self._undelivered: Sequence[_Delivery] = ()
        self._stills: dict[int, _Still] = {}

    def current(self) -> tuple[Part, ...]:
        """Return the parts themselves, whose aggregators go on to take events."""
        with turn_at(self):
            self._deliver()
            return self._parts

    def still(self) -> tuple[Part, ...]:
        """Return the parts as they are now, in a form that no later change or event reaches."""
        with turn_at(self):
            self._deliver()
            parts = list(self._parts)
            records = {at: _record_of(p) for at, p in enumerate(parts) if isinstance(p, Aggregator)}
            counts = {at: record.server.n_events for at, record in records.items()}
        # Adding events to the tables takes time, in which single rows must not wait.
        for at, record in records.items():
            still = self._stills.get(at)
            if still is None or still.record is not record or still.n_events != counts[at]:
                aggregator = cast(Aggregator, Transformer.__copy__(parts[at]))
                aggregator._record = record.after(counts[at])
                still = self._stills[at] = _Still(record, counts[at], aggregator)
            parts[at] = still.aggregator
        return tuple(parts)

    def change(self, changes: Mapping[Part, Callable[[Any], object]]) -> None:
        """Make the ``changes`` to some of the `current` parts or, if one fails, none of them."""
        parts = list(self.current())
        for place, part in enumerate(parts):
            if part in changes:
                parts[place] = copy(part)
                changes[part](parts[place])
        self._parts = tuple(parts)
        self._stills = {}  # They would keep old tables in memory, with values since forgotten.

    def observe(self, row: Row) -> None:
        """Give one event to every aggregator or, if one refuses it, to none."""
        servers = [_record_of(p).server for p in self._parts if isinstance(p, Aggregator)]
        events = [server.checked(row) for server in servers]
        with turn_at(self):
            self._deliver()
            # The event counts from this assignment on. After an interrupt or a fork, whoever comes
            # next hands it to the aggregators that lack it.
            self._undelivered = [
                _Delivery(server, event, server.n_events)
                for server, event in zip(servers, events, strict=True)
            ]
            self._deliver()

    def _deliver(self) -> None:
        for server, event, n_before in self._undelivered:
            if server.n_events == n_before:
                server.accept(event)
        self._undelivered = ()

    def values_of(self, row: Row) -> dict[str, Any]:
        """Return the whole result of one row."""
        values: dict[str, Any] = {}
        with turn_at(self):
            self._deliver()
            for part in self._parts:
                values |= part.transform_one(row)
        if self._positions or type(row) is not dict or not row.keys() >= self._passing:
            row = {self._positions.get(label, str(label)): value for label, value in row.items()}
        return values | self.passed.of_row(row)

    def joined(self, results: Sequence[Any], frame: Frame) -> Any:
        """Return the whole result of the rows in ``frame``, from that of each part."""
        pairs = zip(results, map(plan_of, self._parts), strict=True)
        tables = [new_columns(result, plan, frame) for result, plan in pairs]
        passing = self.passed.among(frame.names)
        if passing:
            tables.append(self.passed.of_table(frame, passing))
        return side_by_side(tables, [*self.new_names, *passing], frame)

    def __copy__(self) -> Self:
        return type(self)([copy(part) for part in self.still()], self.passed)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(deepcopy(self.still(), memo), self.passed)


def _record_of(aggregator: Aggregator) -> EventRecord:
    return cast(EventRecord, aggregator._require_record())

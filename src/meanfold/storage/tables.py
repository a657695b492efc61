"""A fitted state as Arrow tables, and back.

The file's ``state`` entry holds the small values, and names the table that holds each large one.
docs/reference/file-format.md lists the entries and the columns.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import Kind, is_text
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import EFFECT, Key
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.newest import NewestTimes
from meanfold.schemes.past import Past
from meanfold.schemes.timeline import Timeline
from meanfold.smoothing.blend import Shrinkage, Sigmoid, Spread
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.storage.archive import Archive, InconsistencyError
from meanfold.storage.parameters import from_json, to_json


class TableWriter:
    """Turns one fitted state into tables, and into the JSON that says which table is which."""

    def __init__(self, fitted: Fitted) -> None:
        self.tables: dict[str, pa.Table] = {}
        """The tables that `write` has made, by their name in the archive."""
        self._fitted = fitted
        # Keys that share a column share its dictionary, which is written once. Each entry holds on
        # to the dictionary, so that no other object can take its id.
        self._dictionaries: dict[int, tuple[Dictionary, str]] = {}

    def write(self) -> dict[str, Any]:
        """Fill `tables`, and return the ``state`` entry of the file."""
        fitted = self._fitted
        state: dict[str, Any] = {
            "weights": fitted.totals.weights_are,
            "settled_weight": fitted.settled_weight,
            "trimmed": None,
            "origins": fitted.origins,
            "fixed_keys": fitted.fixed_keys,
            "holds_earlier_rows": False,
            "library": fitted.library,
            "named": fitted.named,
            "overall": self._add("overall", _evidence_columns(fitted.overall)),
            "squared": None,
            "timeline": None,
        }
        if fitted.totals.squared is not None:
            state["squared"] = self._add("overall", _evidence_columns(fitted.totals.squared))
        if fitted.timeline is not None:
            state["timeline"] = self._add_timeline(fitted.timeline)
            state["trimmed"] = fitted.timeline.trimmed_before
            state["holds_earlier_rows"] = fitted.timeline.holds_earlier_rows
        state["tables"] = [self._add_part(part) for part in fitted.plan.parts]
        return state

    def _add(self, topic: str, columns: Mapping[str, np.ndarray | pa.Array]) -> str:
        """Add a table, and return its name."""
        name = f"{len(self.tables)}-{topic}.arrow"
        self.tables[name] = pa.table(dict(columns))
        return name

    def _add_timeline(self, timeline: Timeline) -> dict[str, Any]:
        return {
            "family": timeline.kind,
            "latest": self._add_newest(timeline.newest) if timeline.newest else None,
            "times": self._add("times", {"time": timeline.history.times}),
            "history": self._add_history(timeline.history),
        }

    def _add_newest(self, newest: NewestTimes) -> dict[str, Any]:
        columns = {"time": newest.times, "rows": newest.counts}
        return {"times": self._add("times", columns), "floor": newest.floor}

    def _add_history(self, history: History) -> str:
        levels, moments = unstamp(history.stamps)
        cells = {"level": levels.astype(np.int32), "moment": moments.astype(np.int32)}
        return self._add("history", cells | _evidence_columns(history.evidence))

    def _add_part(self, part: Key) -> dict[str, Any]:
        table = self._fitted.tables[part.path]
        level_columns = _numbered("code", table.levels.codes) | _evidence_columns(table.evidence)
        shrinkages = self._fitted.shrinkages[part.path]
        return {
            "values": [self._add_dictionary(member) for member in table.levels.members],
            "levels": self._add("levels", level_columns),
            "history": None if table.history is None else self._add_history(table.history),
            "shrinkages": [_shrinkage_to_json(shrinkage) for shrinkage in shrinkages],
        }

    def _add_dictionary(self, dictionary: Dictionary) -> str:
        if id(dictionary) not in self._dictionaries:
            values = dictionary.values
            if is_text(values.type):  # Arrow has several types of text, and a file has one.
                values = values.cast(pa.large_string())
            self._dictionaries[id(dictionary)] = dictionary, self._add("values", {"value": values})
        _, name = self._dictionaries[id(dictionary)]
        return name


class TableReader:
    """Makes a fitted state of what `TableWriter` wrote.

    Every index is checked, so that tables which disagree with each other cannot pass as data.
    """

    def __init__(self, archive: Archive, plan: Plan) -> None:
        self._archive = archive
        self._plan = plan
        # Keys that share a column share its dictionary, which is kept here by its table's name.
        self._dictionaries: dict[str, Dictionary] = {}

    def read(self, state: dict[str, Any]) -> Fitted:
        """Return the fitted state that the ``state`` entry of the file describes."""
        plan = self._plan
        timeline = None
        if plan.past is not None:
            timeline = self._timeline(plan.past, state)
        tables = {}
        shrinkages = {}
        for part, entry in zip(plan.parts, state["tables"], strict=True):
            tables[part.path] = self._table(part, entry, timeline)
            shrinkages[part.path] = self._shrinkages(entry["shrinkages"])
        return Fitted(
            plan,
            self._totals(state),
            tables,
            shrinkages,
            timeline=timeline,
            library=state["library"],
            named=state["named"],
            settled_weight=state["settled_weight"],
            origins=tuple(state["origins"]),
            fixed_keys=tuple(state["fixed_keys"]),
        )

    def _totals(self, state: dict[str, Any]) -> Totals:
        summaries = [statistic.name for statistic in self._plan.summarised(*self._plan.keys)]
        overall = self._evidence(self._archive.table(state["overall"]), summaries)
        _require(len(overall.weight) == 1 and overall.weight[0] > 0, "no overall evidence")
        squared = None
        if state["squared"] is not None:
            squared = self._evidence(self._archive.table(state["squared"]), summaries=())
        return Totals(overall, state["weights"], squared)

    def _shrinkages(self, entries: list[dict[str, Any]]) -> tuple[Shrinkage, ...]:
        n_smoothed = self._plan.width if isinstance(self._plan, EncoderPlan) else 0
        _require(len(entries) == n_smoothed, "too few alphas, or too many")
        return tuple(_shrinkage_from_json(entry) for entry in entries)

    def _timeline(self, past: Past, state: dict[str, Any]) -> Timeline:
        entry = state["timeline"]
        times = _numbers(self._archive.table(entry["times"]), "time")
        _require((times[1:] > times[:-1]).all(), "times out of order")
        history = self._history(entry["history"], times, n_levels=1, summaries=())
        has_newest = past.timing.periods and not isinstance(self._plan, EncoderPlan)
        return Timeline(
            past.timing,
            Kind(entry["family"]),
            history,
            trimmed_before=state["trimmed"],
            holds_earlier_rows=state["holds_earlier_rows"],
            newest=self._newest(entry["latest"]) if has_newest else None,
        )

    def _newest(self, entry: dict[str, Any]) -> NewestTimes:
        table = self._archive.table(entry["times"])
        times, counts = _numbers(table, "time"), _numbers(table, "rows")
        _require((times[1:] > times[:-1]).all() and (counts > 0).all(), "faulty newest times")
        floor = entry["floor"]
        _require(len(times) > 0 if floor is None else (times > floor).all(), "no last time")
        return NewestTimes(times, counts, floor)

    def _history(
        self, name: str, times: np.ndarray, n_levels: int, summaries: Iterable[str]
    ) -> History:
        cells = self._archive.table(name)
        stamps = stamp(_indices(cells, "level", n_levels), _indices(cells, "moment", len(times)))
        _require((stamps[1:] > stamps[:-1]).all(), "history out of order")
        return History(stamps, self._evidence(cells, summaries), times)

    def _table(self, part: Key, entry: dict[str, Any], timeline: Timeline | None) -> Table:
        rows = self._archive.table(entry["levels"])
        levels = self._levels(part, entry["values"], rows)
        if part.within:  # A part of a Joint or Tokens key holds an effect for each level.
            summaries = [EFFECT]
        else:
            summaries = [statistic.name for statistic in self._plan.summarised(part)]
        history = None
        if timeline is not None:
            times = timeline.history.times
            history = self._history(entry["history"], times, len(levels), summaries)
        return Table(levels, self._evidence(rows, summaries), history)

    def _levels(self, part: Key, dictionary_names: list[str], rows: pa.Table) -> Levels:
        members = [self._dictionary(name) for name in dictionary_names]
        codes = []
        if len(members) > 1:  # The levels of a lone member are its values, and have no codes.
            for number, member in enumerate(members):
                codes.append(_indices(rows, f"code.{number}", len(member)))
        levels = Levels(members, codes)
        agree = len(members) == len(part.members) and len(levels) == len(rows)
        _require(agree, f"the levels of {part.name!r} do not match their values")
        return levels

    def _dictionary(self, name: str) -> Dictionary:
        if name not in self._dictionaries:
            values = self._archive.table(name)["value"].combine_chunks()
            self._dictionaries[name] = Dictionary(values)
        return self._dictionaries[name]

    def _evidence(self, table: pa.Table, summaries: Iterable[str]) -> Evidence:
        columns = table.column_names
        return Evidence(
            weight=_numbers(table, "weight"),
            total=self._by_target(table, "total"),
            squares=self._by_target(table, "squares") if self._plan.has_squares else None,
            rows=_numbers(table, "rows") if "rows" in columns else None,
            summaries={name: self._by_target(table, name) for name in summaries},
            anchored=self._by_target(table, "anchored") if "anchored.0" in columns else None,
        )

    def _by_target(self, table: pa.Table, name: str) -> np.ndarray:
        """Stack the columns ``name.0``, ``name.1``, ..., one for each column of the targets."""
        return np.stack([_numbers(table, f"{name}.{column}") for column in range(self._plan.width)])


def _evidence_columns(evidence: Evidence) -> dict[str, np.ndarray]:
    # Counts may be integers in memory, but the format has only floats.
    evidence = evidence.map(lambda sums: sums.astype(float, copy=False))
    columns = {"weight": evidence.weight} | _numbered("total", evidence.total)
    if evidence.squares is not None:
        columns |= _numbered("squares", evidence.squares)
    if evidence.anchored is not None:
        columns |= _numbered("anchored", evidence.anchored)
    if evidence.rows is not None:
        columns["rows"] = evidence.rows
    for name in sorted(evidence.summaries):  # A fit and a loaded file may hold them in any order.
        columns |= _numbered(name, evidence.summaries[name])
    return columns


def _numbered(name: str, columns: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{name}.{number}": column for number, column in enumerate(columns)}


def _shrinkage_to_json(shrinkage: Shrinkage) -> dict[str, Any]:
    entry = asdict(shrinkage) | {"smoothing": to_json(shrinkage.smoothing)}
    if kept := entry.pop("kept"):
        entry["kept"] = {name: to_json(value) for name, value in kept.items()}
    return entry


def _shrinkage_from_json(entry: dict[str, Any]) -> Shrinkage:
    smoothing = from_json(entry["smoothing"])
    if not isinstance(smoothing, Sigmoid):
        smoothing = float(smoothing)
    centres = {name: float(centre) for name, centre in entry["centres"].items()}
    spread = None if entry["spread"] is None else Spread(**entry["spread"])
    kept = {name: float(from_json(value)) for name, value in entry.get("kept", {}).items()}
    return Shrinkage(smoothing, centres, spread, entry["within"], kept)


def _numbers(table: pa.Table, name: str) -> np.ndarray:
    """Return the column ``name``, which must hold numbers and no nulls."""
    numbers: np.ndarray = table[name].to_numpy()
    _require(numbers.dtype.kind in "if" and not table[name].null_count, f"{name} is not numbers")
    return numbers


def _indices(table: pa.Table, name: str, size: int) -> Integers:
    """Return the column ``name``, which must hold positions in something of this ``size``."""
    indices = _numbers(table, name)
    are_inside = indices.dtype.kind == "i" and ((indices >= 0) & (indices < size)).all()
    _require(are_inside, f"{name} is out of range")
    return indices


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise InconsistencyError(fault)

"""Levels and evidence as Arrow tables."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import is_text
from meanfold.errors import FileError
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.keys.joint import EFFECT
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.past import Past, Timeline
from meanfold.smoothing.blend import Shrinkage, Sigmoid, Spread
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.storage.archive import Archive
from meanfold.storage.parameters import from_json, to_json


class TableWriter:
    """Collects the tables of a fitted state, and the JSON that says which is which."""

    def __init__(self, fitted: Fitted) -> None:
        self.tables: dict[str, pa.Table] = {}
        # Keys that share a column share its values. The entry keeps the object, and so its id.
        self._values: dict[int, tuple[str, Dictionary]] = {}
        squared = fitted.totals.squared
        self.state: dict[str, Any] = {
            "weights": fitted.totals.weights_are,
            "settled_weight": fitted.settled_weight,
            "trimmed": fitted.trimmed,
            "origins": fitted.origins,
            "holds_earlier_rows": fitted.holds_earlier_rows,
            "library": fitted.library,
            "named": fitted.named,
            "overall": self._add("overall", _evidence_columns(fitted.overall)),
            "squared": squared and self._add("overall", _evidence_columns(squared)),
            "timeline": fitted.timeline and self._timeline(fitted.timeline),
            "tables": [self._table(fitted, part) for part in fitted.plan.parts],
        }

    def _add(self, kind: str, columns: Mapping[str, np.ndarray | pa.Array]) -> str:
        name = f"{len(self.tables)}-{kind}.arrow"
        self.tables[name] = pa.table(dict(columns))
        return name

    def _timeline(self, timeline: Timeline) -> dict[str, Any]:
        return {
            "family": timeline.family,
            "times": self._add("times", {"time": timeline.history.times}),
            "history": self._history(timeline.history),
        }

    def _history(self, history: History) -> str:
        levels, moments = (codes.astype(np.int32) for codes in unstamp(history.stamps))
        cells = {"level": levels, "moment": moments}
        return self._add("history", cells | _evidence_columns(history.evidence))

    def _table(self, fitted: Fitted, part: Key) -> dict[str, Any]:
        table = fitted.tables[part.path]
        levels, columns = table.levels, _evidence_columns(table.evidence)
        for member in levels.members:
            if id(member) not in self._values:
                values = member.values
                if is_text(values.type):  # whichever of Arrow's kinds of text the frame had
                    values = values.cast(pa.large_string())
                self._values[id(member)] = self._add("values", {"value": values}), member
        # The format asks for a shrinkage, though an aggregator has none.
        shrinkages = fitted.shrinkages[part.path] or [Shrinkage(0.0)]
        return {
            "values": [self._values[id(member)][0] for member in levels.members],
            "levels": self._add("levels", _numbered("code", levels.codes) | columns),
            "history": table.history and self._history(table.history),
            "shrinkages": [_shrinkage_to_json(own) for own in shrinkages],
        }


def _shrinkage_to_json(shrinkage: Shrinkage) -> dict[str, Any]:
    return asdict(shrinkage) | {"smoothing": to_json(shrinkage.smoothing)}


def _shrinkage_from_json(entry: dict[str, Any]) -> Shrinkage:
    centres = {name: float(centre) for name, centre in entry["centres"].items()}
    spread = entry["spread"] and Spread(**entry["spread"])
    smoothing = from_json(entry["smoothing"])
    if not isinstance(smoothing, Sigmoid):
        smoothing = float(smoothing)
    return Shrinkage(smoothing, centres, spread, entry["within"])


def _numbered(name: str, columns: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{name}.{number}": column for number, column in enumerate(columns)}


def _evidence_columns(evidence: Evidence) -> dict[str, np.ndarray]:
    evidence = evidence.map(lambda sums: sums.astype(float, copy=False))  # counts may be integers
    columns = {"weight": evidence.weight} | _numbered("total", evidence.total)
    if evidence.squares is not None:
        columns |= _numbered("squares", evidence.squares)
    if evidence.anchored is not None:
        columns |= _numbered("anchored", evidence.anchored)
    if evidence.rows is not None:
        columns["rows"] = evidence.rows
    for name, values in evidence.summaries.items():
        columns |= _numbered(name, values)
    return columns


class TableReader:
    """The reverse. Every index is checked, so that tables which disagree cannot pass as data."""

    def __init__(self, archive: Archive, plan: Plan) -> None:
        self.archive, self.plan = archive, plan
        # Keys that share a column share its values.
        self._values = cache(lambda name: Dictionary(archive.table(name)["value"].combine_chunks()))

    def read(self, state: dict[str, Any]) -> Fitted:
        plan, tables, shrinkages = self.plan, {}, {}
        timeline = self._timeline(plan.past, state) if plan.past else None
        for part, entry in zip(plan.parts, state["tables"], strict=True):
            tables[part.path] = self._table(part, entry, timeline)
            shrinkages[part.path] = self._shrinkages(entry["shrinkages"])
        summaries = [statistic.name for statistic in plan.summarised(*plan.keys)]
        overall = self._evidence(self.archive.table(state["overall"]), summaries)
        _require(len(overall.weight) == 1 and overall.weight[0] > 0, "no overall evidence")
        squared = state["squared"] and self._evidence(self.archive.table(state["squared"]), ())
        return Fitted(
            plan,
            Totals(overall, state["weights"], squared),
            tables,
            shrinkages,
            timeline=timeline,
            library=state["library"],
            named=state["named"],
            settled_weight=state["settled_weight"],
            trimmed=state["trimmed"],
            origins=tuple(state["origins"]),
            holds_earlier_rows=state["holds_earlier_rows"],
        )

    def _shrinkages(self, entries: list[dict[str, Any]]) -> tuple[Shrinkage, ...]:
        if not isinstance(self.plan, EncoderPlan):
            return ()
        _require(len(entries) == self.plan.width, "too few alphas")
        return tuple(map(_shrinkage_from_json, entries))

    def _timeline(self, past: Past, state: dict[str, Any]) -> Timeline:
        entry = state["timeline"]
        times = _numbers(self.archive.table(entry["times"]), "time")
        _require((times[1:] > times[:-1]).all(), "times out of order")
        return Timeline(past, self._history(entry["history"], 1, times), entry["family"])

    def _history(
        self, name: str, n_levels: int, times: np.ndarray, summaries: Iterable[str] = ()
    ) -> History:
        table = self.archive.table(name)
        stamps = stamp(_indices(table, "level", n_levels), _indices(table, "moment", len(times)))
        _require((stamps[1:] > stamps[:-1]).all(), "history out of order")
        return History(stamps, self._evidence(table, summaries), times)

    def _table(self, part: Key, entry: dict[str, Any], timeline: Timeline | None) -> Table:
        levels, table = self._levels(part, entry)
        summaries = [EFFECT] if part.within else [s.name for s in self.plan.summarised(part)]
        history = None
        if timeline is not None:
            history = self._history(
                entry["history"], len(levels), timeline.history.times, summaries
            )
        return Table(levels, self._evidence(table, summaries), history)

    def _levels(self, key: Key, entry: dict[str, Any]) -> tuple[Levels, pa.Table]:
        members = list(map(self._values, entry["values"]))
        table = self.archive.table(entry["levels"])
        crossed = members if len(members) > 1 else []
        levels = Levels(
            members, [_indices(table, f"code.{i}", len(values)) for i, values in enumerate(crossed)]
        )
        agree = len(members) == len(key.members) and len(levels) == len(table)
        _require(agree, f"the levels of {key.name!r} do not match their values")
        return levels, table

    def _evidence(self, table: pa.Table, summaries: Iterable[str]) -> Evidence:
        return Evidence(
            _numbers(table, "weight"),
            self._by_target(table, "total"),
            self._by_target(table, "squares") if self.plan.has_squares else None,
            _numbers(table, "rows") if "rows" in table.column_names else None,
            {name: self._by_target(table, name) for name in summaries},
            self._by_target(table, "anchored") if "anchored.0" in table.column_names else None,
        )

    def _by_target(self, table: pa.Table, name: str) -> np.ndarray:
        width = self.plan.width
        return np.stack([_numbers(table, f"{name}.{column}") for column in range(width)])


def _numbers(table: pa.Table, name: str) -> np.ndarray:
    numbers: np.ndarray = table[name].to_numpy()
    _require(numbers.dtype.kind in "if" and not table[name].null_count, f"{name} is not numbers")
    return numbers


def _indices(table: pa.Table, name: str, size: int) -> Integers:
    indices = _numbers(table, name)
    inside = indices.dtype.kind == "i" and ((indices >= 0) & (indices < size)).all()
    _require(inside, f"{name} is out of range")
    return indices


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise FileError(fault)

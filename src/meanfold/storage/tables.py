"""Levels and evidence as Arrow tables."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import is_text
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.past import Timeline
from meanfold.smoothing.blend import Shrinkage, Sigmoid, Smoothing, Spread
from meanfold.state.fitted import Effects, Fitted, Table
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
            "repeats": bool(fitted.totals.repeats),
            "settled": fitted.settled,
            "library": fitted.library,
            "named": fitted.named,
            "overall": self._add("overall", _evidence_columns(fitted.overall)),
            "squared": squared and self._add("overall", _evidence_columns(squared)),
            "timeline": fitted.timeline and self._timeline(fitted.timeline),
            "keys": {key.name: self._key(fitted, key) for key in fitted.plan.keys},
        }

    def _add(self, kind: str, columns: Mapping[str, Any]) -> str:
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
        levels, moments = (each.astype(np.int32) for each in unstamp(history.stamps))
        cells = {"level": levels, "moment": moments}
        return self._add("history", cells | _evidence_columns(history.evidence))

    def _key(self, fitted: Fitted, key: Key) -> dict[str, Any]:
        if key.joint:
            return {"parts": [self._effects(part) for part in fitted.joints[key.name]]}
        table = fitted.tables[key.name]
        columns = _evidence_columns(table.evidence)
        if table.parents is not None:
            columns["parent"] = table.parents
        return self._levels(table.levels, columns) | {
            "history": table.history and self._history(table.history),
            "shrinkages": [_shrinkage_to_json(each) for each in fitted.shrinkages[key.name]],
        }

    def _effects(self, part: Effects) -> dict[str, Any]:
        columns = {"weight": part.weight} | _numbered("effect", part.effects)
        return self._levels(part.levels, columns) | {"smoothings": to_json(list(part.smoothings))}

    def _levels(self, levels: Levels, columns: dict[str, Any]) -> dict[str, Any]:
        for member in levels.members:
            if id(member) not in self._values:
                values = member.values
                if is_text(values.type):  # whichever of Arrow's kinds of text the frame had
                    values = values.cast(pa.large_string())
                self._values[id(member)] = self._add("values", {"value": values}), member
        return {
            "values": [self._values[id(member)][0] for member in levels.members],
            "levels": self._add("levels", _numbered("code", levels.codes) | columns),
        }


def _shrinkage_to_json(shrinkage: Shrinkage) -> dict[str, Any]:
    return asdict(shrinkage) | {"smoothing": to_json(shrinkage.smoothing)}


def _shrinkage_from_json(entry: dict[str, Any]) -> Shrinkage:
    centres = {name: float(each) for name, each in entry["centres"].items()}
    spread = entry["spread"] and Spread(**entry["spread"])
    return Shrinkage(_smoothing_from_json(entry["smoothing"]), centres, spread)


def _smoothing_from_json(entry: Any) -> Smoothing:
    smoothing = from_json(entry)
    return smoothing if isinstance(smoothing, Sigmoid) else float(smoothing)


def _numbered(name: str, columns: Iterable[np.ndarray]) -> dict[str, Any]:
    return {f"{name}.{number}": column for number, column in enumerate(columns)}


def _evidence_columns(evidence: Evidence) -> dict[str, Any]:
    evidence = evidence.map(lambda part: part.astype(float, copy=False))  # counts may be integers
    columns = {"weight": evidence.weight} | _numbered("total", evidence.total)
    if evidence.squares is not None:
        columns |= _numbered("squares", evidence.squares)
    if evidence.anchored is not None:
        columns |= _numbered("anchored", evidence.anchored)
    if evidence.rows is not None:
        columns["rows"] = evidence.rows
    for name, values in evidence.order.items():
        columns |= _numbered(name, values)
    return columns


class TableReader:
    """The reverse. Every index is checked, so that tables which disagree cannot pass as data."""

    def __init__(self, archive: Archive, plan: Plan) -> None:
        self.archive, self.plan = archive, plan
        self._values: dict[str, Dictionary] = {}

    def read(self, state: dict[str, Any]) -> Fitted:
        plan, entries = self.plan, state["keys"]
        timeline = self._timeline(state["timeline"]) if plan.past else None
        tables: dict[str, Table] = {}
        joints, shrinkages = {}, {}
        for key in plan.keys:
            entry = entries[key.name]
            if key.joint:
                parts = zip(key.parts, entry["parts"], strict=True)
                joints[key.name] = tuple(self._effects(*each) for each in parts)
            else:
                tables[key.name] = self._table(key, entry, tables, timeline)
                shrinkages[key.name] = tuple(map(_shrinkage_from_json, entry["shrinkages"]))
                _require(len(entry["shrinkages"]) == len(plan.targets.owners), "too few alphas")
        order = {name: None for key in plan.keys for name in plan.quantiles(key)}
        overall = self._evidence(self.archive.table(state["overall"]), order)
        _require(len(overall.weight) == 1 and overall.weight[0] > 0, "no overall evidence")
        squared = state["squared"] and self._evidence(self.archive.table(state["squared"]), ())
        return Fitted(
            plan,
            Totals(overall, state["repeats"], squared),
            tables,
            shrinkages,
            joints,
            timeline=timeline,
            library=state["library"],
            named=state["named"],
            settled=state["settled"],
        )

    def _timeline(self, entry: dict[str, Any]) -> Timeline:
        times = _numbers(self.archive.table(entry["times"]), "time")
        _require((times[1:] > times[:-1]).all(), "times out of order")
        return Timeline(self._history(entry["history"], 1, times), entry["family"])

    def _history(self, name: str, n_levels: int, times: np.ndarray) -> History:
        table = self.archive.table(name)
        stamps = stamp(_indices(table, "level", n_levels), _indices(table, "moment", len(times)))
        _require((stamps[1:] > stamps[:-1]).all(), "history out of order")
        return History(stamps, self._evidence(table, ()), times)

    def _table(
        self, key: Key, entry: dict[str, Any], above: dict[str, Table], timeline: Timeline | None
    ) -> Table:
        levels, table = self._levels(key, entry)
        parents = history = None
        if key.parent is not None:
            parents = _indices(table, "parent", len(above[key.parent].levels))
        if timeline is not None:
            history = self._history(entry["history"], len(levels), timeline.history.times)
        return Table(levels, self._evidence(table, self.plan.quantiles(key)), parents, history)

    def _effects(self, part: Key, entry: dict[str, Any]) -> Effects:
        levels, table = self._levels(part, entry)
        effects = self._by_target(table, "effect")
        smoothings = tuple(map(_smoothing_from_json, entry["smoothings"]))
        _require(len(smoothings) == len(self.plan.targets.each), "too few alphas")
        return Effects(levels, _numbers(table, "weight"), effects, smoothings)

    def _levels(self, key: Key, entry: dict[str, Any]) -> tuple[Levels, pa.Table]:
        for name in entry["values"]:
            if name not in self._values:
                self._values[name] = Dictionary(self.archive.table(name)["value"].combine_chunks())
        members = [self._values[name] for name in entry["values"]]
        table = self.archive.table(entry["levels"])
        crossed = members if len(members) > 1 else []
        levels = Levels(
            members, [_indices(table, f"code.{i}", len(each)) for i, each in enumerate(crossed)]
        )
        agree = len(members) == len(key.members) and len(levels) == len(table)
        _require(agree, f"the levels of {key.name!r} do not match their values")
        return levels, table

    def _evidence(self, table: pa.Table, order: Iterable[str]) -> Evidence:
        return Evidence(
            _numbers(table, "weight"),
            self._by_target(table, "total"),
            None if self.plan.targets.all_classes else self._by_target(table, "squares"),
            _numbers(table, "rows") if "rows" in table.column_names else None,
            {name: self._by_target(table, name) for name in order},
            self._by_target(table, "anchored") if "anchored.0" in table.column_names else None,
        )

    def _by_target(self, table: pa.Table, name: str) -> np.ndarray:
        width = len(self.plan.targets.owners)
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


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)

"""How far new rows have moved from the training rows, from their number in each level."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.errors import MeanfoldError
from meanfold.keys import Key, Path
from meanfold.keys.aggregated import summed_by
from meanfold.plan.outputs import Measure, Plan
from meanfold.state.fitted import Fitted
from meanfold.state.lookups import lookup_of, with_fallbacks
from meanfold.state.stability import RowCounts, stability_index

Counts = Mapping[Path, Floats]
"""For each of `Plan.parts`, the rows in each level and, last, in none. Tokens are not counted."""


def drift(fitted: Fitted, known: Fitted, counts: Mapping[Path, RowCounts]) -> pa.Table:
    """``fitted`` is ``known`` as it is served. A score has the shares of its worst part."""
    new = {path: rows.by_level for path, rows in counts.items()}
    for part in fitted.plan.parts:
        if part.has_one_level_a_row and not new[part.path].any():
            rows = f"rows with a value of {summed_by(part)!r}" if summed_by(part) else "rows"
            raise MeanfoldError(
                f"X has no {rows}, so it cannot be compared with the training rows."
            )
    old, lines = {}, []
    for part in fitted.plan.parts:
        before, large = (state.tables[part.path].evidence for state in (known, fitted))
        sizes = fitted.totals.sizes(large)
        old[part.path] = np.append(sizes, max(fitted.totals.sizes(before).sum() - sizes.sum(), 0))
    for key in fitted.plan.keys:
        line: dict[str, object] = {"key": key.name}
        if parts := [part for part in key.parts if part.path in new]:
            line["unseen"] = max(_shares(new[part.path])[-1] for part in parts)
            line["psi"] = max(stability_index(known, part, counts[part.path]) for part in parts)
        if parts and fitted.plan.estimator == Plan.estimator:
            line["shift"] = _shift(fitted, key, old, new)
        lines.append(line)
    numbers = dict.fromkeys(["unseen", "psi", "shift"], pa.float64())
    return pa.Table.from_pylist(lines, pa.schema({"key": pa.string(), **numbers}))


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / (counts.sum() or 1))


def _shift(fitted: Fitted, key: Key, old: Counts, new: Counts) -> float:
    """Of the output that moved most. The parts of a score are taken to be independent."""
    shifts = [0.0]
    for measure in dict.fromkeys(output.measure for output in fitted.plan.outputs[key.name]):
        moved = variance = 0.0
        for part in key.parts:
            values, before = _values(fitted, part, measure, old)
            values, origin = values[before > 0], values[before.argmax()]  # a constant stays exact
            before = before[before > 0]
            mean = before @ (values - origin)
            variance += before @ (values - origin - mean) ** 2
            values, after = _values(fitted, part, measure, new)
            is_number = np.isfinite(values)
            moved += _shares(after[is_number]) @ (values[is_number] - origin) - mean
        shifts.append(moved / np.sqrt(variance) if variance > 0 else 0.0)
    return max(shifts, key=abs)


def _values(fitted: Fitted, part: Key, measure: Measure, counts: Counts) -> tuple[Floats, Floats]:
    """The values that rows get, and the share of rows that get each."""
    line, values, rows = with_fallbacks(fitted, part, measure), [], []
    for child, key in zip([None, *line], line, strict=False):
        lookup, own = lookup_of(fitted, key), counts[key.path].astype(float)
        if child:  # only the rows whose level below is unseen
            parents = lookup.levels.above(lookup_of(fitted, child).levels)
            own -= np.bincount(parents, counts[child.path][:-1], len(own))
        end = None if key is line[-1] else -1
        values.append(lookup.values[measure][:end])
        rows.append(own[:end])
    return np.concatenate(values), _shares(np.concatenate(rows))

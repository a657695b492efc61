"""A state without some of its levels, and without the values and times that only those used."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from meanfold.data.arithmetic import Integers, Mask
from meanfold.keys import Path
from meanfold.levels import Dictionary, Levels
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted


def without_levels(fitted: Fitted, gone: Mapping[Path, Mask]) -> Fitted:
    """``gone`` marks levels of some of `Plan.parts`. Their children in a hierarchy go too."""

    @cache  # so that keys which shared a dictionary, and use the same values, still share it
    def narrowed(dictionary: Dictionary, used: bytes) -> Dictionary:
        return Dictionary(dictionary.values.filter(np.frombuffer(used, bool)))

    tables, kept = {}, dict[Path, Mask]()
    for part in fitted.plan.parts:
        table = fitted.tables[part.path]
        keep = kept[part.path] = ~gone.get(part.path, np.zeros(len(table.levels), bool))
        if above := fitted.plan.above(part):
            keep &= kept[above.path][fitted.tables[above.path].levels.above(table.levels)]
        keep |= part.is_blank(table.levels)
        codes = [own[keep] for own in table.levels.codes]
        members, renumbered = [], []
        for dictionary, own in zip(
            table.levels.members, codes or [np.flatnonzero(keep)], strict=True
        ):
            used = np.zeros(len(dictionary), bool)
            used[own] = True
            members.append(narrowed(dictionary, used.tobytes()))
            renumbered += [_places(used)[own]] if codes else []
        tables[part.path] = Table(
            Levels(members, renumbered),
            table.evidence.take(np.flatnonzero(keep)),
            table.history and _of_levels(table.history, keep),
        )
    return replace(fitted, tables=tables)


def without_idle_times(fitted: Fitted) -> Fitted:
    """The same with only the times at which some history has evidence."""
    if not (timeline := fitted.timeline):
        return fitted
    used = np.zeros(len(timeline.history.times), bool)
    for history in (timeline.history, *(table.history for table in fitted.tables.values())):
        assert history
        used[unstamp(history.stamps)[1]] = True
    times, places = timeline.history.times[used], _places(used)

    def moved(history: History) -> History:
        levels, moments = unstamp(history.stamps)
        return History(stamp(levels, places[moments]), history.evidence, times)

    tables = {
        path: replace(table, history=table.history and moved(table.history))
        for path, table in fitted.tables.items()
    }
    timeline = timeline.changed(history=moved(timeline.history))
    return replace(fitted, tables=tables, timeline=timeline)


def _of_levels(history: History, keep: Mask) -> History:
    """It takes time in the cells that are kept, not in all."""
    kept, zero = np.flatnonzero(keep), np.zeros(1, np.intp)
    start, stop = np.searchsorted(history.stamps, [stamp(kept, zero), stamp(kept + 1, zero)])
    levels = np.repeat(np.arange(len(kept)), stop - start)
    cells = np.arange(len(levels)) + (stop - np.cumsum(stop - start))[levels]
    stamps = stamp(levels, unstamp(history.stamps[cells])[1])
    return History(stamps, history.evidence.take(cells), history.times)


def _places(kept: Mask) -> Integers:
    return np.cumsum(kept, dtype=np.int32) - 1

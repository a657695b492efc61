"""Encoding new rows in memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame, read_frame
from meanfold.data.threads import Once, run_all, thread_count
from meanfold.engines.memory.backfit import Model
from meanfold.engines.memory.members import hardest_first, member_values
from meanfold.engines.memory.result import Result
from meanfold.errors import listed, refuse_unseen, warn
from meanfold.keys import ItemEntries, Key, Member, column_of
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import require_columns
from meanfold.schemes.past import Horizon
from meanfold.state.fitted import Fitted

Watch = Callable[[Key, Levels, Integers, ItemEntries | None], None]
"""Is shown the level of each row or item of a key."""


def read_new_rows(fitted: Fitted, X: Any) -> Frame:
    """New rows, with their columns named as at fit."""
    frame, columns = read_frame(X), fitted.plan.columns
    if fitted.named and frame.library != "numpy":
        require_columns(fitted.plan, frame.names)
        return frame
    if len(frame.names) != len(columns):
        raise ValueError(
            f"X has {len(frame.names)} features, but TargetEncoder is expecting {len(columns)} "
            f"features as input. Columns without names are matched by position: {listed(columns)}."
        )
    if fitted.named and not columns[0].isdigit():
        warn(
            "X does not have valid feature names, but TargetEncoder was fitted with feature "
            "names. Its columns are matched by position.",
        )
    frame.rename(columns)
    return frame


def transform(fitted: Fitted, frame: Frame, n_jobs: Any, watch: Watch | None = None) -> Any:
    threads = thread_count(n_jobs, frame.n_rows)
    result = Result(fitted.plan, frame, threads)
    if frame.n_rows:
        applier = _Applier(fitted, frame, result, watch)
        families = hardest_first(fitted.plan.families, frame, threads)
        run_all([partial(applier.encode_family, family) for family in families], threads)
    return result.to_native()


class _Applier:
    def __init__(self, fitted: Fitted, frame: Frame, result: Result, watch: Watch | None) -> None:
        self.fitted, self.plan, self.frame, self.result = fitted, fitted.plan, frame, result
        self._watch = watch
        # Keys that share a member share its dictionary too, so it is looked up once for them all.
        self._found: dict[tuple[int, Member], Once[Integers]] = {}
        self._reused = len({m for key in self.plan.keys for m in key.members}) < sum(
            len(key.members) for key in self.plan.keys
        )
        if (past := self.plan.past) and fitted.timeline:
            self.moments, family = past.moments(frame)
            past.require_family(fitted.timeline.family, family)
            self.horizon = Horizon(past, fitted.timeline, self.moments.times)
            past.require_fresh(int(self.horizon.is_stale[self.moments.rank].sum()))

    def encode_family(self, family: list[Key]) -> None:
        if family[0].joint:
            self._encode_joint(family[0])
            return
        above: dict[Measure, Floats] = {}
        for key in family:
            codes, items = self._levels(key)
            table = self.fitted.tables[key.name]
            self._check_seen(key, table.levels, codes, items)
            if table.history is None:
                above = self._look_up(key, codes, items, above, keep=key is not family[-1])
            else:
                stamps, cells, *_ = self.moments.spread(items.rows if items else None).cells(codes)
                if key.parent is None:
                    windows = self.horizon.windows(table.history, stamps, cells)
                else:  # unseen levels share a code but not a parent, so they cannot share a cell
                    windows = self.horizon.windows(table.history, stamps[cells], None)
                shrinkages = self.fitted.shrinkages[key.name]
                above = self.result.write_visible(key, shrinkages, windows, above, items)

    def _look_up(
        self,
        key: Key,
        codes: Integers,
        items: ItemEntries | None,
        above: dict[Measure, Floats],
        *,
        keep: bool,
    ) -> dict[Measure, Floats]:
        """Write the values of the rows' levels and, for a child, return them by row."""
        by_row = {}
        for measure, values in self.fitted.values(key).items():
            if self.fitted.inherits(key, measure):
                by_row[measure] = np.where(codes < len(values) - 1, values[codes], above[measure])
                self.result.write(key, measure, by_row[measure], None)
                continue
            self.result.write(key, measure, values, codes, items)
            if keep:
                by_row[measure] = values[codes]
        return by_row

    def _levels(self, key: Key) -> tuple[Integers, ItemEntries | None]:
        levels = self.fitted.tables[key.name].levels
        if key.items is None:
            return self._find_levels(levels, key), None
        items = key.items.explode(self.frame.column(key.columns[0]), self.result.run)
        found = levels.members[0].find(items.dictionary.values, key.columns[0])
        return found.take(items.codes), items

    def _find_levels(self, levels: Levels, key: Key) -> Integers:
        pairs = zip(levels.members, key.members, strict=True)
        return levels.find([self._find(*pair) for pair in pairs])

    def _find(self, dictionary: Dictionary, member: Member) -> Integers:
        def find() -> Integers:
            return dictionary.find(member_values(self.frame, member), column_of(member))

        if not self._reused:
            return find()
        return self._found.setdefault((id(dictionary), member), Once(find))()

    def _encode_joint(self, key: Key) -> None:
        members = self.fitted.joints[key.name]
        codes = []
        for effects, part in zip(members, key.parts, strict=True):
            codes.append(self._find_levels(effects.levels, part))
            self._check_seen(part, effects.levels, codes[-1], None)
        model = Model(self.fitted.means, [m.effects for m in members], [m.weight for m in members])
        scores = model.score(codes, self.plan.options.unseen)
        for measure in self.plan.measures[key.name]:
            self.result.write(key, measure, scores[measure.column], None)

    def _check_seen(
        self, key: Key, levels: Levels, codes: Integers, items: ItemEntries | None
    ) -> None:
        if not self.plan.options.refuse_unseen:
            if self._watch:
                self._watch(key, levels, codes, items)
            return
        unseen = codes == len(levels)
        if unseen.any():
            first = int(unseen.argmax())
            if items is None:
                example = [self.frame.column(name)[first].as_py() for name in key.columns]
            else:
                example = [items.dictionary.values[items.codes[first]].as_py()]
            refuse_unseen(key.name, int(unseen.sum()), example)

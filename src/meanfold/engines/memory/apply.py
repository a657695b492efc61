"""Encoding new rows in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame, read_frame
from meanfold.data.texts import Texts
from meanfold.data.threads import run_all, thread_count
from meanfold.data.values import to_mask
from meanfold.engines.memory.members import Shared, hardest_first
from meanfold.engines.memory.result import Result
from meanfold.errors import MeanfoldError, listed, refuse_unseen, warn
from meanfold.keys import Coded, ItemEntries, Key, Path, Vocabulary, summed_by
from meanfold.plan.outputs import Measure, Output
from meanfold.schemes.past import VisiblePast
from meanfold.schemes.timeline import Horizon, Timeline
from meanfold.state.base import State
from meanfold.state.drift import RowCounts
from meanfold.state.served import Served, Slot, build

Watch: TypeAlias = Callable[[Key, Coded], None]
"""Is shown the level of each row or item of each of `Plan.parts`."""


def read_new_rows(state: State, X: Any) -> Frame:
    """New rows, with their columns named as at fit."""
    frame, columns, name = read_frame(X), state.plan.columns, state.plan.estimator
    if state.named and frame.library != "numpy":
        # Readers differ on whether the header "age, job" names a column " job".
        lacking = {column.strip(): column for column in columns if column not in frame.position}
        if lacking:
            own = set(columns)
            frame.rename([n if n in own else lacking.pop(n.strip(), n) for n in frame.names])
        state.plan.require_columns(frame.names)
        return frame
    if len(frame.names) != len(columns):
        raise MeanfoldError(
            f"X has {len(frame.names)} features, but {name} is expecting {len(columns)} "
            f"features as input. Columns without names are matched by position: {listed(columns)}."
        )
    if state.named and not columns[0].isdigit():
        warn(
            f"X does not have valid feature names, but {name} was fitted with feature "
            "names. Its columns are matched by position.",
        )
    frame.rename(columns)
    return frame


def transform(served: Served, frame: Frame, n_jobs: Any, watch: Watch | None = None) -> Any:
    threads = thread_count(n_jobs, frame.n_rows)
    result = Result(served.plan, frame)
    if frame.n_rows:
        applier = _Applier(served, frame, result, watch)
        encode = applier.in_time(served.timeline) if served.timeline else applier.look_up
        families = hardest_first(served.plan.hierarchies, frame, threads)
        run_all([partial(encode, family) for family in families], threads)
    return result.to_native()


def level_counts(served: Served, X: Any) -> dict[Path, RowCounts]:
    """How many new rows each level has, for each part of a key."""
    frame, counts = read_new_rows(served, X), {}
    for part in (part for key in served.plan.keys for part in key.coded_parts):
        levels, codes, items = part.find(frame, served.tables[part.path].levels)
        is_counted = np.ones(len(codes), bool) if items is None else items.is_item
        if (summed := summed_by(part)) is not None and summed in frame.position:
            is_counted = to_mask(frame.column(summed).is_valid())
        by_level = np.bincount(codes[is_counted], minlength=len(levels) + 1).astype(float)
        unseen_missing = 0
        if items is None and by_level[-1]:
            nulls = [to_mask(member.read(frame).is_null()) for member in part.members]
            unseen_missing = int(np.any(nulls, axis=0)[is_counted & (codes == len(levels))].sum())
        counts[part.path] = RowCounts(by_level, float(unseen_missing))
    return counts


class _Applier:
    def __init__(self, served: Served, frame: Frame, result: Result, watch: Watch | None) -> None:
        self.served, self.frame, self.result, self._watch = served, frame, result, watch
        # Keys that share a member share its dictionary too, so it is looked up once for them all.
        pairs = (
            pair
            for part in served.plan.parts
            for pair in zip(served.tables[part.path].levels.members, part.members, strict=True)
        )
        self._found = Shared(lambda known, member: member.find(frame, known), pairs)

    def look_up(self, family: list[Key]) -> None:
        parts = (part for key in family for part in key.coded_parts)
        coded = {part.path: self._find(part) for part in parts}
        for key in family:
            built = build(self.served, key, _Arrays(self.served, self.frame, coded))
            outputs = self.served.plan.outputs[key.name]
            for measure, picked in {out.measure: built[out.name] for out in outputs}.items():
                self.result.write(key, measure, *picked)

    def in_time(self, timeline: Timeline) -> Callable[[list[Key]], None]:
        """The same where each row sees the history as of its own time."""
        moments = timeline.read(self.frame)
        horizon = Horizon(timeline, moments.times)
        timeline.timing.require_fresh(int(horizon.is_stale[moments.rank].sum()))
        past = VisiblePast(horizon)

        def encode(family: list[Key]) -> None:
            above: dict[Measure, Floats] = {}
            for key in family:
                (_, codes, items), history = self._find(key), self.served.tables[key.path].history
                assert history
                stamps, cells, *_ = moments.spread(items.rows if items else None).cells(codes)
                if above:  # unseen levels share a code but not a parent, so not a cell either
                    windows = past.windows(history, stamps[cells], None)
                else:
                    windows = past.windows(history, stamps, cells)
                shrinkages = self.served.shrinkages[key.path]
                above = self.result.write_visible(key, shrinkages, windows, above, items)

        return encode

    def _find(self, part: Key) -> Coded:
        levels = self.served.tables[part.path].levels
        coded = part.find(self.frame, levels, self._found)
        if self.served.plan.options.refuse_unseen:
            self._require_seen(part, coded)
        elif self._watch:
            self._watch(part, coded)
        return coded

    def _require_seen(self, part: Key, coded: Coded) -> None:
        unseen, items = coded.codes == len(coded.levels), coded.items
        if unseen.any():
            first = int(unseen.argmax())
            if items is None:
                example = [self.frame.column(name)[first].as_py() for name in part.columns]
            else:
                example = [items.dictionary.values[items.codes[first]].as_py()]
            refuse_unseen(part.name, int(unseen.sum()), example)


class _Picked(NamedTuple):
    """Entry ``i`` has the value ``values[codes[i]]``, which is not spelled out until it must be."""

    values: Floats
    codes: Integers | None = None
    items: ItemEntries | None = None

    def by_row(self) -> Floats:
        return self.values if self.codes is None else self.values.take(self.codes)


class _Arrays:
    """The `meanfold.state.served.Builder` for arrays."""

    def __init__(self, served: Served, frame: Frame, coded: dict[Path, Coded]) -> None:
        self._served, self._coded = served, coded
        self._frame = frame
        self._cut: dict[Path, tuple[Texts, Integers, Integers]] = {}

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> _Picked:
        levels, codes, items = self._coded[parts[0].path]
        own = _Picked(self._served.lookup(parts[0]).values[slot], codes, items)
        if len(parts) == 1:
            return own
        above = self.first_seen(parts[1:], slot)
        return _Picked(np.where(codes < len(levels), own.by_row(), above.by_row()))

    def over_tokens(self, part: Vocabulary, slot: Slot) -> _Picked:
        lookup = self._served.lookup(part)
        if part.path not in self._cut:
            texts, codes = part.texts(self._frame, keep_recent=lookup.keeps_recent)
            known = lookup.levels.members[0].find(texts.tokens, part.name)
            self._cut[part.path] = texts, codes, known
        texts, codes, known = self._cut[part.path]
        return _Picked(texts.scores(lookup.values[slot][known, None])[:, 0], codes)

    def total(self, start: float, terms: Sequence[_Picked]) -> _Picked:
        return _Picked(np.asarray(sum((term.by_row() for term in terms), start)))

    def if_positive(self, test: _Picked, then: _Picked, otherwise: float) -> _Picked:
        return _Picked(np.where(test.by_row() > 0, then.by_row(), otherwise))

    def summaries(self, key: Key, outputs: Sequence[Output]) -> list[_Picked]:
        """`Result.write` reduces the items, for all outputs of a measure in one pass."""
        return [self.first_seen([key], output.measure) for output in outputs]

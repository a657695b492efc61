"""Encoding new rows in memory.

As a rule a level has one value for each output, and a row only looks it up. Under `Past`, a row
sees the history as of its own time, so the values are computed for the rows at hand.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame, read_frame
from meanfold.data.texts import Texts
from meanfold.data.threads import run_all, thread_count
from meanfold.data.values import Kind, kind_of, to_mask
from meanfold.engines.memory.members import Shared, hardest_first
from meanfold.engines.memory.result import Result
from meanfold.errors import DataError, advise, listed, refuse_unseen
from meanfold.keys import Coded, ItemEntries, Key, Member, Path, Vocabulary, summed_by
from meanfold.keys.number import as_plain_numbers
from meanfold.levels import Dictionary
from meanfold.plan.options import Jobs
from meanfold.plan.outputs import Measure, Output
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.history import Moments
from meanfold.schemes.past import VisiblePast
from meanfold.schemes.timeline import Horizon, Timeline
from meanfold.state.base import State
from meanfold.state.drift import RowCounts
from meanfold.state.served import Served, Slot, build

Watch: TypeAlias = Callable[[Key, Coded], None]
"""A function that is shown the level of each row or item, for each of `Plan.parts`."""


def read_new_rows(state: State, X: Any) -> Frame:
    """Read new rows, and give their columns the names that they had at fit."""
    frame = read_frame(X)
    if state.named and frame.library != "numpy":
        _match_by_name(frame, state.plan.columns)
        state.plan.require_columns(frame.names)
    else:
        _match_by_position(frame, state)
    if isinstance(state.plan, EncoderPlan):
        _read_as_numbers(frame, state.plan.passed_numbers)
        for name in state.plan.text_at_fit.columns:
            if kind_of(frame.column(name).type) != Kind.TEXT:
                frame.put(name, state.plan.text_at_fit.restore(name, frame.column(name)))
    return frame


def _read_as_numbers(frame: Frame, names: Sequence[str]) -> None:
    """Read columns that were numbers at fit, where a marker such as ``?`` has made them text."""
    for name in names:
        if frame.has_number_type(name) or frame.kind(name) == Kind.COMPLEX:
            continue
        cells = frame.column(name)
        if kind_of(cells.type) in (Kind.TEXT, Kind.MIXED):
            frame.read_as(name, as_plain_numbers(cells, name))


def _match_by_name(frame: Frame, columns: Sequence[str]) -> None:
    """Rename the columns that differ from those of the fit only by the spaces around them.

    Readers differ on whether the header "age, job" names a column " job".
    """
    lacking = {column.strip(): column for column in columns if column not in frame.position}
    if lacking:
        known = set(columns)
        frame.rename([n if n in known else lacking.pop(n.strip(), n) for n in frame.names])


def _match_by_position(frame: Frame, state: State) -> None:
    """The messages begin as scikit-learn's do, because its estimator checks look for that."""
    columns, estimator = state.plan.columns, state.plan.estimator
    if len(frame.names) != len(columns):
        raise DataError(
            "X has {count} features, but {estimator} is expecting {expected} features as input.",
            "Columns without names are matched by position: {columns}.",
            count=len(frame.names),
            estimator=estimator,
            expected=len(columns),
            columns=listed(columns),
        )
    has_real_names = state.named and not columns[0].isdigit()
    if has_real_names:
        advise(
            "X does not have valid feature names, but {estimator} was fitted with feature names.",
            "Its columns are matched by position.",
            estimator=estimator,
        )
    frame.rename(columns)


def transform(served: Served, frame: Frame, n_jobs: Jobs, watch: Watch | None = None) -> Any:
    """Encode rows that `read_new_rows` has read. Each hierarchy is a task for a thread."""
    threads = thread_count(n_jobs, frame.n_rows)
    result = Result(served.plan, frame)
    if not frame.n_rows:
        return result.to_native()
    applier = _Applier(served, frame, result, watch)
    encode: Callable[[list[Key]], None] = applier.look_up
    if served.timeline:
        moments = moments_of(frame, served.timeline)
        # The look-ups hold the values at the end of history, which all frozen rows get.
        if not Horizon(served.timeline, moments.times[:1]).stands_still:
            past = VisiblePast(Horizon(served.timeline, moments.times))
            encode = partial(applier.as_of, moments, past)
    hierarchies = hardest_first(served.plan.hierarchies, frame, threads)
    run_all([partial(encode, hierarchy) for hierarchy in hierarchies], threads)
    return result.to_native()


def moments_of(frame: Frame, timeline: Timeline) -> Moments:
    """Return when an encoder's rows happened, unless the timeline refuses them."""
    moments = timeline.read(frame)
    timeline.require_labels_for(moments.times[moments.ordered])
    return moments


def level_counts(served: Served, X: Any) -> dict[Path, RowCounts]:
    """Count the new rows of each level, for each part of a key that gives rows levels."""
    frame = read_new_rows(served, X)
    parts = [part for key in served.plan.keys for part in key.coded_parts]
    return {part.path: _count_rows(served, part, frame) for part in parts}


def _count_rows(served: Served, part: Key, frame: Frame) -> RowCounts:
    levels, codes, items = part.find(frame, served.tables[part.path].levels)
    summed = summed_by(part)
    if summed is not None and summed in frame.position:
        is_counted = to_mask(frame.column(summed).is_valid())
    elif items is not None:
        is_counted = items.is_item
    else:
        is_counted = np.ones(len(codes), bool)
    by_level = np.bincount(codes[is_counted], minlength=len(levels) + 1).astype(float)
    n_unseen = by_level[-1]
    if items is not None or not n_unseen:
        return RowCounts(by_level, 0.0)
    nulls = [to_mask(member.read(frame).is_null()) for member in part.members]
    is_unseen_and_missing = is_counted & (codes == len(levels)) & np.any(nulls, axis=0)
    return RowCounts(by_level, float(is_unseen_and_missing.sum()))


class _Applier:
    """One ``transform``. Its methods `look_up` and `as_of` each write one hierarchy."""

    def __init__(self, served: Served, frame: Frame, result: Result, watch: Watch | None) -> None:
        self._served = served
        self._frame = frame
        self._result = result
        self._watch = watch
        # Keys that share a member share its dictionary too, so it is looked up once for them all.
        calls: list[tuple[Dictionary, Member]] = []
        for part in served.plan.parts:
            calls += zip(served.tables[part.path].levels.members, part.members, strict=True)
        self._find_member = Shared(lambda known, member: member.find(frame, known), calls)

    def look_up(self, hierarchy: list[Key]) -> None:
        """Give each row the values that its levels have."""
        coded = {part.path: self._find(part) for key in hierarchy for part in key.coded_parts}
        for key in hierarchy:
            by_name = build(self._served, key, _Arrays(self._served, self._frame, coded))
            # One write fills all outputs of a measure, which differ only in how items are reduced.
            outputs = self._served.plan.outputs[key.name]
            by_measure = {output.measure: by_name[output.name] for output in outputs}
            for measure, picked in by_measure.items():
                self._result.write(key, measure, picked.values, picked.codes, picked.items)

    def as_of(self, moments: Moments, past: VisiblePast, hierarchy: list[Key]) -> None:
        """Give each row what it sees of the history at its own time."""
        parents: dict[Measure, Floats] = {}
        for key in hierarchy:
            coded = self._find(key)
            history = self._served.tables[key.path].history
            assert history
            if len(moments.times) == 1 and len(coded.levels) < len(coded.codes) and not parents:
                by_level = past.of_levels(history, len(coded.levels) + 1)  # The last is unseen.
                windows = [replace(visible, cells=coded.codes) for visible in by_level]
            else:
                cells = moments.spread(coded.rows).cells(coded.codes)
                if parents:  # Unseen levels share a code but not a parent, so each row is a cell.
                    windows = past.windows(history, cells.stamps[cells.of_row], None)
                else:
                    windows = past.windows(history, cells.stamps, cells.of_row)
            shrinkages = self._served.shrinkages[key.path]
            parents = self._result.write_visible(key, shrinkages, windows, parents, coded.items)

    def _find(self, part: Key) -> Coded:
        """Find the rows' levels, and refuse or report those that are unseen."""
        coded = part.find(self._frame, self._served.tables[part.path].levels, self._find_member)
        if self._served.plan.options.refuse_unseen:
            require_seen(part, coded, self._frame)
        elif self._watch:
            self._watch(part, coded)
        return coded


def require_seen(part: Key, coded: Coded, frame: Frame) -> None:
    """Refuse the rows of a frame if any has an unseen level."""
    is_unseen = coded.codes == len(coded.levels)
    if not is_unseen.any():
        return
    first = int(is_unseen.argmax())
    if coded.items is None:
        example = [frame.column(name)[first].as_py() for name in part.columns]
    else:
        example = [coded.items.dictionary.values[coded.items.codes[first]].as_py()]
    refuse_unseen(part.name, int(is_unseen.sum()), example)


class _Picked(NamedTuple):
    """Entry ``i`` has the value ``values[codes[i]]``, which is not spelled out until it must be."""

    values: Floats
    codes: Integers | None = None
    items: ItemEntries | None = None

    def by_row(self) -> Floats:
        return self.values if self.codes is None else self.values.take(self.codes)


class _Tokenised(NamedTuple):
    """A column of text, cut into tokens."""

    texts: Texts
    text_of_row: Integers
    code_of_token: Integers
    """The position of each of the texts' tokens among those of the fit."""


class _Arrays:
    """The `meanfold.state.served.Builder` for arrays."""

    def __init__(self, served: Served, frame: Frame, coded: dict[Path, Coded]) -> None:
        self._served = served
        self._frame = frame
        self._coded = coded
        self._tokenised: dict[Path, _Tokenised] = {}

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> _Picked:
        levels, codes, items = self._coded[parts[0].path]
        first = _Picked(self._served.lookup(parts[0]).values[slot], codes, items)
        if len(parts) == 1:
            return first
        above = self.first_seen(parts[1:], slot)
        return _Picked(np.where(codes < len(levels), first.by_row(), above.by_row()))

    def over_tokens(self, part: Vocabulary, slot: Slot) -> _Picked:
        lookup = self._served.lookup(part)
        if part.path not in self._tokenised:
            texts, text_of_row = part.texts(self._frame, keep_recent=lookup.keeps_recent)
            code_of_token = lookup.levels.members[0].find(texts.tokens, part.name)
            self._tokenised[part.path] = _Tokenised(texts, text_of_row, code_of_token)
        texts, text_of_row, code_of_token = self._tokenised[part.path]
        effects = lookup.values[slot][code_of_token, None]
        return _Picked(texts.scores(effects)[:, 0], text_of_row)

    def total(self, start: float, terms: Sequence[_Picked]) -> _Picked:
        return _Picked(np.asarray(sum((term.by_row() for term in terms), start)))

    def if_positive(self, test: _Picked, then: _Picked, otherwise: float) -> _Picked:
        return _Picked(np.where(test.by_row() > 0, then.by_row(), otherwise))

    def summaries(self, key: Key, outputs: Sequence[Output]) -> list[_Picked]:
        """Leave the items to `Result.write`, which makes all summaries of a measure in one pass."""
        return [self.first_seen([key], output.measure) for output in outputs]

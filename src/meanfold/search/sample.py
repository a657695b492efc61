"""The rows on which candidates are tried, encoded as ``fit_transform`` would encode them."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import read_frame
from meanfold.data.values import to_floats
from meanfold.engines import memory
from meanfold.keys import Key, Member, Plain
from meanfold.levels import Dictionary, Levels, number_combinations
from meanfold.plan.abilities import refusal_under
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Folds, Past, Scheme, Splitter
from meanfold.schemes.scheme import Entries, TrainingRows, VisibleCells
from meanfold.search.columns import numeric_columns
from meanfold.smoothing.blend import Shrinkage
from meanfold.smoothing.estimates import LevelTable
from meanfold.state.evaluation import evaluate_cells
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import settle_smoothing, with_pairs
from meanfold.state.small_levels import hides_levels
from meanfold.statistics import KeyStats, statistic_of
from meanfold.targets.labels import Labels

_MOST_LABEL_VALUES = 1_000_000
"""Rows times target columns. The search holds that much for each column that it has accepted."""

_LEAST_TRUST = 0.01
_FEWEST_TO_HALVE, _FEWEST_BLOCKS = 1000, 20

MEAN, DIFF, COUNT = map(statistic_of, ["mean", "diff", "count"])


class Sample:
    """At most ``max_rows`` of the labelled training rows, bound to the scheme.

    An encoding is an array by target column and row. `Past` gives one for each window.
    """

    def __init__(self, training: memory.Training, copies: Integers | None, max_rows: int) -> None:
        """Rows with one number in ``copies`` are searched as a group, whatever the scheme."""
        plan, rows = training.plan, training.rows
        chosen = _choose_rows(training, max_rows)
        self.n_rows, self.labels = len(chosen), _tamed(rows.labels.take(chosen))
        pairs = zip(self.labels.values, rows.labels.take(chosen).values, strict=True)
        self.is_tamed = not all(np.array_equal(*pair) for pair in pairs)
        self.numeric = numeric_columns(training)
        needed = [*plan.sources, *plan.scheme.columns, *self.numeric]
        columns = {name: rows.frame.column(name).take(chosen) for name in needed}
        self.frame = read_frame(pa.table(columns))
        groups = rows.groups if copies is None else copies
        groups = None if groups is None else groups[chosen]
        self.rows = TrainingRows(self.frame, self.labels, groups, rows.seed)
        # Gain is about the means themselves, whatever the user has the outputs look like.
        options = replace(
            plan.options,
            scheme=_scheme_for(training, chosen, has_copies=copies is not None),
            noise=0.0,
            unseen=None,
            drop_class=None,
            dtype="float64",
        )
        self.plan, self._asked = replace(plan, options=options), plan.scheme
        self._scheme = options.scheme.bind(self.rows)
        self.groups = self._scheme.groups
        self._means = [Measure(MEAN, column) for column in range(plan.width)]
        self._coded: dict[Member, tuple[Dictionary, Integers]] = {}

    @property
    def can_refit(self) -> bool:
        """Whether the scheme is few enough splits for a `Joint` key, and no level is pooled."""
        if hides_levels(self.plan):
            return False
        try:
            return self.plan.scheme.has_splits and bool(next(self._scheme.splits()))
        except ValueError:
            return False

    @property
    def can_count(self) -> bool:
        """With groups or weights a count is out of fold, and a poor measure of size."""
        uneven = self.labels.has_uneven_weights and self._asked.time_column is None
        return self.groups is None and not uneven and not refusal_under(COUNT, self._asked)

    @cached_property
    def blocks(self) -> Integers | None:
        """Rows with one code here never see each other and may be alike for reasons of their own.

        They are groups or moments. None where the rows are independent.
        """
        if isinstance(self.plan.scheme, Past):
            return self.plan.scheme.moments(self.frame)[0].rank
        if self.groups is None and (columns := self.plan.scheme.columns):
            return self.coded(Plain(columns[0]))[1]
        return self.groups

    @cached_property
    def judged(self) -> Integers | slice:
        """The rows on which gain is measured. Under `Past`, new rows are most like the latest."""
        if not isinstance(self.plan.scheme, Past) or self.blocks is None:
            return slice(None)
        return np.flatnonzero(self.blocks >= np.sort(self.blocks)[self.n_rows // 2])

    def numbers(self) -> list[Floats]:
        """What reaches the model without labels: the numeric columns, and dates as days."""
        members = [*map(Plain, self.numeric), *(key.members[0] for key in self.plan.number_keys)]
        return [to_floats(member.read(self.frame)) for member in members]

    def coded(self, member: Member) -> tuple[Dictionary, Integers]:
        if member not in self._coded:
            values = member.fitted_to(self.frame).read(self.frame)
            self._coded[member] = Dictionary.of(values)
        return self._coded[member]

    def levels(self, members: Sequence[Member]) -> tuple[Levels, Integers]:
        coded = [self.coded(member) for member in members]
        sizes = [len(dictionary) for dictionary, _ in coded]
        if len(members) == 1 or math.prod(sizes) >= 2**62:
            return Levels.of(coded)
        # A search never asks for a level's values, so one packed number can stand for them.
        packed = np.zeros(self.n_rows, np.int64)
        for size, (_, codes) in zip(sizes, coded, strict=True):
            packed *= size
            packed += codes
        return Levels.of([Dictionary.of(pa.array(packed))])

    def clusters(self, levels: Levels, codes: Integers) -> Integers | None:
        """A number for each level within each of the `blocks`."""
        if self.blocks is None:
            return None
        sizes = [len(levels), int(self.blocks.max()) + 1]
        return number_combinations([codes, self.blocks], sizes)[0]

    def encodings(self, levels: Levels, codes: Integers) -> tuple[str | None, list[Floats]]:
        """A key's encodings, and their statistic: the mean, unless smoothing leaves it flat.

        A flat mean is of no use to a model, whatever its last digits hold. For classes ``diff``,
        which is not smoothed, takes its place. Otherwise there is no statistic to offer.
        """
        gathered = self._scheme.gather(Entries(codes, len(levels), self.labels))
        total = replace(gathered.total, rows=self.labels.count_rows(codes, len(levels)))
        plan, totals, centres = self.plan, self.labels.totals, self.plan.offsets
        table = partial(with_pairs, LevelTable.of(total), plan, total, gathered.history)
        alphas = settle_smoothing(plan, ("",), totals, table)
        usual_weight = np.average(total.weight, weights=total.weight)
        flat, shrinkages = False, [Shrinkage(alphas[owner]) for owner in plan.targets.owners]
        if plan.given_smoothing(("",), 0) is None:
            flat = bool(np.min(np.array(alphas)) * _LEAST_TRUST > usual_weight)
            pairs = zip(shrinkages, totals.means + centres, strict=True)
            shrinkages = [replace(own, centres={"mean": mean}) for own, mean in pairs]
        has_diff = self.plan.targets.all_classes and not refusal_under(DIFF, plan.scheme)
        statistic = DIFF if flat and has_diff and self.is_sparse(len(levels)) else MEAN
        measures = [Measure(statistic, mean.column) for mean in self._means]
        values = [self._values(visible, measures, shrinkages) for visible in gathered.windows]
        return None if flat and statistic is MEAN else statistic.name, values

    def is_sparse(self, n_levels: int) -> bool:
        return 4 * n_levels >= self.n_rows

    def counts(self, levels: Levels, codes: Integers) -> list[Floats]:
        """Each has a single row, which serves every target column."""
        gathered = self._scheme.gather(Entries(codes, len(levels), self.labels, counted=True))
        windows = [gathered.count] if gathered.count else gathered.windows
        return [self._values(visible, [Measure(COUNT)]) for visible in windows]

    def prior(self) -> Floats:
        """The mean of all that each row may see."""
        gathered = self._scheme.gather(Entries(np.zeros(self.n_rows, np.int32), 1, self.labels))
        return self._values(gathered.windows[0], self._means)

    def encode(self, keys: Sequence[Key]) -> Iterator[list[Floats]]:
        """The encodings of each of any keys: `Items`, `Hierarchy` and `Joint` too."""
        plan = self.plan_of(keys, {key.name: "mean" for key in keys})
        _, table = fit_quietly(plan, self.rows)
        for key in keys:
            found: dict[tuple[int, str | None], list[Floats]] = {}
            for output in plan.outputs[key.name]:
                columns = found.setdefault((output.measure.window, output.reduce), [])
                columns.append(table[output.name].to_numpy())
            yield [np.array(columns) for columns in found.values()]

    @property
    def can_be_halved(self) -> bool:
        """Not with few rows or blocks, nor under a splitter that may stand for an order in time."""
        if isinstance(self.plan.scheme, Splitter) and (
            sum(len(test) for _, test in self._scheme.splits()) != self.n_rows
        ):
            return False
        largest = 1 if self.blocks is None else np.bincount(self.blocks).max()
        return bool(self.n_rows >= max(_FEWEST_TO_HALVE, _FEWEST_BLOCKS * largest))

    def plan_of(self, keys: Sequence[Key], stats: Mapping[str, KeyStats]) -> EncoderPlan:
        keys = tuple(key.with_members(lambda member: member.fitted_to(self.frame)) for key in keys)
        return replace(self.plan, keys=keys, number_keys=(), stats=stats)

    def _values(
        self, visible: VisibleCells, measures: list[Measure], shrinkages: Sequence[Shrinkage] = ()
    ) -> Floats:
        shrinkages = shrinkages or [Shrinkage(0.0)] * len(self._means)
        _, found = evaluate_cells(self.plan, shrinkages, visible, measures, {})
        by_cell = np.array(list(found.values()))
        return by_cell if visible.cells is None else by_cell.take(visible.cells, axis=1)


def fit_quietly(plan: EncoderPlan, rows: TrainingRows) -> tuple[Fitted, pa.Table]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Every level of")  # the real fit will say so
        return memory.fit_transform_sample(memory.Training(plan, rows))


def _tamed(labels: Labels) -> Labels:
    """Where a few amounts hold most of the variance, their tails are drawn in as by a logarithm."""
    tamed = []
    for target, values in zip(labels.targets.each, labels.values, strict=True):
        if target.kind == "continuous" and np.ptp(values):
            middle = np.median(values)
            distance = np.sort(np.abs(values - middle))
            squares = (distance / distance[-1]) ** 2
            if squares[len(squares) - len(squares) // 100 :].sum() > squares.sum() / 2:
                usual = np.median(distance[distance > 0])
                values = middle + usual * np.arcsinh((values - middle) / usual)
        tamed.append(values)
    return replace(labels, values=tuple(tamed))


def _choose_rows(training: memory.Training, max_rows: int) -> Integers:
    plan, rows = training.plan, training.rows
    size = min(max_rows, _MOST_LABEL_VALUES // plan.width)
    usable = np.flatnonzero(rows.labels.weights())
    if len(usable) <= size:
        return usable
    if isinstance(scheme := plan.scheme, Past):
        # Random rows would thin out every window. The latest are a whole stretch of history.
        rank = scheme.moments(rows.frame)[0].rank[usable]
        return np.sort(usable[np.argsort(rank, kind="stable")[-size:]])
    return np.sort(np.random.default_rng([rows.seed, 0]).choice(usable, size, replace=False))


def _scheme_for(training: memory.Training, chosen: Integers, *, has_copies: bool) -> Scheme:
    scheme, rows = training.plan.scheme, training.rows
    # Two leave-one-out columns can spell out the label, which looks like gain.
    if scheme.leaves_one_out or (has_copies and not scheme.is_dealt):
        return Folds()
    if not isinstance(scheme, Splitter):
        return scheme
    place = np.full(rows.frame.n_rows, -1)
    place[chosen] = np.arange(len(chosen))
    splits = scheme.bind(rows).splits()
    return Splitter([[place[part][place[part] >= 0] for part in split] for split in splits])

"""The rows on which candidates are tried, and any key encoded on them as a fit would encode it.

An *encoding* is an array by target column and row. A key has one for each window of `Past`, and
otherwise just one. `Sample.encode_levels` is the quick way to them, which thousands of crosses
take. `Sample.encode_keys` runs a whole fit, and so takes any kind of key.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import read_frame
from meanfold.data.values import to_floats
from meanfold.engines import memory
from meanfold.errors import NestedKeysWarning
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Member, Plain
from meanfold.levels import Dictionary, Levels
from meanfold.plan.abilities import refusal_under
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Past
from meanfold.schemes.scheme import BoundScheme, Entries, KeyEvidence, TrainingRows, VisibleCells
from meanfold.search.columns import numeric_columns
from meanfold.search.holdout import HoldOut
from meanfold.smoothing.blend import Shrinkage
from meanfold.smoothing.estimates import LevelTable
from meanfold.state.evaluation import evaluate_cells
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import settle_smoothing, with_pairs
from meanfold.statistics import KeyStats, Statistic, statistic_of
from meanfold.targets.labels import Labels

_MOST_LABEL_VALUES = 1_000_000
"""The most rows times target columns. The search holds that many numbers for each encoding."""

_LEAST_TRUST = 0.01
"""A key's means are flat if a usual level weighs less than this share of its alpha."""

_ROWS_PER_SPARSE_LEVEL = 4
"""A key is sparse if its levels have at most this many rows on average."""

_ROWS_PER_OUTLIER = 100
"""Amounts have heavy tails if the farthest one in this many rows holds most of their variance."""

_MOST_PACKED_LEVELS = 2**62
"""Below this many combinations, the codes of a cross fit in one 64-bit number."""

_UNNAMED = ("",)
"""The path of a key that is not in the plan, and so has no smoothing given by name."""

MEAN = statistic_of("mean")
DIFF = statistic_of("diff")
COUNT = statistic_of("count")


class Sample:
    """At most ``max_rows`` of the labelled training rows, with the columns that keys may read."""

    def __init__(self, training: memory.Training, max_rows: int) -> None:
        plan = training.plan
        chosen = _choose_rows(training, max_rows)
        self.n_rows = len(chosen)

        real_labels = training.rows.labels.take(chosen)
        self.labels = _with_short_tails(real_labels)
        self.is_compressed = not all(map(np.array_equal, self.labels.values, real_labels.values))
        """Whether ``labels`` are not the real ones, because their tails were drawn in."""

        self.numeric_columns = numeric_columns(training)
        needed = [*plan.sources, *plan.scheme.columns, *self.numeric_columns]
        frame = training.rows.frame
        columns = {name: frame.column(name).take(chosen) for name in needed}
        if plan.past:
            columns |= {name: frame.times(name).take(chosen) for name in plan.past.columns}
        self.frame = read_frame(pa.table(columns))
        self.holdout = HoldOut(training, chosen, self.frame, self.labels)

        # Gain is about the means themselves, whatever the user has the outputs look like.
        options = replace(
            plan.options,
            scheme=self.holdout.scheme,
            noise=0.0,
            unseen=None,
            drop_class=None,
            dtype="float64",
        )
        self.plan = replace(plan, options=options)
        self._coded: dict[Member, tuple[Dictionary, Integers]] = {}

    def numbers(self) -> list[Floats]:
        """What reaches a model without any label in it: the numeric columns, and dates as days."""
        members: list[Member] = [Plain(name) for name in self.numeric_columns]
        members += [key.members[0] for key in self.plan.number_keys]
        return [to_floats(member.read(self.frame)) for member in members]

    def coded(self, member: Member) -> tuple[Dictionary, Integers]:
        """The distinct values of a member and each row's code, which are found only once."""
        if member not in self._coded:
            values = member.fitted_to(self.frame).read(self.frame)
            self._coded[member] = Dictionary.of(values)
        return self._coded[member]

    def levels(self, members: Sequence[Member]) -> tuple[Integers, int]:
        """Each row's level in the cross of some members, and the number of those levels."""
        coded = [self.coded(member) for member in members]
        sizes = [len(dictionary) for dictionary, _ in coded]
        if len(members) > 1 and math.prod(sizes) < _MOST_PACKED_LEVELS:
            # A search never asks for a level's values, so one packed number can stand for them.
            packed = np.zeros(self.n_rows, np.int64)
            for dictionary, codes in coded:
                packed *= len(dictionary)
                packed += codes
            coded = [Dictionary.of(pa.array(packed))]
        levels, codes = Levels.of(coded)
        return codes, len(levels)

    def is_sparse(self, n_levels: int) -> bool:
        """Whether a key with this many levels has only a few rows in each."""
        return _ROWS_PER_SPARSE_LEVEL * n_levels >= self.n_rows

    def encode_levels(
        self, codes: Integers, n_levels: int, folds: BoundScheme | None = None
    ) -> tuple[str | None, list[Floats]]:
        """The statistic that a key with these levels should have, and its encodings.

        That is the mean, unless smoothing leaves it flat. A flat mean is of no use to a model,
        whatever its last digits hold. For classes and a sparse key, ``diff`` then takes its place,
        as it is not smoothed. Otherwise the statistic is None, and the encodings are the means.
        ``folds`` take the place of the search's scheme.
        """
        gathered = (folds or self.holdout.bound).gather(Entries(codes, n_levels, self.labels))
        total = replace(gathered.total, rows=self.labels.count_rows(codes, n_levels))
        shrinkages, is_flat = self._smoothing_of(total, gathered)

        def encodings(statistic: Statistic) -> list[Floats]:
            measures = self._measures(statistic)
            return [self._by_row(window, measures, shrinkages) for window in gathered.windows]

        if not is_flat:
            return MEAN.name, encodings(MEAN)
        can_use_diff = self.plan.targets.all_classes and not refusal_under(DIFF, self.plan.scheme)
        if can_use_diff and self.is_sparse(n_levels):
            return DIFF.name, encodings(DIFF)
        return None, encodings(MEAN)

    def count_levels(self, codes: Integers, n_levels: int) -> list[Floats]:
        """The counts of these levels, as encodings whose one column serves all targets."""
        gathered = self.holdout.bound.gather(Entries(codes, n_levels, self.labels, counted=True))
        windows = [gathered.count] if gathered.count else gathered.windows
        return [self._by_row(window, [Measure(COUNT)], self._unsmoothed) for window in windows]

    def prior(self) -> Floats:
        """The mean of all the labels that each row may see, as an encoding."""
        one_level = np.zeros(self.n_rows, np.int32)
        gathered = self.holdout.bound.gather(Entries(one_level, 1, self.labels))
        return self._by_row(gathered.windows[0], self._measures(MEAN), self._unsmoothed)

    def encode_keys(self, keys: Sequence[Key]) -> Iterator[list[Floats]]:
        """The encodings of each key's means. `Items` has one for each way to sum up a row."""
        plan = self.plan_of(keys, {key.name: "mean" for key in keys})
        _, table = fit_quietly(plan, self.holdout.rows)
        for key in keys:
            encodings = defaultdict(list)
            for output in plan.outputs[key.name]:
                column = table[output.name].to_numpy()
                encodings[output.measure.window, output.reduce].append(column)
            yield [np.array(columns) for columns in encodings.values()]

    def plan_of(self, keys: Sequence[Key], stats: Mapping[str, KeyStats]) -> EncoderPlan:
        """The plan that encodes just these keys on the sample."""
        keys = tuple(key.with_members(lambda member: member.fitted_to(self.frame)) for key in keys)
        return replace(self.plan, keys=keys, number_keys=(), stats=stats)

    def _smoothing_of(self, total: Evidence, gathered: KeyEvidence) -> tuple[list[Shrinkage], bool]:
        """The shrinkage of each target column, and whether it leaves all the key's means flat."""
        plan = self.plan
        totals = self.labels.totals
        level_table = partial(with_pairs, LevelTable.of(total), plan, total, gathered.history)
        alphas = settle_smoothing(plan, _UNNAMED, totals, level_table)
        if plan.given_smoothing(_UNNAMED, 0) is not None:
            return [Shrinkage(alphas[target]) for target in plan.targets.owners], False
        means = totals.means + plan.offsets
        shrinkages = [
            Shrinkage(alphas[target], centres={"mean": mean})
            for target, mean in zip(plan.targets.owners, means, strict=True)
        ]
        usual_weight = np.average(total.weight, weights=total.weight)
        return shrinkages, bool(np.min(np.array(alphas)) * _LEAST_TRUST > usual_weight)

    @property
    def _unsmoothed(self) -> list[Shrinkage]:
        return [Shrinkage(0.0)] * self.plan.width

    def _measures(self, statistic: Statistic) -> list[Measure]:
        return [Measure(statistic, column) for column in range(self.plan.width)]

    def _by_row(
        self, visible: VisibleCells, measures: list[Measure], shrinkages: Sequence[Shrinkage]
    ) -> Floats:
        """The value of each measure in each row, from the evidence that the row may see."""
        _, by_measure = evaluate_cells(self.plan, shrinkages, visible, measures, {})
        by_cell = np.array(list(by_measure.values()))
        return by_cell if visible.cells is None else by_cell.take(visible.cells, axis=1)


def fit_quietly(plan: EncoderPlan, rows: TrainingRows) -> tuple[Fitted, pa.Table]:
    """Run ``fit_transform`` on sampled rows, in which any copies are groups already."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NestedKeysWarning)  # The real fit will give it.
        return memory.fit_transform_sample(memory.Training(plan, rows))


def _choose_rows(training: memory.Training, max_rows: int) -> Integers:
    """The positions of the rows to search, in order."""
    rows = training.rows
    scheme = training.plan.scheme
    size = min(max_rows, _MOST_LABEL_VALUES // training.plan.width)
    labelled = np.flatnonzero(rows.labels.weights())
    if len(labelled) <= size:
        return labelled
    if isinstance(scheme, Past):
        # Random rows would thin out every window. The latest are a whole stretch of history.
        moments = scheme.moments(rows.frame)[0].rank[labelled]
        return np.sort(labelled[np.argsort(moments, kind="stable")[-size:]])
    return np.sort(np.random.default_rng([rows.seed, 0]).choice(labelled, size, replace=False))


def _with_short_tails(labels: Labels) -> Labels:
    """Draw in the tails of amounts of which a few would otherwise decide every gain."""
    compressed = []
    for target, values in zip(labels.targets.each, labels.values, strict=True):
        if target.kind == "continuous" and _has_heavy_tails(values):
            # arcsinh is nearly straight within the usual distance, and a logarithm beyond it.
            middle = np.median(values)
            distances = np.abs(values - middle)
            usual = np.median(distances[distances > 0])
            values = middle + usual * np.arcsinh((values - middle) / usual)
        compressed.append(values)
    return replace(labels, values=tuple(compressed))


def _has_heavy_tails(amounts: Floats) -> bool:
    if not np.ptp(amounts):
        return False
    distances = np.sort(np.abs(amounts - np.median(amounts)))
    squares = (distances / distances[-1]) ** 2  # The division keeps them from overflowing.
    first_outlier = len(squares) - len(squares) // _ROWS_PER_OUTLIER
    return bool(squares[first_outlier:].sum() > squares.sum() / 2)

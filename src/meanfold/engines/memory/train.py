"""Fitting an encoder in memory and, in the same pass, encoding the training rows by the scheme.

`read_training` checks the arguments and makes the plan. Each key then takes the same steps:

1. Its members give every row the code of a level.
2. The scheme gathers the evidence of each level, and what each row may see of it.
3. The smoothing is settled from that evidence.
4. For ``fit_transform``, what each row sees is written to the result.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import read_frame
from meanfold.data.threads import Once, run_all, thread_count
from meanfold.engines.memory.chosen import Choices, splits_of
from meanfold.engines.memory.members import Shared, hardest_first
from meanfold.engines.memory.result import Result
from meanfold.engines.memory.scores import fit_score_model
from meanfold.errors import warn_of_nested_keys
from meanfold.evidence.sums import Totals
from meanfold.keys import Coded, Key, Member, Path, column_name
from meanfold.levels import Dictionary
from meanfold.plan.copied_target import require_no_copy_of_target
from meanfold.plan.ids import warn_of_ids_in_memory
from meanfold.plan.options import EncoderOptions, Jobs
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import EncoderPlan, make_plan
from meanfold.plan.reading import read_rows, with_meaning_of_weights
from meanfold.plan.weights import warn_of_split_counts
from meanfold.plan.weights_in_memory import WeightedFrame
from meanfold.schemes.copies import Rows, copies_among
from meanfold.schemes.scheme import (
    MOST_ROWS_SHARED,
    BoundScheme,
    Entries,
    KeyEvidence,
    TrainingRows,
    is_nested,
)
from meanfold.schemes.tallies import LevelTally
from meanfold.smoothing.blend import Shrinkage
from meanfold.state.base import Table
from meanfold.state.blur import blurs_of
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import levels_with_weight, settle_shrinkage
from meanfold.state.small_levels import (
    as_served,
    evidence_of_every_level,
    hides_levels,
    shown_table,
)
from meanfold.targets.labels import Labels
from meanfold.targets.target import Targets

_FIRST_LOOK = 1000
"""So many first entries usually show that a key's levels span the groups."""


@dataclass(frozen=True)
class Training:
    """Checked training rows, and the plan for encoding them."""

    plan: EncoderPlan
    rows: TrainingRows


def read_training(
    params: Mapping[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    targets: Targets | None = None,
) -> Training:
    """Check everything that can be checked before the work starts.

    ``params`` are the encoder's. ``targets`` fixes the kinds and classes instead of reading them.
    """
    options = EncoderOptions.of(params)
    frame = read_frame(X)
    scheme = options.scheme.resolve(partial(column_name, frame.names, role="cv"))
    options = replace(options, scheme=scheme)
    rows, label_columns, group_columns, vectors = read_rows(
        frame, y, sample_weight, groups, options, targets
    )
    plan = make_plan(params, options, frame, label_columns, group_columns, rows.labels.targets)
    require_no_copy_of_target(plan, rows, vectors)
    if params["keys"] is None:
        warn_of_ids_in_memory(plan, frame, rows.labels)
    labels = with_meaning_of_weights(plan, frame, rows.labels)
    return Training(plan, replace(rows, labels=labels))


def fit(training: Training, n_jobs: Jobs) -> Fitted:
    """Gather the evidence, without encoding the training rows."""
    threads = thread_count(n_jobs, training.rows.frame.n_rows)
    return _Trainer(training, _bind_with_copies_together, result=None).run(threads)


def fit_transform(training: Training, n_jobs: Jobs) -> tuple[Fitted, Any]:
    """Return the fit, and the training rows as the scheme encodes them."""
    return _fit_and_encode(training, _bind_with_copies_together, n_jobs)


def fit_transform_sample(training: Training) -> tuple[Fitted, Any]:
    """Do `fit_transform` on one thread, for rows whose groups already keep their copies together.

    The search looks for copies once, in all columns, and then fits on samples of a few columns.
    """
    return _fit_and_encode(training, _bind, n_jobs=1)


def _bind(training: Training) -> BoundScheme:
    return training.plan.scheme.bind(training.rows)


def _bind_with_copies_together(training: Training) -> BoundScheme:
    """Where the scheme draws the folds and no groups are given, copies of a row share a fold."""
    if not training.plan.keys or not _may_group_copies(training):
        return _bind(training)
    plan, rows = training.plan, training.rows
    members = [member for key in plan.keys for part in key.partitions for member in part.members]
    hashed = {str(member.column) for member in members if not member.is_derived}
    copies = copies_among(Rows.of(rows.frame, plan.columns, plan.sources, rows.labels, hashed))
    return plan.scheme.bind(replace(rows, groups=copies))


def _may_group_copies(training: Training) -> bool:
    return training.plan.scheme.is_dealt and training.rows.groups is None


def _fit_and_encode(
    training: Training, bind: Callable[[Training], BoundScheme], n_jobs: Jobs
) -> tuple[Fitted, Any]:
    plan, frame, labels = training.plan, training.rows.frame, training.rows.labels
    plan.require_count_hides_labels(labels.totals, lambda: labels.overall_by(np.sign))
    if labels.weights_are == "counts" and training.rows.groups is None and not plan.scheme.is_dealt:
        warn_of_split_counts(plan, WeightedFrame(frame, labels))
    threads = thread_count(n_jobs, frame.n_rows)
    result = Result(plan, frame)
    fitted = _Trainer(training, bind, result=result).run(threads)
    blurs = blurs_of(fitted)  # One key's blur depends on all keys, so it comes last.
    if blurs or plan.options.noise:
        run_all([partial(result.add_noise, key, blurs) for key in plan.keys], threads)
    return fitted, result.to_native()


@dataclass
class _Learnt:
    """What a fit has learnt so far. Each thread writes only the entries of its own keys."""

    tables: dict[Path, Table] = field(default_factory=dict)
    shown_tables: dict[Path, Table] = field(default_factory=dict)
    """The tables without their small levels, from which the smoothing is estimated."""
    shrinkages: dict[Path, tuple[Shrinkage, ...]] = field(default_factory=dict)
    chosen: dict[Key, Key] = field(default_factory=dict)
    """For each key that is chosen from the labels, what all rows chose."""
    nested: set[str] = field(default_factory=set)
    """The names of the keys whose every level lies within one group."""


class _Trainer:
    """One fit. Hierarchies do not depend on each other, so each is a task for a thread."""

    def __init__(
        self, training: Training, bind: Callable[[Training], BoundScheme], *, result: Result | None
    ) -> None:
        self._training = training
        self._plan = plan = training.plan
        self._frame = training.rows.frame
        self._labels = training.rows.labels
        self._result = result
        self._learnt = _Learnt()
        # A plain fit gives new rows all the evidence, and so never draws the folds.
        self._needs_scheme = (
            result is not None
            or plan.past is not None
            or any(key.reads_labels for key in plan.keys)
        )
        # The first thread that asks for one of these computes it.
        self._scheme = Once(partial(bind, training))
        self._splits = Once(lambda: splits_of(self._scheme()))
        self._totals = Once(self._totals_with_summaries)
        members = [(member,) for part in plan.parts for member in part.members]
        self._code_member = Shared(self._code, members)

    def run(self, threads: int) -> Fitted:
        plan, learnt = self._plan, self._learnt
        tasks: list[Callable[[], object]] = []
        if self._needs_scheme:
            tasks.append(self._scheme)  # It is bound while other threads hash their columns.
        for hierarchy in hardest_first(plan.hierarchies, self._frame, threads):
            tasks.append(partial(self._train_hierarchy, hierarchy))
        run_all(tasks, threads)
        warn_of_nested_keys([key.name for key in plan.keys if key.name in learnt.nested])
        if learnt.chosen:
            plan = replace(plan, keys=tuple(learnt.chosen.get(key, key) for key in plan.keys))
        fitted = Fitted(
            plan,
            self._totals(),
            learnt.tables,
            learnt.shrinkages,
            timeline=self._scheme().timeline if plan.past else None,
            library=self._frame.library,
            named=self._frame.library != "numpy",
        )
        return fitted.settle() if self._needs_scheme else fitted

    def _code(self, member: Member) -> tuple[Dictionary, Integers]:
        """Under groups, a small frame keeps its codes, which the alarm for unseen levels reads."""
        frame, scheme = self._frame, self._plan.scheme
        has_groups = self._training.rows.groups is not None or scheme.group_column is not None
        if has_groups and not member.is_derived and frame.n_rows <= MOST_ROWS_SHARED:
            return Dictionary.of_column(frame, str(member.column), keep=True)
        return member.code(frame)

    def _totals_with_summaries(self) -> Totals:
        labels = self._labels
        summarised = self._plan.summarised(*self._plan.keys)
        if not summarised:
            return labels.totals
        summaries = LevelTally.of_all(labels, summarised).tally().summaries
        return replace(labels.totals, evidence=replace(labels.overall, summaries=summaries))

    def _train_hierarchy(self, hierarchy: list[Key]) -> None:
        """Train keys from the top down. Each hands its estimate for every row to its child."""
        estimates: dict[Measure, Floats] = {}
        for key in hierarchy:
            if key.combines == "refits":
                self._train_score(key)
            elif key.reads_labels:
                estimates = self._train_chosen(key)
            else:
                estimates = self._train_plain(key, estimates)

    def _train_plain(self, key: Key, parents: dict[Measure, Floats]) -> dict[Measure, Floats]:
        coded = key.code(self._frame, self._code_member)
        entries = self._served_entries(key, coded)
        if self._needs_scheme:
            gathered = self._scheme().gather(entries)
        else:
            gathered = KeyEvidence(LevelTally(entries).tally(), windows=[])
        table = self._table(key, coded, entries, gathered)
        shrinkages = self._keep(key, table)
        return self._encode(key, coded, gathered, shrinkages, parents)

    def _train_chosen(self, asked: Key) -> dict[Measure, Floats]:
        """Train a key whose levels are chosen from the labels. It is never in a hierarchy."""
        choices = Choices(self._plan, asked, self._training.rows, self._splits(), self._code_member)
        key = self._learnt.chosen[asked] = choices.key
        held_out = choices.held_out(self._served_entries)
        coded = choices.code()
        entries = self._served_entries(key, coded)
        gathered = KeyEvidence(LevelTally(entries).tally(), windows=[held_out.visible()])
        table = self._table(key, coded, entries, gathered)
        shrinkages = self._keep(key, table)
        if self._plan.given_smoothing(key.path, 0) is None:
            shrinkages = (choices.tempered(shrinkages[0], table, held_out),)
            self._learnt.shrinkages[key.path] = shrinkages
        return self._encode(key, coded, gathered, shrinkages, parents={})

    def _train_score(self, key: Key) -> None:
        """Train a key whose output is a sum of effects."""
        model = fit_score_model(self._plan, key, self._training.rows, self._code_member)
        for number, part in enumerate(key.parts):
            self._learnt.tables[part.path] = model.table(number)
            self._learnt.shrinkages[part.path] = model.shrinkages(number)
        if self._result is not None:
            scores = model.out_of_split(self._scheme().shares())
            for measure in self._plan.measures[key.name]:
                self._result.write(key, measure, scores[measure.column], None)

    def _entries(self, key: Key, coded: Coded) -> Entries:
        """Return a key's entries with every level apart, however small."""
        return self._as_entries(key, coded, self._labels_by_entry(coded))

    def _served_entries(self, key: Key, coded: Coded) -> Entries:
        """Return a key's entries with its small levels pooled or hidden, as new rows meet them."""
        labels = self._labels_by_entry(coded)
        if hides_levels(self._plan):
            codes, labels = as_served(self._plan, key, self._totals(), coded, labels)
            coded = coded._replace(codes=codes)
        return self._as_entries(key, coded, labels)

    def _labels_by_entry(self, coded: Coded) -> Labels:
        if coded.items is None:
            return self._labels
        labels = self._labels.take(coded.items.rows)
        is_item = coded.items.is_item  # A row without items has one blank entry.
        return labels if is_item.all() else labels.only(is_item)

    def _as_entries(self, key: Key, coded: Coded, labels: Labels) -> Entries:
        plan, n_levels = self._plan, len(coded.levels)
        if plan.has_spread(key):
            labels = labels.anchored_in(coded.codes, n_levels)
        return Entries(
            coded.codes,
            n_levels,
            labels,
            rows=coded.rows,
            summarised=plan.summarised(key),
            counted=plan.is_counted(key),
            ranked=self._labels if coded.items is None else None,
        )

    def _table(self, key: Key, coded: Coded, served: Entries, gathered: KeyEvidence) -> Table:
        """Make the table that is saved, which holds every level, from the ``served`` entries."""
        entries, evidence = served, gathered.total
        if hides_levels(self._plan):
            entries = self._entries(key, coded)
            evidence = evidence_of_every_level(entries, served, gathered.total)
        evidence = evidence.map(lambda sums: sums.astype(float, copy=False))
        rows = entries.labels.count_rows(coded.codes, entries.n_levels)
        history = gathered.history if self._plan.past else None
        return Table(coded.levels, replace(evidence, rows=rows), history)

    def _keep(self, key: Key, table: Table) -> tuple[Shrinkage, ...]:
        """Store a key's table, and settle its smoothing from that table and its parent's."""
        plan, learnt = self._plan, self._learnt
        learnt.tables[key.path] = table
        learnt.shown_tables[key.path] = shown_table(plan, key, self._totals(), table)
        levels = partial(levels_with_weight, plan, learnt.shown_tables, key)
        learnt.shrinkages[key.path] = settle_shrinkage(plan, key, self._totals(), levels)
        return learnt.shrinkages[key.path]

    def _encode(
        self,
        key: Key,
        coded: Coded,
        gathered: KeyEvidence,
        shrinkages: Sequence[Shrinkage],
        parents: dict[Measure, Floats],
    ) -> dict[Measure, Floats]:
        """Write a key's outputs, if there is a result, and return the estimates for its child."""
        if self._result is None:
            return {}
        self._scheme().require_encodable()
        if self._is_nested(coded):
            self._learnt.nested.add(key.name)
        return self._result.write_visible(
            key, shrinkages, gathered.windows, parents, coded.items, gathered.count
        )

    def _is_nested(self, coded: Coded) -> bool:
        """Tell whether each level lies within one of the user's groups.

        That says nothing about a key that differs in every row, nor about groups of copies.
        """
        groups, n_levels = self._scheme().groups, len(coded.levels)
        if groups is None or _may_group_copies(self._training) or n_levels >= len(coded.codes):
            return False
        groups = coded.spread(groups)
        return all(
            is_nested(coded.codes[entries], n_levels, groups[entries]).all()
            for entries in (slice(_FIRST_LOOK), slice(None))
        )

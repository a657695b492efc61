"""Fitting in memory and, in the same pass, encoding the training rows by the scheme."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.data.threads import Once, run_all, thread_count
from meanfold.engines.memory.backfit import Backfit
from meanfold.engines.memory.chosen import Choices, splits_of
from meanfold.engines.memory.inputs import Training
from meanfold.engines.memory.members import Shared, hardest_first
from meanfold.engines.memory.result import Result
from meanfold.engines.memory.ridge import Ridge
from meanfold.errors import warn_of_nested_keys
from meanfold.evidence.sums import Totals
from meanfold.keys import Coded, Key, Path, Vocabulary
from meanfold.levels import Dictionary
from meanfold.plan.outputs import Measure
from meanfold.plan.reading import weighted_rows
from meanfold.plan.weights import warn_of_split_counts
from meanfold.schemes.copies import Rows, copies_among
from meanfold.schemes.refitting import LevelTally
from meanfold.schemes.scheme import BoundScheme, Entries, KeyEvidence, is_nested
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


def fit(training: Training, n_jobs: Any) -> Fitted:
    return _Trainer(training, None, thread_count(n_jobs, training.rows.frame.n_rows)).run()


def fit_transform(training: Training, n_jobs: Any) -> tuple[Fitted, Any]:
    plan, labels = training.plan, training.rows.labels
    plan.require_count_hides_labels(labels.totals, lambda: labels.overall_by(np.sign))
    counts = labels.weights_are == "counts"
    if counts and training.rows.groups is None and not plan.scheme.is_dealt:
        warn_of_split_counts(plan, weighted_rows(training.rows.frame, labels))
    threads = thread_count(n_jobs, len(labels))
    result = Result(plan, training.rows.frame)
    fitted = _Trainer(training, result, threads).run()
    blurs = blurs_of(fitted)  # one key's blur depends on all keys, so it comes last
    if blurs or plan.options.noise:
        run_all([partial(result.add_noise, key, blurs) for key in plan.keys], threads)
    return fitted, result.to_native()


class _Trainer:
    """One fit. Families of keys are independent, so each is a task for a thread."""

    def __init__(self, training: Training, result: Result | None, threads: int) -> None:
        self.plan, self.rows, self.result = training.plan, training.rows, result
        self.threads, self.labels, frame = threads, training.rows.labels, training.rows.frame
        members = ((member,) for part in self.plan.parts for member in part.members)
        self.coded = Shared(lambda member: Dictionary.of(member.read(frame)), members)
        self.has_timeline = self.plan.time_column is not None
        chooses = any(key.reads_labels for key in self.plan.keys)
        self.needs_scheme = result is not None or self.has_timeline or chooses
        self._looks_for_copies = training.looks_for_copies
        self.scheme = Once(self._bind)
        self.splits = Once(lambda: splits_of(self.scheme()))
        self.chosen: dict[Key, Key] = {}
        self.totals = Once(self._totals)
        self.tables: dict[Path, Table] = {}
        self.shown_tables: dict[Path, Table] = {}
        self.shrinkages: dict[Path, tuple[Shrinkage, ...]] = {}
        self.nested: set[str] = set()

    def run(self) -> Fitted:
        plan, frame, threads = self.plan, self.rows.frame, self.threads
        tasks: list[Callable[[], object]] = [self.scheme] if self.needs_scheme else []
        families = hardest_first(plan.hierarchies, frame, threads)
        tasks += [partial(self._train_family, family) for family in families]
        run_all(tasks, threads)
        warn_of_nested_keys([key.name for key in plan.keys if key.name in self.nested])
        keys = tuple(self.chosen.get(key, key) for key in plan.keys)
        fitted = Fitted(
            replace(plan, keys=keys) if self.chosen else plan,
            self.totals(),
            self.tables,
            self.shrinkages,
            timeline=self.scheme().timeline if self.has_timeline else None,
            library=frame.library,
            named=frame.library != "numpy",
        )
        return fitted.settle() if self.needs_scheme else fitted

    def _bind(self) -> BoundScheme:
        """Where the scheme draws the folds and no groups are given, copies of a row share one."""
        scheme, rows = self.plan.scheme, self.rows
        if self._looks_for_copies and scheme.is_dealt and rows.groups is None:
            table = Rows.of(rows.frame, self.plan.columns, self.plan.sources, self.labels)
            rows = replace(rows, groups=copies_among(table))
        return scheme.bind(rows)

    def _totals(self) -> Totals:
        labels, summarised = self.labels, self.plan.summarised(*self.plan.keys)
        if not summarised:
            return labels.totals
        summaries = LevelTally.of_all(labels, summarised).tally().summaries
        return replace(labels.totals, evidence=replace(labels.overall, summaries=summaries))

    def _train_family(self, family: list[Key]) -> None:
        estimates: dict[Measure, Floats] = {}
        for key in family:
            if key.combines == "refits":
                self._train_score(key)
            else:
                estimates = self._train(key, estimates)

    def _train(self, key: Key, above: dict[Measure, Floats]) -> dict[Measure, Floats]:
        """``above``, and what is returned, are the estimates of each row for a child."""
        choices = None
        if key.reads_labels:
            choices = Choices(self.plan, key, self.rows, self.splits(), self.coded, self._entries)
            self.chosen[key] = choices.key
            key = choices.key
        coded = choices.code() if choices else key.code(self.rows.frame, self.coded)
        entries = self._entries(key, coded)
        gathered = self._gather(entries, choices)
        entries = self._keep(key, coded, entries, gathered)
        levels = partial(levels_with_weight, self.plan, self.shown_tables, key)
        own = settle_shrinkage(self.plan, key, self.totals(), levels)
        if choices and self.plan.given_smoothing(key.path, 0) is None:
            own = (choices.tempered(own[0], self.tables[key.path]),)
        self.shrinkages[key.path] = own
        if self.result is None:
            return {}
        if self._is_nested(entries):
            self.nested.add(key.name)
        windows, count = gathered.windows, gathered.count
        return self.result.write_visible(key, own, windows, above, coded.items, count)

    def _gather(self, entries: Entries, choices: Choices | None) -> KeyEvidence:
        if self.needs_scheme and not choices:
            return self.scheme().gather(entries)
        return KeyEvidence(LevelTally(entries).tally(), [choices.visible] if choices else [])

    def _keep(self, key: Key, coded: Coded, entries: Entries, gathered: KeyEvidence) -> Entries:
        """Store the key's table, and return its entries with every level apart."""
        total = gathered.total
        if hides_levels(self.plan):
            served = entries
            entries = self._entries(key, coded, apart=True)
            total = evidence_of_every_level(entries, served, total)
        evidence = total.map(lambda part: part.astype(float, copy=False))
        evidence = replace(evidence, rows=entries.labels.count_rows(coded.codes, entries.n_levels))
        history = gathered.history if self.has_timeline else None
        self.tables[key.path] = Table(coded.levels, evidence, history)
        self.shown_tables[key.path] = shown_table(
            self.plan, key, self.totals(), self.tables[key.path]
        )
        return entries

    def _is_nested(self, entries: Entries) -> bool:
        """Whether each level lies in one group, unless the key differs in every row anyway."""
        groups, codes, n_levels = self.scheme().groups, entries.codes, entries.n_levels
        are_copies = self.plan.scheme.is_dealt and self.rows.groups is None
        if groups is None or are_copies or n_levels >= len(codes):
            return False
        return bool(is_nested(codes, n_levels, entries.spread(groups)).all())

    def _entries(self, key: Key, coded: Coded, *, apart: bool = False) -> Entries:
        """Return a key's entries as its table will serve them or, if ``apart``, as they are."""
        plan, labels, size, rows = self.plan, self.labels, len(coded.levels), None
        if coded.items is not None:
            rows, is_item = coded.items.rows, coded.items.is_item
            labels = labels.take(rows) if is_item.all() else labels.take(rows).only(is_item)
        codes = coded.codes
        if hides_levels(plan) and not apart:
            codes, labels = as_served(plan, key, self.totals(), coded, labels)
        if plan.has_spread(key):
            labels = labels.anchored_in(codes, size)
        return Entries(codes, size, labels, rows, plan.summarised(key), plan.is_counted(key))

    def _train_score(self, key: Key) -> None:
        model: Ridge | Backfit
        if isinstance(first := key.parts[0], Vocabulary):
            model = Ridge(self.plan, first, self.rows)
        else:
            members = [part.code(self.rows.frame, self.coded) for part in key.parts]
            model = Backfit(self.plan, key, self.labels, members)
        for index, part in enumerate(key.parts):
            self.tables[part.path] = model.table(index)
            self.shrinkages[part.path] = model.shrinkages(index)
        if self.result is not None:
            scores = model.out_of_split(self.scheme().shares())
            for measure in self.plan.measures[key.name]:
                self.result.write(key, measure, scores[measure.column], None)

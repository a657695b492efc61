"""Fitting in memory and, in the same pass, encoding the training rows by the scheme."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.threads import Once, run_all, spare_threads, thread_count
from meanfold.engines.memory.backfit import Backfit
from meanfold.engines.memory.inputs import Training
from meanfold.engines.memory.members import Shared, hardest_first, member_values
from meanfold.engines.memory.result import Result
from meanfold.errors import warn_of_nested_keys
from meanfold.evidence.sums import Totals
from meanfold.keys import ItemEntries, Key
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import require_count_hides_labels
from meanfold.plan.weights import warn_of_split_counts
from meanfold.schemes.past import BoundPast
from meanfold.schemes.refitting import LevelTally
from meanfold.schemes.scheme import Entries, KeyEvidence, is_nested
from meanfold.smoothing.blend import Shrinkage
from meanfold.state.fitted import Effects, Fitted, Table
from meanfold.state.shrinkage import settle_shrinkage


def fit(training: Training, n_jobs: Any) -> Fitted:
    return _Trainer(training, None, thread_count(n_jobs, training.rows.frame.n_rows)).run()


def fit_transform(training: Training, n_jobs: Any) -> tuple[Fitted, Any]:
    plan, labels = training.plan, training.rows.labels
    require_count_hides_labels(plan, labels.totals, lambda: labels.overall_by(np.sign))
    if labels.counted and training.rows.groups is None and not plan.options.scheme.deals_counts:
        warn_of_split_counts(plan)
    threads = thread_count(n_jobs, len(labels))
    result = Result(plan, training.rows.frame, threads)
    return _Trainer(training, result, threads).run(), result.to_native()


class _Trainer:
    """One fit. Families of keys are independent, so each is a task for a thread."""

    def __init__(self, training: Training, result: Result | None, threads: int) -> None:
        self.threads = threads
        self.plan, self.rows, self.result = training.plan, training.rows, result
        frame, scheme = self.rows.frame, self.plan.options.scheme
        self.coded = Shared(self.plan.keys, lambda each: Dictionary.of(member_values(frame, each)))
        self.bound = Once(partial(scheme.bind, self.rows))
        self.needs_scheme = result is not None or self.plan.past is not None
        self.tables: dict[str, Table] = {}
        self.totals = Once(self._totals)
        self.shrinkages: dict[str, tuple[Shrinkage, ...]] = {}
        self.joints: dict[str, tuple[Effects, ...]] = {}
        self.nested: set[str] = set()

    def run(self) -> Fitted:
        plan, frame, threads = self.plan, self.rows.frame, self.threads
        tasks: list[Any] = [self.bound] if self.needs_scheme else []
        families = hardest_first(plan.families, frame, threads)
        run_all([*tasks, *(partial(self._train_family, each) for each in families)], threads)
        warn_of_nested_keys([key.name for key in plan.keys if key.name in self.nested])
        bound = self.bound() if plan.past else None
        return Fitted(
            plan,
            self.totals(),
            self.tables,
            self.shrinkages,
            self.joints,
            timeline=bound.timeline if isinstance(bound, BoundPast) else None,
            library=frame.library,
            named=frame.library != "numpy",
            settled=self.needs_scheme,
        )

    def _totals(self) -> Totals:
        labels = self.rows.labels
        quantiles = {k: v for key in self.plan.keys for k, v in self.plan.quantiles(key).items()}
        if not quantiles:
            return labels.totals
        order = LevelTally.of_all(labels, quantiles).tally().order
        return replace(labels.totals, evidence=replace(labels.overall, order=order))

    def _train_family(self, family: list[Key]) -> None:
        if family[0].joint:
            self._train_joint(family[0])
            return
        estimates: dict[Measure, Floats] = {}
        above: Integers | None = None
        for key in family:
            levels, entries, items = self._entries(key)
            gathered = self._gather(entries)
            table = self._table(levels, entries, gathered, above)
            parent = None if key.parent is None else self.tables[key.parent]
            shrinkages = settle_shrinkage(
                self.plan, key, self.totals(), partial(table.with_weight, parent)
            )
            self.tables[key.name], self.shrinkages[key.name] = table, shrinkages
            above = entries.codes
            if self.result is not None:
                estimates = self.result.write_visible(
                    key, shrinkages, gathered.windows, estimates, items, gathered.count
                )
                self.result.add_noise(key)
                if (groups := self.bound().groups) is not None and is_nested(
                    entries.codes, entries.n_levels, entries.spread(groups)
                ).all():
                    self.nested.add(key.name)

    def _entries(self, key: Key) -> tuple[Levels, Entries, ItemEntries | None]:
        labels, items, rows = self.rows.labels, None, None
        if key.items is None:
            levels, codes = Levels.of([self.coded(member) for member in key.members])
        else:
            run = spare_threads(self.threads, len(self.plan.families))
            items = key.items.explode(self.rows.frame.column(key.columns[0]), run)
            levels, codes, rows = Levels([items.dictionary]), items.codes, items.rows
            labels = labels.take(rows)
            if not (is_item := items.is_item).all():
                labels = labels.only(is_item)
        if self.plan.has_spread(key):
            labels = labels.anchored_in(codes, len(levels))
        counted = self.plan.is_counted(key)
        entries = Entries(codes, len(levels), labels, rows, self.plan.quantiles(key), counted)
        return levels, entries, items

    def _gather(self, entries: Entries) -> KeyEvidence:
        if self.needs_scheme:
            return self.bound().gather(entries)
        return KeyEvidence(LevelTally(entries).tally(), [])

    def _table(
        self, levels: Levels, entries: Entries, gathered: KeyEvidence, above: Integers | None
    ) -> Table:
        evidence = gathered.total.map(lambda part: part.astype(float, copy=False))
        evidence = replace(evidence, rows=entries.labels.count_rows(entries.codes, len(levels)))
        parents = None
        if above is not None:
            parents = np.empty(len(levels), np.int32)
            parents[entries.codes] = above
        return Table(levels, evidence, parents, gathered.history if self.plan.past else None)

    def _train_joint(self, key: Key) -> None:
        members = [Levels.of([self.coded(each) for each in part.members]) for part in key.parts]
        backfit = Backfit(self.plan, key, self.rows.labels, members)
        self.joints[key.name] = backfit.effects()
        if self.result is not None:
            scores = backfit.out_of_split(self.bound().shares())
            for measure in self.plan.measures[key.name]:
                self.result.write(key, measure, scores[measure.column], None)
            self.result.add_noise(key)

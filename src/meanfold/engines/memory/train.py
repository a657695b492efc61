"""Fitting in memory and, in the same pass, encoding the training rows by the scheme."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from meanfold.arithmetic import Floats, Integers
from meanfold.engines.memory.backfit import Backfit
from meanfold.engines.memory.inputs import Training
from meanfold.engines.memory.members import Shared, hardest_first, member_values
from meanfold.engines.memory.result import Result
from meanfold.errors import warn_of_nested_keys
from meanfold.evidence import Totals
from meanfold.fitted import Effects, Fitted, Table
from meanfold.keys import ItemEntries, Key
from meanfold.levels import Dictionary, Levels
from meanfold.plan import Measure
from meanfold.planning import require_count_hides_labels
from meanfold.schemes.past import PastViewer
from meanfold.schemes.refitting import Tallier
from meanfold.schemes.scheme import Entries, Look, is_nested
from meanfold.shrinkage import settle_shrinkage
from meanfold.smoothing import Shrinkage
from meanfold.threads import Once, run_all, spare_threads, thread_count
from meanfold.weights import warn_of_split_counts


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
        self.viewer = Once(partial(scheme.bind, self.rows))
        self.needs_viewer = result is not None or self.plan.past is not None
        self.tables: dict[str, Table] = {}
        self.totals = Once(self._totals)
        self.shrinkages: dict[str, tuple[Shrinkage, ...]] = {}
        self.joints: dict[str, tuple[Effects, ...]] = {}
        self.nested: set[str] = set()

    def run(self) -> Fitted:
        plan, frame, threads = self.plan, self.rows.frame, self.threads
        tasks: list[Any] = [self.viewer] if self.needs_viewer else []
        families = hardest_first(plan.families, frame, threads)
        run_all([*tasks, *(partial(self._train_family, each) for each in families)], threads)
        warn_of_nested_keys([key.name for key in plan.keys if key.name in self.nested])
        viewer = self.viewer() if plan.past else None
        return Fitted(
            plan,
            self.totals(),
            self.tables,
            self.shrinkages,
            self.joints,
            timeline=viewer.timeline if isinstance(viewer, PastViewer) else None,
            library=frame.library,
            named=frame.library != "numpy",
            settled=self.needs_viewer,
        )

    def _totals(self) -> Totals:
        labels = self.rows.labels
        quantiles = {k: v for key in self.plan.keys for k, v in self.plan.quantiles(key).items()}
        if not quantiles:
            return labels.totals
        order = Tallier.of_all(labels, quantiles).tally().order
        return replace(labels.totals, evidence=replace(labels.overall, order=order))

    def _train_family(self, family: list[Key]) -> None:
        if family[0].joint:
            self._train_joint(family[0])
            return
        estimates: dict[Measure, Floats] = {}
        above: Integers | None = None
        for key in family:
            levels, entries, items = self._entries(key)
            look = self._look(entries)
            table = self._table(levels, entries, look, above)
            parent = None if key.parent is None else self.tables[key.parent]
            shrinkages = settle_shrinkage(
                self.plan, key, self.totals(), partial(table.with_weight, parent)
            )
            self.tables[key.name], self.shrinkages[key.name] = table, shrinkages
            above = entries.codes
            if self.result is not None:
                estimates = self.result.write_sights(
                    key, shrinkages, look.sights, estimates, items, look.count
                )
                self.result.add_noise(key)
                if (groups := self.viewer().groups) is not None and is_nested(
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

    def _look(self, entries: Entries) -> Look:
        if self.needs_viewer:
            return self.viewer().look(entries)
        return Look(Tallier(entries).tally(), [])

    def _table(self, levels: Levels, entries: Entries, look: Look, above: Integers | None) -> Table:
        evidence = look.total.map(lambda part: part.astype(float, copy=False))
        evidence = replace(evidence, rows=entries.labels.count_rows(entries.codes, len(levels)))
        parents = None
        if above is not None:
            parents = np.empty(len(levels), np.int32)
            parents[entries.codes] = above
        return Table(levels, evidence, parents, look.history if self.plan.past else None)

    def _train_joint(self, key: Key) -> None:
        members = [Levels.of([self.coded(each) for each in part.members]) for part in key.parts]
        backfit = Backfit(self.plan, key, self.rows.labels, members)
        self.joints[key.name] = backfit.effects()
        if self.result is not None:
            scores = backfit.out_of_split(self.viewer().shares())
            for measure in self.plan.measures[key.name]:
                self.result.write(key, measure, scores[measure.column], None)
            self.result.add_noise(key)

"""Random sequences of refreshes, against a plain list of the rows that are in force."""

import copy
import pickle

import pytest

import roads
from combinations import expected
from combinations.cases import N_DAYS, AggregatorCase, EncoderCase, cases_for
from combinations.checks import assert_close, encoded_only, every
from combinations.factors import OTHER, TIME, VALUE, items
from combinations.law import is_kept, refused_for
from meanfold.refresh import tail
from meanfold.state import fitted

N_STEPS = 7
REACH = 8
"""No window and delay together reach further back than so many days."""


class History:
    """An estimator beside its rows. Each step changes both, unless the estimator refuses it."""

    def __init__(self, case, start=None):
        self.case, self.rng = case, case.random("history")
        self.estimator, self.rows = case.make(), list(case.rows)
        self.n_drawn, self.trimmed_before = len(self.rows), None
        start = start or self.rng.choice(["fit", "fit_transform"])
        getattr(self.estimator, start)(**case.training(self.rows))
        self.is_settled = start == "fit_transform" or case.scheme.past is not None
        self.at_first = copy.deepcopy(self.estimator)

    def draw(self, n):
        self.n_drawn += n
        ids = range(self.n_drawn - n, self.n_drawn)
        return self.case.draw(self.rng, ids, is_later=self.rng.random() < 0.5)

    def chunk(self, rows):
        return self.case.training(rows, groups=False)

    def partial_fit(self):
        rows = self.draw(self.rng.choice([1, 3, 20]))
        self.estimator.partial_fit(**self.chunk(rows))
        self.rows += rows

    def merge(self):
        rows = self.draw(40)
        self.estimator = self.estimator.merge(self.case.fitted(rows))
        self.rows += rows

    def observe(self):
        for row in self.draw(self.rng.choice([1, 5])):
            self.estimator.observe(self.case.arrow([row]).to_pylist()[0])
            self.rows.append(row)

    def retract(self):
        counts_from = (self.case.scheme.past or {}).get("known", TIME)
        whole = [row for row in self.rows if "forgotten" not in row]
        whole = [row for row in whole if row[counts_from] >= (self.trimmed_before or 0)]
        rows = self.rng.sample(whole, min(self.rng.choice([1, 8]), len(whole) // 2))
        self.estimator.retract(**self.chunk(rows))
        self.rows = [row for row in self.rows if row not in rows]

    def trim(self):
        before = self.rng.randint(1, N_DAYS - REACH - 1)
        self.estimator.trim(self.case.clock.moment(before))
        self.trimmed_before = max(before, self.trimmed_before or 0)

    def forget(self):
        named = repr(self.case.key.keys or list(self.case.key.levels))
        column = self.rng.choice([column for column in (VALUE, OTHER) if column in named])
        value = self.rng.choice(self.rows)[column]
        if self.case.key.manual == "Items":
            value = self.rng.choice(["p", "r"])
        is_shared = column == VALUE and not self.case.key.holds_values
        if self.case.key.groups:  # Only a value that the parameter names cannot be forgotten.
            is_shared = column == VALUE and any(value in group for group in self.case.key.groups)
        with refused_for([VALUE, "cannot be forgotten"] if is_shared else []):
            self.estimator.forget(column, [value])
            for place, row in enumerate(self.rows):
                if value in (items(row) if self.case.key.manual == "Items" else [row[column]]):
                    forgotten = {*row.get("forgotten", ()), (column, value)}
                    self.rows[place] = row | {"forgotten": forgotten}

    def save(self):
        self.estimator = roads.saved_and_loaded(self.estimator)

    def pickle(self):
        self.estimator = pickle.loads(pickle.dumps(self.estimator))

    def steps(self):
        case, steps = self.case, ["partial_fit", "retract", "trim", "save", "pickle"]
        if case.key.levels:  # bins that were cut from other rows do not merge
            steps += ["merge", "forget"]
        if isinstance(case, AggregatorCase):
            steps += ["observe", "observe"]
        return self.rng.choices(steps, k=N_STEPS)

    def take(self, steps):
        for step in steps:
            print(step)  # pytest shows the steps of a history that fails
            with refused_for(self.case.refusals(step)):
                getattr(self, step)()
            self.check()

    def questions(self):
        """New rows, whose windows lie after any trim."""
        rows = self.draw(6)
        if self.case.unseen == "error":
            rows = self.case.with_known_levels(rows, self.rows)
        if self.trimmed_before is not None:
            rows = [row | {TIME: max(row[TIME], self.trimmed_before + REACH)} for row in rows]
        return rows

    def check(self):
        case, estimator, rows = self.case, self.estimator, self.questions()
        found = roads.in_memory(estimator, case.arrow(rows))
        assert_close(found, expected.of_new_rows(case, estimator, self.rows, rows), case)
        one_by_one = roads.row_by_row(estimator, case.arrow(rows))
        assert_close(
            one_by_one, expected.of_new_rows(case, estimator, self.rows, rows, alone=True), case
        )
        if case.smooth != "auto":
            return
        if self.is_settled:
            assert capped(estimator.smooth_) == capped(self.at_first.smooth_)
            assert estimator.target_mean_ == pytest.approx(self.at_first.target_mean_)
        elif not case.key.learns_edges and not any("forgotten" in row for row in self.rows):
            at_once = roads.in_memory(case.fitted(self.rows), case.arrow(rows))
            assert_close(found, encoded_only(at_once, estimator), case)


def capped(alphas):
    """The alpha that stands for no effect is reported in units of the average weight."""
    if isinstance(alphas, dict):
        return {name: capped(alpha) for name, alpha in alphas.items()}
    return min(alphas, expected.NO_EFFECT)


@every([case for case in cases_for("partial_fit") if not case.is_search])
def test_a_history(case):
    history = History(case)
    steps = history.steps()
    is_settled = history.estimator.state_.settled_weight is not None
    if is_settled and isinstance(case, EncoderCase) and kept_in(case):
        steps = [step for step in steps if step != "partial_fit"]  # It has a test of its own below.
    history.take(steps)


@every(
    [c for c in cases_for("partial_fit") if c.scheme.past is not None and not c.is_search],
    one_in=3,
)
def test_a_history_whose_chunks_stay_in_a_tail(case, monkeypatch):
    """These few rows pass for a long history, so small tables are served one by one too."""
    monkeypatch.setattr(fitted, "LONG_HISTORY", 0)
    monkeypatch.setattr(tail, "_TIMES_SHORTER", 0)
    history = History(case)
    adding = ["partial_fit", "observe" if isinstance(case, AggregatorCase) else "partial_fit"]
    history.take([*adding, *adding, history.steps()[0]])


def kept_in(case):
    return [subject for subject in (case.key.manual, *case.stats) if is_kept(subject)]


@every([case for case in cases_for("fit", [EncoderCase]) if kept_in(case) and not case.is_search])
def test_a_settled_encoder_keeps_what_cannot_take_more_rows(case):
    history = History(case, start="fit_transform")
    for step in ("partial_fit", "save", "partial_fit", "pickle"):
        getattr(history, step)()
    estimator, rows = history.estimator, history.questions()
    if case.unseen == "error":
        rows = case.with_known_levels(rows, case.rows)
    at_first = encoded_only(roads.in_memory(history.at_first, case.arrow(rows)), estimator)
    kept = {
        name: values
        for name, values in at_first.items()
        if is_kept(case.key.manual) or len(case.stats) == 1 or {*name.split("_")} & {*kept_in(case)}
    }
    assert kept
    wanted = expected.of_new_rows(case, estimator, history.rows, rows) | kept
    for road in (roads.in_memory, roads.row_by_row):
        assert_close(road(estimator, case.arrow(rows)), wanted, case)
    with refused_for(case.refusals("partial_fit")):
        estimator.partial_fit(**history.chunk(history.draw(3)), reestimate=True)

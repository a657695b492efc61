"""The audit: fit an encoder on real and on shuffled labels, and judge each of its keys."""

import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Mask
from meanfold.plan.options import seed_of
from meanfold.validation.census import Census, KeyLevels
from meanfold.validation.data import Data, read_data, stated_target_type
from meanfold.validation.findings import FALSE_ALARMS, Finding, Setting, notes_on
from meanfold.validation.parts import is_ours, parts_of, require_encoder
from meanfold.validation.portraits import Portrait
from meanfold.validation.probe import Probe, gap_p_value, has_signal, is_reversed
from meanfold.validation.report import Audit
from meanfold.validation.shuffles import SignTests, count_tests, shuffles_needed, tested_columns
from meanfold.validation.splits import deal, hold_out, thin
from meanfold.validation.subject import Subject
from meanfold.validation.tracing import Trace, differ, trace

MIN_ROWS = 20


def audit(
    encoder: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    target_type: str = "auto",
    max_rows: int | None = 50_000,
    random_state: Any = 0,
) -> Audit:
    """Measure, key by key, whether an encoding leaks the label and how useful it is.

    A copy of the encoder is fitted on three quarters of the rows, and a small tree per key is
    scored on their encoding and on that of the fresh quarter. The copy is then refitted about 20
    times on shuffled labels, where all that can be found is a row's own label.

    Parameters
    ----------
    encoder : estimator
        Ours, or anything with ``fit`` and ``transform``: another library's, a ``Pipeline`` or a
        ``ColumnTransformer``. It is left as it is. With `Past`, the fresh rows are the latest.
    X : pandas, polars or PyArrow table, or NumPy array
    y : vector, table of several targets, or the name(s) of columns of X
    groups : vector or column name, optional
        Fresh rows come from other groups. An encoder that takes groups is given them.
    sample_weight : vector or column name, optional
        Weighs the scores. An encoder that takes weights is given them.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
        By default what the encoder states, or else what `TargetEncoder` would guess.
    max_rows : int or None, default=50_000
        Larger data is sampled. Levels are counted on all rows.
    random_state : int, NumPy generator or None, default=0

    Returns
    -------
    Audit
        Print it, or read ``leaks`` and ``table``, or call ``to_html``.

    Examples
    --------
    >>> import pyarrow as pa, meanfold as mf
    >>> train = pa.table({"city": ["Moscow"] * 50, "sold": [0, 1, 1, 0, 0] * 10})
    >>> mf.audit(mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=0), train, "sold").leaks
    ['city']
    >>> mf.audit(mf.TargetEncoder(), train, "sold").leaks
    []
    """
    require_encoder(encoder)
    if max_rows is not None and not (
        isinstance(max_rows, numbers.Integral) and max_rows >= MIN_ROWS
    ):
        raise ValueError(f"max_rows must be None or at least {MIN_ROWS}, not {max_rows!r}.")
    kind = stated_target_type([encoder], target_type)
    data = read_data([encoder], X, y, sample_weight, groups, kind, target_type)
    if len(data) < MIN_ROWS:
        raise ValueError(
            f"X has {len(data)} labelled row(s), too few to tell a leak from chance. An audit "
            f"needs at least {MIN_ROWS}."
        )
    seed = seed_of(random_state)
    # Not the stream from which an encoder with the same seed draws its folds.
    rng = np.random.default_rng([seed, 1])
    split = hold_out(data, rng)
    train, fresh = (data.take(rows) for rows in thin(data, split, max_rows or len(data), rng))
    subject = Subject(encoder, train, seed)
    trial = _Trial(subject, train, fresh, rng)
    findings = [
        trial.finding(each, Census.of(each.key, data.frame, split)) for each in trial.traces
    ]
    setting = Setting.of(encoder, data, train, fresh, list(subject.told), trial.n_shuffles)
    setting.notes.extend(notes_on(findings))
    return Audit(findings, setting, data.frame.library)


class _Trial:
    """The fits of one audit. Half of the false alarms allowed go to the shuffles, half to gaps."""

    def __init__(
        self, subject: Subject, train: Data, fresh: Data, rng: np.random.Generator
    ) -> None:
        self.subject, self.train, self.fresh = subject, train, fresh
        self.halves = _halves(train, rng)
        self.encoded = subject.transform(fresh)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the real fit has already given any that apply
            self.in_sample = subject.in_sample(train)
            self._shuffle(self._refits(rng))

    def finding(self, each: Trace, census: Census) -> Finding:
        names, tests = each.outputs, self.tests[each.key.name]
        training, fresh = self.subject.training.numbers(names), self.encoded.numbers(names)
        probe = Probe(training, self.train, self.halves)
        scores = probe.score(fresh, self.fresh)
        p_values = {
            "own label": tests.own_label * 2 * self.n_tests,
            "within level": tests.within_level * 2 * self.n_tests,
        }
        reshuffled, shifted = self.shuffled.training.numbers(names), False
        if self.train.moments is None:  # later rows may be harder for honest reasons
            gap = gap_p_value(probe.training, scores) * 2 * len(self.traces)
            suspect = self._could_leak(each, training, reshuffled)
            if gap <= FALSE_ALARMS and not suspect.all():
                shifted, gap = True, max(gap, self._gap(training[suspect], fresh[suspect]))
            p_values["gap"] = gap
        if self._parts_copies(training[differ(training, reshuffled)]):
            p_values["copies"] = 0.0
        shuffled = Probe(reshuffled, self.shuffled_rows, self.halves)
        in_sample = self.in_sample.numbers(names)
        return Finding(
            key=each.key.name,
            train_skill=probe.training.skill,
            fresh_skill=scores.skill,
            shuffled_skill=shuffled.training.skill,
            has_signal=has_signal(probe.training, scores),
            shifted=shifted,
            reversed="gap" in p_values and is_reversed(training, fresh, self.train, self.fresh),
            p_values={name: min(value, 1.0) for name, value in p_values.items()},
            census=census,
            portrait=Portrait.of(
                each, self.train, self.fresh, in_sample, fresh, (probe.training, scores)
            ),
        )

    def _parts_copies(self, learned: Floats) -> bool:
        """Whether copies got different values from the labels, as they do in different folds."""
        noisy = any(is_ours(part) and part.noise for part in parts_of(self.subject.encoder))
        if self.train.copies is None or noisy:
            return False
        _, first, records = np.unique(self.train.copies, return_index=True, return_inverse=True)
        return bool(differ(learned, learned[:, first[records]]).any())

    def _could_leak(self, each: Trace, training: Floats, reshuffled: Floats) -> Mask:
        """By output. One that reads no label and is the same all over a level only names it."""
        _, first, levels = np.unique(
            self.levels[each.key.name], return_index=True, return_inverse=True
        )
        return differ(training, reshuffled) | differ(training, training[:, first[levels]])

    def _gap(self, training: Floats, fresh: Floats) -> float:
        if not len(training):
            return 1.0
        probe = Probe(training, self.train, self.halves)
        return gap_p_value(probe.training, probe.score(fresh, self.fresh)) * 2 * len(self.traces)

    def _refits(self, rng: np.random.Generator) -> Iterator[tuple[Subject, Data]]:
        encoder = self.subject.settled()
        while True:
            rows = self.train.with_labels_of(rng.permutation(len(self.train)))
            refit = Subject(encoder, rows, int(rng.integers(2**31 - 1)), reseed=True)
            width, expected = len(refit.training.names), len(self.subject.training.names)
            if not refit.training.named and width != expected:
                raise ValueError(
                    f"The encoder gave {expected} unnamed columns, and {width} on shuffled labels, "
                    "so they cannot be matched. Give it get_feature_names_out, or audit the "
                    "encoding step alone."
                )
            yield refit, rows

    def _shuffle(self, refits: Iterator[tuple[Subject, Data]]) -> None:
        self.shuffled, self.shuffled_rows = refit, rows = next(refits)
        self.traces = trace(self.subject, refit, self.train)
        self.n_tests = count_tests(sum(len(each.outputs) for each in self.traces), self.train)
        self.n_shuffles = shuffles_needed(self.n_tests, FALSE_ALARMS / 2)
        weight = self.train.labels.weight if "sample_weight" in self.subject.told else None
        self.levels = {
            each.key.name: KeyLevels(each.key, self.train.frame).by_row() for each in self.traces
        }
        self.tests = {name: SignTests(levels, weight) for name, levels in self.levels.items()}
        for turn in range(self.n_shuffles):
            refit, rows = next(refits) if turn else (refit, rows)
            in_sample, labels = refit.in_sample(rows), tested_columns(rows)
            for each in self.traces:
                self.tests[each.key.name].add(
                    refit.training.numbers(each.outputs), in_sample.numbers(each.outputs), labels
                )


def _halves(train: Data, rng: np.random.Generator) -> np.ndarray:
    if len(train) < 4:
        raise ValueError(
            f"Only {len(train)} row(s) are left to train on once the fresh ones are held out. "
            "Give rows of more times or groups."
        )
    return deal(train, 2, rng)

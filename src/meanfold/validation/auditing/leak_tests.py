"""The audit: fit an encoder on real and on shuffled labels, and judge each of its keys."""

import warnings
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.errors import DataError, MeanfoldError
from meanfold.keys import Key
from meanfold.plan.options import Seed, seed_of, whole_number
from meanfold.validation.auditing.keys import KeyLevels, LevelCounts, differ, trace_keys
from meanfold.validation.auditing.plot_data import PlotData
from meanfold.validation.auditing.probe import (
    TOO_GOOD_SKILL,
    Probe,
    gap_p_value,
    has_signal,
    is_reversed,
)
from meanfold.validation.auditing.report import FALSE_ALARMS, Audit, Finding, Setting
from meanfold.validation.auditing.shuffles import (
    SignTests,
    count_tests,
    shuffles_needed,
    tested_columns,
)
from meanfold.validation.encoders import Encoder, our_encoders, require_encoder, stated_target_type
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows, read_labelled_rows
from meanfold.validation.outer_splits import deal, hold_out, thin

MIN_ROWS = 20


def audit(
    encoder: Encoder,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    target_type: str = "auto",
    max_rows: int | None = 50_000,
    random_state: Seed = 0,
) -> Audit:
    """Measure, key by key, whether an encoding leaks the label and how useful it is.

    A copy of the encoder is fitted on three quarters of the rows, and a small tree per key is
    scored on their encoding and on that of the fresh quarter. The copy is then refitted about 20
    times on shuffled labels, where all that can be found is a row's own label.

    Parameters
    ----------
    encoder : estimator
        Anything with ``fit`` and ``transform``: meanfold's, another library's, a ``Pipeline`` or a
        ``ColumnTransformer``. It is left as it is. With `Past`, the fresh rows are the latest.
    X : table
        At least 20 rows in memory: a pandas, polars or PyArrow table, or a NumPy array.
    y : vector, table, column name or list of names
        The target, or several.
    groups : vector or column name, optional
        The group of each row. Fresh rows come from other groups. An encoder that takes groups
        is given them.
    sample_weight : vector or column name, optional
        The weight of each row, for the scores and for an encoder that takes weights.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
        How the target is read. By default as the encoder states, or as `TargetEncoder` would guess.
    max_rows : int or None, default=50_000
        Larger data is sampled, unless this is None. Levels are counted on all rows.
    random_state : int, NumPy generator or None, default=0
        The seed of the split, the sample and the shuffles.

    Returns
    -------
    Audit
        The report. Print it, read its ``leaks`` and ``table``, or call ``to_html``.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": "Oslo", "sold": [0, 1, 1, 0, 0] * 10})
    >>> mf.audit(mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=0), train, "sold").leaks
    ['city']
    >>> mf.audit(mf.TargetEncoder(), train, "sold").leaks
    []
    """
    require_encoder(encoder)
    if max_rows is not None:
        whole_number("max_rows", max_rows, MIN_ROWS)
    kind = stated_target_type([encoder], target_type)
    data = read_labelled_rows([encoder], X, y, sample_weight, groups, kind, target_type)
    if len(data) < MIN_ROWS:
        raise DataError(
            "`X` has {count} labelled row(s), too few to tell a leak from chance.",
            "An audit needs at least {least}.",
            count=len(data),
            least=MIN_ROWS,
        )
    seed = seed_of(random_state)
    # Not the stream from which an encoder with the same seed draws its folds.
    rng = np.random.default_rng([seed, 1])
    split = hold_out(data, rng)
    train, fresh = (data.take(rows) for rows in thin(data, split, max_rows or len(data), rng))
    fitted = FittedCopy(encoder, train, seed)
    tests = _LeakTests(fitted, train, fresh, rng)
    findings = [tests.finding(key, LevelCounts(key, data.frame, split)) for key in tests.outputs]
    setting = Setting(fitted, data, fresh, tests.n_shuffles, findings)
    return Audit(findings, setting, data.frame.library)


class _LeakTests:
    """The fits of one audit. Half of the false alarms allowed go to the shuffles, half to gaps."""

    def __init__(
        self, fitted: FittedCopy, train: LabelledRows, fresh: LabelledRows, rng: np.random.Generator
    ) -> None:
        self.fitted, self.train, self.fresh = fitted, train, fresh
        if len(train) < 4:
            raise MeanfoldError(
                f"Only {len(train)} row(s) are left to train on once the fresh ones are held out. "
                "Give rows of more times or groups."
            )
        self.halves = deal(train, 2, rng)
        self.encoded = fitted.transform(fresh)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the real fit has already given any that apply
            self.in_sample = fitted.in_sample(train)
            self._shuffle(rng)

    def finding(self, key: Key, counts: LevelCounts) -> Finding:
        names, tests = self.outputs[key], self.tests[key]
        training, fresh = self.fitted.training.numbers(names), self.encoded.numbers(names)
        probe = Probe(training, self.train, self.halves)
        scores = probe.score(fresh, self.fresh)
        p_values = {
            "own label": tests.own_label * 2 * self.n_tests,
            "within level": tests.within_level * 2 * self.n_tests,
        }
        reshuffled, shifted = self.shuffled.training.numbers(names), False
        reads_labels = differ(training, reshuffled)
        if self.train.moments is None:  # later rows may be harder for honest reasons
            gap = gap_p_value(probe.training, scores) * 2 * len(self.outputs)
            # An output that reads no label and is the same all over a level only names the level.
            suspect = reads_labels | _varies_within(self.levels[key], training)
            if gap <= FALSE_ALARMS and not suspect.all():
                shifted, gap = True, max(gap, self._gap(training[suspect], fresh[suspect]))
            p_values["gap"] = gap
        if self._separates_copies(training[reads_labels]):
            p_values["copies"] = 0.0
        shuffled = Probe(reshuffled, self.shuffled_rows, self.halves)
        in_sample = self.in_sample.numbers(names)
        return Finding(
            key=key.name,
            train_skill=probe.training.skill,
            fresh_skill=scores.skill,
            shuffled_skill=shuffled.training.skill,
            margins=(probe.training.margin, scores.margin, shuffled.training.margin),
            has_signal=has_signal(probe.training, scores),
            too_good=scores.best_skill >= TOO_GOOD_SKILL,
            shifted=shifted,
            reversed="gap" in p_values and is_reversed(training, fresh, self.train, self.fresh),
            p_values={name: min(value, 1.0) for name, value in p_values.items()},
            counts=counts,
            plot_data=PlotData(
                key, names, self.train, self.fresh, in_sample, fresh, (probe.training, scores)
            ),
        )

    def _separates_copies(self, learned: Floats) -> bool:
        """Whether copies got different values from the labels, as they do in different folds."""
        noisy = any(encoder.noise for encoder in our_encoders(self.fitted.encoder))
        if self.train.copies is None or noisy:
            return False
        # Equal rows with other labels are held out together too, but are no copies of each other.
        rows = np.column_stack([self.train.copies, *self.train.labels.values])
        copies = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        return bool(_varies_within(copies, learned).any())

    def _gap(self, training: Floats, fresh: Floats) -> float:
        if not len(training):
            return 1.0
        probe = Probe(training, self.train, self.halves)
        return gap_p_value(probe.training, probe.score(fresh, self.fresh)) * 2 * len(self.outputs)

    def _refit(self, encoder: Encoder, rng: np.random.Generator) -> tuple[FittedCopy, LabelledRows]:
        rows = self.train.with_labels_of(rng.permutation(len(self.train)))
        refit = FittedCopy(encoder, rows, int(rng.integers(2**31 - 1)), reseed=True)
        width, expected = len(refit.training.names), len(self.fitted.training.names)
        if not refit.training.named and width != expected:
            raise MeanfoldError(
                f"The encoder gave {expected} unnamed columns, and {width} on shuffled labels, so "
                "they cannot be matched. Give it get_feature_names_out, or audit the encoding step "
                "alone."
            )
        return refit, rows

    def _shuffle(self, rng: np.random.Generator) -> None:
        encoder = self.fitted.settled()
        self.shuffled, self.shuffled_rows = refit, rows = self._refit(encoder, rng)
        self.outputs = trace_keys(self.fitted, refit, self.train)
        self.n_tests = count_tests(sum(map(len, self.outputs.values())), self.train)
        self.n_shuffles = shuffles_needed(self.n_tests, FALSE_ALARMS / 2)
        weight = self.train.labels.weight if "sample_weight" in self.fitted.told else None
        self.levels = {key: KeyLevels(key, self.train.frame).by_row() for key in self.outputs}
        self.tests = {key: SignTests(levels, weight) for key, levels in self.levels.items()}
        for turn in range(self.n_shuffles):
            if turn:
                refit, rows = self._refit(encoder, rng)
            in_sample, labels = refit.in_sample(rows), tested_columns(rows)
            for key, names in self.outputs.items():
                self.tests[key].add(refit.training.numbers(names), in_sample.numbers(names), labels)


def _varies_within(sets: Integers, outputs: Floats) -> Mask:
    """For each output, whether two rows of one set differ."""
    _, first, codes = np.unique(sets, return_index=True, return_inverse=True)
    return differ(outputs, outputs[:, first[codes]])

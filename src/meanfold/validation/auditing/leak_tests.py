"""`audit`: fit an encoder on real and on shuffled labels, and judge each of its keys."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import make_frame
from meanfold.data.versions import has_modules, require_extra
from meanfold.errors import DataError, ParameterError
from meanfold.keys import Key
from meanfold.plan.options import Seed, seed_of, whole_number
from meanfold.validation.auditing.keys import KeyLevels, LevelCounts, outputs_by_key, outputs_differ
from meanfold.validation.auditing.plot_data import PlotData
from meanfold.validation.auditing.probe import Probe, Scores, gap_p_value, has_signal, is_reversed
from meanfold.validation.auditing.report import FALSE_ALARMS, Finding, Leak, Setting, as_text
from meanfold.validation.auditing.shuffles import (
    SignTests,
    count_tests,
    shuffles_needed,
    tested_columns,
)
from meanfold.validation.encoders import Encoder, has_lags, our_encoders, require_encoder
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows, read_labelled_rows
from meanfold.validation.outer_splits import audit_split, draw_folds, thinned

_PAGE_NEEDS = ("matplotlib", "jinja2")

_FEWEST_ROWS = 20
"""With fewer labelled rows, no test can tell a leak from chance."""

_FEWEST_TRAINING_ROWS = 4
"""Each of the probe's two trees needs two rows."""

_TOO_GOOD_SKILL = 90
"""A key that is known before the label seldom says so much of it alone."""

_KINDS_OF_TEST = 2
"""The tests on shuffles and the tests of gaps each get half of the allowed false alarms."""


class Audit:
    """The report that `audit` returns. Print it for a summary; a notebook shows it with plots.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": ["Oslo", "Rome"] * 50, "sold": [1, 0] * 45 + [0, 1] * 5})
    >>> mf.audit(mf.TargetEncoder(), train, "sold").table[["key", "leaks", "verdict", "levels"]]
        key  leaks verdict  levels
    0  city  False  useful       2
    """

    def __init__(self, findings: list[Finding], setting: Setting, library: str) -> None:
        self._findings = findings
        self._setting = setting
        self._library = library

    @property
    def leaks(self) -> list[str]:
        """The names of the keys that leak."""
        return [finding.key for finding in self._findings if finding.leak]

    @property
    def table(self) -> Any:
        """A frame with a row for each ``key``: whether it ``leaks``, and the ``verdict``.

        ``train_skill``, ``fresh_skill`` and ``shuffled_skill`` are the percentages of the label's
        squared error that a small tree removes. Each has a margin of two standard errors, such as
        ``fresh_margin``. ``p_value`` is that of the key's strongest test. Of its ``levels``, the
        ``lookalikes`` differ from another only in case or spaces. ``unseen`` is the share of fresh
        rows with a new level, and ``rare`` that of rows in levels of under 5 rows.
        """
        rows = [
            {
                "key": finding.key,
                "leaks": finding.leak is not None,
                "verdict": finding.verdict,
                "train_skill": finding.train_skill,
                "fresh_skill": finding.fresh_skill,
                "shuffled_skill": finding.shuffled_skill,
                "train_margin": finding.train_margin,
                "fresh_margin": finding.fresh_margin,
                "shuffled_margin": finding.shuffled_margin,
                "p_value": min(finding.p_values.values()),
                "levels": finding.counts.levels,
                "unseen": finding.counts.unseen,
                "rare": finding.counts.rare,
                "lookalikes": finding.counts.lookalikes,
            }
            for finding in self._findings
        ]
        return make_frame({name: [row[name] for row in rows] for name in rows[0]}, self._library)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write one self-contained page with plots to ``path`` or, without it, return it as text.

        This needs the ``report`` extra.
        """
        require_extra("The page", *_PAGE_NEEDS)
        page = self._render(whole=True)
        if path is None:
            return page
        Path(path).write_text(page, encoding="utf-8")
        return None

    def __repr__(self) -> str:
        return as_text(self._findings, self._setting)

    def _repr_html_(self) -> str | None:
        if not has_modules(*_PAGE_NEEDS):
            return None  # A notebook then shows the text.
        return self._render(whole=False)

    def _render(self, *, whole: bool) -> str:
        # The page's module imports optional packages.
        from meanfold.validation.auditing.page import render_page

        return render_page(self._findings, self._setting, whole=whole)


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
        whole_number("max_rows", max_rows, _FEWEST_ROWS)
    data = read_labelled_rows(
        [encoder], X, y, sample_weight=sample_weight, groups=groups, target_type=target_type
    )
    if len(data) < _FEWEST_ROWS:
        raise DataError(
            "`X` has {count} labelled row(s), too few to tell a leak from chance.",
            "An audit needs at least {least}.",
            count=len(data),
            least=_FEWEST_ROWS,
        )
    seed = seed_of(random_state)
    # An encoder with the same seed draws its folds from another stream than this.
    rng = np.random.default_rng([seed, 1])
    split = audit_split(data, rng)
    train_rows, fresh_rows = thinned(data, split, max_rows or len(data), rng)
    train = data.take(train_rows)
    fresh = data.take(fresh_rows)

    fitted = FittedCopy(encoder, train, seed)
    if has_lags(encoder):  # Without the labels of the fresh rows, most of their lags are empty.
        fitted.refresh(fresh)
    tests = _LeakTests(fitted, train, fresh, rng)
    findings = [tests.finding(key, LevelCounts(key, data.frame, split)) for key in tests.keys]
    setting = Setting(fitted, data, fresh, tests.n_shuffles, findings)
    return Audit(findings, setting, data.frame.library)


class _LeakTests:
    """All the fits of one audit, which `finding` then reads for one key at a time.

    Each p-value is multiplied by the number of tests of its kind (Bonferroni's correction), so that
    it can be held against `FALSE_ALARMS` however many keys there are.
    """

    def __init__(
        self, fitted: FittedCopy, train: LabelledRows, fresh: LabelledRows, rng: np.random.Generator
    ) -> None:
        if len(train) < _FEWEST_TRAINING_ROWS:
            raise DataError(
                "Only {count} row(s) are left to train on once the fresh ones are held out.",
                "Give rows of more times or groups.",
                count=len(train),
            )
        self._fitted = fitted
        self._train = train
        self._fresh = fresh
        self._halves = draw_folds(train, 2, rng)
        self._encoded_fresh = fitted.transform(fresh)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The real fit has already given any that apply.
            self._in_sample = fitted.in_sample(train)
            settled = fitted.settled()

            # The first shuffle also shows which outputs read labels, and gives the shuffled skill.
            self._shuffled, self._shuffled_rows = self._fit_on_shuffle(settled, rng)
            self._outputs = outputs_by_key(fitted, self._shuffled, train)
            self.keys = list(self._outputs)
            n_outputs = sum(len(names) for names in self._outputs.values())
            self._n_sign_tests = count_tests(n_outputs, train)
            self.n_shuffles = shuffles_needed(self._n_sign_tests, FALSE_ALARMS / _KINDS_OF_TEST)

            weight = train.labels.weight if "sample_weight" in fitted.fit_arguments else None
            self._levels = {key: KeyLevels(key, train.frame).by_row() for key in self.keys}
            self._sign_tests = {key: SignTests(self._levels[key], weight) for key in self.keys}
            self._record_shuffle(self._shuffled, self._shuffled_rows)
            for _ in range(self.n_shuffles - 1):
                self._record_shuffle(*self._fit_on_shuffle(settled, rng))

    def finding(self, key: Key, counts: LevelCounts) -> Finding:
        """Run the probe on a key, and gather the results of all its tests."""
        outputs = self._outputs[key]
        train_values = self._fitted.training.numbers(outputs)
        fresh_values = self._encoded_fresh.numbers(outputs)
        shuffled_values = self._shuffled.training.numbers(outputs)
        reads_labels = outputs_differ(train_values, shuffled_values)
        train_scores, fresh_scores = self._probe(train_values, fresh_values)
        shuffled_scores = Probe(shuffled_values, self._shuffled_rows, self._halves).training_scores

        sign_tests = self._sign_tests[key]
        p_values = {
            Leak.OWN_LABEL: _corrected(sign_tests.own_label, self._n_sign_tests),
            Leak.WITHIN_LEVEL: _corrected(sign_tests.within_level, self._n_sign_tests),
        }
        if self._separates_copies(train_values[reads_labels]):
            p_values[Leak.COPIES] = 0.0

        is_shifted = False
        runs_backward = False
        if self._train.moments is None:  # Later rows may be harder for honest reasons.
            gap = self._gap(train_scores, fresh_scores)
            # An output that reads no label and is the same all over a level only names the level.
            can_leak = reads_labels | _varies_within(self._levels[key], train_values)
            if gap <= FALSE_ALARMS and not can_leak.all():
                # The gap is a leak only if the outputs that can leak show it by themselves.
                is_shifted = True
                gap = max(gap, self._gap_in(train_values[can_leak], fresh_values[can_leak]))
            p_values[Leak.GAP] = gap
            runs_backward = is_reversed(train_values, fresh_values, self._train, self._fresh)

        return Finding(
            key=key.name,
            train_skill=train_scores.skill,
            fresh_skill=fresh_scores.skill,
            shuffled_skill=shuffled_scores.skill,
            train_margin=train_scores.margin,
            fresh_margin=fresh_scores.margin,
            shuffled_margin=shuffled_scores.margin,
            has_signal=has_signal(train_scores, fresh_scores),
            too_good=fresh_scores.best_skill >= _TOO_GOOD_SKILL,
            shifted=is_shifted,
            reversed=runs_backward,
            p_values=p_values,
            counts=counts,
            plot_data=PlotData(
                key,
                outputs,
                self._train,
                self._fresh,
                in_sample=self._in_sample.numbers(outputs),
                held_out=fresh_values,
                train_scores=train_scores,
                fresh_scores=fresh_scores,
            ),
        )

    def _fit_on_shuffle(
        self, encoder: Encoder, rng: np.random.Generator
    ) -> tuple[FittedCopy, LabelledRows]:
        """Shuffle the training labels, and fit a copy of the encoder on them with a new seed."""
        rows = self._train.with_labels_of(rng.permutation(len(self._train)))
        refit = FittedCopy(encoder, rows, int(rng.integers(2**31 - 1)), reseed=True)
        n_real = len(self._fitted.training.names)
        n_shuffled = len(refit.training.names)
        if not refit.training.is_named and n_shuffled != n_real:
            raise ParameterError(
                "The encoder gave {real} unnamed columns, and {shuffled} on shuffled labels, so "
                "they cannot be matched.",
                "Give it get_feature_names_out, or audit the encoding step alone.",
                parameter="encoder",
                real=n_real,
                shuffled=n_shuffled,
            )
        return refit, rows

    def _record_shuffle(self, refit: FittedCopy, rows: LabelledRows) -> None:
        in_sample = refit.in_sample(rows)
        labels = tested_columns(rows)
        for key, outputs in self._outputs.items():
            training = refit.training.numbers(outputs)
            self._sign_tests[key].add(training, in_sample.numbers(outputs), labels)

    def _probe(self, train_values: Floats, fresh_values: Floats) -> tuple[Scores, Scores]:
        """The scores of a probe of some outputs, on the training rows and on the fresh ones."""
        probe = Probe(train_values, self._train, self._halves)
        return probe.training_scores, probe.score(fresh_values, self._fresh)

    def _gap(self, train_scores: Scores, fresh_scores: Scores) -> float:
        return _corrected(gap_p_value(train_scores, fresh_scores), len(self.keys))

    def _gap_in(self, train_values: Floats, fresh_values: Floats) -> float:
        """The corrected p-value of a gap in some of a key's outputs, or 1 if there are none."""
        if not len(train_values):
            return 1.0
        return self._gap(*self._probe(train_values, fresh_values))

    def _separates_copies(self, from_labels: Floats) -> bool:
        """Whether outputs made from labels differ between copies, as they do in different folds."""
        adds_noise = any(encoder.noise for encoder in our_encoders(self._fitted.encoder))
        if self._train.copies is None or adds_noise:
            return False
        # Equal rows with other labels are held out together too, but are no copies of each other.
        records = np.column_stack([self._train.copies, *self._train.labels.values])
        copies = np.unique(records, axis=0, return_inverse=True)[1].ravel()
        return bool(_varies_within(copies, from_labels).any())


def _corrected(p_value: float, n_tests: int) -> float:
    """A p-value that allows for the other tests of its kind, and for the other kind."""
    return min(p_value * _KINDS_OF_TEST * n_tests, 1.0)


def _varies_within(sets: Integers, outputs: Floats) -> Mask:
    """For each output, whether it differs between two rows that have one number in ``sets``."""
    _, first_rows, codes = np.unique(sets, return_index=True, return_inverse=True)
    return outputs_differ(outputs, outputs[:, first_rows[codes]])

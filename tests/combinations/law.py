"""The law: a call is right, or it is refused where the manual says so, with an error of our own.

Nothing here asks meanfold what it can do. The answers come from the manual's table of what works
with what, and from the sentences of its other pages.
"""

import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from combinations.factors import VALUE
from meanfold import MeanfoldError, Sigmoid

LAZY_FITS = ("lazy fit", "lazy fit_transform")
SCORES = ("Joint", "Tokens")
EXPORTS = ("SQL", "SQLite", "ONNX")


@contextmanager
def refused_for(causes):
    """Without causes, the block must pass. With them, our error must name one of them."""
    try:
        yield
    except MeanfoldError as error:
        if not causes:
            raise
        message = str(error)
        assert any(cause in message for cause in causes), f"Names none of {causes}: {message}"
    else:
        assert not causes, f"The manual says that this is refused, for {causes}."


def _read_table():
    page = Path(__file__).parents[2] / "docs/reference/compatibility.md"
    lines = [line for line in page.read_text().replace("`", "").splitlines() if "|" in line]
    header, _, *rows = (re.findall(r"\| *([^|]*?) *(?=\|)", line) for line in lines)
    return {
        subject: dict(zip(header[1:], answers, strict=True))
        for subjects, *answers in rows
        for subject in subjects.split(", ")
        if any(answers)
    }


TABLE = _read_table()

COLUMN_OF_SCHEME = {
    "Folds(by=...)": "Folds",
    "Folds(column=...)": "Folds",
    "cv=5": "Folds",
    "a splitter": "Splitter",
}
COLUMN_OF_USE = {
    "lazy fit": "Lazy engines",
    "lazy fit_transform": "Lazy engines",
    "partial_fit": "partial_fit",
    "merge": "partial_fit",
    "retract": "LeaveOneOut",
    "SQL": "SQL",
    "SQLite": "SQL",
    "ONNX": "ONNX",
}


@cache
def says_no(subject, column):
    """What is only kept is refused too, unless the encoder is settled: see `is_kept`."""
    return TABLE[subject].get(column) in ("no", "kept")


def is_kept(subject):
    """Whether ``partial_fit`` on a settled encoder leaves a key or a statistic as it was fitted."""
    return TABLE[subject]["partial_fit"] == "kept"


def encoder_refusals(case, use):
    """A word for each cause for which the manual refuses a use. There is none if it works."""
    causes = _by_the_table(case, use)
    kinds, has_past = case.kinds_of_key, case.scheme.past is not None
    if use == "fit":
        causes += _of_a_fit(case)
    if use in LAZY_FITS and case.is_search:
        causes += ["lazy"]
    if use == "lazy transform":
        causes += kinds & {"Tokens"}
    if use in EXPORTS:
        causes += [kind for kind in kinds & TABLE.keys() if says_no(kind, COLUMN_OF_USE[use])]
    if use == "SQLite":
        causes += kinds & {"Items"}
        if case.key.needs_patterns:
            causes += ["regular expressions"]
        if "dtype" in case.output and kinds & {"Joint", "Days", "Number"}:
            causes += ["float32"]
    if use == "compare" and case.has_several_targets:
        causes += ["targets"]
    if use == "average_models" and not case.scheme.uses_seed:
        causes += ["seed"]
    if use == "scorecard":
        if not case.target.is_binary:
            causes += ["binary"]
        if has_past or kinds & {"Days", "Number", "Hierarchy", "Items", "Joint", "Tokens"}:
            causes += ["no points", "no bins"]
        if "keep" in case.output:
            causes += ["keep"]
    if use == "command":
        has_options = case.key.options and case.scheme.options and "dtype" not in case.output
        if not has_options or case.is_search or case.has_several_targets:
            causes += ["no option"]
        if case.key.manual == "OptimalBins" and case.column.kind == "ISO text":
            causes += ["not a number"]  # The command reads such text as dates.
    if use == "trim" and not has_past:
        causes += ["Past"]
    return causes


def _statistics_of(case):
    return ["mean"] if case.key.manual in SCORES else case.stats


def _by_the_table(case, use):
    key, scheme = case.key.manual, case.scheme.manual
    column = COLUMN_OF_SCHEME.get(scheme, scheme) if use == "fit" else COLUMN_OF_USE.get(use)
    causes = [repr(stat) for stat in _statistics_of(case) if says_no(stat, column)]
    if says_no(key, column) and (key, use) != ("OptimalBins", "retract"):
        causes += [VALUE]
    if says_no(scheme, column) and use != "lazy fit":
        causes += ["cv="]
    return causes


def _of_a_fit(case):
    key, causes = case.key.manual, []
    if case.column.kind not in case.key.reads:
        causes += [VALUE]
    if key in SCORES and "mean" not in case.stats:
        causes += ["'mean'"]
    if key == "Tokens" and isinstance(case.smooth, Sigmoid):
        causes += ["Sigmoid"]
    if key == "OptimalBins" and len(case.target.outputs) > 1:
        causes += ["OptimalBins"]
    if not case.target.has_classes:
        causes += [repr(stat) for stat in _statistics_of(case) if stat in ("woe", "woe100", "diff")]
    if case.min_count > 1:
        if case.scheme.past is not None or key in SCORES or case.unseen == "error":
            causes += ["min_count"]
        if case.weights.are_presumed:
            causes += ["weight_type"]
    if case.is_search and case.unseen == "error":
        causes += ["unseen"]
    return causes


def aggregator_refusals(case, use):
    """The same for an `Aggregator`, from its own page."""
    has_past, stats, causes = case.scheme.past is not None, set(case.stats), []
    not_sums = stats & {"nunique", "min", "max", "since_last"}
    if use == "fit":
        if not case.key.aggregates or case.column.kind not in case.key.reads:
            causes += [VALUE]
        if not has_past:
            causes += stats & {"since_last"}
        elif "half_life" in case.scheme.past:
            causes += not_sums - {"since_last"}
    if use == "retract":
        causes += stats & {"min", "max"}
    if use in LAZY_FITS:
        causes += not_sums if has_past else not_sums - {"nunique"}
    if use == "lazy transform" and has_past:
        causes += not_sums
    if use in EXPORTS and says_no(case.key.manual, COLUMN_OF_USE[use]):
        causes += [VALUE]
    if use == "SQLite" and case.key.needs_patterns:
        causes += ["regular expressions"]
    if use == "table" and has_past:  # It is asked for without a time.
        causes += ["past", "Past"]
    if use == "trim" and not has_past:
        causes += ["past", "Past"]
    return causes

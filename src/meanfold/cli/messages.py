"""What the command prints: the text of an error or a warning, and the printing itself.

A message of the library marks parameters and public names, and each is replaced with its option
here. A failure of the system gets a short message too. Anything else is a bug.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from dataclasses import fields
from functools import partial
from pathlib import Path

from meanfold import errors
from meanfold.cli.options import STANDARD, FitOptions, flag

_OPTIONS = {field.name: flag(field.name) for field in fields(FitOptions)} | {
    "X": "The file",
    "groups": "--group",
    "sample_weight": "--weight",
    "pos_label": "--positive",
    "random_state": "--seed",
    "lookup_prefix": "--lookup-prefix",
    "at": "--at",
    "date_format": "--date-format",
    "tokens=False": "--no-tokens",
    "AutoTargetEncoder": "--auto",
    "AutoTargetEncoder(tokens=False)": "--auto --no-tokens",
    "Bins": "--bins",
    "Cross": "--cross",
    "Hierarchy": "--hierarchy",
    "Items": "--items",
    "Joint": "--joint",
    "OptimalBins": "--optimal-bins",
    "Sigmoid": "sigmoid:MIDPOINT,WIDTH",
    "Expanding": "--cv expanding",
    "Folds": "--fold",
    "Folds(5, by=...)": "--group",
    "LeaveOneOut": "--cv loo",
    "Past": "--time",
    "fit_transform": "`meanfold encode`",
    "transform": "`meanfold apply`",
    "lookup_sql": "--create-tables",
}
"""The command's word for each parameter and public name of the library that has one."""

_REMEDIES: dict[type[errors.Message], str] = {
    errors.NeedsFoldsError: "Use --cv 5 or --fold.",
    errors.TimedExportError: "Give `at` to export the values of one moment, or use `transform`.",
    errors.QueryTooLargeError: (
        "Give --lookup-prefix to join tables instead; --create-tables gives them."
    ),
    errors.StaleRowsError: "Fit on newer rows.",
    errors.LateLagError: (
        "For that horizon, fit with --lags of {horizon} or more and --delay {delay}. Or fit on "
        "newer rows."
    ),
    errors.StrayGapError: (
        "Correct or drop them or, if the gap is real, leave out --window, --lags and --half-life."
    ),
    errors.SpelledDatesError: (
        "Give --date-format {format!r}, and --period to count in days or months. If they are a "
        "count already, subtract the smallest."
    ),
    errors.UnknownClassError: "Use this encoder from Python, after importing that class.",
    errors.OneClassWarning: "Check the labels. --positive says which of two classes counts as 1.",
    errors.SplitCountsWarning: "Use cv=5 in Python, which deals the observations to the folds.",
}
"""The command's remedies, for the messages whose remedy in the library only works in Python."""


def worded(message: Exception | str) -> str:
    """Return the text of an error or a warning, with options in the place of parameters."""
    if not isinstance(message, errors.Message):
        return str(message)
    remedy = _REMEDIES.get(type(message))
    if isinstance(message, errors.NeedsFoldsError) and "member" in message.fields:
        remedy = "Use --cv 5 or --fold, or --bins."
    return message.worded(partial(_option_for, scheme=message.fields.get("scheme")), remedy)


def _option_for(term: str, scheme: object) -> str:
    """Translate a marked term, such as ``keys``, ``unseen='error'`` or ``Past(...)``.

    ``scheme`` is the scheme that the message is about, if any. A term that has no option is kept.
    """
    if term in _OPTIONS:  # keys
        return _OPTIONS[term]
    if scheme is not None and term == f"cv={scheme!r}":  # cv=Folds(n_folds=5)
        return _option_of_scheme(scheme) or term
    class_name, parenthesis, _ = term.removeprefix("cv=").partition("(")
    if parenthesis and class_name in _OPTIONS:  # Past(...)
        return _OPTIONS[class_name]
    parameter, _, value = term.partition("=")  # unseen='error'
    if parameter not in _OPTIONS:
        return term
    if parameter != "pos_label":  # A label is the user's text, so it keeps its quotes.
        value = value.strip("'")
    return f"{_OPTIONS[parameter]} {value}".rstrip()


def _option_of_scheme(scheme: object) -> str | None:
    from meanfold import Folds  # The import is slow, and `--help` loads this module.

    if isinstance(scheme, Folds) and scheme.column is None:
        return f"--cv {scheme.n_folds}"
    return _OPTIONS.get(type(scheme).__name__)


def explain(error: BaseException) -> str | None:
    """Return the text for a refusal or a failure of the system, or None if the error is a bug."""
    if isinstance(error, errors.MeanfoldError):
        return worded(error)
    if isinstance(error, OSError):
        cause = f"{error.strerror}." if error.strerror else str(error)
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, MemoryError) or _is_from_duckdb(error, "OutOfMemoryException"):
        return (
            "Out of memory or of temporary space. Raise --memory-limit, give --engine duckdb, or "
            "point the TMPDIR variable to a larger disk."
        )
    if _is_from_duckdb(error, "IOException"):
        return str(error).splitlines()[0]
    return None


def _is_from_duckdb(error: BaseException, class_name: str) -> bool:
    """Tell whether the error has this class of DuckDB, which need not be imported for that."""
    duckdb = sys.modules.get("duckdb")
    return duckdb is not None and isinstance(error, getattr(duckdb, class_name))


# Printing: results go to standard output, and notes, errors and progress to standard error
#
# Column names and values come from users' files, so nothing here reads markup or passes on control
# characters.


_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Control characters other than the line feed, and the marks that turn the direction of text."""


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print a line of a command's result."""
    print(printable(text))


def saying_beside(output: Path | None) -> AbstractContextManager[object]:
    """Make `say` print to standard error if the file ``output`` goes to standard output."""
    return redirect_stdout(sys.stderr if output == STANDARD else sys.stdout)


def note(text: str, label: str = "note") -> None:
    """Print a remark to standard error, after a label such as ``note`` or ``warning``."""
    print(printable(f"{label}: {text}"), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    """Put a number before its noun, as in ``1 row`` and ``1,000 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """Show a spinner and the time taken while the block runs, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        progress.add_task(printable(title), total=None)
        yield

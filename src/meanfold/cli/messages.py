"""The errors of the library and of the system, in the words of the command line."""

import dis
import sys

from meanfold.cli.options import flag
from meanfold.cli.process.terminal import Refusal
from meanfold.errors import Message

TERMS = {
    "X": "The file",
    "groups": "--group",
    "sample_weight": "--weight",
    "pos_label": "--positive",
    "AutoTargetEncoder": "--auto",
    "AutoTargetEncoder(tokens=False)": "--auto --no-tokens",
    "Past": "--time",
    "Convert them to dates by the format": "Give --date-format",
    **{key: flag(key.lower()) for key in ("Bins", "Cross", "Hierarchy", "Joint")},
    "Expanding": "--cv expanding",
    "LeaveOneOut": "--cv loo",
    "LeaveOneOut()": "--cv loo",
    "Folds(5, by=...)": "--group",
    "cv=LeaveOneOut()": "--cv loo",
    "cv=5 or Folds(...)": "--cv 5 or --fold",
    "cv=5, Folds(...) or a splitter such as TimeSeriesSplit": "--cv 5 or --fold",
    "cv=5 in memory": "cv=5 in Python",
    "Sigmoid(...), or a dict of those by key": "or sigmoid:MIDPOINT,WIDTH",
    "Pass lookup_prefix=": "Give --lookup-prefix",
    "lookup_sql or lookup_tables": "--create-tables",
    "transform": "`meanfold apply`",
    "transform, which also runs inside DuckDB and Spark, or transform_one": "`meanfold apply`",
    "transform was given": "The file holds",
    "what fit_transform returns": "the train file of `meanfold encode`",
    "use stale='literal'": "leave out --window and --half-life",
    "Add newer history with partial_fit, or use stale='freeze' or 'literal'": "Fit on newer rows",
    " If more rows will follow, give classes=[...] to partial_fit.": "",
}
"""The terms that a `Message` marks, except ``name`` and ``name=value`` of an option so named."""


def worded(said: object) -> str:
    """An error or a warning, with options in the place of parameters."""
    if not isinstance(said, Message):
        return str(said)

    def translate(term: str) -> str:
        name, _, value = term.partition("=")
        if term in TERMS:
            return TERMS[term]
        if "scheme" in said.fields and value == repr(scheme := said.fields["scheme"]):
            if hasattr(scheme, "n_folds"):
                return f"--cv {scheme.n_folds}" if scheme.column is None else "--fold"
            return TERMS.get(type(scheme).__name__, value)
        value = value if name == "pos_label" else value.strip("'")
        return f"{TERMS.get(name, flag(name))} {value}".rstrip()

    return said.worded(translate)


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can mend, or None for a fault of the program."""
    duckdb = sys.modules.get("duckdb")
    if isinstance(error, MemoryError) or (
        duckdb and isinstance(error, duckdb.OutOfMemoryException)
    ):
        return (
            "Out of memory or of temporary space. Raise --memory-limit, give --engine duckdb, or "
            "point the TMPDIR variable to a larger disk."
        )
    if duckdb and isinstance(
        error, duckdb.IOException | duckdb.DataError | duckdb.InvalidInputException
    ):
        return str(error).splitlines()[0]
    if isinstance(error, OSError):
        cause = f"{error.strerror}." if error.strerror else str(error)
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, Refusal | Message | ImportError):
        return worded(error)
    if isinstance(error, ValueError | TypeError | NotImplementedError) and _is_deliberate(error):
        return str(error)
    return None


def _is_deliberate(error: BaseException) -> bool:
    """Whether a ``raise`` statement of meanfold made the error, rather than a failed operation.

    The library refuses with built-in errors too, so the class does not tell a refusal from a bug.
    """
    origin = error.__traceback__
    while origin and origin.tb_next:
        origin = origin.tb_next
    if origin is None or not origin.tb_frame.f_globals.get("__name__", "").startswith("meanfold."):
        return False
    return dis.opname[origin.tb_frame.f_code.co_code[origin.tb_lasti]] == "RAISE_VARARGS"

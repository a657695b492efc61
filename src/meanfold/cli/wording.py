"""The errors of the library and of the system, in the words of the command line."""

import re
import sys

_OPTIONS = {
    r"target_type=['\"](\w+)['\"]": r"--target-type \1",
    r"(?<=--target-type multiclass or )'continuous'": "continuous",
    r"set target_type\b": "give --target-type",
    r"pos_label=": "--positive ",
    r"^(smooth|noise|unseen) must": r"--\1 must",
    r"Sigmoid\(\.\.\.\)": "sigmoid:MIDPOINT,WIDTH",
    r"unseen='(\w+)'": r"--unseen \1",
    r"LeaveOneOut\(\)": "loo",
    r"Expanding\((shuffle=True)?\)": "expanding",
    r"\bcv=(?=loo|expanding|\d)": "--cv ",
    r"cv=Folds\((\d+), by=' \w+'\)": r"--cv \1",
    r"groups, Folds\(5, by=\.\.\.\)": "groups, --group",
    r", Folds\(\.\.\.\) or a splitter such as TimeSeriesSplit": " or --fold",
    r"Only cv=Past\(\.\.\.\)": "Only --time",
    r"cv=Past\([^)]*\)": "--time",
    r"Use transform, which .* or transform_one": "Use `meanfold apply`",
    r"Pass lookup_prefix=": "Give --lookup-prefix",
    r"lookup_sql or lookup_tables gives": "--create-tables writes",
    r"^X has": "The file has",
    r"^groups has": "--group has",
    r"^transform was given": "The file holds",
    r"what fit_transform returns(.*)transform": r"the train file of `meanfold encode`\1`apply`",
    r"weight_type='(\w+)'": r"--weight-type \1",
    r"\bsample_weight\b": "--weight",
}


def in_option_words(message: str) -> str:
    for parameter, option in _OPTIONS.items():
        message = re.sub(parameter, option, message)
    return message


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
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    if isinstance(error, ValueError | TypeError | NotImplementedError | ImportError):
        return in_option_words(str(error))
    return None

"""The options that several commands share, as two dataclasses with a field for each option.

``meanfold --help`` loads this module, so it imports nothing heavy.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

import typer

STANDARD = Path("-")
"""The path that stands for standard input or standard output."""

DEFAULT_FOLDS = 5

Engine = Literal["auto", "memory", "duckdb"]
SqlDialect = Literal["duckdb", "postgres", "sqlite", "spark"]
Several = list[str] | None
"""The values of an option that can be repeated, or None if it was not given."""


REQUIRED = ...
"""The default of an option that must be given, as Typer spells it."""


def option(metavar: str | None, help: str, default: Any = None, **limits: Any) -> Any:
    """Declare an option that takes a value."""
    return typer.Option(default, metavar=metavar, help=help, **limits)


def switch(name: str, help: str) -> Any:
    """Declare an option that takes no value."""
    return typer.Option(False, name, help=help)


def flag(field: str) -> str:
    """Return the option that sets a field of `FitOptions` or `ReadOptions`."""
    return "--" + field.replace("_", "-")


HEADINGS = {
    "target": "Labels and weights",
    "keys": "What to encode",
    "auto": "The search",
    "stats": "Outputs",
    "cv": "Folds",
    "time": "Over time",
    "input_format": "Reading files",
    "memory_limit": "Other",
}
"""The headings of a help page, each by the option before which it stands."""


@dataclass(frozen=True)
class FitOptions:
    """The options of ``encode`` and ``audit`` that say what to encode, and how."""

    target: str = option("COLUMN", "The column to predict.", REQUIRED)
    target_type: Literal["auto", "binary", "multiclass", "continuous"] = option(
        None, "How to read the target.", "auto"
    )
    positive: str | None = option("LABEL", "The positive class of a binary target.")
    ignore_case: bool = switch("--ignore-case", "Read the labels 'Yes' and 'yes' as one class.")
    weight: str | None = option("COLUMN", "The weight of each row.")
    weight_type: Literal["auto", "frequency", "precision"] = option(
        None, "Whether a row of weight w is w observations (frequency) or one.", "auto"
    )

    keys: Several = option("A,B", "Columns to encode, 'all' or 'none'. Default: text and lists.")
    add_keys: Several = option("A,B", "Also encode these columns, such as integer ids.")
    cross: Several = option("A,B", "Also encode this combination. Repeatable.")
    items: Several = option("A[:SEP]", "A column of lists, or of text to split at SEP. Repeatable.")
    bins: Several = option("A[:N]", "Also N quantile bins (10), or edges: age:18,65. Repeatable.")
    optimal_bins: Several = option(
        "A[:TREND]",
        "Also bins from the target: monotone, ascending, descending, one-turn or none. Repeatable.",
    )
    min_share: float | None = option("0.05", "Of the rows, in each optimal bin.", min=0, max=0.5)
    max_bins: int | None = option("N", "The most optimal bins of a column.", min=2)
    special: Several = option("X,Y", "Numbers such as -9 that are bins of their own.")
    hierarchy: Several = option("A,B", "Nested columns, coarse to fine. Repeatable.")
    joint: Several = option("A,B", "One score, each column corrected for the others. Repeatable.")

    auto: bool = switch("--auto", "Read text, dates and ids, and search for the keys worth having.")
    serve: Several = option("R,S", "With --auto: only keys that run in sql, onnx or lazy.")
    no_tokens: bool = switch("--no-tokens", "With --auto: score no words, so that it exports.")

    stats: Several = option("S,T", "mean (default), woe, sum, count, std, median, q25, max, ...")
    smooth: str = option("ALPHA", "The prior's weight in rows, or sigmoid:MIDPOINT,WIDTH.", "auto")
    min_count: int = option("N", "Pool levels of fewer rows; exports omit them.", 1, min=1)
    noise: float = option("SD", "Multiply training values by draws from N(1, SD).", 0.0)
    unseen: str = option("VALUE", "For a new level: prior, a number, nan or error.", "prior")
    drop_class: Literal["first", "last"] | None = option(None, "Write k - 1 columns for k classes.")
    keep: bool = switch("--keep", "Keep the encoded source columns too.")

    cv: str | None = option("N|loo|expanding", "Whose labels a row sees. Default: 5 folds.")
    group: str | None = option("COLUMN", "Keep rows with the same value in one fold.")
    fold: str | None = option("COLUMN", "Take the folds from this column.")
    seed: int = option("N", "For folds and noise.", 0, min=0, max=2**32 - 1)

    time: str | None = option("COLUMN", "Let each row see only earlier rows.")
    period: str | None = option("UNIT", "With --time: hour, day, week, month, quarter or year.")
    zone: str | None = option("NAME", "With --period: the time zone, if not the column's own.")
    lags: Several = option("1,12", "With --time: see exactly the period so many before.")
    window: Several = option("7d,30d", "With --time: how far back a row sees.")
    delay: str | None = option("12h", "With --time: how late labels arrive.")
    known: str | None = option("COLUMN", "With --time: when each label became known.")
    half_life: str | None = option("30d", "With --time: the age at which a label counts half.")
    blur: float | None = option("SD", "With --time: the noise on training means; 0 for none.")

    @property
    def n_folds(self) -> int | None:
        """The number of folds that the rows are dealt into, or None under any other scheme."""
        if self.time is not None or self.fold is not None:
            return None
        if not self.cv:
            return DEFAULT_FOLDS
        return int(self.cv) if self.cv.isdecimal() else None


@dataclass(frozen=True)
class ReadOptions:
    """The options that settle how a file is read, where it can be read in more than one way."""

    input_format: str | None = option(
        "ENDING", "If the name does not tell: csv, jsonl, csv.gz, ..."
    )
    no_header: bool = switch("--no-header", "The first row is data. Columns are named 1, 2, ...")
    names: str | None = option("A,B", "The columns of a file without a header.")
    encoding: str = option("NAME", "Of text files, such as cp1252 or utf-16.", "utf-8")
    sep: str | None = option("CHAR", "The separator of fields, or 'tab'.")
    no_quotes: bool = switch("--no-quotes", 'Read " as an ordinary character.')
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark.")
    date_format: str | None = option("FORMAT", "Of the --time column, such as %d/%m/%Y.")
    skip: int | None = option("N", "The number of lines above the header.", min=0, max=10**9)
    sheet: str | None = option("NAME", "The sheet of a workbook.")
    totals: Literal["drop", "keep"] | None = option(None, "For a last row named 'Total'.")
    spaces: Literal["ignore", "keep"] | None = option(
        None, "'Paris ' beside 'Paris' in a key. Default: ignore, if rare."
    )
    na: Literal["missing", "keep"] | None = option(
        None, "NA, NULL, None and the like in a key. Default: missing in CSV and xlsx."
    )
    memory_limit: str | None = option("4GB", "The memory to plan for. Default: 80% of all.")

    @property
    def has_header(self) -> bool:
        """Whether the file has a row of column names."""
        return not (self.no_header or self.names)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter.

    Typer makes an option of each parameter in a function's signature. So it is shown a function
    that has a parameter for each field, and that function gathers the values into the dataclass
    again.
    """
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            members = {field.name: values.pop(field.name) for field in fields(group)}
            values[name] = group(**members)
        command(**values)

    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return run

"""The options that several commands share. Nothing heavy is imported here: `--help` loads it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

import typer

STANDARD = Path("-")
"""In the place of a file: standard input or output."""


def option(metavar: str | None, help: str, default: Any = None, **limits: Any) -> Any:
    return typer.Option(default, metavar=metavar, help=help, **limits)


def switch(name: str, help: str) -> Any:
    return typer.Option(False, name, help=help)


def flag(field: str) -> str:
    """The option that sets a field of `Recipe` or `Reading`."""
    return "--" + field.replace("_", "-")


Several = list[str] | None


@dataclass(frozen=True)
class Recipe:
    """What to encode, and how."""

    target: str = option("COLUMN", "The column to predict.", ...)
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
    no_tokens: bool = switch("--no-tokens", "With --auto: score no words, so that it exports.")
    stats: Several = option("S,T", "mean (default), woe, sum, count, std, median, q25, max, ...")
    cv: str | None = option("N|loo|expanding", "Whose labels a row sees. Default: 5 folds.")
    group: str | None = option("COLUMN", "Keep rows with the same value in one fold.")
    fold: str | None = option("COLUMN", "Take the folds from this column.")
    time: str | None = option("COLUMN", "Let each row see only earlier rows.")
    window: Several = option("7d,30d", "With --time: how far back a row sees.")
    delay: str | None = option("12h", "With --time: how late labels arrive.")
    known: str | None = option("COLUMN", "With --time: when each label became known.")
    half_life: str | None = option("30d", "With --time: the age at which a label counts half.")
    blur: float | None = option("SD", "With --time: the noise on training means; 0 for none.")
    smooth: str = option("ALPHA", "The prior's weight in rows, or sigmoid:MIDPOINT,WIDTH.", "auto")
    min_count: int = option("N", "Pool levels of fewer rows; exports omit them.", 1, min=1)
    noise: float = option("SD", "Multiply training values by draws from N(1, SD).", 0.0)
    unseen: str = option("VALUE", "For a new level: prior, a number, nan or error.", "prior")
    weight: str | None = option("COLUMN", "The weight of each row.")
    weight_type: Literal["auto", "frequency", "precision"] = option(
        None, "Whether a row of weight w is w observations (frequency) or one.", "auto"
    )
    target_type: Literal["auto", "binary", "multiclass", "continuous"] = option(
        None, "How to read the target.", "auto"
    )
    positive: str | None = option("LABEL", "The positive class of a binary target.")
    ignore_case: bool = switch("--ignore-case", "Read the labels 'Yes' and 'yes' as one class.")
    drop_class: Literal["first", "last"] | None = option(None, "Write k - 1 columns for k classes.")
    keep: bool = switch("--keep", "Keep the encoded source columns too.")
    seed: int = option("N", "For folds and noise.", 0, min=0, max=2**32 - 1)

    @property
    def folds(self) -> bool:
        """Whether rows are dealt into a number of folds."""
        return self.time is None and self.fold is None and (self.cv or "5").isdecimal()


@dataclass(frozen=True)
class Reading:
    """What settles a file that can be read in more than one way."""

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
        return not (self.no_header or self.names)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option of its own."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return run

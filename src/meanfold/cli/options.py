"""The options that several commands share. Nothing heavy is imported here: `--help` loads it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal

from typer import Option


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class Recipe:
    """What to encode, and how."""

    target: Annotated[str, _option("COLUMN", "The column to predict.")]
    keys: Annotated[
        list[str] | None,
        _option("A,B", "Columns to encode, or 'all' or 'none'. Default: the text and list ones."),
    ] = None
    cross: Annotated[
        list[str] | None, _option("A,B", "Also encode this combination. Repeatable.")
    ] = None
    items: Annotated[
        list[str] | None,
        _option("A[:SEP]", "A column of lists, or of text to split at SEP. Repeatable."),
    ] = None
    bins: Annotated[
        list[str] | None,
        _option("A[:N]", "Also encode N quantile bins (10), or edges: age:18,65. Repeatable."),
    ] = None
    hierarchy: Annotated[
        list[str] | None, _option("A,B", "Nested columns, coarse to fine. Repeatable.")
    ] = None
    joint: Annotated[
        list[str] | None,
        _option("A,B", "One score, each column corrected for the others. Repeatable."),
    ] = None
    auto: Annotated[
        bool, Option("--auto", help="Search for the crosses, bins and counts worth having.")
    ] = False
    stats: Annotated[
        list[str] | None,
        _option("S,T", "mean (default), woe, sum, count, std, median, q25, max, ..."),
    ] = None
    cv: Annotated[
        str | None, _option("N|loo|expanding", "Whose labels a row sees. Default: 5 folds.")
    ] = None
    group: Annotated[
        str | None, _option("COLUMN", "Keep rows with the same value in one fold.")
    ] = None
    fold: Annotated[str | None, _option("COLUMN", "Take the folds from this column.")] = None
    time: Annotated[str | None, _option("COLUMN", "Let each row see only earlier rows.")] = None
    window: Annotated[
        list[str] | None, _option("7d,30d", "With --time: how far back a row sees.")
    ] = None
    delay: Annotated[str | None, _option("12h", "With --time: how late labels arrive.")] = None
    half_life: Annotated[
        str | None, _option("30d", "With --time: the age at which a label counts half.")
    ] = None
    smooth: Annotated[
        str | None,
        _option("ALPHA", "auto (default), the prior's weight in rows, or sigmoid:MIDPOINT,WIDTH."),
    ] = None
    noise: Annotated[
        float | None, _option("SD", "Multiply training values by draws from N(1, SD).")
    ] = None
    unseen: Annotated[
        str | None, _option("VALUE", "For a new level: prior (default), a number, nan or error.")
    ] = None
    weight: Annotated[str | None, _option("COLUMN", "The weight of each row.")] = None
    weight_type: Annotated[
        Literal["auto", "frequency", "precision"],
        Option(help="Whether a row of weight w is w observations (frequency) or one."),
    ] = "auto"
    target_type: Annotated[
        Literal["auto", "binary", "multiclass", "continuous"],
        Option(help="How to read the target."),
    ] = "auto"
    positive: Annotated[str | None, _option("LABEL", "The positive class of a binary target.")] = (
        None
    )
    ignore_case: Annotated[
        bool, Option("--ignore-case", help="Read the labels 'Yes' and 'yes' as one class.")
    ] = False
    drop_class: Annotated[
        Literal["first", "last"] | None, Option(help="Write k - 1 columns for k classes.")
    ] = None
    keep: Annotated[bool, Option("--keep", help="Keep the encoded source columns too.")] = False
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="For folds and noise.")] = 0

    @property
    def folds(self) -> bool:
        """Whether rows go into a number of folds."""
        return self.time is None and (self.cv or "5").isdecimal()


@dataclass(frozen=True)
class Reading:
    """What settles a file that can be read in more than one way."""

    encoding: Annotated[
        str, _option("NAME", "Of text files: utf-8 (default), cp1252, utf-16, ...")
    ] = "utf-8"
    sep: Annotated[str | None, _option("CHAR", "The separator of fields, or 'tab'.")] = None
    no_quotes: Annotated[bool, Option("--no-quotes", help='Read " as an ordinary character.')] = (
        False
    )
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="The decimal mark.")] = None
    date_format: Annotated[
        str | None, _option("FORMAT", "Of the --time column, such as %d/%m/%Y.")
    ] = None
    skip: Annotated[
        int | None, Option(metavar="N", min=0, help="The number of lines above the header.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "The sheet of a workbook.")] = None
    totals: Annotated[
        Literal["drop", "keep"] | None, Option(help="What to do with a last row named 'Total'.")
    ] = None
    spaces: Annotated[
        Literal["ignore", "keep"] | None,
        Option(help="'Paris ' beside 'Paris' in a key. Default: ignore, if rare."),
    ] = None
    memory_limit: Annotated[
        str | None, _option("4GB", "The memory to plan for. Default: 80% of the machine's.")
    ] = None


Force = Annotated[bool, Option("--force", help="Replace existing output.")]


def flag(field: str) -> str:
    """The option that sets a field of `Recipe` or `Reading`."""
    return "--" + field.replace("_", "-")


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

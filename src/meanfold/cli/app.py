"""The commands, their arguments and their help.

Each command imports its work from `commands` only when it runs, so that ``--help`` is quick. Typer
shows the docstrings of the functions below as help.
"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer
from typer.core import TyperCommand

import meanfold
from meanfold.cli.options import (
    HEADINGS,
    REQUIRED,
    Engine,
    FitOptions,
    ReadOptions,
    SqlDialect,
    grouped,
    option,
    switch,
)

_LEAK_STATUS = 3

_EXAMPLES = {
    "encode": [
        "train.csv --target churn --test test.csv --out encoded",
        "train.csv --target churn --keys city,zip --cross city,device --out encoded",
        "log.parquet --target fraud --time paid --window 7d --delay 1d --out encoded",
    ],
    "apply": ["encoded/encoder.meanfold new.csv --out scored.csv", "encoded - --out - < new.csv"],
    "inspect": [
        "encoded/encoder.meanfold",
        "encoded --key city --top 50",
        "encoded --drift new.csv",
    ],
    "audit": ["train.csv --target churn --html report.html", "train.csv --target churn --cv loo"],
    "export": [
        "encoded/encoder.meanfold --sql postgres --table events > encode.sql",
        "encoded --sql postgres --lookup-prefix v1_ --create-tables > tables.sql",
        "encoded --sql postgres --lookup-prefix v1_ --table events > encode.sql",
        "encoded --onnx --out encoder.onnx",
    ],
}


def _examples(*names: str, most: int | None = None) -> str:
    """Return the end of a help page, with up to ``most`` examples of each command in ``names``."""
    lines = [f"\n  meanfold {name} {line}" for name in names for line in _EXAMPLES[name][:most]]
    return f"\b\nExamples:{''.join(lines)}"  # The \b keeps Typer from joining the lines.


class _WithHeadings(TyperCommand):
    """A command whose help groups its options. Typer itself does so only in its Rich help."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = "Input and output"
        for parameter in self.get_params(ctx):
            heading = HEADINGS.get(str(parameter.name), heading)
            if line := parameter.get_help_record(ctx):
                sections.setdefault(heading, []).append(line)
        for heading, lines in sections.items():
            with formatter.section(heading):
                formatter.write_dl(lines, col_max=24)


app = Typer(
    help="Target (mean) encoding without leaks, for CSV, Parquet, Feather, JSON and xlsx files.",
    epilog=_examples(*_EXAMPLES, most=1),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Typer's Rich help takes longer to import than all the rest.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

RowsPath = Annotated[Path, Argument(exists=True, allow_dash=True, help="A file, or - for a pipe.")]
EncoderPath = Annotated[
    Path, Argument(exists=True, help="A saved encoder, or the folder it is in.")
]
Force = Annotated[bool, Option("--force", help="Replace existing output.")]


@app.callback(invoke_without_command=True)
def _main(version: bool = switch("--version", "Show the version.")) -> None:
    if version:
        print("meanfold", meanfold.__version__)
        raise Exit


@app.command(cls=_WithHeadings, epilog=_examples("encode"))
@grouped
def encode(
    train: RowsPath,
    *,
    out: Path = option("DIR", "The folder for the results, or - for TRAIN's rows alone.", REQUIRED),
    test: Path | None = option("FILE", "New rows, or -.", exists=True, allow_dash=True),
    format: str | None = option(
        "ENDING", "Of the results: csv, parquet, ... Default: the input's."
    ),
    force: Force = False,
    engine: Engine = option(None, "auto uses DuckDB for large input.", default="auto"),
    options: FitOptions,
    reading: ReadOptions,
) -> None:
    """Encode a training file, and a test file to match.

    Writes DIR/train.<ext>, DIR/test.<ext> and DIR/encoder.meanfold.
    """
    from meanfold.cli import commands

    commands.run_encode(
        train, test, out, options, reading, ending=format, engine=engine, force=force
    )


@app.command(cls=_WithHeadings, epilog=_examples("apply"))
@grouped
def apply(
    encoder: EncoderPath,
    rows: RowsPath,
    *,
    out: Path = option("FILE", "The result, or - for standard output.", REQUIRED),
    format: str | None = option("ENDING", "Of the result: csv, parquet, ... Default: its name's."),
    force: Force = False,
    reading: ReadOptions,
) -> None:
    """Encode new rows with a saved encoder."""
    from meanfold.cli import commands

    commands.run_apply(encoder, rows, out, reading, ending=format, force=force)


@app.command(cls=_WithHeadings, epilog=_examples("inspect"))
@grouped
def inspect(
    encoder: EncoderPath,
    *,
    key: str | None = option("NAME", "List this key's levels."),
    top: int = option("N", "How many, largest first.", 20, min=1),
    at: str | None = option("TIME", "With --key, after a fit with --time: the values then."),
    drift: Path | None = option("FILE", "Compare these rows with the training rows.", exists=True),
    reading: ReadOptions,
) -> None:
    """Show what a saved encoder holds."""
    from meanfold.cli import commands

    commands.run_inspect(encoder, reading, key=key, top=top, at=at, drift=drift)


@app.command(cls=_WithHeadings, epilog=_examples("audit"))
@grouped
def audit(
    train: RowsPath,
    *,
    html: Path | None = option("FILE", "Also write a page with plots."),
    force: Force = False,
    options: FitOptions,
    reading: ReadOptions,
) -> None:
    """Measure the leakage and the usefulness of each key.

    Takes the options of `encode`. The exit status is 3 if a key leaks.
    """
    from meanfold.cli import commands

    has_leak = commands.run_audit(train, html, options, reading, force=force)
    if has_leak:
        raise Exit(_LEAK_STATUS)


@app.command(epilog=_examples("export"))
def export(
    encoder: EncoderPath,
    sql: SqlDialect | None = option(None, "Write a SELECT."),
    table: str = option("NAME", "The table that it reads.", "data"),
    lookup_prefix: str | None = option("NAME", "Join the tables NAME1, NAME2, ... for the levels."),
    create_tables: bool = switch("--create-tables", "Write the SQL that makes those tables."),
    onnx: bool = switch("--onnx", "Write an ONNX model."),
    at: str | None = option("TIME", "After a fit with --time: export the values at that time."),
    out: Path | None = option("FILE", "Default: - for SQL, and beside the encoder for ONNX."),
    force: Force = False,
) -> None:
    """Turn a saved encoder into SQL or an ONNX model."""
    from meanfold.cli import commands

    commands.run_export(
        encoder,
        out,
        dialect=sql,
        table=table,
        lookup_prefix=lookup_prefix,
        create_tables=create_tables,
        onnx=onnx,
        at=at,
        force=force,
    )

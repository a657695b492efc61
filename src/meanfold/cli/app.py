"""The commands and their help. Each imports its work when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from meanfold.cli.options import Force, Reading, Recipe, grouped

app = Typer(
    help="Target (mean) encoding without leaks, for CSV, TSV, Parquet, JSON Lines and xlsx files.",
    epilog="""\b
Examples:
  meanfold encode train.csv --target churn --test test.csv --out encoded
  meanfold apply encoded/encoder.meanfold new.csv --out scored.csv
  meanfold inspect encoded/encoder.meanfold
  meanfold audit train.csv --target churn --html report.html
  meanfold export encoded/encoder.meanfold --sql postgres""",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Typer's Rich help takes longer to import than all the rest
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Train = Annotated[Path, Argument(exists=True, help="The rows with labels.")]
Saved = Annotated[Path, Argument(exists=True, help="A saved encoder, or the folder it is in.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("meanfold", version("meanfold"))
        raise Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command(
    epilog="""\b
Examples:
  meanfold encode train.csv --target churn --test test.csv --out encoded
  meanfold encode train.csv --target churn --keys city,zip --cross city,device --out encoded
  meanfold encode log.parquet --target fraud --time paid --window 7d --delay 1d --out encoded"""
)
@grouped
def encode(
    train: Train,
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    test: Annotated[
        Path | None, Option(metavar="FILE", exists=True, help="Rows to encode from all of TRAIN.")
    ] = None,
    recipe: Recipe,
    format: Annotated[
        Literal["csv", "parquet"] | None, Option(help="Of the results. Default: the input's.")
    ] = None,
    force: Force = False,
    engine: Annotated[
        Literal["auto", "memory", "duckdb"], Option(help="auto takes DuckDB for large input.")
    ] = "auto",
    reading: Reading,
) -> None:
    """Encode a training file, and a test file to match.

    Writes DIR/train.<ext>, DIR/test.<ext> and DIR/encoder.meanfold.
    """
    from meanfold.cli.commands.encode import run

    run(train, test, out, recipe, reading, format, engine, force)


@app.command(
    epilog="""\b
Example:
  meanfold apply encoded/encoder.meanfold new.csv --out scored.csv"""
)
@grouped
def apply(
    encoder: Saved,
    rows: Annotated[Path, Argument(exists=True, help="The new rows.")],
    *,
    out: Annotated[Path, Option(metavar="FILE", help="The result; its ending sets the format.")],
    force: Force = False,
    reading: Reading,
) -> None:
    """Encode new rows with a saved encoder."""
    from meanfold.cli.commands.apply import run

    run(encoder, rows, out, reading, force)


@app.command(
    epilog="""\b
Examples:
  meanfold inspect encoded/encoder.meanfold
  meanfold inspect encoded/encoder.meanfold --key city --top 50"""
)
def inspect(
    encoder: Saved,
    key: Annotated[str | None, Option(metavar="NAME", help="List this key's levels.")] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="How many, largest first.")] = 20,
) -> None:
    """Show what a saved encoder holds."""
    from meanfold.cli.commands.inspect import run

    run(encoder, key, top)


@app.command(
    epilog="""\b
Examples:
  meanfold audit train.csv --target churn --html report.html
  meanfold audit train.csv --target churn --cv loo"""
)
@grouped
def audit(
    train: Train,
    *,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page with plots.")
    ] = None,
    recipe: Recipe,
    force: Force = False,
    reading: Reading,
) -> None:
    """Measure the leakage and the usefulness of each key.

    Takes the options of `encode`. The exit status is 3 if a key leaks.
    """
    from meanfold.cli.commands.audit import run

    if run(train, html, recipe, reading, force):
        raise Exit(3)


@app.command(
    epilog="""\b
Examples:
  meanfold export encoded/encoder.meanfold --sql postgres --table events > encode.sql
  meanfold export encoded --sql postgres --lookup-prefix v1_ --create-tables > tables.sql
  meanfold export encoded --sql postgres --lookup-prefix v1_ --table events > encode.sql
  meanfold export encoded/encoder.meanfold --onnx --out encoder.onnx"""
)
def export(
    encoder: Saved,
    sql: Annotated[
        Literal["duckdb", "postgres", "sqlite", "spark"] | None,
        Option(help="Write a SELECT in this dialect."),
    ] = None,
    table: Annotated[str, Option(metavar="NAME", help="The table that it reads.")] = "data",
    lookup_prefix: Annotated[
        str | None,
        Option(metavar="NAME", help="Join the tables NAME1, NAME2, ... instead of listing levels."),
    ] = None,
    create_tables: Annotated[
        bool, Option("--create-tables", help="Write the SQL that creates and fills those tables.")
    ] = False,
    onnx: Annotated[bool, Option("--onnx", help="Write an ONNX model.")] = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Default: standard output for SQL; beside the encoder for ONNX."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Turn a saved encoder into SQL or an ONNX model."""
    from meanfold.cli.commands.export import run

    run(encoder, sql, table, lookup_prefix, create_tables, onnx, out, force)

"""The work of each command."""

import sys
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import meanfold as mf
from meanfold.cli.files.formats import format_named, input_format
from meanfold.cli.files.reading import read
from meanfold.cli.files.source import ReadSettings, Source
from meanfold.cli.jobs import report
from meanfold.cli.jobs.assembly import write_encoded
from meanfold.cli.jobs.new_rows import drift_of, encode_new
from meanfold.cli.jobs.parameters import require_portable
from meanfold.cli.jobs.training import Training
from meanfold.cli.options import STANDARD, Reading, Recipe
from meanfold.cli.process.staging import staged
from meanfold.cli.process.terminal import (
    Refusal,
    counted,
    note,
    printable,
    say,
    saying_beside,
    step,
)
from meanfold.cli.process.workspace import Workspace, workspace

FILE_NAME = "encoder.meanfold"
_NOTE = "command_line"


def encode(
    train: Path,
    test: Path | None,
    folder: Path,
    recipe: Recipe,
    reading: Reading,
    format_: str | None,
    engine: str,
    force: bool,
) -> None:
    inputs = {"train": train, "test": test} if test else {"train": train}
    formats = [input_format(path, format_ or reading.input_format) for path in inputs.values()]
    if folder == STANDARD and not format_:
        formats = [to._replace(packing="") for to in formats]
    paths = [folder / f"{name}.{to}" for name, to in zip(inputs, formats, strict=True)]
    outputs = [STANDARD] if folder == STANDARD else [*paths, folder / FILE_NAME]
    if test and folder == STANDARD:
        raise Refusal("Standard output takes one file. With --test, give --out a folder.")
    if engine == "duckdb":
        require_portable(recipe, "Leave that out, or give --engine memory.")
    replacing = (folder / FILE_NAME).exists()
    with workspace(reading.memory_limit) as work:
        with staged(outputs, [*inputs.values()], force) as drafts:
            training = Training(train, recipe, reading, work)
            new = training.read_test(test) if test else None  # so a broken one is refused early
            source, in_memory = training.source, training.runs_in_memory(engine)
            with step(f"Encoding {source}"):
                encoder, encoded = training.fit(in_memory=in_memory)
            write_encoded(source, encoder.layout(), encoded, drafts[0], formats[0])
            if folder != STANDARD:
                encoder.notes_ = {_NOTE: asdict(source.settings)}
                encoder.save(drafts[-1])
            if new:
                new.settings = deepcopy(source.settings)
            unseen = encode_new(encoder, new, drafts[1], formats[1]) if new else None
        with saying_beside(folder):
            where = "in memory" if in_memory else "on DuckDB"
            say(f"Encoded {counted(source.rows, 'row')} {where}.")
            report.say_encoder(encoder, unseen)
            if not recipe.auto:  # the search has tried them as keys
                are_classes = encoder.target_type_ != "continuous"
                report.say_likely_ids(training.unread, training.labels, are_classes=are_classes)
            say()
            report.say_written(outputs, [source, new] if new else [source])
    own = [path for path in (*paths, *inputs.values()) if path.exists()]
    for path in (*folder.glob("train.*"), *folder.glob("test.*")) if replacing else ():
        if path.exists() and not any(map(path.samefile, own)):
            note(f"{path} is not from this run, so it may not match the new encoder.", "warning")


def apply(
    saved: Path, rows: Path, out: Path, format_: str | None, reading: Reading, force: bool
) -> None:
    if out.is_dir():
        raise Refusal(f"--out names the file to write, but {out} is a folder.")
    if format_ or out != STANDARD:
        to = format_named(format_ or out.name, "--format")
    else:
        to = input_format(rows, reading.input_format)._replace(packing="")
    with (
        staged([out], [_located(saved), rows], force) as (draft,),
        workspace(reading.memory_limit) as work,
    ):
        encoder = _target_encoder(saved)
        source = _read_new(encoder, rows, reading, work)
        unseen = encode_new(encoder, source, draft, to)
    with saying_beside(out):
        report.say_unseen(unseen)
        report.say_written([out], [source])


def inspect(saved: Path, key: str | None, top: int, drift: Path | None, reading: Reading) -> None:
    if key is not None and drift:
        raise Refusal("Give either --key or --drift, which reports on every key.")
    encoder = _target_encoder(saved)
    if drift:
        with workspace(reading.memory_limit) as work:
            report.say_drift(drift_of(encoder, _read_new(encoder, drift, reading, work), work))
    elif key is None:
        report.say_encoder(encoder)
    else:
        report.say_levels(encoder, key, top)


def audit(train: Path, html: Path | None, recipe: Recipe, reading: Reading, force: bool) -> bool:
    """Print the audit, and tell whether a key leaks."""
    with (
        staged([html] if html else [], [train], force) as drafts,
        workspace(reading.memory_limit) as work,
    ):
        training = Training(train, recipe, reading, work)
        with step(f"Auditing {training.source}"):
            found = mf.audit(
                training.encoder(by=None),
                training.sample(),
                training.names["target"],
                groups=training.group_ids,
                sample_weight=training.names.get("weight"),
                random_state=recipe.seed,
            )
        for draft in drafts:
            found.to_html(draft)
    with saying_beside(html):
        say(f"{found}\n\nWrote {html}" if html else str(found))
    return bool(found.leaks)


def export(
    saved: Path,
    dialect: str | None,
    table: str,
    prefix: str | None,
    create: bool,
    onnx: bool,
    out: Path | None,
    force: bool,
) -> None:
    if onnx == (dialect is not None):
        raise Refusal("Give either --sql with a dialect, or --onnx.")
    if onnx and prefix is not None:
        raise Refusal("--lookup-prefix goes with --sql. An ONNX model holds its own levels.")
    if create and prefix is None:
        raise Refusal("--create-tables needs --sql and --lookup-prefix, which names the tables.")
    encoder = mf.load(saved := _located(saved))
    if dialect is None:
        content = encoder.to_onnx().SerializeToString()
    elif create and prefix is not None:
        content = "".join(f"{sql};\n" for sql in encoder.lookup_sql(prefix, dialect)).encode()
    else:
        content = f"{encoder.to_sql(table, dialect, lookup_prefix=prefix)}\n".encode()
    for column, word in getattr(encoder, "notes_", {}).get(_NOTE, {}).get("na_words", {}).items():
        note(
            f"In training, {word!r} in {column!r} was read as missing. Give the export such cells "
            "as missing values, or encode again with --na keep.",
            "warning",
        )
    out = out or (saved.with_suffix(".onnx") if onnx else STANDARD)
    if out == STANDARD and sys.stdout.isatty():
        content = printable(content.decode(errors="replace")).encode()
    with staged([out], [saved], force) as (draft,):
        draft.write_bytes(content)
    if out != STANDARD:
        say(f"Wrote {out}")


def _read_new(encoder: mf.TargetEncoder, rows: Path, reading: Reading, work: Workspace) -> Source:
    layout, settings = encoder.layout(), ReadSettings(**encoder.notes_.get(_NOTE, {"na": None}))
    settings.columns = settings.columns or [*layout.places]  # of an encoder from Python
    return read(rows, reading, work, [*layout.inputs], settings, layout.label_columns)


def _target_encoder(saved: Path) -> mf.TargetEncoder:
    if not isinstance(encoder := mf.load(_located(saved)), mf.TargetEncoder):
        raise Refusal(f"{saved} holds an {type(encoder).__name__}. Use it in Python, or export it.")
    return encoder


def _located(saved: Path) -> Path:
    return saved / FILE_NAME if saved.is_dir() else saved

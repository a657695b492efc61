"""The work of each command, as a function that `app` calls with the parsed options.

A command that writes files does so inside `staged`, and reports only when they are in place.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import meanfold as mf
from meanfold.cli.files.formats import FileFormat, format_named, input_format
from meanfold.cli.files.input_file import InputFile, ReadSettings
from meanfold.cli.files.reading import read_file
from meanfold.cli.jobs import report
from meanfold.cli.jobs.assembly import write_encoded
from meanfold.cli.jobs.new_rows import drift_of_file, encode_file
from meanfold.cli.jobs.parameters import options_that_need_memory
from meanfold.cli.jobs.training import TrainingFile
from meanfold.cli.messages import counted, note, printable, say, saying_beside, showing_progress
from meanfold.cli.options import STANDARD, Engine, FitOptions, ReadOptions, SqlDialect
from meanfold.cli.staging import staged
from meanfold.cli.workspace import Workspace, open_workspace
from meanfold.errors import FileError, ParameterError

_ENCODER_FILE = "encoder.meanfold"
"""The name of the saved encoder in the folder of results."""

_SETTINGS_NOTE = "command_line"
"""The entry of an encoder's ``notes_`` that holds the `ReadSettings` of its training file."""


def run_encode(
    train: Path,
    test: Path | None,
    folder: Path,
    options: FitOptions,
    reading: ReadOptions,
    *,
    ending: str | None,
    engine: Engine,
    force: bool,
) -> None:
    """Fit an encoder, and write it into ``folder`` with the encoded training and test rows.

    ``ending`` names the format of the results. If ``folder`` is standard output, only the training
    rows are written.
    """
    inputs = [train, test] if test else [train]
    formats = [_result_format(path, folder, ending, reading) for path in inputs]
    outputs = _outputs_of_encode(folder, formats)
    if engine == "duckdb" and (unfit := options_that_need_memory(options)):
        raise ParameterError(
            "{options} cannot run on DuckDB.",
            "Leave that out, or give --engine memory.",
            parameter="engine",
            options=" and ".join(unfit),
        )
    replaces_encoder = (folder / _ENCODER_FILE).exists()

    with (
        open_workspace(reading.memory_limit) as work,
        staged(outputs, inputs, force=force) as drafts,
    ):
        training = TrainingFile(train, options, reading, work)
        train_file = training.file
        # The test file is read before the fit, so that a broken one is refused early.
        test_file = training.read_test(test) if test else None
        in_memory = training.runs_in_memory(engine)
        with showing_progress(f"Encoding {train_file}"):
            encoder, outputs_of = training.fit(in_memory=in_memory)
        write_encoded(train_file, encoder.layout(), outputs_of, drafts[0], formats[0])
        if folder != STANDARD:
            encoder.notes_ = {_SETTINGS_NOTE: asdict(train_file.settings)}
            encoder.save(drafts[-1])
        files = [train_file]
        unseen = None
        if test_file:
            test_file.settings = deepcopy(train_file.settings)
            unseen = encode_file(encoder, test_file, drafts[1], formats[1])
            files.append(test_file)
        # The hint reads the file's rows, so the workspace must still be open.
        ids = [] if options.auto else training.likely_ids(encoder)

    with saying_beside(folder):
        where = "in memory" if in_memory else "on DuckDB"
        say(f"Encoded {counted(train_file.n_rows, 'row')} {where}.")
        report.say_encoder(encoder, unseen)
        if ids:
            say(f"Hint: integers that look like ids: {', '.join(ids)}. --add-keys encodes them.")
        say()
        report.say_written(outputs, files)
    if replaces_encoder:
        _warn_of_leftovers(folder, [*outputs, *inputs])


def _result_format(
    input_: Path, output: Path, ending: str | None, reading: ReadOptions
) -> FileFormat:
    """Return the format that ``ending`` names, or else that of the input."""
    file_format = input_format(input_, ending or reading.input_format)
    if output == STANDARD and not ending:  # The next program in a pipe expects plain content.
        return file_format._replace(packing="")
    return file_format


def _outputs_of_encode(folder: Path, formats: Sequence[FileFormat]) -> list[Path]:
    """Return the paths of the training rows, of any test rows, and of the encoder."""
    if folder != STANDARD:
        results = zip(("train", "test"), formats, strict=False)
        paths = [folder / f"{name}.{file_format}" for name, file_format in results]
        return [*paths, folder / _ENCODER_FILE]
    if len(formats) > 1:
        raise ParameterError(
            "Standard output takes one file.", "With --test, give --out a folder.", parameter="out"
        )
    return [STANDARD]


def _warn_of_leftovers(folder: Path, paths_of_run: Sequence[Path]) -> None:
    """Warn of results that an earlier encoder wrote, and that this run did not replace."""
    current = [path for path in paths_of_run if path.exists()]
    for path in (*folder.glob("train.*"), *folder.glob("test.*")):
        if path.exists() and not any(map(path.samefile, current)):
            note(f"{path} is not from this run, so it may not match the new encoder.", "warning")


def run_apply(
    saved: Path, rows: Path, out: Path, reading: ReadOptions, *, ending: str | None, force: bool
) -> None:
    """Encode the file ``rows`` with a saved encoder, and write the result to ``out``."""
    if out.is_dir():
        raise ParameterError(
            "--out names the file to write, but {out} is a folder.",
            "Add the file's name.",
            parameter="out",
            out=out,
        )
    if ending or out != STANDARD:
        out_format = format_named(ending or out.name, "--format")
    else:
        out_format = _result_format(rows, out, ending, reading)
    with (
        staged([out], [_encoder_file(saved), rows], force=force) as (draft,),
        open_workspace(reading.memory_limit) as work,
    ):
        encoder = _load_target_encoder(saved)
        file = _read_new_rows(encoder, rows, reading, work)
        unseen = encode_file(encoder, file, draft, out_format)
    with saying_beside(out):
        report.say_unseen(unseen)
        report.say_written([out], [file])


def run_inspect(
    saved: Path,
    reading: ReadOptions,
    *,
    key: str | None,
    top: int,
    at: str | None,
    drift: Path | None,
) -> None:
    """Print a saved encoder's keys, the levels of one ``key``, or the ``drift`` of a file."""
    if key is not None and drift:
        raise ParameterError(
            "--key does not go with --drift.",
            "Give either --key or --drift, which reports on every key.",
            parameter="key",
        )
    if at is not None and key is None:
        raise ParameterError(
            "--at goes with --key, as only the values of levels depend on the time.",
            "Give --key too, or leave --at out.",
            parameter="at",
        )
    encoder = _load_target_encoder(saved)
    if drift:
        with open_workspace(reading.memory_limit) as work:
            file = _read_new_rows(encoder, drift, reading, work)
            report.say_drift(drift_of_file(encoder, file))
    elif key is None:
        report.say_encoder(encoder)
    else:
        report.say_levels(encoder, key, top, _time_in(at))


def run_audit(
    train: Path, html: Path | None, options: FitOptions, reading: ReadOptions, *, force: bool
) -> bool:
    """Print the audit of a training file, and return whether a key leaks."""
    with (
        staged([html] if html else [], [train], force=force) as drafts,
        open_workspace(reading.memory_limit) as work,
    ):
        training = TrainingFile(train, options, reading, work)
        with showing_progress(f"Auditing {training.file}"):
            result = mf.audit(
                training.new_encoder(folds_by=None),
                training.rows_for_audit(),
                training.role_names["target"],
                groups=training.group_ids,
                sample_weight=training.role_names.get("weight"),
                random_state=options.seed,
            )
        if html:
            result.to_html(drafts[0])
    with saying_beside(html):
        say(str(result))
        if html:
            say(f"\nWrote {html}")
    return bool(result.leaks)


def run_export(
    saved: Path,
    out: Path | None,
    *,
    dialect: SqlDialect | None,
    table: str,
    lookup_prefix: str | None,
    create_tables: bool,
    onnx: bool,
    at: str | None,
    force: bool,
) -> None:
    """Write a saved encoder as an ONNX model, a SQL query, or the SQL that makes its tables."""
    _require_one_export(dialect, lookup_prefix, create_tables=create_tables, onnx=onnx)
    saved = _encoder_file(saved)
    encoder = _load_one_estimator(saved)
    time = _time_in(at)
    if dialect is None:
        content = encoder.to_onnx(at=time).SerializeToString()
    elif create_tables and lookup_prefix is not None:
        statements = encoder.lookup_sql(lookup_prefix, dialect, at=time)
        content = "".join(f"{statement};\n" for statement in statements).encode()
    else:
        query = encoder.to_sql(table, dialect, lookup_prefix=lookup_prefix, at=time)
        content = f"{query}\n".encode()
    for column, word in _saved_settings(encoder).na_words.items():
        note(
            f"In training, {word!r} in {column!r} was read as missing. Give the export such cells "
            "as missing values, or encode again with --na keep.",
            "warning",
        )

    if out is None:
        out = saved.with_suffix(".onnx") if onnx else STANDARD
    if out == STANDARD and sys.stdout.isatty():
        content = printable(content.decode(errors="replace")).encode()
    with staged([out], [saved], force=force) as (draft,):
        draft.write_bytes(content)
    if out != STANDARD:
        say(f"Wrote {out}")


def _time_in(at: str | None) -> float | str | None:
    """Read --at as a number if it is one. The library reads any other text as ISO 8601."""
    for number in (int, float):
        with suppress(ValueError):
            return number(at or "")
    return at


def _require_one_export(
    dialect: SqlDialect | None, lookup_prefix: str | None, *, create_tables: bool, onnx: bool
) -> None:
    if onnx == (dialect is not None):
        raise ParameterError(
            "An export has one format.",
            "Give either --sql with a dialect, or --onnx.",
            parameter="sql",
        )
    if onnx and lookup_prefix is not None:
        raise ParameterError(
            "--lookup-prefix goes with --sql. An ONNX model holds its own levels.",
            "Leave it out.",
            parameter="lookup_prefix",
        )
    if create_tables and lookup_prefix is None:
        raise ParameterError(
            "--create-tables needs --sql and --lookup-prefix, which names the tables.",
            "Give both.",
            parameter="create_tables",
        )


def _read_new_rows(
    encoder: mf.TargetEncoder, path: Path, reading: ReadOptions, work: Workspace
) -> InputFile:
    """Read a file in the way that the encoder's training file was read."""
    layout = encoder.layout()
    settings = _saved_settings(encoder)
    if not settings.columns:
        settings.columns = list(layout.places)
    return read_file(
        path, reading, work, settings, wanted=list(layout.inputs), labels=layout.label_columns
    )


def _saved_settings(encoder: mf.TargetEncoder | mf.Aggregator) -> ReadSettings:
    """Return how the encoder's training file was read. An encoder from Python had no such file."""
    notes = getattr(encoder, "notes_", {})
    if _SETTINGS_NOTE not in notes:
        return ReadSettings(na=None)
    return ReadSettings(**notes[_SETTINGS_NOTE])


def _load_one_estimator(saved: Path) -> mf.TargetEncoder | mf.Aggregator:
    estimator: mf.TargetEncoder | mf.Aggregator | mf.Features = mf.load(_encoder_file(saved))
    if isinstance(estimator, mf.Features):
        raise FileError(
            "{path} holds Features, which the command cannot apply or export.",
            "Use it in Python, or save one of its parts_ there to a file of its own.",
            path=saved,
        )
    return estimator


def _load_target_encoder(saved: Path) -> mf.TargetEncoder:
    encoder = _load_one_estimator(saved)
    if not isinstance(encoder, mf.TargetEncoder):
        raise FileError(
            "{path} holds an {estimator}.",
            "Use it in Python, or export it.",
            path=saved,
            estimator=type(encoder).__name__,
        )
    return encoder


def _encoder_file(saved: Path) -> Path:
    """Return the file of a saved encoder, which the user may name by its folder."""
    return saved / _ENCODER_FILE if saved.is_dir() else saved

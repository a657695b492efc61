"""``meanfold encode``."""

from copy import deepcopy
from pathlib import Path

from meanfold.cli.files.formats import format_of
from meanfold.cli.jobs.assembly import write_encoded
from meanfold.cli.jobs.new_rows import encode_new, read_new
from meanfold.cli.jobs.parameters import needing_memory
from meanfold.cli.jobs.report import likely_ids, say_encoder, say_written
from meanfold.cli.jobs.saved import FILE_NAME, save_encoder
from meanfold.cli.jobs.training import GROUP, ROW, Training
from meanfold.cli.options import Reading, Recipe
from meanfold.cli.process.staging import staged
from meanfold.cli.process.terminal import Refusal, counted, note, say
from meanfold.cli.process.workspace import quoted, workspace
from meanfold.encoder import TargetEncoder


def run(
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
    endings = {name: format_of(path).suffix for name, path in inputs.items()}
    paths = [folder / (f"{n}.{format_}" if format_ else n + end) for n, end in endings.items()]
    if engine == "duckdb":
        _require_portable(recipe, "Leave that out, or give --engine memory.")
    replacing = (folder / FILE_NAME).exists()
    with (
        staged([*paths, folder / FILE_NAME], list(inputs.values()), force) as drafts,
        workspace(reading.memory_limit) as work,
    ):
        training = Training(train, recipe, reading, work)
        cells, new = training.cells, None
        if test:  # read before the fit, so that a broken file is refused early
            timed = [training.roles["time"].name] if recipe.time else []
            new = read_new(test, [*training.keys.values, *timed], reading, work)
        in_memory = engine == "memory" or (
            engine == "auto" and training.source.rows <= training.rows_in_memory()
        )
        if not in_memory:
            _require_portable(
                recipe,
                f"{train} is too large for memory. Leave that out, or insist with --engine memory.",
            )
        with work.step(f"Encoding {train}"):
            encoder, table = _fit(training, in_memory)
        with work.step(f"Writing {paths[0].name}"):
            write_encoded(cells, encoder.state_.plan, table, drafts[0])
            save_encoder(encoder, cells.settings, drafts[-1])
        unseen = None
        if new:
            unseen = encode_new(encoder, new, deepcopy(cells.settings), drafts[1])
        source = training.source
        busy = {*training.keys.values, *(column.name for column in training.roles.values())}
        ids = likely_ids(cells, [column for column in source.columns if column.name not in busy])

    say(f"Encoded {counted(source.rows, 'row')} {'in memory' if in_memory else 'on DuckDB'}.")
    say_encoder(encoder, unseen)
    if ids:
        say(f"Hint: integers that look like ids: {', '.join(ids)}. --keys encodes them.")
    say()
    say_written(paths[0], source.rows)
    if new:
        say_written(paths[1], new.rows)
    say(f"Wrote {folder / FILE_NAME}")
    for path in (*folder.glob("train.*"), *folder.glob("test.*")) if replacing else ():
        if not any(path.samefile(own) for own in (*paths, *inputs.values()) if path.exists()):
            note(f"{path} is not from this run, so it may not match the new encoder.", "warning")


def _require_portable(recipe: Recipe, remedy: str) -> None:
    if options := needing_memory(recipe):
        raise Refusal(f"{' and '.join(options)} cannot run on DuckDB. {remedy}")


def _fit(training: Training, in_memory: bool) -> tuple[TargetEncoder, str]:
    """The fitted encoder, and a table of its encoded columns in row order."""
    auto, work = training.recipe.auto, training.work
    # The search runs in memory only, and would take row numbers for a feature.
    encoder = training.encoder(portable=not auto)
    # A number that only passed through would hide the training rows from the encoder's alarm.
    rows = training.query(numbered=not in_memory or ROW in encoder.cv.columns)
    result = encoder.fit_transform(
        work.db.sql(rows).to_arrow_table() if in_memory else work.db.table(work.store(rows)),
        training.target,
        training.weight,
        GROUP if auto and training.recipe.group else None,
    )
    encoder = encoder.encoder_ if auto else encoder
    names = list(encoder.state_.plan.encoded)
    table = work.floats_table(len(names))
    if in_memory:
        work.append(table, result.select(names))
    else:
        result.order(quoted(ROW)).select(", ".join(map(quoted, names))).insert_into(table)
    return training.without_ids(encoder), table

"""``meanfold apply``."""

from pathlib import Path

from meanfold.cli.files.formats import format_of
from meanfold.cli.files.writing import Destination
from meanfold.cli.new_rows import encode_new, needed_columns, read_new
from meanfold.cli.options import Reading
from meanfold.cli.outputs import staged
from meanfold.cli.report import say_unseen, say_written
from meanfold.cli.saved import load_encoder, located
from meanfold.cli.terminal import Refusal
from meanfold.cli.workspace import workspace


def run(saved: Path, rows: Path, out: Path, reading: Reading, force: bool) -> None:
    if out.is_dir():
        raise Refusal(f"--out names the file to write, but {out} is a folder.")
    format_of(out)
    with (
        staged([out], [located(saved), rows], force) as (draft,),
        workspace(reading.memory_limit) as work,
    ):
        with work.step(f"Reading {saved}"):
            encoder, habits = load_encoder(saved)
        source = read_new(rows, needed_columns(encoder.state_), reading, work)
        unseen = encode_new(encoder, source, habits, Destination.at(draft))
    say_unseen(unseen)
    say_written(out, source.rows)

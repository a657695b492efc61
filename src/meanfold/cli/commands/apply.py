"""``meanfold apply``."""

from pathlib import Path

from meanfold.cli.files.formats import format_of
from meanfold.cli.jobs.new_rows import encode_new, read_new
from meanfold.cli.jobs.report import say_unseen, say_written
from meanfold.cli.jobs.saved import load_encoder, located
from meanfold.cli.options import Reading
from meanfold.cli.process.staging import staged
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import workspace


def run(saved: Path, rows: Path, out: Path, reading: Reading, force: bool) -> None:
    if out.is_dir():
        raise Refusal(f"--out names the file to write, but {out} is a folder.")
    format_of(out)
    with (
        staged([out], [located(saved), rows], force) as (draft,),
        workspace(reading.memory_limit) as work,
    ):
        with work.step(f"Reading {saved}"):
            encoder, settings = load_encoder(saved)
        source = read_new(rows, list(encoder.state_.plan.needed), reading, work)
        unseen = encode_new(encoder, source, settings, draft)
    say_unseen(unseen)
    say_written(out, source.rows)

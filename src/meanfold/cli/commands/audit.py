"""``meanfold audit``."""

from pathlib import Path

import meanfold as mf
from meanfold.cli.jobs.training import GROUP, Training
from meanfold.cli.options import Reading, Recipe
from meanfold.cli.process.staging import staged
from meanfold.cli.process.terminal import note, say
from meanfold.cli.process.workspace import workspace


def run(train: Path, html: Path | None, recipe: Recipe, reading: Reading, force: bool) -> bool:
    """Print the audit, and tell whether a key leaks."""
    with (
        staged([html] if html else [], [train], force) as drafts,
        workspace(reading.memory_limit) as work,
    ):
        training = Training(train, recipe, reading, work)
        rows, room = training.query(numbered=False), training.rows_in_memory()
        if training.source.rows > room:
            rows = training.sample(room)
            note(
                f"{train} is too large for memory, so the audit and its counts of levels use "
                f"{room:,} {'of the latest' if recipe.time else 'random'} rows of its "
                f"{training.source.rows:,}. --memory-limit sets how many."
            )
        with work.step(f"Auditing {train}"):
            report = mf.audit(
                training.encoder(portable=False),
                work.db.sql(rows).to_arrow_table(),
                training.target,
                groups=GROUP if recipe.group else None,
                sample_weight=training.weight,
                random_state=recipe.seed,
            )
        for draft in drafts:
            report.to_html(draft)
    say(str(report))
    if html:
        say(f"\nWrote {html}")
    return bool(report.leaks)

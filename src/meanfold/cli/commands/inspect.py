"""``meanfold inspect``."""

from dataclasses import replace
from pathlib import Path

from meanfold.cli.files.header import folded
from meanfold.cli.jobs.report import say_encoder
from meanfold.cli.jobs.saved import load_encoder
from meanfold.cli.process.terminal import counted, say, say_table
from meanfold.state.inspection import level_table


def run(saved: Path, key: str | None, top: int) -> None:
    encoder, _ = load_encoder(saved)
    if key is None:
        say_encoder(encoder)
        return
    plan = encoder.state_.plan
    key = key if key in plan.key else {folded(n): n for n in plan.key}.get(folded(key), key)
    levels = level_table(replace(encoder.state_, library="pyarrow"), key)
    members = len(plan.key[key].members) if plan.key[key] in plan.parts else 2
    largest = levels.sort_by([(levels.column_names[members], "descending")])[:top]
    rows = [
        [_shown(value, is_level=at < members) for at, value in enumerate(row.values())]
        for row in largest.to_pylist()
    ]
    say_table(levels.column_names, rows, text_columns=members)
    if len(levels) > top:
        say(f"... and {counted(len(levels) - top, 'more level')}; --top shows more.")


def _shown(value: object, *, is_level: bool) -> str:
    if value is None:
        return "(missing)"
    return f"{value:.6g}" if isinstance(value, float) and not is_level else str(value)

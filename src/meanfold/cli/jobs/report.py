"""What the commands print about an encoder."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
import pyarrow as pa

import meanfold as mf
from meanfold.cli.files.source import Column, Source, folded
from meanfold.cli.process.terminal import counted, say, say_table
from meanfold.cli.values import cells
from meanfold.cli.values.kinds import kind_of
from meanfold.cli.values.spelling import usual_type
from meanfold.errors import listed
from meanfold.plan.ids import likely_ids, sampled_rows


def say_encoder(encoder: mf.TargetEncoder, unseen: Mapping[str, float] | None = None) -> None:
    """The target, the scheme, a line for each key, and the columns that pass through."""
    layout, cv = encoder.layout(), encoder.cv
    facts = encoder.target_type_, encoder.classes_, encoder.target_mean_
    by_target = zip(*facts, strict=True) if len(layout.targets) > 1 else [facts]
    for (name, positive), (kind, classes, mean) in zip(
        layout.targets.items(), by_target, strict=True
    ):
        if kind == "multiclass":
            detail = f"{len(classes)} classes: {listed(classes.tolist())}"
        else:
            detail = f"{mean:.1%} are {positive!r}" if kind == "binary" else f"mean {mean:.6g}"
        say(f"Target: {name} ({kind}, {detail})")
    say(f"Scheme: {mf.Folds(cv) if isinstance(cv, int) else cv}\n")
    rows, summary = [], pa.table(encoder.summary())
    last = ["iv"] * ("iv" in summary.column_names) if unseen is None else ["unseen"]
    for key in summary.to_pylist():
        first, *others = layout.outputs[name := key["key"]]
        outputs = f"{first} and {len(others)} more" if others else first
        figure = _figure(key.get("iv")) if unseen is None else _share(unseen.get(name))
        alpha = "no effect" if name in layout.without_effect else _alpha(encoder.smooth_[name])
        row = [name, outputs, f"{key['levels']:,}", alpha]
        rows.append([*row, figure] if last else row)
    summarised = summary["key"].to_pylist()
    for name in (name for name in layout.outputs if name not in summarised):
        # Such as the days of a date, which have neither levels nor smoothing.
        rows.append([name, *layout.outputs[name], "-", "-", *["-"] * len(last)])
    say_table(["key", "encoded as", "levels", "alpha", *last], rows, text_columns=2)
    if layout.without_effect:
        say("\nno effect: the levels differ no more than by chance, so the column of their")
        say("means is constant or, in a hierarchy, repeats the coarser key's.")
    encoded = {name for names in layout.outputs.values() for name in names}
    passed = [name for names in layout.places.values() for name in names if name not in encoded]
    say(f"\nPassed through: {', '.join(passed) or 'nothing'}")


def say_levels(encoder: mf.TargetEncoder, key: str, top: int) -> None:
    """A key's largest levels, or its bins in their order."""
    keys = encoder.layout().outputs
    key = key if key in keys else {folded(name): name for name in keys}.get(folded(key), key)
    levels = pa.table(encoder.table(key))
    levels = levels.cast(pa.schema((field.name, usual_type(field.type)) for field in levels.schema))
    details, pooled = pa.table(encoder.table(key, detail=True)), None
    if encoder.min_count > 1:
        flag = "pooled_" if "pooled_" in levels.column_names else "pooled"
        levels, pooled = levels.drop_columns(flag), levels[flag].to_numpy()
    added = {*details.column_names} - {*levels.column_names}
    if {"low", "iv"} <= added:
        levels = levels.append_column("iv", details["iv"])
    names = levels.column_names
    members = names.index("count_" if "count_" in names else "count")
    order = np.argsort(-levels.column(members).to_numpy(), kind="stable")[:top]
    order = np.sort(order) if "low" in added else order
    rows = [
        [_shown(value, is_level=at < members) for at, value in enumerate(row)]
        for row in zip(*(column.to_pylist() for column in levels.take(order)), strict=True)
    ]
    for at in () if pooled is None else np.flatnonzero(pooled[order]):
        rows[at][:members] = ["(other)"] * members
    say_table(names, rows, text_columns=members)
    if len(levels) > top:
        say(f"... and {counted(len(levels) - top, 'more level')}; --top shows more.")


def say_drift(drift: pa.Table) -> None:
    rows = [
        [key["key"], _share(key["unseen"]), _figure(key["psi"]), _figure(key["shift"], "+z.3f")]
        for key in drift.to_pylist()
    ]
    say_table(drift.column_names, rows)
    say(
        "\npsi: under 0.1 is stable, over 0.25 changed. shift: of the mean, in training deviations."
    )


def say_unseen(unseen: Mapping[str, float]) -> None:
    shares = [f"{name} {_share(share)}" for name, share in unseen.items() if share]
    say(f"Unseen levels: {', '.join(shares) or 'none'}")


def say_likely_ids(passed: list[Column], labels: Column, *, are_classes: bool) -> None:
    """Integers pass through, but some of them name things."""
    integers = [cells.number(column) for column in passed if kind_of(column) == "integer"]
    if not integers:
        return
    chosen, samples = sampled_rows(labels.source.rows), []
    for start, part in labels.source.parts():
        rows = part.take(chosen[(start <= chosen) & (chosen < start + len(part))] - start)
        samples.append(pa.table({column.name: column.of(rows) for column in [*integers, labels]}))
    sample = pa.concat_tables(samples)
    columns = {column.name: sample[column.name].combine_chunks() for column in integers}
    if names := likely_ids(columns, sample[labels.name].combine_chunks(), are_classes=are_classes):
        say(f"Hint: integers that look like ids: {', '.join(names)}. --add-keys encodes them.")


def say_written(paths: Sequence[object], sources: Sequence[Source]) -> None:
    for path, source in zip_longest(paths, sources):
        say(f"Wrote {path} ({counted(source.rows, 'row')})" if source else f"Wrote {path}")


def _shown(value: object, *, is_level: bool) -> str:
    if value is None:
        return "(missing)"
    return f"{value:.6g}" if isinstance(value, float) and not is_level else str(value)


def _alpha(smooth: object) -> str:
    if isinstance(smooth, dict):  # a long list would widen every line of the table
        return " / ".join(map(_alpha, smooth.values())) if len(smooth) <= 3 else "several"
    if not isinstance(smooth, float):
        return str(smooth)
    return f"{smooth:,.0f}" if 100 <= smooth < 1e7 else f"{smooth:.3g}"


def _figure(number: float | None, form: str = ".3f") -> str:
    return "-" if number is None else format(number, form)


def _share(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"

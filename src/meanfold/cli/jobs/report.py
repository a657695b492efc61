"""What the commands print about an encoder, its levels, and the rows that it has encoded."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa

import meanfold as mf
from meanfold.cli.files.input_file import InputFile, folded
from meanfold.cli.messages import counted, printable, say
from meanfold.cli.values.spelling import usual_type
from meanfold.data.display import MISSING, OTHER, aligned
from meanfold.errors import listed

_MOST_ALPHAS = 3
"""A key with more alphas than this shows none, as the list would widen every line of the table."""


def say_encoder(encoder: mf.TargetEncoder, unseen: Mapping[str, float] | None = None) -> None:
    """Print the target, the scheme, a line for each key, and the columns that pass through.

    ``unseen`` has the share of unseen levels in a test file, by key.
    """
    layout = encoder.layout()
    _say_targets(encoder, layout)
    scheme = mf.Folds(encoder.cv) if isinstance(encoder.cv, int) else encoder.cv
    say(f"Scheme: {scheme}\n")
    _say_keys(encoder, layout, unseen)
    if layout.without_effect:
        say("\nno effect: the levels differ no more than by chance, so the column of their")
        say("means is constant or, in a hierarchy, repeats the coarser key's.")
    encoded = {name for outputs in layout.outputs.values() for name in outputs}
    placed = [name for names in layout.places.values() for name in names]
    passed = [name for name in placed if name not in encoded]
    say(f"\nPassed through: {', '.join(passed) or 'nothing'}")


def _say_targets(encoder: mf.TargetEncoder, layout: mf.Layout) -> None:
    # With several targets, each of these attributes is a list.
    attributes = (encoder.target_type_, encoder.classes_, encoder.target_mean_)
    by_target = list(zip(*attributes, strict=True)) if len(layout.targets) > 1 else [attributes]
    for name, (target_type, classes, mean) in zip(layout.targets, by_target, strict=True):
        if target_type == "multiclass":
            detail = f"{len(classes)} classes: {listed(classes.tolist())}"
        elif target_type == "binary":
            detail = f"{mean:.1%} are {layout.targets[name]!r}"
        else:
            detail = f"mean {mean:.6g}"
        say(f"Target: {name} ({target_type}, {detail})")


def _say_keys(
    encoder: mf.TargetEncoder, layout: mf.Layout, unseen: Mapping[str, float] | None
) -> None:
    """Print a table of the keys. It ends with the unseen shares, or else any information values."""
    summary = pa.table(encoder.summary())
    header = ["key", "encoded as", "levels", "alpha"]
    if unseen is not None:
        header.append("unseen")
    elif "iv" in summary.column_names:
        header.append("iv")

    rows = {}
    for key in summary.to_pylist():
        name = key["key"]
        first, *others = layout.outputs[name]
        row = [
            name,
            f"{first} and {len(others)} more" if others else first,
            f"{key['levels']:,}",
            "no effect" if name in layout.without_effect else _alpha(encoder.smooth_[name]),
        ]
        if unseen is not None:
            row.append(_share(unseen.get(name)))
        elif "iv" in key:
            row.append(_figure(key["iv"]))
        rows[name] = row
    for name, outputs in layout.outputs.items():
        if name not in rows:  # Such a key, as the days of a date, has no levels and no smoothing.
            rows[name] = [name, *outputs, *("-" for _ in header[2:])]
    _say_table(header, list(rows.values()), text_columns=2)


def say_levels(encoder: mf.TargetEncoder, key: str, top: int, at: float | str | None) -> None:
    """Print the ``top`` largest levels of a key. Bins are printed in their own order."""
    key = _key_named(encoder, key)
    levels = pa.table(encoder.table(key, at=at))
    levels = levels.cast(pa.schema((field.name, usual_type(field.type)) for field in levels.schema))
    is_pooled = np.zeros(len(levels), bool)
    if encoder.min_count > 1:
        pooled = _figure_column(levels, "pooled")
        is_pooled = levels[pooled].to_numpy()
        levels = levels.drop_columns(pooled)
    details = pa.table(encoder.table(key, detail=True, at=at))
    only_in_details = set(details.column_names) - set(levels.column_names)
    has_bins = "low" in only_in_details
    if has_bins and "iv" in only_in_details:
        levels = levels.append_column("iv", details["iv"])

    # The key's members come first, and the figures begin with the count.
    n_members = levels.column_names.index(_figure_column(levels, "count"))
    shown = np.argsort(-levels.column(n_members).to_numpy(), kind="stable")[:top]
    if has_bins:
        shown = np.sort(shown)
    columns = [column.to_pylist() for column in levels.take(shown)]
    rows = []
    for level, values in zip(shown, zip(*columns, strict=True), strict=True):
        members = [OTHER if is_pooled[level] else _member(value) for value in values[:n_members]]
        rows.append([*members, *map(_statistic, values[n_members:])])
    _say_table(levels.column_names, rows, text_columns=n_members)
    if len(levels) > top:
        say(f"... and {counted(len(levels) - top, 'more level')}; --top shows more.")


def _key_named(encoder: mf.TargetEncoder, name: str) -> str:
    """Return the encoder's spelling of a key that is named in any letter case."""
    keys = encoder.layout().outputs
    if name in keys:
        return name
    return {folded(key): key for key in keys}.get(folded(name), name)


def _figure_column(levels: pa.Table, name: str) -> str:
    """Return the name of a column of ``table``, which ends in ``_`` if a member has its name."""
    return f"{name}_" if f"{name}_" in levels.column_names else name


def say_drift(drift: pa.Table) -> None:
    """Print the table that an encoder's ``drift`` returns, with a legend."""
    rows = [
        [key["key"], _share(key["unseen"]), _figure(key["psi"]), _figure(key["shift"], "+z.3f")]
        for key in drift.to_pylist()
    ]
    _say_table(drift.column_names, rows, text_columns=1)
    say(
        "\npsi: under 0.1 is stable, over 0.25 changed. shift: of the mean, in training deviations."
    )


def say_unseen(unseen: Mapping[str, float]) -> None:
    """Print the keys that had unseen levels, each with the share of such rows."""
    shares = [f"{name} {_share(share)}" for name, share in unseen.items() if share]
    say(f"Unseen levels: {', '.join(shares) or 'none'}")


def say_written(outputs: Sequence[Path], files: Sequence[InputFile]) -> None:
    """Print the outputs. The first of them hold the rows of ``files``, in the same order."""
    for output, file in zip_longest(outputs, files):
        say(f"Wrote {output} ({counted(file.n_rows, 'row')})" if file else f"Wrote {output}")


def _say_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, text_columns: int) -> None:
    # Control characters are spelled out first, as that changes the width of a cell.
    lines = [[printable(cell).replace("\n", r"\n") for cell in row] for row in (header, *rows)]
    say(aligned(lines, text_columns=text_columns))


def _member(value: object) -> str:
    return MISSING if value is None else str(value)


def _statistic(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else _member(value)


def _alpha(smooth: object) -> str:
    """Format an entry of ``smooth_``, which is a number, a `Sigmoid`, or a dict of those."""
    if isinstance(smooth, dict):
        return (
            " / ".join(map(_alpha, smooth.values())) if len(smooth) <= _MOST_ALPHAS else "several"
        )
    if not isinstance(smooth, float):
        return str(smooth)
    return f"{smooth:,.0f}" if 100 <= smooth < 1e7 else f"{smooth:.3g}"


def _figure(number: float | None, number_format: str = ".3f") -> str:
    return "-" if number is None else format(number, number_format)


def _share(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"

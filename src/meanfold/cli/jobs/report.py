"""What the commands print about an encoder."""

import re
from collections.abc import Mapping

import numpy as np

from meanfold.cli.files.source import Column
from meanfold.cli.jobs.kinds import scheme_title
from meanfold.cli.process.terminal import counted, say, say_table
from meanfold.cli.values.cells import Cells
from meanfold.encoder import TargetEncoder
from meanfold.errors import listed
from meanfold.keys import Key
from meanfold.state.fitted import Fitted

_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|no|nr|key|sku)$|code$|zip)|[a-z](Id|ID)$")


def say_encoder(encoder: TargetEncoder, unseen: Mapping[str, float] | None = None) -> None:
    """The target, the scheme, a line for each key, and the columns that pass through."""
    fitted = encoder.state_
    plan = fitted.plan
    for target, span in zip(plan.targets.each, plan.targets.spans, strict=True):
        detail = f"mean {fitted.means[span.start]:.6g}"
        if target.kind == "binary":
            detail = f"{fitted.means[span.start]:.1%} are {target.classes[target.positive]!r}"
        elif target.kind == "multiclass":
            detail = f"{len(target.classes)} classes: {listed(target.classes)}"
        say(f"Target: {target.name} ({target.kind}, {detail})")
    say(f"Scheme: {scheme_title(plan.scheme)}")
    say()
    rows = []
    for key in plan.keys:
        first, *others = (output.name for output in plan.outputs[key.name])
        outputs = f"{first} and {len(others)} more" if others else first
        rows.append([key.name, outputs, _levels(fitted, key), _alpha(encoder.smooth_[key.name])])
        if unseen is not None:
            rows[-1].append(_share(unseen.get(key.name)))
    header = ["key", "encoded as", "levels", "alpha"]
    say_table(header if unseen is None else [*header, "unseen"], rows, text_columns=2)
    say()
    passed = [name for name in plan.order if name not in plan.encoded]
    say(f"Passed through: {', '.join(passed) or 'nothing'}")


def say_unseen(unseen: Mapping[str, float]) -> None:
    shares = [f"{name} {_share(share)}" for name, share in unseen.items() if share]
    say(f"Unseen levels: {', '.join(shares) or 'none'}")


def likely_ids(cells: Cells, passed: list[Column]) -> list[str]:
    """Integers pass through, but some of them name things."""
    source = cells.source
    names = []
    for column in (column for column in passed if cells.kind(column) == "integer"):
        if 2 < cells.levels(column) <= source.rows / 2:
            digits = f"length(CAST(TRY_CAST({column.value} AS BIGINT) AS VARCHAR))"
            low, high = source.work.first(
                f"SELECT min({digits}), max({digits}) FROM {source.table}"
            )
            if _ID_NAME.search(column.name) or 5 <= (low or 0) == high:
                names.append(column.name)
    return names


def say_written(path: object, rows: int) -> None:
    say(f"Wrote {path} ({counted(rows, 'row')})")


def _levels(fitted: Fitted, key: Key) -> str:
    weights = (fitted.tables[part.path].evidence.weight for part in key.parts)
    return " + ".join(f"{np.count_nonzero(weight):,}" for weight in weights)


def _alpha(smooth: object) -> str:
    if isinstance(smooth, dict):
        return " / ".join(map(_alpha, smooth.values()))
    if not isinstance(smooth, float):
        return str(smooth)
    return f"{smooth:,.0f}" if 100 <= smooth < 1e7 else f"{smooth:.3g}"


def _share(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"

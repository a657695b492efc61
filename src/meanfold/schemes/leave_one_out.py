"""`LeaveOneOut`: a row sees every other row, which is the total of its level less itself."""

from dataclasses import dataclass

from meanfold.evidence.sums import Evidence
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
)


@dataclass(frozen=True)
class LeaveOneOut(Scheme):
    """A training row sees every other row.

    Within a level the value falls as the row's own label rises, and a tree can read the label off
    that. Use it for linear models or with ``noise``; otherwise prefer `Folds`. The prior is the
    mean of all rows, since a prior without the row would spell out its label.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": "Oslo", "sold": [1, 0, 0]})
    >>> encoder = mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=0)
    >>> encoder.fit_transform(train, "sold")["city"].tolist()
    [0.0, 0.5, 0.5]
    """

    leaves_one_out = True

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> None:
        return None

    def bind(self, rows: TrainingRows) -> BoundScheme:
        return _BoundLeaveOneOut(rows.labels.overall)


class _BoundLeaveOneOut(BoundScheme):
    def __init__(self, overall: Evidence) -> None:
        self._overall = overall

    def gather(self, entries: Entries) -> KeyEvidence:
        total = entries.labels.tally(entries.codes, entries.n_levels)
        return KeyEvidence(total, [without_own_row(entries, total, self._overall)])


def without_own_row(entries: Entries, total: Evidence, overall: Evidence) -> VisibleCells:
    """What each entry sees if only itself is left out. `Folds` uses this for ``count``."""
    # One entry has no row count or summaries to subtract, so only the sums are kept.
    sums = Evidence(total.weight, total.total, total.squares, anchored=total.anchored)

    def see(block: slice) -> VisibleEvidence:
        others = sums.take(entries.codes[block]) - entries.labels.take(block).each()
        return VisibleEvidence(others, overall)

    return VisibleCells((len(entries.codes),), None, see)

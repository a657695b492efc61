"""How many new rows each level has, counted in the engine."""

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.data.values import to_floats
from meanfold.engines.lazy.apply import read_new_rows
from meanfold.engines.lazy.backends import SIZE, Native
from meanfold.engines.lazy.evidence_columns import pooled, tally
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.upload import Uploads
from meanfold.keys import Path
from meanfold.keys.aggregated import summed_by
from meanfold.state.fitted import Fitted
from meanfold.state.stability import RowCounts


def level_counts(fitted: Fitted, X: Native) -> dict[Path, RowCounts]:
    """How many new rows each level has, for each part of a key."""
    fitted.plan.require("lazy transform")
    members, counts = Members(fitted.plan, read_new_rows(fitted, X)), {}
    rows, engine = members.added_to(members.source.frame), members.engine
    for part in fitted.plan.parts:
        on, size = members.on(part), len(fitted.tables[part.path].levels)
        entries = members.entries(part, rows)
        if (summed := summed_by(part)) is not None and summed in members.source.names:
            entries = entries.filter(~members.source.value(summed).is_null())
        levels = tally(entries if part.has_one_level_a_row else entries.drop_nulls(on), on, {})
        known = Uploads(fitted, members).by_level(part, {"code": np.arange(size, dtype=float)})
        coded = engine.look_up(levels, known, on, {"code": "code"})
        is_missing = nw.any_horizontal(*(nw.col(name).is_null() for name in on), ignore_nulls=False)
        coded = coded.with_columns(missing=is_missing.cast(nw.Int64))
        found = engine.fetch(pooled(coded, ["code", "missing"], []))
        codes, missing, sizes = (
            to_floats(found[name].combine_chunks()) for name in ("code", "missing", SIZE)
        )
        places = np.nan_to_num(codes, nan=size).astype(int)
        by_level = np.bincount(places, sizes, size + 1).astype(float)
        counts[part.path] = RowCounts(by_level, float((sizes * missing)[places == size].sum()))
    return counts

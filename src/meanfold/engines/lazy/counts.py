"""How many new rows each level has, counted in the engine."""

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.data.values import to_floats
from meanfold.engines.lazy.apply import read_new_rows
from meanfold.engines.lazy.backends import SIZE, Native
from meanfold.engines.lazy.evidence_columns import pooled, tally
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.upload import Uploads
from meanfold.keys import Path
from meanfold.state.fitted import Fitted


def level_counts(fitted: Fitted, X: Native) -> dict[Path, Floats]:
    """As in `meanfold.state.drift.Counts`."""
    fitted.plan.require("lazy transform")
    members, counts = Members(fitted.plan, read_new_rows(fitted, X)), {}
    rows, engine = members.added_to(members.source.frame), members.engine
    for part in fitted.plan.parts:
        on, size = members.on(part), len(fitted.tables[part.path].levels)
        entries = members.entries(part, rows)
        levels = tally(entries if part.has_one_level_a_row else entries.drop_nulls(on), on, {})
        known = Uploads(fitted, members).by_level(part, {"code": np.arange(size, dtype=float)})
        coded = engine.look_up(levels, known, on, {"code": "code"})
        found = engine.fetch(pooled(coded, ["code"], []))
        codes, sizes = (to_floats(found[name].combine_chunks()) for name in ("code", SIZE))
        places = np.nan_to_num(codes, nan=size).astype(int)
        counts[part.path] = np.bincount(places, sizes, size + 1).astype(float)
    return counts

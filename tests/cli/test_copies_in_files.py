"""The command treats the copies in an oversampled file as the library does."""

import numpy as np
import pandas as pd
import pytest


def write_oversampled(n_rows=1500):
    """Returns the row that each line of the file was copied from."""
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < 0.1).astype(int)
    keys = [f"k{number}" for number in rng.integers(2 * n_rows, size=n_rows)]
    rows = pd.DataFrame({"key": keys, "size": rng.normal(size=n_rows), "y": y})
    origins = rng.permutation(np.r_[:n_rows, rng.choice(np.flatnonzero(y), 8 * y.sum())])
    rows.iloc[origins].assign(line=range(len(origins))).to_csv("in.csv", index=False)
    return origins


@pytest.mark.parametrize(
    ("n_rows", "options"), [(1500, ""), (1500, "--auto"), (8000, "--engine duckdb")]
)
def test_copies_share_a_fold(meanfold, n_rows, options):
    origins = write_oversampled(n_rows)
    meanfold(f"encode in.csv --target y --out out {options}")
    result = pd.read_csv("out/train.csv")
    assert list(result) == ["key", "size", "y", "line"]
    assert result["key"].groupby(origins).nunique().max() == 1
    meanfold("apply out in.csv --out again.csv")


def test_the_audit_finds_copies_only_where_the_scheme_parts_them(meanfold):
    write_oversampled()
    assert "held out with its copies" in " ".join(meanfold("audit in.csv --target y").out.split())
    assert "leak" in meanfold("audit in.csv --target y --cv expanding", status=3).out

"""New rows on an engine look their values up, wherever the fitted tables are."""

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import LOCAL, collect, lazy

TRAIN = pa.table({"area": list("nnns"), "town": list("aabc"), "y": [1.0, 3.0, 8.0, 12.0]})
NEW = pa.table({"area": list("nnw"), "town": list("azz")})


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize("fitted_on_engine", [False, True])
@pytest.mark.parametrize(
    ("unseen", "expected"), [("prior", [8.5 / 3, 4.5, 6.0]), (np.nan, [8.5 / 3, np.nan, np.nan])]
)
def test_an_unseen_town_in_a_hierarchy(engine, fitted_on_engine, unseen, expected):
    both = lazy(engine, pa.concat_tables([TRAIN, NEW], promote_options="default"))
    frame = nw.from_native(both)  # one frame, so that DuckDB has one connection
    train = frame.drop_nulls("y").to_native() if fitted_on_engine else TRAIN
    encoder = mf.TargetEncoder(
        mf.Hierarchy("area", "town"), smooth=1, unseen=unseen, target_type="continuous"
    )
    new = frame.filter(nw.col("y").is_null()).drop("y").to_native()
    encoded = encoder.fit(train, "y").transform(new)
    # The mean is 6, the north's is (12 + 6) / 4, and its town a's (4 + 4.5) / 3.
    found = collect(encoded)["town"].to_numpy()
    np.testing.assert_allclose(np.sort(found), np.sort(expected))


def test_a_scheme_without_a_lazy_form_is_refused():
    class OwnFolds(mf.Folds):
        pass

    encoder = mf.TargetEncoder("town", cv=OwnFolds(column="area"), target_type="continuous")
    with pytest.raises(NotImplementedError, match="no form for lazy frames"):
        encoder.fit_transform(lazy("polars", TRAIN), "y")

"""One value in two forms is one level, on every road; what cannot match is refused."""

from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.data.values import canonical

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")

Y = [1, 0, 1, 1, 0, 0]
MEANS = [0.5, 1, 0]
IDS = [UUID(int=number) for number in (1, 2**100, 2**127)]


def column(values, dtype=object):
    return pd.DataFrame({"k": pd.Series(values, dtype=dtype)}).reset_index(names="row")


def six_rows(levels, dtype=object):
    return column([level for level in levels for _ in range(2)], dtype).assign(y=Y)


def fit(rows, keys="k", **params):
    return mf.TargetEncoder(keys, smooth=0, **params).fit(rows, "y")


def on(road, frame):
    if road == "duckdb":
        return duckdb.from_df(frame)
    return pl.from_pandas(frame).lazy() if road == "polars" else frame


def encoded(encoder, road, frame, name="k"):
    if road == "row":
        return [encoder.transform_one(row)[name] for row in frame.to_dict("records")]
    result = encoder.transform(on(road, frame))
    result = result.df() if road == "duckdb" else result.collect() if road == "polars" else result
    return [value for _, value in sorted(zip(result["row"], result[name], strict=True))]


ROADS = ["memory", "row", "duckdb", "polars"]


@pytest.mark.parametrize("road", ["memory", "row", "duckdb"])
@pytest.mark.parametrize("at_fit", ["memory", "duckdb"])
@pytest.mark.parametrize("later", [IDS, list(map(str, IDS))], ids=["objects", "text"])
def test_uuids(at_fit, road, later):
    assert encoded(fit(on(at_fit, six_rows(IDS))), road, column(later)) == MEANS


def test_uuids_of_arrow_and_in_lists():
    ids = pa.array([each.bytes for each in IDS], pa.uuid())
    assert (
        fit(six_rows(IDS)).transform(pa.table({"row": range(3), "k": ids}))["k"].to_pylist()
        == MEANS
    )
    encoder = fit(six_rows([[str(each)] for each in IDS]))
    assert encoded(encoder, "row", column([[each] for each in IDS]), "k_mean") == MEANS


@pytest.mark.parametrize("road", ["memory", "row"])
@pytest.mark.parametrize(
    "objects",
    [pd.cut([1, 15, 25], [0, 10, 20, 30]), pd.period_range("2024-01", periods=3, freq="M")],
    ids=["intervals", "periods"],
)
def test_objects_after_their_text_are_refused(objects, road):
    encoder = fit(six_rows(map(str, objects)))
    with pytest.raises(ValueError, match=r"'k' held text values at fit .* the object [(2]"):
        encoded(encoder, road, column(objects, None))


@pytest.mark.parametrize(
    ("levels", "later", "said"),
    [(["a", "0", "b"], ["a", 0, "0"], "text.*number 0"), ([1, 2, 3], [1, "2"], "integers.*text 2")],
)
def test_a_stray_value_that_reads_like_a_level_is_refused(levels, later, said):
    with pytest.raises(ValueError, match=said):
        fit(six_rows(levels)).transform(column(later))


def test_any_other_stray_value_is_unseen():
    encoder = fit(six_rows("abc"), unseen=-1)
    assert encoded(encoder, "memory", column(["b", 7, None])) == [1, -1, -1]


@pytest.mark.parametrize("road", ROADS)
def test_numbers_that_were_not_cut_are_refused(road):
    encoder = fit(six_rows(pd.cut([1, 15, 25], [0, 10, 20, 30])))
    with pytest.raises(ValueError, match="mixed values at fit but holds integers"):
        encoded(encoder, road, column([1, 15], int))


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("at_fit", ["memory", "duckdb", "polars"])
@pytest.mark.parametrize(("first", "later"), [("float32", "float64"), ("float64", "float32")])
def test_a_float32_is_the_number_that_it_prints_as(first, later, at_fit, road):
    encoder = fit(on(at_fit, six_rows([0.1, 0.7, 19.99], first)), unseen=-1)
    assert encoded(encoder, road, column([0.1, 0.7, 19.99, 0.2], later)) == [*MEANS, -1]


@pytest.mark.parametrize("road", ROADS)
def test_float32_in_a_cross_with_history(road):
    rows = six_rows([0.1, 0.7, 0.5], "float32").assign(j=np.float32(0.3), t=range(6))
    encoder = fit(rows, [("k", "j")], cv=mf.Past("t"), unseen=-1)
    later = column([0.1, 0.7, 0.5, 0.1], float).assign(j=0.3, t=[9, 9, 9, 1])
    assert encoded(encoder, road, later, "k_x_j") == [*MEANS, 1]


def test_float32_levels_grow_by_float64_rows():
    encoder = fit(six_rows([0.1, 0.7, 0.3], "float32"))
    encoder.partial_fit(six_rows([0.1, 0.7, 0.3], float), "y")
    assert list(encoder.table()["count"]) == [4, 4, 4]


@pytest.mark.parametrize("road", ROADS)
def test_numbers_that_only_round_alike_stay_apart(road):
    encoder = fit(six_rows([16777216.0, 1000000.25, 0.1], float), unseen=-1)
    assert encoded(encoder, road, column([16777217.0, 1000000.2, 0.1 + 1e-12], float)) == [-1] * 3


@pytest.mark.parametrize("at_fit", ["memory", "duckdb", "polars"])
@pytest.mark.parametrize("bins", [[0.1, 0.7], 5], ids=["edges", "quantiles"])
@pytest.mark.parametrize("later", ["float32", "float64"])
def test_bins_of_float32_hold_their_upper_edge(at_fit, bins, later):
    encoder = fit(on(at_fit, six_rows([0.1, 0.7, 0.9], "float32")), mf.Bins("k", bins))
    for road in ROADS:
        assert encoded(encoder, road, column([0.1, 0.7, 0.9], later), "k_bin") == MEANS
    assert pa.table(encoder.table())["k_bin"][0].as_py() == "(-inf, 0.1]"


PAIRS = [("a", "b"), ("b", "a"), ("c", "c")]


@pytest.mark.parametrize("road", ["memory", "row"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_tuple_is_one_level(dtype, road, tmp_path):
    fit(six_rows(PAIRS, dtype), None).save(tmp_path / "saved")
    assert encoded(mf.load(tmp_path / "saved"), road, column(PAIRS)) == MEANS


def test_parts_of_tuples_follow_the_rules_of_values():
    encoder = fit(six_rows([(1, None), ("1", None), ('a", "b',)]), unseen=-1)
    later = [(1.0, np.nan), (np.str_("1"), pd.NA), ('a", "b',), ("a", "b")]
    assert encoded(encoder, "memory", column(later)) == [*MEANS, -1]


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("cells", [[("a", "b"), ("b",), ()], [(1, 2), (2,), (3.5, None)]])
def test_under_items_a_tuple_is_a_list(cells, dtype):
    tuples, lists = six_rows(cells, dtype), six_rows(map(list, cells))
    found, expected = fit(tuples, mf.Items("k")), fit(lists)
    pd.testing.assert_frame_equal(found.table(), expected.table())
    for road in ("memory", "row"):
        assert encoded(found, road, tuples, "k_min") == encoded(expected, road, lists, "k_min")


@pytest.mark.parametrize("road", ROADS)
def test_a_batch_without_a_list_has_one_item_a_row(road):
    encoder = fit(column([["a"], "a", ["b;c"], "b;c", ["d", "e"], "d"]).assign(y=Y))
    assert encoded(encoder, road, column(["a", "b;c", "d"]), "k_mean") == MEANS


@pytest.mark.parametrize("road", ["memory", "duckdb"])
def test_text_without_a_separator_is_refused_at_fit(road):
    with pytest.raises(ValueError, match="sep=';'"):
        fit(on(road, six_rows(["a;b", "b", "c"])), mf.Items("k"))


def test_chunks_of_lists_beyond_32_bit_offsets():
    items = pa.Array.from_buffers(pa.null(), 2**30, [None])  # they take no memory
    chunk = pa.ListArray.from_arrays([0, 2**30], items)
    assert canonical(pa.chunked_array([chunk] * 3)).value_lengths().to_pylist() == [2**30] * 3

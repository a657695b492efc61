"""Any number of threads gives the same bits, also where they share the blocks of one key."""

import threading
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.data.threads import run_all, shared_map
from meanfold.levels import BLOCK, Dictionary, count_pairs

ROWS = 5 * BLOCK + 7


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    ids = rng.integers(10**12, size=ROWS)
    few, many = (ids[rng.zipf(1.2, ROWS) % size] for size in (1000, ROWS))
    columns = {"few": few, "many": many, "text": pa.array(many).cast(pa.string()), "unique": ids}
    amount = rng.normal(size=ROWS) + many % 3 + few % 2
    return pa.table({**columns, "time": rng.integers(500, size=ROWS), "amount": amount})


@pytest.mark.parametrize("column", ["few", "many", "text", "unique"])
def test_a_long_column_is_numbered_right_and_alike(table, column):
    values = table[column].combine_chunks()
    dictionary, codes = Dictionary.of(values)
    assert len(dictionary) == len(values.unique())
    assert dictionary.values.take(codes).equals(values)
    for threads in (2, 5):
        [(_, shared)] = run_all([partial(Dictionary.of, values)], threads)
        np.testing.assert_array_equal(shared, codes)


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
@pytest.mark.parametrize(
    ("keys", "params", "binary"),
    [
        ("many", {}, True),
        (["few", "text"], {"stats": ("mean", "std")}, False),
        ([("few", "many")], {"dtype": "float32"}, True),
        ("many", {"cv": mf.LeaveOneOut()}, False),
        ("few", {"cv": mf.Past("time", window=50)}, False),
    ],
)
def test_outputs_do_not_depend_on_the_threads(table, keys, params, binary):
    X, y = table.drop_columns("amount"), table["amount"].to_numpy()
    results = []
    for n_jobs in (1, 2, 5):
        encoder = mf.TargetEncoder(keys, n_jobs=n_jobs, **params)
        results.append((encoder.fit_transform(X, y > 1 if binary else y), encoder.transform(X)))
    assert results[0] == results[1] == results[2]


def test_idle_threads_share_the_blocks_of_a_task():
    both_at_work = threading.Barrier(2, timeout=30)

    def square(number):
        both_at_work.wait()
        return number * number

    assert run_all([lambda: list(shared_map(square, [2, 3]))], 2) == [[4, 9]]


def test_blocks_come_in_order_and_an_error_reaches_the_caller():
    def inverse(number):
        time.sleep(number % 3 / 1000)
        return 1 / number

    numbers = range(1, 40)
    assert run_all([lambda: list(shared_map(inverse, numbers))], 4) == [[1 / n for n in numbers]]
    with pytest.raises(ZeroDivisionError):
        run_all([lambda: list(shared_map(inverse, range(-20, 20)))], 4)


@pytest.mark.parametrize("shape", [(2, 5), (3, 1000), (2, ROWS)])
def test_many_pairs_are_counted_right(shape):
    rows, columns = (np.random.default_rng(size).integers(size, size=ROWS) for size in shape)
    expected = np.zeros(shape, int)
    np.add.at(expected, (rows, columns), 1)
    for threads in (1, 3):
        [counts] = run_all([partial(count_pairs, rows.astype(np.int8), columns, shape)], threads)
        np.testing.assert_array_equal(counts, expected)

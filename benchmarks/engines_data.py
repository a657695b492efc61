"""A made-up click log in Parquet, for the benchmarks of the engines."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS_PER_FILE = 1_000_000


def click_log(folder: Path, n_rows: int, levels: list[int], *, text=False, uniform=False) -> Path:
    """The folder of a log with ``id``, ``time``, ``clicked`` and keys ``k0``, ``k1``, ...

    Keys are sparse 64-bit ids, or those as text, with Zipf frequencies unless ``uniform``. A log
    that an earlier run finished is used again.
    """
    kind = ("text" if text else "integer", "uniform" if uniform else "zipf")
    path = folder / "-".join(map(str, ["log", n_rows, *levels, *kind]))
    if (path / "_SUCCESS").exists():
        return path
    path.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    effects = [rng.normal(0, 0.4, size).astype(np.float32) for size in levels]
    for start in range(0, n_rows, ROWS_PER_FILE):
        ids = np.arange(start, min(start + ROWS_PER_FILE, n_rows))
        columns, log_odds = {"id": ids, "time": ids // 10}, -2.0
        for index, size in enumerate(levels):
            draws = rng.random(len(ids))
            ranks = (draws * size if uniform else (size + 1) ** draws - 1).astype(np.int64)
            log_odds = log_odds + effects[index][ranks]
            key = pa.array(ranks * 2_654_435_761 % (2**40 - 87))
            columns[f"k{index}"] = key.cast(pa.string()) if text else key
        columns["clicked"] = (rng.logistic(size=len(ids)) < log_odds).astype(np.int8)
        pq.write_table(pa.table(columns), path / f"part-{start:012}.parquet", 125_000)
    (path / "_SUCCESS").touch()
    return path

"""CPU time and peak memory of `Tokens` on short texts: python benchmarks/tokens.py ROWS"""

import resource
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf

WORDS, LENGTH = 50_000, 6


def main(rows):
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (WORDS, 7), np.uint8)
    words, effects = pa.array(letters.view("S7").ravel().astype(str)), rng.normal(size=WORDS)
    drawn = (WORDS ** rng.random((LENGTH, rows))).astype(int)  # a few words are most of the text
    X = pa.table({"text": pc.binary_join_element_wise(*map(words.take, drawn), " ")})
    y = effects[drawn].sum(axis=0) + rng.normal(size=rows)
    encoder, start = mf.TargetEncoder(mf.Tokens("text"), n_jobs=1), time.process_time()
    encoder.fit_transform(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{rows:,} texts: {time.process_time() - start:.1f} s, {peak:.2f} GiB at the peak")


if __name__ == "__main__":
    main(int(sys.argv[1]))

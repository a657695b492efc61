"""Long lists of literals are written in bulk, and must equal what sqlglot writes for each."""

import numpy as np
import pyarrow as pa
import pytest

from meanfold.export.sql import DIALECTS

each_dialect = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


@each_dialect
def test_no_text_misses_its_escaping(dialect):
    texts = [f"${chr(code)}a" for code in [*range(0x180), 0x2028, 0xFEFF, 0x1F600]]
    expected = [dialect.write(dialect.text(text)) for text in texts]
    written = dialect.literals(pa.array([None, *texts], pa.large_string()))
    assert written.to_pylist() == ["NULL", *expected]


@each_dialect
def test_numbers_keep_their_bits(dialect):
    numbers = np.random.default_rng(0).integers(0, 2**62, 500).view(float)
    numbers = np.array([0.0, -0.0, 1.0, 1e16, 1.0, *numbers])
    written = dialect.literals(pa.array(numbers)).to_pylist()
    assert all("e" in digits for digits in written)
    assert np.array(written, float).tobytes() == numbers.tobytes()

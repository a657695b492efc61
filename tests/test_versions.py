"""A release that is too old for one use is refused there, and nowhere else."""

import subprocess
import sys

PROGRAM = """
import duckdb, narwhals, polars, sqlglot
import meanfold as mf

def refusal(use):
    try:
        use()
    except mf.MeanfoldError as error:
        print(error.remedy)

duckdb.__version__, polars.__version__ = "1.10.0.dev3", "1.9.0"
narwhals.__version__, sqlglot.__version__ = "2.9.0", "9.0.0"
rows = polars.DataFrame({"k": ["a", "b"], "y": [0, 1]})
encoder = mf.TargetEncoder(smooth=0).fit(rows, "y")
print(encoder.transform_one({"k": "b"}))
refusal(lambda: encoder.to_sql("rows"))
refusal(lambda: encoder.transform(rows.lazy()))
narwhals.__version__ = "10.0.0"
refusal(lambda: encoder.transform(rows.lazy()))
refusal(lambda: encoder.transform(duckdb.sql("SELECT 'a' AS k")))
"""


def test_only_the_use_that_needs_a_newer_release_refuses():
    served, *remedies = subprocess.check_output([sys.executable, "-c", PROGRAM]).splitlines()
    assert served == b"{'k': 1.0}"
    for library, remedy in zip(["sqlglot", "narwhals", "polars", "duckdb"], remedies, strict=True):
        assert remedy.decode().startswith(f'Run: pip install "{library}>=')

"""Every cell of the table in docs/compatibility.md."""

import re
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import KFold

import meanfold as mf

rng = np.random.default_rng(0)
DATA = pa.table(
    {name: rng.choice(["p", "q", "p;r"], 40) for name in "ab"}
    | {"id": np.arange(40), "fold": np.arange(40) % 2, "y": rng.integers(2, size=40)}
)
KEYS = {
    "a column": "a",
    "Cross": mf.Cross("a", "b"),
    "Bins": mf.Bins("id", 3),
    "Hierarchy": mf.Hierarchy("a", "b"),
    "Items": mf.Items("a", ";"),
    "Joint": mf.Joint("a", "b"),
}
SCHEMES = {
    "Folds": mf.Folds(by="id"),
    "Folds(by=...)": mf.Folds(by="id"),
    "Folds(column=...)": mf.Folds(column="fold"),
    "cv=5": 5,
    "Splitter": KFold(2),
    "a splitter": KFold(2),
    "LeaveOneOut": mf.LeaveOneOut(),
    "Expanding": mf.Expanding(),
    "Past": mf.Past("id"),
}
ROADS = {
    "Lazy engines": lambda encoder: encoder.fit_transform(duckdb.from_arrow(DATA), "y").fetchall(),
    "partial_fit": lambda encoder: encoder.fit(DATA, "y").partial_fit(DATA, "y").smooth_,
    "SQL": lambda encoder: encoder.fit(DATA, "y").to_sql("events"),
    "ONNX": lambda encoder: encoder.fit(DATA, "y").to_onnx().graph.node,
}


def cells():
    page = (Path(__file__).parent.parent / "docs" / "compatibility.md").read_text()
    header, _, *rows = (
        re.findall(r"\| *([^|]*?) *(?=\|)", x) for x in page.split("\n") if "|" in x
    )
    for subjects, *answers in rows:
        for column, answer in zip(header[1:], answers, strict=True):
            for subject in subjects.replace("`", "").split(", ") if answer else []:
                yield subject, column, answer


@pytest.mark.parametrize(("subject", "column", "answer"), list(cells()))
def test_cell(subject, column, answer):
    encoder = mf.TargetEncoder(
        KEYS.get(subject, "a"),
        stats="mean" if subject in KEYS | SCHEMES else subject,
        cv=SCHEMES.get(subject) or SCHEMES.get(column, SCHEMES["Folds"]),
    )
    run = ROADS.get(column, lambda encoder: encoder.fit_transform(DATA, "y"))
    if answer == "yes":
        assert len(run(encoder))
    else:
        with pytest.raises(ValueError, match=subject.replace("a splitter", "KFold").split("=")[0]):
            run(encoder)

"""Every cell of the table in docs/reference/compatibility.md."""

import re
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold

import meanfold as mf
import reference
from meanfold.plan.abilities import refusal
from meanfold.schemes import scheme_of
from meanfold.statistics import statistic_of

N, SMOOTH = 40, 2
rng = np.random.default_rng(0)
A, B = rng.choice(["p", "q", "p;r"], (2, N))
ID, Y = np.arange(N), rng.integers(2, size=N)
FOLD = ID % 2
DATA = pa.table({"a": A, "b": B, "id": ID, "fold": FOLD, "y": Y})
DAY = ID.astype("datetime64[D]").astype("datetime64[us]")
DATA = DATA.append_column("day", pa.array(DAY))

KEYS = {
    "a column": "a",
    "Cross": mf.Cross("a", "b"),
    "Bins": mf.Bins("id", [12.5, 25.5]),
    "Hierarchy": mf.Hierarchy("a", "b"),
    "Items": mf.Items("a", ";", "mean"),
    "Joint": mf.Joint("a", "b"),
    "Tokens": mf.Tokens("a"),
    "Calendar": mf.Calendar("day", "weekday"),
    "Exact": mf.Exact("a"),
}
SCHEMES = {
    "Folds": mf.Folds(column="fold"),
    "Folds(by=...)": mf.Folds(by="id"),
    "Folds(column=...)": mf.Folds(column="fold"),
    "cv=5": 5,
    "Splitter": KFold(2),
    "a splitter": KFold(2),
    "LeaveOneOut": mf.LeaveOneOut(),
    "Expanding": mf.Expanding(shuffle=False),
    "Past": mf.Past("id"),
}
SPLITS = list(KFold(2).split(ID))
SEES = {
    "Folds": reference.folds(FOLD),
    "Splitter": reference.splits(SPLITS),
    "LeaveOneOut": reference.leave_one_out(N),
    "Expanding": reference.expanding(ID),
    "Past": reference.past(ID, [True] * N, ID),
}
ROADS = {
    "Lazy engines": ["lazy fit", "lazy fit_transform", "lazy transform"],
    "partial_fit": ["partial_fit", "merge"],
    "SQL": ["SQL"],
    "ONNX": ["ONNX"],
}


def cells():
    page = (Path(__file__).parent.parent / "docs/reference/compatibility.md").read_text()
    header, _, *rows = (
        re.findall(r"\| *([^|]*?) *(?=\|)", x) for x in page.split("\n") if "|" in x
    )
    for subjects, *answers in rows:
        for column, answer in zip(header[1:], answers, strict=True):
            for subject in subjects.replace("`", "").split(", ") if answer else []:
                yield subject, column, answer


def encoder_for(subject, column):
    return mf.TargetEncoder(
        KEYS.get(subject, "a"),
        stats="mean" if subject in KEYS | SCHEMES else subject,
        cv=SCHEMES.get(subject) or SCHEMES.get(column, SCHEMES["Folds"]),
        smooth=SMOOTH,
    )


def encoded(encoder, table):
    """The encoded columns, with the rows in the order of ``DATA``."""
    names = encoder.transform_one(DATA.to_pylist()[0])
    return np.column_stack([table.sort_by("id")[name] for name in names])


def in_memory(encoder):
    whole = clone(encoder).fit(DATA, "y")
    return encoded(whole, whole.transform(DATA))


def by_reference(subject, scheme, row):
    stat, rest = "mean" if subject in KEYS else subject, (SEES[scheme](row), Y, np.ones(N), SMOOTH)
    same_a, same_b, same_bin = (
        set(ID[values == values[row]]) for values in (A, B, np.digitize(ID, [12.5, 25.5]))
    )
    if subject == "Items":
        return [np.mean(reference.item_values(stat, A[row], A, *rest))]
    if subject in ("Joint", "Tokens"):  # an encoder that is fitted on the visible rows alone
        visible = mf.TargetEncoder(KEYS[subject], smooth=SMOOTH).fit(DATA.take(rest[0].prior), "y")
        return list(visible.transform_one(DATA.to_pylist()[row]).values())
    paths = {
        "Cross": [[same_a & same_b]],
        "Bins": [[same_bin]],
        "Calendar": [[set(ID[row % 7 :: 7])]],
        "Hierarchy": [[same_a], [same_a, same_a & same_b]],
    }
    return [reference.value(stat, path, *rest) for path in paths.get(subject, [[same_a]])]


def results(subject, column):
    """Pairs of what the cell gives and what it should."""
    encoder = encoder_for(subject, column)
    if column in SEES:
        found = encoded(encoder, encoder.fit_transform(DATA, "y"))
        yield found, [by_reference(subject, column, row) for row in ID]
    elif column == "Lazy engines":
        found = encoder.fit_transform(duckdb.from_arrow(DATA), "y").to_arrow_table()
        other = clone(encoder)
        yield encoded(encoder, found), encoded(other, other.fit_transform(DATA, "y"))
    elif column == "partial_fit":
        first, second = (clone(encoder).fit(half, "y") for half in (DATA[:20], DATA[20:]))
        for added in (first.merge(second), first.partial_fit(DATA[20:], "y")):
            yield encoded(added, added.transform(DATA)), in_memory(encoder)
    elif column == "SQL":
        query = encoder.fit(DATA, "y").to_sql("events")
        found = duckdb.connect().register("events", DATA).sql(query).to_arrow_table()
        yield encoded(encoder, found), in_memory(encoder)
    else:
        model = encoder.fit(DATA, "y").to_onnx()
        session = onnxruntime.InferenceSession(model.SerializeToString())
        columns = {"a": A, "b": B, "id": ID.astype(float), "day": DAY.astype(np.int64)}
        inputs = {given.name: columns[given.name][:, None] for given in session.get_inputs()}
        yield session.run(None, inputs)[0], in_memory(encoder)


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
@pytest.mark.parametrize(("subject", "column", "answer"), list(cells()))
def test_cell(subject, column, answer):
    if answer == "yes":
        for found, expected in results(subject, column):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    else:
        with pytest.raises(ValueError, match=subject.replace("a splitter", "KFold").split("=")[0]):
            list(results(subject, column))


@pytest.mark.parametrize(("subject", "column", "answer"), list(cells()))
def test_the_table_equals_the_declared_abilities(subject, column, answer):
    if subject in KEYS:
        declared = mf.TargetEncoder(KEYS[subject]).fit(DATA, "y").state_.plan.keys[-1]
    else:
        declared = scheme_of(SCHEMES[subject]) if subject in SCHEMES else statistic_of(subject)
    roads = ROADS.get(column) or [scheme_of(SCHEMES[column])]
    assert answer == ("no" if any(refusal(declared, road) for road in roads) else "yes")

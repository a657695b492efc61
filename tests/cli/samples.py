"""Made-up tables, and reading and writing them without the code under test."""

import csv
import datetime
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa

import meanfold as mf

HEADER = ["day", "city", "zip", "user", "price", "amount", "churn"]


def customers(n_rows=60, seed=0):
    """Rows of `HEADER`, typed as a spreadsheet would hold them."""
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(n_rows):
        city = int(rng.integers(4))
        rows.append(
            [
                datetime.date(2024, 1, 1) + datetime.timedelta(int(rng.integers(90))),
                ["Köln", "New York", "Nairobi", "Paris, Texas"][city],
                ["00123", "123", "94107"][rng.integers(3)],
                int(rng.integers(1, 12)),
                round(float(rng.uniform(1, 3000)), 2),
                round(float(rng.uniform(1, 900) + 700 * city), 2),
                "yes" if rng.random() < 0.15 + 0.2 * city else "no",
            ]
        )
    return rows


def as_table(rows):
    return pa.table(dict(zip(HEADER, zip(*rows, strict=True), strict=True)))


def as_csv(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def put(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))


def put_jsonl(name, rows):
    put(
        name,
        "".join(json.dumps(dict(zip(HEADER, r, strict=True)), default=str) + "\n" for r in rows),
    )


def put_xlsx(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)


def read_csv(name, separator=","):
    """A dict of columns of text."""
    with Path(name).open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    return {column: [row[at] for row in rows] for at, column in enumerate(header)}


def floats(texts):
    return [float(text or "nan") for text in texts]


def by_library(rows, keys, target="churn", *, weight=None, **params):
    """What Python gives for the training rows, with the folds derived from the row number."""
    table = as_table(rows).append_column("row", pa.array(range(len(rows))))
    encoder = mf.TargetEncoder(keys, **{"cv": mf.Folds(5, by="row")} | params)
    return encoder.fit_transform(table, target, weight).drop_columns("row").to_pydict()

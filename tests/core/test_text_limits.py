"""Texts, lists and numbers of classes that would take gigabytes are refused before they do."""

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.keys.items import MOST_ITEMS
from meanfold.keys.tokens import MOST_TEXT_BYTES

LABELS = [0.5, 1.0, 4.0]


def rows(cell):
    return pa.table({"text": [cell, cell[:3], cell[:1]]})


@pytest.mark.parametrize(
    ("key", "piece", "times", "limit"),
    [
        (mf.Tokens("text"), "é", MOST_TEXT_BYTES // 2 + 1, "5,000,000"),
        (mf.Items("text", sep=","), "a,", MOST_ITEMS, "1,000,000"),
        (mf.Items("text"), ["a"], MOST_ITEMS + 1, "1,000,000"),
    ],
)
def test_a_cell_past_the_limit_is_refused_on_every_road(key, piece, times, limit):
    cell = piece * times
    encoder = mf.TargetEncoder(key).fit(rows(piece * 5), LABELS)
    for road in (
        lambda: encoder.transform(rows(cell)),
        lambda: encoder.transform_one({"text": cell}),
        lambda: encoder.fit(rows(cell), LABELS),
    ):
        with pytest.raises(mf.DataError, match=f"'text' .* {limit}"):
            road()


def test_a_cell_at_the_limit_is_scored():
    encoder = mf.TargetEncoder(mf.Tokens("text"), smooth=1).fit(rows("ok. no"), LABELS)
    scores = encoder.transform(rows("ok".ljust(MOST_TEXT_BYTES)))["text_tokens"]
    assert scores[0] == scores[1]


def many_classes(n_rows, n_classes):
    """Six words of random letters in a row, and the last of them is the name of its class."""
    rng = np.random.default_rng(0)
    words = rng.integers(97, 123, (n_rows, 6 * 6), np.uint8).view("S6").astype(str)
    classes = words[np.arange(n_rows) % n_classes, -1]
    texts = [" ".join([*row[:5], name]) for row, name in zip(words, classes, strict=True)]
    return pa.table({"text": texts}), classes


def test_many_classes_are_refused_only_with_many_tokens():
    encoder = mf.TargetEncoder(mf.Tokens("text"), smooth=1, target_type="multiclass")
    with pytest.raises(mf.DataError, match=r"'text' .* 1,000 classes .* 20,000,000"):
        encoder.fit(*many_classes(3000, 1000))
    X, classes = many_classes(120, 120)
    scores = encoder.fit(X, classes).transform_one({"text": classes[0]})
    assert max(scores, key=scores.get).endswith(classes[0])


@pytest.mark.parametrize(("n_classes", "is_tried"), [(3, True), (101, False)])
def test_the_search_tries_tokens_only_for_few_classes(n_classes, is_tried):
    search = mf.AutoTargetEncoder(target_type="multiclass").fit(*many_classes(303, n_classes))
    assert ("tokens" in search.report_["kind"].to_pylist()) == is_tried

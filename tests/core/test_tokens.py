"""The score of a text's tokens, against scikit-learn's ridge regression."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import meanfold as mf
from meanfold.data.texts import Texts, tokens_of

ODD = [
    "Straße, STRASSE!",
    "Ёлка-палка",
    "东京都 大学",
    "naïve café",
    "a\0b\nc",
    "👍 ok",
    "...",
    "",
    None,
]


def reviews(n, seed=0, words=("good", "bad"), glue=" "):
    rng = np.random.default_rng(seed)
    filler = rng.choice([f"w{number}" for number in range(300)], (n, 4))
    y = rng.integers(2, size=n)
    texts = [
        glue.join([*row[:2], words[label], *row[2:]]) for row, label in zip(filler, y, strict=True)
    ]
    return pd.DataFrame({"text": texts}), y


def test_tokens_by_hand():
    assert Counter(tokens_of("Cat, a")) == Counter(
        [" cat ", " ca", "cat", "at ", " cat", "cat ", " a ", " a "]
    )
    assert list(tokens_of("STRASSE！")) == list(tokens_of("straße"))  # noqa: RUF001
    assert "京" in tokens_of("东京都")


def test_many_texts_are_cut_like_one():
    texts = Texts.of(pa.array(ODD))
    for text, counts in zip(ODD, (texts.words @ texts.parts).toarray(), strict=True):
        found = {token: n for token, n in zip(texts.tokens.to_pylist(), counts, strict=True) if n}
        assert found == Counter(tokens_of(text or ""))


def test_each_fold_is_a_weighted_ridge_regression(monkeypatch):
    monkeypatch.setattr("meanfold.engines.memory.scores._RIDGE_TOLERANCE", 1e-10)
    X, y = reviews(90)
    weight, X["fold"] = np.random.default_rng(1).uniform(0.5, 2, 90), np.arange(90) % 3
    encoder = mf.TargetEncoder(mf.Tokens("text"), smooth=2, cv=mf.Folds(column="fold"))
    found = encoder.fit_transform(X, y, weight)["text_tokens"]
    counts = DictVectorizer(sparse=False).fit_transform(Counter(tokens_of(text)) for text in X.text)
    counts /= np.sqrt(counts.sum(axis=1, keepdims=True))
    for fold in range(3):
        seen = (X.fold != fold).to_numpy()
        mean = np.average(y[seen], weights=weight[seen])
        model = Ridge(2, fit_intercept=False).fit(counts[seen], y[seen] - mean, weight[seen])
        np.testing.assert_allclose(found[~seen], mean + model.predict(counts[~seen]), atol=1e-7)


@pytest.mark.parametrize(
    ("words", "glue"), [(("good", "bad"), " "), (("хорошо", "плохо"), "-"), (("好", "坏"), "")]
)
def test_new_texts_are_scored_in_any_script(words, glue):
    encoder = mf.TargetEncoder(mf.Tokens("text"), unseen="error").fit(*reviews(400, 0, words, glue))
    X, y = reviews(400, 1, words, glue)
    assert roc_auc_score(y, encoder.transform(X.assign(text=X.text.str.upper())).text_tokens) > 0.99


def test_noise_gives_no_signal():
    X, _ = reviews(3000)
    y = np.random.default_rng(5).integers(2, size=3000)
    scores = mf.TargetEncoder(mf.Tokens("text")).fit_transform(X, y).text_tokens
    assert abs(roc_auc_score(y, scores) - 0.5) < 0.04


def test_classes_sum_to_one_and_are_served_from_a_file(tmp_path):
    X, y = reviews(300)
    encoder = mf.TargetEncoder(mf.Tokens("text"), target_type="multiclass", remainder="drop")
    training = encoder.fit_transform(X, y + (np.arange(300) % 3 == 0))
    np.testing.assert_allclose(training.sum(axis=1), 1)
    encoder.save(tmp_path / "text.meanfold")
    new = pd.DataFrame({"text": [*ODD, "Good w1", "bad; BAD"]})
    expected = encoder.transform(new)
    for loaded in (mf.load(tmp_path / "text.meanfold"), pickle.loads(pickle.dumps(encoder))):
        pd.testing.assert_frame_equal(loaded.transform(new), expected)
        served = pd.DataFrame(map(loaded.transform_one, new.to_dict("records")))
        pd.testing.assert_frame_equal(served, expected, rtol=1e-12)


def test_a_text_without_known_tokens_is_unseen():
    encoder = mf.TargetEncoder(mf.Tokens("text"), unseen=-1).fit(*reviews(100))
    scores = encoder.transform(pd.DataFrame({"text": ["xyz", None, "xyz good"]})).text_tokens
    assert (scores == -1).tolist() == [True, True, False]


def test_the_table_shows_what_each_token_adds():
    X, y = reviews(200)
    table = mf.TargetEncoder(mf.Tokens("text")).fit(X, y).table().set_index("level")
    assert table.loc[" bad ", "count"] == y.sum()
    assert table.text_tokens[" bad "] > 0 > table.text_tokens[" good "]


@pytest.mark.parametrize("texts", [[None] * 6, ["..."] * 6, ["a"] * 6])
def test_a_column_that_says_nothing_gives_the_mean(texts):
    encoder, rows = mf.TargetEncoder(mf.Tokens("text"), cv=3), pa.table({"text": texts})
    np.testing.assert_allclose(encoder.fit_transform(rows, [0, 1] * 3)["text_tokens"], 0.5)
    assert encoder.transform_one({"text": "new"}) == {"text_tokens": 0.5}
    assert encoder.transform(pa.table({"text": ["new"]}))["text_tokens"].to_pylist() == [0.5]


def test_refusals_name_the_remedy():
    X, y = reviews(50)
    encoder = mf.TargetEncoder(mf.Tokens("text")).fit(X, y)
    lazy = pl.from_pandas(X).lazy()
    for road in (encoder.to_onnx, lambda: encoder.to_sql("t"), lambda: encoder.transform(lazy)):
        with pytest.raises(mf.ParameterError, match="tokens=False"):
            road()
    with pytest.raises(mf.ParameterError, match="tokens=False"):
        encoder.fit(lazy.with_columns(y=y), "y")
    with pytest.raises(ValueError, match="needs text"):
        encoder.transform_one({"text": 3})
    with pytest.raises(ValueError, match="needs text"):
        encoder.fit(pd.DataFrame({"text": range(50)}), y)


def test_a_sigmoid_is_no_ridge_penalty():
    X, y = reviews(200, 0)
    sigmoid = mf.Sigmoid(5, 2)
    for smooth in (sigmoid, {"text_tokens": sigmoid}):
        with pytest.raises(mf.ParameterError, match=r"'text_tokens'.*cannot be a Sigmoid"):
            mf.TargetEncoder(mf.Tokens("text"), smooth=smooth).fit(X, y)
    beside = mf.TargetEncoder(["text", mf.Tokens("text")], smooth={"text": sigmoid}).fit(X, y)
    assert beside.smooth_["text"] == sigmoid
    assert "text_tokens" not in mf.AutoTargetEncoder(smooth=sigmoid).fit_transform(X, y)

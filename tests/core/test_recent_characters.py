"""Characters newer than Unicode 14 are cut into the same tokens on every Python."""

import sys
import unicodedata
import zlib
from collections import Counter

import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.data.texts import Texts, _cleaned, holds_recent, split_at_recent, tokens_of

SHAKING_FACE, PINK_HEART = "\U0001fae8", "\U0001fa77"  # Unicode 15
OUTLINED_A = "\U0001ccd6"  # Unicode 16, which folds it into "a"


def scores(encoder, texts):
    batch = encoder.transform(pa.table({"text": texts}))["text_tokens"].to_pylist()
    one_by_one = [encoder.transform_one({"text": text})["text_tokens"] for text in texts]
    assert one_by_one == pytest.approx(batch)
    return batch


def fitted(texts, labels):
    return mf.TargetEncoder(mf.Tokens("text"), smooth=1).fit(pa.table({"text": texts}), labels)


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="needs the tables of 3.11")
def test_the_list_is_what_unicode_14_leaves_unassigned():
    characters = "".join(map(chr, range(sys.maxunicode + 1)))
    recent = set("".join(split_at_recent(characters)[1::2]))
    differing = [c for c in characters if (c in recent) != (unicodedata.category(c) == "Cn")]
    assert len(differing) == 66  # the noncharacters, which will never be assigned
    assert not holds_recent(pa.array(differing))


def test_older_characters_are_cleaned_as_in_python_3_11():
    """The checksum is from the release that wrote files of format 2, run on Python 3.11."""
    words = _cleaned("".join(map(chr, range(1, 0x34000))), keep_recent=False).split()
    assert zlib.crc32(" ".join(words).encode()) == 0x6647343F


def test_recent_characters_stay_as_they_are():
    assert " a " not in set(tokens_of(OUTLINED_A))
    assert next(tokens_of(f"É{SHAKING_FACE}{OUTLINED_A}!")) == f" é{SHAKING_FACE}{OUTLINED_A} "


@pytest.mark.parametrize("keep_recent", [True, False])
def test_many_texts_are_cut_like_one(keep_recent):
    given = [f"So{SHAKING_FACE}e\u0301", PINK_HEART, f"{OUTLINED_A}\u0301 東京", "plain"]
    texts = Texts.of(pa.array(given), keep_recent=keep_recent)
    for text, counts in zip(given, (texts.words @ texts.parts).toarray(), strict=True):
        by_token = Counter(dict(zip(texts.tokens.to_pylist(), counts, strict=True)))
        assert by_token == Counter(tokens_of(text, keep_recent=keep_recent))


def test_a_recent_emoji_scores_like_an_old_one(tmp_path):
    labels = [9.0, 8.5, 1.0, 2.5]
    old = fitted(["😀", "😀 ok", "ok", "no"], labels)
    fitted([SHAKING_FACE, f"{SHAKING_FACE} ok", "ok", "no"], labels).save(tmp_path / "file")
    expected = scores(old, ["😀", "ok👍"])
    assert expected[0] > 7
    recent = mf.load(tmp_path / "file")
    assert scores(recent, [SHAKING_FACE, f"ok{PINK_HEART}"]) == pytest.approx(expected)


@pytest.mark.parametrize("texts", [["so good", "so bad"], ["", "..."]])
def test_they_part_words_for_an_encoder_that_has_none(texts, tmp_path):
    """That is what every file of format 2 from Python 3.11 did with them."""
    fitted(texts, [9.0, 1.5]).save(tmp_path / "file")
    joined, apart = scores(mf.load(tmp_path / "file"), [f"so{SHAKING_FACE}good", "so good"])
    assert joined == apart


def test_a_text_with_one_can_be_forgotten():
    encoder = fitted([f"ann{PINK_HEART}", "bob"], [9.0, 1.5])
    encoder.forget("text", [f"ann{PINK_HEART}"])
    assert not [token for token in encoder.table()["level"].to_pylist() if "n" in token]

"""Text as tokens: its words, and the short runs of characters within them."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.recent_characters import split_at_recent

_LONGEST_RUN = 4
_FEWEST_BYTES = 3
"""So a run has three Latin letters or more, but two Cyrillic ones, and one Chinese character."""


class _Kept(dict[int, int | str]):
    """For ``str.translate``: letters, marks, digits and pictures stay, and the rest part words."""

    def __missing__(self, point: int) -> int | str:
        category = unicodedata.category(chr(point))
        self[point] = point if category[0] in "LMN" or category == "So" else " "
        return self[point]


_KEPT = _Kept({0: 0})  # NUL stands between texts that are cleaned together


def _cleaned(text: str, *, keep_recent: bool) -> str:
    """The words of a text, between spaces. They are the same on every Python.

    Python's Unicode tables are never asked about a recent character, as they disagree on those.
    It stays as it is, like a letter, or else parts words.
    """
    pieces = split_at_recent(text)
    pieces[::2] = map(_folded, pieces[::2])
    return "".join(pieces) if keep_recent else " ".join(pieces[::2])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_KEPT)


def tokens_of(text: str, *, keep_recent: bool = True) -> Iterator[str]:
    """The tokens of one text, with repeats. A space in one marks the start or end of a word."""
    cleaned = _cleaned(text.replace("\0", " "), keep_recent=keep_recent)
    words = [f" {word} " for word in cleaned.split()]
    runs = (
        word[start : start + size]
        for word in words
        for size in range(1, _LONGEST_RUN + 1)
        for start in range(len(word) - size + 1)
    )
    return chain(words, (run for run in runs if len(run.encode()) >= _FEWEST_BYTES))


@dataclass(frozen=True)
class Texts:
    """`tokens_of` for many texts. Each distinct word is cut into tokens only once."""

    words: sparse.csr_array
    """How often each text holds each word."""
    parts: sparse.csr_array
    """How often each word holds each token."""
    tokens: pa.Array

    @classmethod
    def of(cls, texts: pa.Array, *, keep_recent: bool = True) -> "Texts":
        texts = pc.replace_substring(texts.cast(pa.large_string()).fill_null(""), "\0", " ")
        joined = _cleaned("\0".join(texts.to_pylist()), keep_recent=keep_recent)
        cleaned = pa.array([joined], pa.large_string())
        split = pc.split_pattern(pc.split_pattern(cleaned, "\0").flatten(), " ")
        is_word = pc.not_equal(split.flatten(), "")
        owners = pc.list_parent_indices(split).filter(is_word).to_numpy()
        words, distinct = _counted(owners, split.flatten().filter(is_word), len(texts))
        return cls(words, *_counted(*_tokens_in(distinct), len(distinct)))

    @cached_property
    def scale(self) -> Floats:
        """One over the root of each text's number of tokens, so that long texts do not dominate."""
        return np.asarray(np.maximum(self.words @ self.parts.sum(axis=1), 1) ** -0.5)

    def scores(self, effects: Floats) -> Floats:
        """By text, the scaled sum of its tokens' effects. Both have a column for each score."""
        return np.asarray(self.words @ (self.parts @ effects) * self.scale[:, None])

    def by_token(self, values: Floats) -> Floats:
        """The transpose of `scores`."""
        parts, words = self._transposed
        return np.asarray(parts @ (words @ (values * self.scale[:, None])))

    @cached_property
    def _transposed(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        return self.parts.T, self.words.T


def _tokens_in(words: pa.Array) -> tuple[Integers, pa.Array]:
    """Every token of every word, after the number of its word."""
    space, nothing = (pa.scalar(text, words.type) for text in (" ", ""))
    words = pc.binary_join_element_wise(space, words, space, nothing)
    word_of = np.repeat(np.arange(len(words)), pc.utf8_length(words).to_numpy())
    data = words.buffers()[2] or pa.py_buffer(b"")
    raw = np.frombuffer(data, np.uint8, pc.binary_length(words).to_numpy().sum())
    starts = np.append(np.flatnonzero(raw >> 6 != 2), len(raw))  # of each character in UTF-8
    owners, tokens = [np.arange(len(words))], [words]
    for size in range(1, _LONGEST_RUN + 1):
        for first in range(min(size, len(starts))):  # runs that lie end to end are one array
            at = np.arange(first, len(starts), size)
            runs = pa.LargeStringArray.from_buffers(len(at) - 1, pa.py_buffer(starts[at]), data)
            own = word_of[at[:-1]]
            kept = (own == word_of[at[1:] - 1]) & (np.diff(starts[at]) >= _FEWEST_BYTES)
            owners.append(own[kept])
            tokens.append(runs.filter(kept))
    return np.concatenate(owners), pa.concat_arrays(tokens)


def _counted(
    owners: Integers, values: pa.Array, n_owners: int
) -> tuple[sparse.csr_array, pa.Array]:
    """How often each owner holds each distinct value, and those values."""
    coded = values.dictionary_encode()
    entries = np.ones(len(owners)), (owners.astype(np.int32), coded.indices.to_numpy())
    return sparse.csr_array(entries, shape=(n_owners, len(coded.dictionary))), coded.dictionary

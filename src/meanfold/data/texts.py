"""Cutting text into tokens: its words, and the short runs of characters within them.

`tokens_of` does it for one text, in plain Python. `Texts` gives the same tokens for a column.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.recent_characters import split_at_recent

_LONGEST_RUN = 4
"""The most characters in a run."""
_FEWEST_BYTES = 3
"""The fewest bytes in a run: three Latin letters, two Cyrillic ones or one Chinese character."""


class _Kept(dict[int, int | str]):
    """A table for ``str.translate`` that keeps letters, marks, digits and pictures.

    Every other character becomes a space.
    """

    def __missing__(self, point: int) -> int | str:
        category = unicodedata.category(chr(point))
        self[point] = point if category[0] in "LMN" or category == "So" else " "
        return self[point]


_KEPT = _Kept({0: 0})  # NUL is kept, as it stands between texts that are cleaned together.


def _cleaned(text: str, *, keep_recent: bool) -> str:
    """Return a text's words in lower case, between spaces, the same on every Python.

    Python's Unicode tables are never asked about a recent character, as versions disagree on those.
    With ``keep_recent`` it stays as it is, like a letter. Otherwise it separates words.
    """
    pieces = split_at_recent(text)
    older = [_folded(piece) for piece in pieces[::2]]
    if not keep_recent:
        return " ".join(older)
    pieces[::2] = older
    return "".join(pieces)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_KEPT)


def tokens_of(text: str, *, keep_recent: bool = True) -> Iterator[str]:
    """Yield a text's tokens, with repeats. A space in a token marks a word's start or end."""
    cleaned = _cleaned(text.replace("\0", " "), keep_recent=keep_recent)
    words = [f" {word} " for word in cleaned.split()]
    yield from words
    for word in words:
        for size in range(1, _LONGEST_RUN + 1):
            for start in range(len(word) - size + 1):
                run = word[start : start + size]
                if len(run.encode()) >= _FEWEST_BYTES:
                    yield run


@dataclass(frozen=True)
class Texts:
    """The tokens of many texts. Each distinct word is cut into tokens only once."""

    words: sparse.csr_array
    """How often each text holds each word."""
    parts: sparse.csr_array
    """How often each word holds each token."""
    tokens: pa.Array
    """The distinct tokens, in the order of the columns of ``parts``."""

    @classmethod
    def of(cls, texts: pa.Array, *, keep_recent: bool = True) -> "Texts":
        texts = pc.replace_substring(texts.cast(pa.large_string()).fill_null(""), "\0", " ")
        # Cleaning all texts as one string takes a few calls of Python, not a few for each text.
        joined = _cleaned("\0".join(texts.to_pylist()), keep_recent=keep_recent)
        cleaned = pa.array([joined], pa.large_string())
        split = pc.split_pattern(pc.split_pattern(cleaned, "\0").flatten(), " ")
        is_word = pc.not_equal(split.flatten(), "")
        text_of_word = pc.list_parent_indices(split).filter(is_word).to_numpy()
        words, distinct_words = _counted(text_of_word, split.flatten().filter(is_word), len(texts))
        word_of_token, all_tokens = _tokens_in(distinct_words)
        parts, tokens = _counted(word_of_token, all_tokens, len(distinct_words))
        return cls(words, parts, tokens)

    @cached_property
    def scale(self) -> Floats:
        """One over the root of each text's number of tokens, so that long texts do not dominate."""
        return np.asarray(np.maximum(self.words @ self.parts.sum(axis=1), 1) ** -0.5)

    def scores(self, effects: Floats) -> Floats:
        """Return each text's scaled sum of its tokens' effects, for each column of ``effects``."""
        return np.asarray(self.words @ (self.parts @ effects) * self.scale[:, None])

    def by_token(self, values: Floats) -> Floats:
        """Return each token's sum of the scaled values of its texts: the transpose of `scores`."""
        parts, words = self._transposed
        return np.asarray(parts @ (words @ (values * self.scale[:, None])))

    @cached_property
    def _transposed(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        return self.parts.T, self.words.T


def _tokens_in(words: pa.Array) -> tuple[Integers, pa.Array]:
    """Return every token of every word, and before that the number of each token's word."""
    space, nothing = (pa.scalar(text, words.type) for text in (" ", ""))
    words = pc.binary_join_element_wise(space, words, space, nothing)
    word_of_character = np.repeat(np.arange(len(words)), pc.utf8_length(words).to_numpy())
    data = words.buffers()[2] or pa.py_buffer(b"")
    raw = np.frombuffer(data, np.uint8, pc.binary_length(words).to_numpy().sum())
    # In UTF-8, a byte starts a character unless its top two bits are 10.
    character_starts = np.append(np.flatnonzero(raw >> 6 != 2), len(raw))

    word_numbers = [np.arange(len(words))]
    tokens = [words]
    for size in range(1, _LONGEST_RUN + 1):
        # Runs that lie end to end are one Arrow array over the same bytes. There is one such
        # array for each character at which the first run may start.
        for first in range(min(size, len(character_starts))):
            edges = np.arange(first, len(character_starts), size)
            offsets = character_starts[edges]
            runs = pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(offsets), data)
            word = word_of_character[edges[:-1]]
            is_within_word = word == word_of_character[edges[1:] - 1]
            kept = is_within_word & (np.diff(offsets) >= _FEWEST_BYTES)
            word_numbers.append(word[kept])
            tokens.append(runs.filter(kept))
    return np.concatenate(word_numbers), pa.concat_arrays(tokens)


def _counted(
    owners: Integers, values: pa.Array, n_owners: int
) -> tuple[sparse.csr_array, pa.Array]:
    """Return how often each owner holds each distinct value, and those distinct values."""
    coded = values.dictionary_encode()
    entries = np.ones(len(owners)), (owners.astype(np.int32), coded.indices.to_numpy())
    return sparse.csr_array(entries, shape=(n_owners, len(coded.dictionary))), coded.dictionary

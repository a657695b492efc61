"""The alarm for training rows that are given to ``transform``.

A fit keeps a 32-bit *fingerprint* of each row in a sample of its rows, and ``transform`` looks for
those among the new rows. But an honest new row can equal a training row by chance. So only a
fingerprint that occurs once in the sample is looked for, and is called a *witness*. The number of
*twins*, fingerprints that occur twice, tells how often honest rows meet a witness (the Good-Turing
estimate). The alarm goes off when the new rows meet far more witnesses than that.

A table whose rows all repeat has no witnesses. It is still known as a whole, by a checksum.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc, gammainccinv

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.sorting import run_starts
from meanfold.data.values import MIXED, Kind, decoded, kind_of, to_floats
from meanfold.data.vectors import read_vector
from meanfold.levels.hashing import Words, scrambled, value_words
from meanfold.plan.planning import EncoderPlan

Fingerprints: TypeAlias = NDArray[np.uint32]

_BY_CHANCE = 1e-5
"""Honest rows set off the alarm at most this often, even if twins are as common as can be."""
_MORE_TWINS_BY_CHANCE = 1e-3
"""The chance that twins are more common still than the upper bound which is taken for them."""
_LEAST_OVERLAP = 0.2
"""A smaller overlap, as a share of the new rows or of more training rows, gives no alarm."""
_FEWEST_MET = 4
"""New rows are not read if they would meet no more witnesses than this even in a full leak."""
_LOOKS = (20, 80, 320, 1280)
"""The new rows are sampled in ever larger looks, which would meet this many witnesses in a full
leak. Most calls end after the first."""
_UNLIKELY = 0.05
"""Sampling stops once half of a full leak would meet so few witnesses with at most this chance."""
_FEWEST_IN_ORDER = 4
"""Fewer distinct rows than this can come again in the same order by chance."""
_FEWEST_IN_ANY_ORDER = 16
"""Fewer distinct rows than this can come again in some order by chance."""
_LARGER_FOR_TWINS = 4
"""The sample is this many times larger where twins are common."""
_MOST_CHECKSUMS = 1_000
"""Only the checksums of the latest chunks are kept, so that a file does not grow without end."""
_MOST_COLUMNS = 16
"""A fingerprint is made of at most this many columns that keys read, and as many others."""
_TEXT_END = 24
"""Long text is known by this many bytes at each end."""


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The fingerprints of a sample of the training rows."""

    n_rows: int = 0
    """The number of rows that the sample was drawn from."""
    prints: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint32))
    """The fingerprints, sorted and with their repeats."""
    checksums: tuple[tuple[int, int], ...] = ()
    """The number of rows and a checksum of the sample, for each table or chunk as a whole."""

    @classmethod
    def of(cls, in_row_order: Fingerprints, n_rows: int) -> "TrainingSample":
        """Make the sample from the fingerprints of some of ``n_rows`` rows."""
        prints = np.sort(in_row_order)
        orders = _telling_orders(in_row_order, prints)
        checksums = tuple((n_rows, zlib.crc32(order.tobytes())) for order in orders)
        return cls(n_rows, prints, checksums)

    @property
    def has_many_twins(self) -> bool:
        """Whether equal rows elsewhere in the table meet a witness more often than its row does."""
        return 2 * self._n_twins * self.n_rows > len(self._witnesses) * len(self.prints)

    def __add__(self, other: "TrainingSample") -> "TrainingSample":
        """Return a sample of the rows of both, in which each row has the same chance."""
        n_rows = self.n_rows + other.n_rows
        if not n_rows:
            return self
        rate = _sample_size(n_rows) / n_rows
        rng = np.random.default_rng(n_rows)
        kept = []
        for sample in (self, other):
            size = len(sample.prints)
            kept.append(sample.prints[rng.random(size) * size < rate * sample.n_rows])
        checksums = (self.checksums + other.checksums)[-_MOST_CHECKSUMS:]
        return TrainingSample(n_rows, np.sort(np.concatenate(kept)), checksums)

    def without(self, removed: Fingerprints) -> "TrainingSample":
        """Return the sample after the rows with the ``removed`` fingerprints were taken out."""
        kept = self.prints.compress(~_are_among(self.prints, np.sort(removed)))
        return TrainingSample(max(self.n_rows - len(removed), 0), kept)

    def is_among(self, n_new: int, read: Callable[[Integers], Fingerprints]) -> bool:
        """Say whether far more of ``n_new`` new rows are training rows than chance explains.

        ``read`` gives the fingerprints of the new rows at some positions. In a *full leak*, the
        smaller of the two tables lies wholly within the larger.
        """
        if not self._could_tell(n_new):
            return False
        n_witnesses = len(self._witnesses)
        n_larger = max(n_new, self.n_rows)
        for look in _LOOKS:
            rows = draw_rows(n_new, look * n_larger / n_witnesses, seed=look)
            n_met = self._count_met(read(rows))
            # These are the shares of the witnesses that are met by chance, and by a full leak.
            by_chance = self._chance_of_meeting(self._n_twins, len(rows))
            by_leak = (1 - by_chance) * len(rows) / n_larger
            is_many = n_met / n_witnesses > by_chance + _LEAST_OVERLAP * by_leak
            if is_many and self._is_beyond_chance(n_met, len(rows)):
                return True
            # bdtr(k, n, p) is the chance that a binomial count is k or less.
            if len(rows) == n_new or bdtr(n_met, n_witnesses, by_chance + by_leak / 2) < _UNLIKELY:
                break
        return False

    def _could_tell(self, n_new: int) -> bool:
        """Say whether a full leak would show in ``n_new`` rows. If not, they need not be read."""
        n_witnesses = len(self._witnesses)
        n_larger = max(n_new, self.n_rows)
        if n_witnesses * n_new <= _FEWEST_MET * n_larger:
            return False
        if n_new >= self.n_rows:
            return True
        by_chance = self._chance_of_meeting(self._n_twins, n_new)
        met_in_full_leak = n_witnesses * (by_chance + (1 - by_chance) * n_new / n_larger)
        return self._is_beyond_chance(met_in_full_leak, n_new)

    def _count_met(self, new_prints: Fingerprints) -> int:
        """Count the witnesses that are among ``new_prints``."""
        prints = np.sort(new_prints)
        return int(np.count_nonzero(_are_among(prints, self._witnesses) & run_starts(prints)))

    def _is_beyond_chance(self, n_met: float, n_new: int) -> bool:
        """Say whether ``n_new`` honest rows would hardly ever meet ``n_met`` witnesses."""
        # The number of twins is a Poisson count, and this is its upper confidence limit.
        most_twins = gammainccinv(self._n_twins + 1, _MORE_TWINS_BY_CHANCE)
        chance = self._chance_of_meeting(most_twins, n_new)
        return bool(bdtrc(math.ceil(n_met) - 1, len(self._witnesses), chance) < _BY_CHANCE)

    def _chance_of_meeting(self, n_twins: float, n_new: int) -> float:
        """Return the chance that any one witness is among ``n_new`` honest rows."""
        return -math.expm1(-2 * n_twins / len(self._witnesses) * n_new / len(self.prints))

    @cached_property
    def _witnesses(self) -> Fingerprints:
        """The fingerprints that occur once, sorted."""
        edges = self._edges_of_runs
        return self.prints.compress(edges[:-1] & edges[1:])

    @cached_property
    def _n_twins(self) -> int:
        """The number of fingerprints that occur twice."""
        edges = self._edges_of_runs
        return int(np.count_nonzero(edges[:-2] & ~edges[1:-1] & edges[2:]))

    @property
    def _edges_of_runs(self) -> Mask:
        """Marks the first of each run of equal fingerprints, and the place after the last run."""
        return np.append(run_starts(self.prints), True)


@dataclass(frozen=True, eq=False)
class KnownRows:
    """What an encoder remembers of its training rows."""

    whole: TrainingSample = field(default_factory=TrainingSample)
    """The sample whose fingerprints are made of the keys' columns and the `other_columns`."""
    by_keys: TrainingSample = field(default_factory=TrainingSample)
    """The sample whose fingerprints are made of the keys' columns alone. It tells fewer rows apart,
    but still serves when other columns are left out."""

    @classmethod
    def of(cls, plan: EncoderPlan, frame: Frame) -> "KnownRows":
        """Sample the training rows in ``frame``, unless ``transform`` cannot leak their labels."""
        n_rows = frame.n_rows
        if not n_rows or not _can_show_labels(plan):
            return cls()
        prints = _fingerprints(plan, frame, draw_rows(n_rows, _sample_size(n_rows), seed=0))
        by_keys = TrainingSample.of(prints.of_keys, n_rows)
        whole = TrainingSample.of(prints.whole, n_rows) if other_columns(plan) else by_keys
        if len(whole.prints) < n_rows and whole.has_many_twins:
            # In a larger sample, fewer rows that have equals pass for witnesses.
            rows = draw_rows(n_rows, _LARGER_FOR_TWINS * len(whole.prints), seed=0)
            whole = TrainingSample.of(_fingerprints(plan, frame, rows).whole, n_rows)
        return cls(whole, by_keys)

    def __add__(self, other: "KnownRows") -> "KnownRows":
        whole = self.whole + other.whole
        if self.whole is self.by_keys and other.whole is other.by_keys:
            return KnownRows(whole, whole)
        return KnownRows(whole, self.by_keys + other.by_keys)

    def without(self, plan: EncoderPlan, frame: Frame) -> "KnownRows":
        """Return what is left after the rows in ``frame`` were taken out."""
        if not frame.n_rows or not (self.whole.n_rows or self.by_keys.n_rows):
            return self
        removed = _fingerprints(plan, frame, np.arange(frame.n_rows))
        return KnownRows(self.whole.without(removed.whole), self.by_keys.without(removed.of_keys))

    def is_among(self, plan: EncoderPlan, frame: Frame) -> bool:
        """Say whether ``frame`` is a training table, or holds too many training rows for chance."""
        if frame.n_rows < min(_FEWEST_IN_ORDER, _FEWEST_MET):  # Neither test could tell.
            return False
        has_other_columns = all(name in frame.position for name in other_columns(plan))
        # Once a column was dropped, the whole sample lacks the rows from before the drop.
        uses_whole = has_other_columns and self.whole.n_rows >= self.by_keys.n_rows
        sample = self.whole if uses_whole else self.by_keys

        def read(rows: Integers) -> Fingerprints:
            prints = _fingerprints(plan, frame, rows)
            return prints.whole if uses_whole else prints.of_keys

        if sample.is_among(frame.n_rows, read):
            return True
        if not any(n_rows == frame.n_rows for n_rows, _ in sample.checksums):
            return False
        new_rows = KnownRows.of(plan, frame)
        new_sample = new_rows.whole if uses_whole else new_rows.by_keys
        return not set(sample.checksums).isdisjoint(new_sample.checksums)


def draw_rows(n_rows: int, size: float, seed: int) -> Integers:
    """Draw at most ``size`` distinct positions among ``n_rows``, at random and in order.

    Even steps would be simpler, but would never draw both of two equal rows that lie side by side.
    """
    if size >= n_rows:
        return np.arange(n_rows)
    count = int(size)
    # Scaled sums of exponential draws are sorted uniform draws, here of how many rows to skip.
    sums = _exponential_sums(count + 1, seed)
    skipped: Integers = (sums[:-1] * ((n_rows - count) / sums[-1])).astype(np.intp)
    return skipped + np.arange(count)


@lru_cache(8)  # Every call of transform asks for the same few.
def _exponential_sums(count: int, seed: int) -> Floats:
    return np.random.default_rng(seed).standard_exponential(count).cumsum()


def _sample_size(n_rows: int) -> float:
    """Telling a row from its equals takes a sample that grows as the root of the number of rows."""
    return max(4096, 12 * math.sqrt(n_rows))


def _can_show_labels(plan: EncoderPlan) -> bool:
    """Say whether ``transform`` can show a training row its label. Under `Past` it never does."""
    if plan.time_column is not None:
        return False
    measures = chain.from_iterable(plan.measures.values())
    return any(measure.statistic.uses_labels for measure in measures)


def _are_among(prints: Fingerprints, ordered: Fingerprints) -> Mask:
    """Mark the ``prints`` that occur in ``ordered``, which is sorted and not empty."""
    return np.asarray(ordered.take(ordered.searchsorted(prints), mode="clip") == prints)


def _telling_orders(in_row_order: Fingerprints, in_sort_order: Fingerprints) -> list[Fingerprints]:
    """Return those of the two orders of a sample that honest rows would hardly ever repeat."""
    n_distinct = 1 + np.count_nonzero(np.diff(in_sort_order))
    n_changes = np.count_nonzero(np.diff(in_row_order))
    # Honest rows repeat each change from one row to the next with a chance of about 1 / n_distinct.
    is_varied = n_changes * math.log(n_distinct) > -math.log(_BY_CHANCE)
    are_all_distinct = n_distinct == len(in_row_order)
    orders = []
    if is_varied or (are_all_distinct and n_distinct >= _FEWEST_IN_ORDER):
        orders.append(in_row_order)
    if n_distinct >= _FEWEST_IN_ANY_ORDER:
        orders.append(in_sort_order)
    return orders


class _RowPrints(NamedTuple):
    """The two fingerprints of each of some rows."""

    of_keys: Fingerprints
    """The fingerprints that are made of the columns that keys read."""
    whole: Fingerprints
    """The fingerprints that are made of the `other_columns` too."""


def other_columns(plan: EncoderPlan) -> Sequence[str]:
    """Return the columns that no key reads, but that help to tell rows of equal keys apart."""
    left_out = {*plan.sources, *plan.optional}
    return _thinned([name for name in plan.columns if name not in left_out])


def _thinned(names: Sequence[str]) -> Sequence[str]:
    """Return at most `_MOST_COLUMNS` of ``names``, at even steps."""
    return names[:: len(names) // (_MOST_COLUMNS + 1) + 1]


def _fingerprints(plan: EncoderPlan, frame: Frame, rows: Integers) -> _RowPrints:
    """Return the fingerprints of some ``rows``. They are the same in every frame library."""
    words = np.zeros(len(rows), np.uint64)
    for name in _thinned(plan.sources):
        words = scrambled(words + _hash(frame.column(name).take(rows)))
    of_keys = words.astype(np.uint32)
    for name in other_columns(plan):
        if name in frame.position:
            # A column that only passes through may hold values that Arrow cannot read.
            with suppress(ValueError, OverflowError, NotImplementedError):
                words = scrambled(words + _hash(frame.rows_of(name, rows)))
    return _RowPrints(of_keys, words.astype(np.uint32))


def _hash(values: pa.Array) -> Words:
    """Return a word for each value, whatever its type's width or unit. A missing value gets 0."""
    values = decoded(values)
    kind = kind_of(values.type)
    if kind in (Kind.TEXT, Kind.MIXED):
        return _hash_text(values)
    if kind == Kind.LIST:
        return _hash_lists(values)
    if kind.is_datetime:
        values = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    elif kind == Kind.DURATION:
        values = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
    elif kind == Kind.TIME_OF_DAY:
        values = values.cast(pa.time64("us"), safe=False).cast(pa.int64())
    numbers = to_floats(values) + 0.0  # Adding 0 turns -0.0 into 0.0.
    words = ~numbers.view(np.uint64)  # The bits are inverted, so that 0.0 differs from missing.
    if values.null_count:
        words[np.isnan(numbers)] = 0
    return np.asarray(words)


def _hash_lists(lists: pa.Array) -> Words:
    """Return the sum of the words of each list's items, so that their order does not count."""
    item_words = scrambled(_hash(read_vector(lists.flatten())))
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    words = np.zeros(len(lists), np.uint64)
    np.add.at(words, np.repeat(np.arange(len(lists)), lengths), item_words)
    return words


def _hash_text(values: pa.Array) -> Words:
    if values.null_count:
        values = values.fill_null("")
    text = values.cast(MIXED)
    source = value_words(text)
    if source is None:  # Some text is too long, so the middle of each is cut out.
        source = value_words(pc.binary_replace_slice(text, _TEXT_END, -_TEXT_END, ""))
        assert source is not None
    # Each text is padded with set bits to the length of the longest. Inverted and taken from the
    # last word on, the padding leaves the hash at 0, so a text hashes alike in any column.
    words = np.zeros(len(text), np.uint64)
    for word in ~source.read(slice(0, len(text))).T[::-1]:
        words = scrambled(words + word)
    return words

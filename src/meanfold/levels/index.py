"""Finding values among known ones, a column or a single value at a time.

The tables are direct-mapped, as in `meanfold.levels.hashing`. Here a slot is the remainder of a
value's bytes by a prime, which takes Python one step and NumPy a few.
"""

import struct
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.data.threads import for_each, shared_map
from meanfold.levels.hashing import Words, WordSource, blocks, differ

MOST_IN_DICT = 1 << 17
"""A Python dict finds one of so few values faster. For more, it takes too long to build."""
_SEATED_AT_A_TIME = 1 << 16
_CHEAP_SLOTS = 1 << 19
"""Up to this size, a table is left emptier, so that fewer look-ups go on to the next."""


class HashIndex:
    """The positions of distinct values, for look-ups whose cost does not grow with their number."""

    def __init__(self, source: WordSource) -> None:
        self.size, self.width = source.rows, source.width
        self._known = np.zeros((self.size + 1, self.width), np.uint64)
        for_each(lambda block: np.copyto(self._known[block], source.read(block)), blocks(self.size))
        self._tables: list[Integers] = []
        # Early values are the frequent ones, so they write last.
        waiting: Integers = np.arange(self.size - 1, -1, -1, dtype=np.int32)
        while len(waiting) or not self._tables:
            waiting = self._add_table(waiting)

    def _add_table(self, waiting: Integers) -> Integers:
        """Seat the values at these positions, and return those that lost their slots."""
        room = max(4 * len(waiting), min(32 * len(waiting), _CHEAP_SLOTS))
        table = np.full(_prime_from(room + len(self._tables)), self.size, np.int32)
        self._tables.append(table)

        def slots_of(part: Integers) -> Integers:
            return _remainders(self._known.take(part, axis=0), len(table))

        parts, seated = np.array_split(waiting, len(waiting) // _SEATED_AT_A_TIME + 1), []
        for part, slots in zip(parts, shared_map(slots_of, parts), strict=True):
            table[slots] = part
            seated.append(slots)
        return waiting.compress(np.concatenate([*shared_map(table.take, seated)]) != waiting)

    def find(self, source: WordSource) -> Integers:
        """The position of each value, or ``size`` where it is not among them."""
        positions = np.empty(source.rows, np.int32)

        def fill(block: slice) -> None:
            positions[block] = self._find(source.read(block), 0)

        for_each(fill, blocks(source.rows))
        return positions

    def _find(self, words: Words, depth: int) -> Integers:
        table = self._tables[depth]
        found = table.take(_remainders(words, len(table)), mode="wrap")
        wrong = differ(self._known, found, words)
        wrong = wrong[found[wrong] != self.size]
        if len(wrong):
            deeper = depth + 1 < len(self._tables)
            rest = words.take(wrong, axis=0)
            found[wrong] = self._find(rest, depth + 1) if deeper else self.size
        return found

    def for_one_value(self, to_bytes: Callable[[Any], bytes]) -> Callable[[Any, int], int]:
        """`find` in the manner of ``dict.get``. A value that ``to_bytes`` refuses is unseen."""
        known, free, step = self._known.data, self.size, 8 * self.width
        read = struct.Struct(f"{step}s").unpack_from
        tables, to_number = [(table.data, len(table)) for table in self._tables], int.from_bytes

        def find(value: Any, unseen: int) -> int:
            try:
                padded = to_bytes(value).ljust(step, b"\xff")
            except (ValueError, OverflowError, struct.error):
                return unseen
            number = to_number(padded, "little")
            for table, prime in tables:
                position = table[number % prime]
                if position == free:
                    break
                if read(known, position * step)[0] == padded:
                    return position
            return unseen

        return find


def _prime_from(least: int) -> int:
    """By Fermat's test. A number that passes it wrongly serves too."""
    return next(number for number in count(max(least, 3)) if pow(2, number - 1, number) == 1)


def _remainders(words: Words, prime: int) -> Integers:
    """Of each row's bytes as one little-endian number."""

    def reduced(numbers: Words) -> Words:  # NumPy divides several times faster than it takes %
        multiples = numbers // np.uint64(prime)
        multiples *= np.uint64(prime)
        np.subtract(numbers, multiples, out=multiples)
        return multiples

    *lower, slots = reduced(words.view("<u8")).T
    for word in reversed(lower):
        slots = reduced(slots * np.uint64(2**64 % prime) + word)
    return np.asarray(slots).view(np.int64)

"""Finding values among known ones, a column or a single value at a time.

The tables are direct-mapped, as in `meanfold.levels.hashing`. Here a slot is the remainder of a
value's bytes by a prime, which takes Python one step and NumPy a few. So the same tables serve a
whole column and a single value.
"""

import struct
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.data.threads import for_each, shared_map
from meanfold.levels.hashing import Words, WordSource, blocks, mismatches

MOST_IN_DICT = 1 << 17
"""Up to so many values, a Python dict finds one faster. For more, it takes too long to build."""
_SEATED_AT_A_TIME = 1 << 16
"""How many values one thread hashes at a time while a table is built."""
_CHEAP_SLOTS = 1 << 19
"""Up to so many slots, a table is left emptier, so that fewer look-ups go on to the next."""


class HashIndex:
    """The positions of distinct values, for look-ups whose cost does not grow with their number."""

    def __init__(self, source: WordSource) -> None:
        self.size = source.rows
        self.width = source.width
        # A free slot holds the position ``size``, so there is a row of words for that too.
        self._known = np.zeros((self.size + 1, self.width), np.uint64)
        for_each(lambda block: np.copyto(self._known[block], source.read(block)), blocks(self.size))
        self._tables: list[Integers] = []
        # Early values are the frequent ones. They write last, and so keep their slots.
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

        parts = np.array_split(waiting, len(waiting) // _SEATED_AT_A_TIME + 1)
        slots_by_part = []
        for part, slots in zip(parts, shared_map(slots_of, parts), strict=True):
            table[slots] = part
            slots_by_part.append(slots)
        holders = np.concatenate(list(shared_map(table.take, slots_by_part)))
        return waiting.compress(holders != waiting)

    def find(self, source: WordSource) -> Integers:
        """Return the position of each value, or ``size`` where it is not among them."""
        positions = np.empty(source.rows, np.int32)

        def fill(block: slice) -> None:
            positions[block] = self._find(source.read(block), 0)

        for_each(fill, blocks(source.rows))
        return positions

    def _find(self, words: Words, depth: int) -> Integers:
        table = self._tables[depth]
        positions = table.take(_remainders(words, len(table)), mode="wrap")
        wrong = mismatches(self._known, positions, words)
        # A value whose slot is free is unseen. One whose slot holds another may be further on.
        collided = wrong[positions[wrong] != self.size]
        if len(collided) and depth + 1 < len(self._tables):
            positions[collided] = self._find(words.take(collided, axis=0), depth + 1)
        else:
            positions[collided] = self.size
        return positions

    def for_one_value(self, to_bytes: Callable[[Any], bytes]) -> Callable[[Any, int], int]:
        """Return a function that finds one value's position, and is called as ``dict.get`` is.

        A value that ``to_bytes`` cannot write is unseen.
        """
        # The function runs once for every served row, so all that it needs is looked up here.
        known = self._known.data
        free = self.size
        step = 8 * self.width
        read = struct.Struct(f"{step}s").unpack_from
        tables = [(table.data, len(table)) for table in self._tables]
        to_number = int.from_bytes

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
    """Return the next prime by Fermat's test. A number that passes it wrongly serves too."""
    return next(number for number in count(max(least, 3)) if pow(2, number - 1, number) == 1)


def _remainders(words: Words, prime: int) -> Integers:
    """Return each value's remainder by a prime, with its bytes read as a little-endian number."""

    def reduced(numbers: Words) -> Words:
        # NumPy divides several times faster than it takes a remainder.
        multiples = numbers // np.uint64(prime)
        multiples *= np.uint64(prime)
        np.subtract(numbers, multiples, out=multiples)
        return multiples

    *lower, slots = reduced(words.view("<u8")).T
    for word in reversed(lower):
        slots = reduced(slots * np.uint64(2**64 % prime) + word)
    return np.asarray(slots).view(np.int64)

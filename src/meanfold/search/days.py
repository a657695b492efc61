"""Judging the keys of a dated table on days that they have not seen.

Under random folds, a key that is made from a date finds the other rows of a row's own day, and so
seems to gain all that made that day good or bad. New rows come on new days. So the key is measured
a second time, with whole days held out:

- A key of `Spans` gives later days the value of the latest span. It has to show that a day is like
  the days around it, so single days are held out. `lasting` asks more of a cross with spans.
- A part of a date, such as the month, knows nothing of later days until its value comes round
  again. It has to show that it does, so long stretches of days are held out.
- A cross of other columns can stand in for the date, as a price and a lead time do for one party's
  bookings. It too has to hold on other stretches.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import to_floats
from meanfold.keys import Member, OfDate, Spans
from meanfold.levels import number_combinations
from meanfold.schemes import Folds
from meanfold.schemes.scheme import BoundScheme
from meanfold.search.gain import Gain
from meanfold.search.sample import Sample
from meanfold.search.trials import HINT_Z

N_STRETCHES = 5
"""The days are held out in so many parts."""

_ROWS_PER_SHARED_DAY = 2
"""With fewer rows a day, a column may have one value on each day merely because it has one row."""

_LEAST_RUNS_PER_VALUE = 1.5
"""The values of a part come round again if about half of them have done so."""

_LEAST_SHARE_THAT_RECURS = 0.5
"""A model trusts a key as far as training shows, so most of that must hold on other days too."""

_SPANS_COVER = (0.01, 0.99)
"""The quantiles of the dates between which spans are cut, so that a stray date stretches none."""

_DAYS_OF_SHORTEST_SPAN = 7
"""A shorter span tells a training row mostly of its own day, which no new row will be told."""


class HeldOutDays:
    """Folds that hold out whole ``days``, which are numbered in order: singly, or in stretches."""

    def __init__(self, sample: Sample, days: Integers, *, in_stretches: bool) -> None:
        self._rows = sample.holdout.rows
        self._days = days
        self._in_stretches = in_stretches
        self.blocks = days
        """The rows that are held out together have one number."""
        if in_stretches:
            n_earlier_rows = np.searchsorted(np.sort(days), days)
            stretches = n_earlier_rows * N_STRETCHES // len(days)
            self.blocks = np.unique(stretches, return_inverse=True)[1]
        self.n_blocks = int(self.blocks.max()) + 1

    @cached_property
    def folds(self) -> BoundScheme | None:
        """The folds, or None if there are no other days to learn from."""
        n_folds = min(N_STRETCHES, self.n_blocks)
        return Folds(n_folds).bind(replace(self._rows, groups=self.blocks)) if n_folds > 1 else None

    def clusters(self, codes: Integers, n_levels: int) -> Integers:
        """A number for the rows of each level on each day, whose errors go together."""
        n_days = int(self._days.max()) + 1
        return number_combinations([codes, self._days], [n_levels, n_days])[0]

    def verdict(self, in_training: Gain, on_new_days: Gain) -> Gain:
        """The gain that counts for a key, of the two that were measured."""
        if not self._in_stretches:
            return in_training if on_new_days.z >= HINT_Z else Gain()
        agrees = on_new_days.z * in_training.z > 0
        if not agrees or on_new_days.share < _LEAST_SHARE_THAT_RECURS * in_training.share:
            return Gain()
        return min(in_training, on_new_days, key=lambda gain: abs(gain.z))


def blocks_to_screen(sample: Sample, held_out: Sequence[HeldOutDays]) -> Integers | None:
    """The blocks for the rough score of a key, for which these days are ``held_out``."""
    if not held_out:
        return sample.holdout.blocks
    return min(held_out, key=lambda days: days.n_blocks).blocks


class DateColumn:
    """A column of dates in the sample, which ``date`` reads as days."""

    def __init__(self, sample: Sample, date: OfDate) -> None:
        self._sample = sample
        self._date = date
        self._days: Floats = np.floor(to_floats(date.read(sample.frame)))
        # `Past` judges every key on later rows as it is. And a key on the date that the user named
        # asks for what is known of a row's own day.
        is_named = any(date.column in key.columns for key in sample.plan.keys)
        self._holds_out_days = sample.plan.time_column is None and not is_named

        # Rows without a date share no day, so each gets one of its own.
        own_days = np.nanmax(self._days, initial=0) + 1 + np.arange(sample.n_rows)
        days = np.where(np.isnan(self._days), own_days, self._days)
        _, self._first_rows, self._codes = np.unique(days, return_index=True, return_inverse=True)
        self._single_days = HeldOutDays(sample, self._codes, in_stretches=False)
        self._stretches = HeldOutDays(sample, self._codes, in_stretches=True)

    def spans(self, counts: Sequence[int]) -> list[Spans]:
        """The dates cut into about each of the ``counts`` of spans. `Past` has windows for that."""
        known = self._days[np.isfinite(self._days)]
        if not len(known) or self._sample.plan.time_column is not None:
            return []
        first, last = map(int, np.quantile(known, _SPANS_COVER))
        n_days = last + 1 - first
        lengths = (max(math.ceil(n_days / count), _DAYS_OF_SHORTEST_SPAN) for count in counts)
        spans = []
        for days in dict.fromkeys(lengths):
            count = math.ceil(n_days / days)
            start = np.datetime64(last + 1 - count * days, "D")  # The last span is a whole one.
            if count > 1 and np.datetime64("0001") <= start < np.datetime64("9999"):
                spans.append(
                    Spans(self._date.column, days, str(start), count, **self._date.reading)
                )
        return spans

    def held_out_for_crosses(self) -> HeldOutDays | None:
        """How to hold out days for a cross of other columns, if the dates order the rows in time.

        They do not if most are missing, or if they are too few to fill the stretches.
        """
        orders_rows = np.isnan(self._days).mean() < 0.5 and self._stretches.n_blocks == N_STRETCHES
        return self._stretches if self._holds_out_days and orders_rows else None

    def held_out_for(self, member: Member) -> HeldOutDays | None:
        """How to hold out days for a member, or None if it is not made from this date."""
        if not self._holds_out_days:
            return None
        if member.column == self._date.column:
            return self._single_days if isinstance(member, Spans) else self._stretches
        # A column with one value a day, such as the week's number, is as good as a part.
        has_shared_days = self._sample.n_rows >= _ROWS_PER_SHARED_DAY * len(self._first_rows)
        return self._stretches if has_shared_days and self._by_day(member) is not None else None

    def passes_for_good(self, member: Member) -> bool:
        """Whether a member is a part of the date whose values seldom come round again.

        Such are a year, and the months of a single year. New rows would have unseen ones.
        """
        if self.held_out_for(member) is not self._stretches:
            return False
        codes = self._by_day(member)
        if codes is None:
            return False
        n_runs = 1 + np.count_nonzero(np.diff(codes))
        return bool(n_runs < _LEAST_RUNS_PER_VALUE * len(np.unique(codes)))

    def _by_day(self, member: Member) -> Integers | None:
        """A member's code on each day in turn, or None if it differs within a day."""
        _, codes = self._sample.coded(member)
        by_day: Integers = codes[self._first_rows]
        return by_day if (codes == by_day[self._codes]).all() else None

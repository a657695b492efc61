"""Which keys the search may try, given its parameters, the columns and the scheme.

Bins, whole numbers and parts of dates are *factors*: each is tried alone, and as a member of
crosses. Texts give `Items` and `Tokens`. The keys that help may then get a joint score, a count or
a median. Whether any of these is worth its columns is for the rest of the search to say.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from meanfold.data.arithmetic import ARRAYS
from meanfold.data.values import Kind, has_fractions, kind_of, to_floats
from meanfold.keys import (
    Bins,
    Calendar,
    Exact,
    ItemsKey,
    JointKey,
    Key,
    Member,
    Number,
    OfDate,
    Plain,
    Spans,
    TokensKey,
    partitions_among,
)
from meanfold.keys.tokens import FEW_COLUMNS
from meanfold.plan.abilities import refusal_under, takes
from meanfold.plan.options import amount, one_of, whole_number
from meanfold.schemes import Scheme
from meanfold.search.columns import ColumnReading, separator_of
from meanfold.search.days import DateColumn, HeldOutDays
from meanfold.search.offers import unused_name
from meanfold.search.sample import COUNT, Sample
from meanfold.search.serving import roads_of
from meanfold.search.trials import TrialKind
from meanfold.smoothing.blend import Sigmoid
from meanfold.state.small_levels import hides_levels

_DATE_PARTS = ("month", "weekday", "hour", "day", "week", "dayofyear")
"""Coarse parts come first, so that finer ones have to add to them. A year never comes again."""

_ROWS_PER_REPEATED_VALUE = 2
"""Fractions repeat if a value has this many rows on average."""

_ITEM_SUMMARIES = ("mean", "min", "max")

_MOST_LEVELS_PER_ROW = 0.9
"""With more levels than this share of the rows, a level says next to nothing of another row."""

_MOST_EQUAL_AMOUNTS = 0.25
"""If this share of the amounts equal their median, so will the medians of most levels."""

_FEWEST_ROWS_TO_DATE = 800
"""With fewer rows, no level is large enough for its mean to tell a row's date."""

_N_PERIODS = 64
_BEYOND_CHANCE = 2.0
"""Twice the variance that chance puts between periods lies over five standard errors out."""


class Limits:
    """The parameters of `AutoTargetEncoder` that bound its search, checked."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.max_new_columns = whole_number("max_new_columns", params["max_new_columns"], 0)
        self.max_candidates = whole_number("max_candidates", params["max_candidates"], 0)
        self.max_depth: int | None = None
        if params["max_depth"] is not None:
            self.max_depth = whole_number("max_depth", params["max_depth"], 1)
        self.max_rows = whole_number("max_rows", params["max_rows"], 100)
        bins = params["bins"] if isinstance(params["bins"], list | tuple) else [params["bins"]]
        self.bins = sorted({whole_number("Each entry of bins", count, 2) for count in bins})
        self.tokens = one_of("tokens", params["tokens"], (True, False))
        if isinstance(params["smooth"], Sigmoid):  # A Tokens key would refuse it.
            self.tokens = False
        self.roads = roads_of(params["serve"])
        self.column_cost = amount("column_cost", params["column_cost"])
        choices: tuple[bool | Literal["auto"], ...] = ("auto", True, False)
        self.progress = one_of("progress", params["progress"], choices)


@dataclass(frozen=True)
class Factor:
    """A possible member of a cross."""

    member: Member
    n_levels: int
    alone: Member | None
    """The key that encodes this factor by itself and leaves its column in the result.

    It is None for a member of a key that was given, which is encoded already.
    """
    is_crossed: bool
    """Whether crosses may hold it. They hold no ids."""
    held_out: tuple[HeldOutDays, ...] = ()
    """The days to hold out for any key that has it, as it is made from their date."""

    @property
    def source(self) -> str:
        """What a cross may read only once, so that parts of a date never spell out the date.

        That is the factor's column, but the hour of a date counts as a column of its own.
        """
        is_hour = isinstance(self.member, Calendar) and self.member.part == "hour"
        return self.member.label if is_hour else str(self.member.column)


class Candidates:
    """The keys and statistics that one search may try.

    ``scheme`` is the user's, under which the chosen keys will be fitted. No new key gets a name
    that is ``taken``.
    """

    def __init__(
        self,
        sample: Sample,
        readings: Mapping[str, ColumnReading],
        scheme: Scheme,
        limits: Limits,
        taken: Collection[str],
    ) -> None:
        self._sample = sample
        self._readings = readings
        self._scheme = scheme
        self._limits = limits
        self._taken = taken
        readers = [key.member for key in sample.plan.number_keys]
        self._dates = {one: DateColumn(sample, one) for one in readers if isinstance(one, OfDate)}
        self._numbers: dict[str, Member] = {name: Plain(name) for name in sample.numeric_columns}
        """What reads each column of numbers: a `Number` if they are spelled."""
        self._numbers |= {str(one.column): one for one in readers if isinstance(one, Number)}
        # Tokens, a joint score and medians are fitted afresh in each split, and pool no levels.
        self._can_refit = sample.holdout.has_few_splits and not hides_levels(sample.plan)
        self.hides_time = _labels_vary_with_time(sample)
        """Whether to keep from a model all that tells a row's date.

        Trees would use it to learn which days were bad, and that is of no use on later days.
        """

    def factors(self) -> list[Factor]:
        """The members of the given keys, the bins of numbers, and the parts of dates."""
        sample = self._sample
        factors = []
        for member, alone in self._members_and_their_keys().items():
            n_levels = len(sample.coded(member)[0])
            if not 1 < n_levels <= _MOST_LEVELS_PER_ROW * sample.n_rows:
                continue
            if alone and (alone.label in self._taken or not self._can_serve(Key((alone,)))):
                continue
            is_id = self._readings[str(member.column)] == ColumnReading.ID
            held_out = self._held_out_for(member) if alone else ()
            if alone and any(dates.passes_for_good(member) for dates in self._dates.values()):
                continue
            factors.append(Factor(member, n_levels, alone, not is_id, held_out))
        return factors

    def held_out_for_crosses(self) -> list[HeldOutDays]:
        """The days to hold out for a cross that has no factor made from a date."""
        by_date = (dates.held_out_for_crosses() for dates in self._dates.values())
        return [days for days in by_date if days]

    def text_keys(self) -> list[tuple[TrialKind, Key]]:
        """For the texts that are keys as wholes: their `Items`, and then their `Tokens`."""
        frame = self._sample.frame
        wholes = [key.replaces for key in partitions_among(self._sample.plan.keys) if key.replaces]
        texts = [name for name in wholes if kind_of(frame.column(name).type) == Kind.TEXT]
        keys: list[tuple[TrialKind, Key]] = []
        for name in texts:
            if self._readings[name] != ColumnReading.LIST:
                continue
            if separator := separator_of(frame.column(name)):
                items = ItemsKey(
                    (Plain(name),),
                    replaces=name,
                    alias=f"{name}_items",
                    sep=separator,
                    reduce=_ITEM_SUMMARIES,
                )
                keys.append(("items", items))
        if self._allows_tokens:
            for name in texts:
                if self._readings[name] in (ColumnReading.TEXT, ColumnReading.LIST):
                    keys.append(("tokens", TokensKey((Plain(name),))))
        return [(kind, key) for kind, key in keys if self._can_serve(key)]

    def joint_of(self, keys: Sequence[Key]) -> Key | None:
        """The joint score of some keys, if it can be fitted and there are two or more to join.

        It holds no spans. They go stale on later days, and would spoil the whole score.
        """
        lasting = (key for key in keys if not any(isinstance(one, Spans) for one in key.members))
        terms = list(dict.fromkeys(key.members for key in lasting if not key.reads_labels))
        if len(terms) < 2 or not self._scheme.has_splits or not self._can_refit:
            return None
        joint = JointKey.of(terms, unused_name("joint", self._taken))
        return joint if self._can_serve(joint) else None

    @property
    def allows_counts(self) -> bool:
        """Whether the count of a level means the same in training rows as in new ones."""
        scheme = self._scheme
        if refusal_under(COUNT, scheme):
            return False
        # With groups or weights a count is out of fold, and a poor measure of size.
        if self._sample.holdout.bound.groups is not None:
            return False
        if self._sample.labels.has_uneven_weights and scheme.time_column is None:
            return False
        if self.hides_time:  # A count of all history tells the date, and no blur hides that.
            return all(scheme.forgets(window) for window in range(len(scheme.window_labels)))
        return True

    def outnumbers_rare_class(self, key: Key) -> bool:
        """Whether a key has more levels than the rarest class has rows."""
        labels = self._sample.labels
        if not labels.targets.all_classes:
            return False
        sizes = (np.unique(values, return_counts=True)[1].min() for values in labels.values)
        return bool(self._sample.levels(key.members)[1] > min(sizes))

    @property
    def allows_medians(self) -> bool:
        """Whether there is one target, whose medians can be fitted and would differ by level."""
        amounts, *other_targets = self._sample.labels.values
        if other_targets or not self._can_refit:
            return False
        return bool(np.mean(amounts == np.median(amounts)) < _MOST_EQUAL_AMOUNTS)

    @property
    def _allows_tokens(self) -> bool:
        # With more classes, the tokens of all rows could pass their limit in the final fit.
        has_few_classes = self._sample.plan.width <= FEW_COLUMNS
        return self._limits.tokens and self._can_refit and has_few_classes

    def _can_serve(self, key: Key) -> bool:
        return takes(key, self._limits.roads)

    def _members_and_their_keys(self) -> dict[Member, Member | None]:
        """Each possible `Factor.member`, with its `Factor.alone`."""
        parts = partitions_among(self._sample.plan.parts)
        given = [member for part in parts for member in part.members]
        members: dict[Member, Member | None] = {
            member: None for member in given if not member.reads_labels
        }
        given_columns = {member.column for member in given}
        for column, numbers in self._numbers.items():
            if self._limits.bins and column not in given_columns:
                members.update(self._binnings(numbers))
                if self._may_be_levels(numbers):
                    members.setdefault(_as_levels(numbers), _exact(numbers))
        for date, dates in self._dates.items():
            of_date = [*map(date.part_of, _DATE_PARTS), *dates.spans(self._limits.bins)]
            for member in of_date:
                members.setdefault(member, member)
        return members

    def _held_out_for(self, member: Member) -> tuple[HeldOutDays, ...]:
        by_date = (dates.held_out_for(member) for dates in self._dates.values())
        return tuple(days for days in by_date if days)

    def _may_be_levels(self, numbers: Member) -> bool:
        """Whether numbers may be codes: whole ones, and fractions that repeat, as prices do."""
        reading = self._readings[str(numbers.column)]
        if reading != ColumnReading.MEASUREMENT:
            return reading == ColumnReading.WHOLE_NUMBERS
        n_values = len(self._sample.coded(_as_levels(numbers))[0])
        has_a_bin_each = n_values <= 2 * self._limits.bins[0]
        return not has_a_bin_each and _ROWS_PER_REPEATED_VALUE * n_values <= self._sample.n_rows

    def _binnings(self, numbers: Member) -> dict[Member, Member]:
        """The ways to bin a column of numbers: each as a member of crosses, and as a key alone."""
        fewest_bins, *finer = self._limits.bins
        column = numbers.read(self._sample.frame)
        values = to_floats(column)
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) <= 2 * fewest_bins:
            # Quantiles would merge the rare ones among so few values, so each gets its own bin.
            by_value = self._named_bins(numbers, distinct[:-1].tolist())
            if has_fractions(column):
                return {by_value: by_value}
            return {_as_levels(numbers): by_value}  # In a cross, whole numbers are levels.
        binnings = [self._named_bins(numbers, fewest_bins)]
        binnings += [self._named_bins(numbers, count, suffix=str(count)) for count in finer]
        return {bins: bins for bins in binnings}

    def _named_bins(self, numbers: Member, bins: int | list[float], *, suffix: str = "") -> Bins:
        usual_name = f"{numbers.column}_bin"
        name = unused_name(usual_name + suffix, self._taken)
        return Bins(
            numbers.column,
            bins,
            name=None if name == usual_name else name,
            number=numbers.reader_of_numbers,
        )


def _exact(numbers: Member) -> Exact:
    return Exact(numbers.column, number=numbers.reader_of_numbers)


def _as_levels(numbers: Member) -> Member:
    """The member that has each of a column's numbers as a level."""
    return _exact(numbers) if isinstance(numbers, Number) else numbers


def _labels_vary_with_time(sample: Sample) -> bool:
    """Whether, under `Past`, periods differ in their mean label by far more than chance."""
    moments = sample.holdout.blocks
    if sample.plan.time_column is None or moments is None or sample.n_rows < _FEWEST_ROWS_TO_DATE:
        return False
    labels = sample.labels
    n_earlier_rows = np.searchsorted(np.sort(moments), moments)
    periods = labels.tally(n_earlier_rows * _N_PERIODS // sample.n_rows, _N_PERIODS)
    # This is an analysis of variance: what lies not within the periods lies between them.
    whole = labels.overall.scatter(ARRAYS).sum()
    between = whole - periods.scatter(ARRAYS).sum()
    by_chance = whole * (1 + labels.totals.unevenness) * (_N_PERIODS - 1) / sample.n_rows
    return bool(between > _BEYOND_CHANCE * by_chance)

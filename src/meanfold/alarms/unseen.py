"""The alarm for a key with far more unseen rows than its training rows predict.

Some unseen levels are normal: about as large a share of new rows is unseen as of training rows is
alone in its level (the Good-Turing estimate). The alarm goes off when the share is far above that.
Rows of later times or of new groups are expected to bring more, unless their values are merely
known ones in another spelling.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc

from meanfold.alarms.training_rows import draw_rows
from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.values import is_text
from meanfold.errors import UnseenWarning, advise, listed
from meanfold.keys import Coded, Key, Member, partitions_among
from meanfold.levels import Dictionary, Levels
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import is_nested
from meanfold.state.fitted import Fitted
from meanfold.state.small_levels import holds_small_values, is_unseen_without_a_row

_BY_CHANCE = 1e-6
"""Rows like the training rows set off the alarm at most this often."""
_LEAST_EXCESS = 0.2
"""The unseen share must be this far above the expected one, so that the difference matters."""
_LEAST_ODDS = 4
"""The odds of an unseen row must also be this many times the expected odds."""
_FEWEST_ROWS = 5
"""Fewer rows than this say little about a share."""
_GLANCE_ROWS = 1024
"""A first glance at about this many rows clears most keys, so that the alarm costs little."""
_SAMPLE_ROWS = 4096
"""A sample of this size settles a share well enough."""
_GROUP_SAMPLE_ROWS = 8 * _SAMPLE_ROWS
"""The sample of training rows is larger, as it is split among the groups."""
_FEWEST_NEW_VALUES = 5
"""One new group may bring a few values of its own, however many rows they fill."""
_MOST_RESPELT = 32
"""At most this many new values are looked up in other spellings."""
_SPELLINGS = (str.strip, str.lower, str.upper, str.title, str.capitalize)
_LONGEST_SHOWN = 80
"""The warning cuts a value off after this many characters."""

LevelValues: TypeAlias = tuple[object, ...]
"""One level, as the value of each member of its key."""


def shares_in_new_groups(
    plan: EncoderPlan, frame: Frame, groups: Integers | None
) -> dict[str, float] | None:
    """Estimate, for each key by name, at most what share of a new group's rows is unseen.

    That is the share of training rows whose level lies within one group. New rows may all be of one
    group, so the group with the largest such share counts too. Without groups, this is None.
    """
    column = plan.scheme.group_column
    has_column = column in frame.position and frame.n_rows > 0
    if groups is None and not has_column:
        return None
    rows = draw_rows(frame.n_rows, _GROUP_SAMPLE_ROWS, seed=0)

    def code_sample(member: Member) -> tuple[Dictionary, Integers]:
        if not member.is_derived and member.column in frame.coded:
            dictionary, codes = member.code(frame)
            return dictionary, codes.take(rows)
        return Dictionary.of(member.read(frame).take(rows))

    if groups is None or has_column:
        sampled = frame.column(str(column)).take(rows)
    else:
        sampled = pa.array(groups.take(rows))
    groups = Dictionary.of(sampled)[1].astype(np.intp)
    group_sizes = np.bincount(groups)
    shares = {}
    for key in partitions_among(plan.parts):
        levels, codes, _ = key.code(frame, code_sample)
        codes = codes.astype(np.intp, copy=False)  # Otherwise each use would convert them.
        is_confined = np.ones(len(levels), bool)
        is_confined[codes.compress(~is_nested(codes, len(levels), groups))] = False
        confined = groups.compress(is_confined.take(codes))
        confined_rows = np.bincount(confined, minlength=len(group_sizes))
        # The rows that are added to each size keep a tiny group from deciding the matter.
        in_worst_group = np.max(confined_rows / (group_sizes + _FEWEST_ROWS))
        in_all_groups = confined_rows.sum() / len(rows) + 1 / len(group_sizes)
        shares[key.name] = float(max(in_worst_group, in_all_groups))
    return shares


@dataclass(frozen=True)
class _Finding:
    """What the warning says of one key."""

    key: Key
    share: float
    """The share of the rows, or of the items, that is unseen."""
    expected: float
    """The largest share that the training rows predict."""
    unit: str
    """What the shares are of: "rows" or "items"."""
    new: LevelValues
    """An example of an unseen level."""
    known: LevelValues
    """An example of a known level."""
    is_respelt: bool
    """Whether most unseen levels are known in another spelling, as ``new`` is by ``known``."""


class UnseenWatch:
    """Watches one call of ``transform``: it is shown each key's codes, and warns once at the end.

    `see` may be called from any thread. ``group_shares`` is as in `Alarms`, and ``expected_shares``
    is a cache, by the name of the key, that lasts from one ``transform`` to the next.
    """

    def __init__(
        self,
        fitted: Fitted,
        frame: Frame,
        group_shares: Mapping[str, float] | None,
        expected_shares: dict[str, float],
    ) -> None:
        self._fitted = fitted
        self._plan = EncoderPlan.of(fitted)
        self._frame = frame
        self._expected_shares = expected_shares
        if group_shares is None and (self._plan.optional or self._plan.scheme.columns):
            # The fit kept rows apart by a time, a fold or a group, so any key may be all new.
            group_shares = {}
        self._group_shares = group_shares
        self._findings: list[_Finding] = []

    def see(self, key: Key, coded: Coded) -> None:
        """Note a finding if far too many of the codes of ``key`` are unseen."""
        if self._frame.n_rows < _FEWEST_ROWS or _is_clear_at_a_glance(coded):
            return
        if key.name not in self._expected_shares:
            self._expected_shares[key.name] = _expected_share(self._fitted, key)
        expected = self._expected_shares[key.name]
        if expected >= 1 or expected ** len(coded.codes) >= _BY_CHANCE:
            return  # Even if all rows were unseen, that could be chance.

        sample = draw_rows(len(coded.codes), _SAMPLE_ROWS, seed=0)
        sample = sample[coded.is_counted[sample]]
        unseen = sample[coded.codes[sample] == len(coded.levels)]
        if not is_far_above(len(unseen), len(sample), expected):
            return

        new_levels = self._distinct_values(key, coded, unseen)
        respelling = _respelling(coded.levels, new_levels[:_MOST_RESPELT])
        if respelling is None and self._group_shares is not None:
            # Later rows and new groups bring more new levels than rows drawn one by one would.
            expected = max(expected, self._group_shares.get(key.name, 1))
            if len(new_levels) < _FEWEST_NEW_VALUES:
                return
            if not is_far_above(len(unseen), len(sample), expected):
                return

        if respelling is None:
            new, known = new_levels[0], _first_level(coded.levels)
        else:
            new, known = respelling
        share = len(unseen) / len(sample)
        is_respelt = respelling is not None
        self._findings.append(
            _Finding(key, share, expected, coded.unit, new, known, is_respelt=is_respelt)
        )

    def warn(self) -> None:
        """Give one warning, which describes the simplest key with a finding and names the rest."""
        if not self._findings:
            return
        first, *rest = sorted(
            self._findings, key=lambda finding: (len(finding.key.members), finding.key.name)
        )
        others = ""
        if rest:
            others = f" The same holds for {listed(finding.key.name for finding in rest)}."
        advise(
            "The key {key!r} was not seen at fit in {share:.0%} of these {entries}, where its "
            "training rows predict at most {expected}%. New: {new}; known: {known}.{others} An "
            "unseen level has no evidence.",
            self._remedy(first),
            category=UnseenWarning,
            key=first.key.name,
            share=first.share,
            entries=first.unit,
            expected=math.ceil(100 * first.expected),
            new=_shown(first.key, first.new),
            known=_shown(first.key, first.known),
            others=others,
        )

    def _remedy(self, finding: _Finding) -> str:
        remedy = (
            "Spell the values as at fit, refit on recent rows, or drop a key whose values never "
            "come again."
        )
        takes_groups = self._plan.scheme.has_splits
        if takes_groups and self._group_shares is None and not finding.is_respelt:
            remedy += (
                " If these rows are of new groups, as under GroupKFold, give the fit `groups=` "
                "too, so that training rows meet as many new levels."
            )
        return remedy

    def _distinct_values(self, key: Key, coded: Coded, positions: Integers) -> list[LevelValues]:
        """Return the distinct values of the entries at these ``positions``."""
        values = coded.values_at(positions, key.members, self._frame)
        return list(dict.fromkeys(values))


def _is_clear_at_a_glance(coded: Coded) -> bool:
    """Say whether evenly spaced codes hold too few unseen ones for a closer look to matter."""
    step = len(coded.codes) // _GLANCE_ROWS | 1  # An odd step does not skip rows that alternate.
    glance = coded.codes[::step]
    return bool(np.count_nonzero(glance == len(coded.levels)) <= _LEAST_EXCESS / 2 * len(glance))


def _expected_share(fitted: Fitted, key: Key) -> float:
    """Estimate at most what share of new rows is unseen, from the rows alone in their level.

    New rows may be like the training rows with or without their weights, so the larger counts.
    """
    table = fitted.tables[key.path]
    sizes = table.evidence.row_count
    n_rows = float(sizes.sum())
    if not n_rows:
        return 1.0
    is_alone = (sizes > 0) & is_unseen_without_a_row(fitted.plan, sizes)
    is_alone |= holds_small_values(fitted.plan, key, table)
    n_alone = int(sizes[is_alone].sum())
    by_rows = share_at_most(n_alone, n_rows)
    by_weight = float(table.evidence.weight[is_alone].sum() / table.evidence.weight.sum())
    return max(by_rows, by_weight)


def share_at_most(count: int, total: float) -> float:
    """Return an upper bound of a share: three standard errors more, and three for a count of 0."""
    return (count + 3 * math.sqrt(count) + 3) / total


def is_far_above(
    n_unseen: int,
    total: int,
    expected: float,
    *,
    least_excess: float = _LEAST_EXCESS,
    by_chance: float = _BY_CHANCE,
) -> bool:
    """Say whether ``n_unseen`` of ``total`` is far above the ``expected`` share, beyond chance."""
    has_excess = n_unseen > (expected + least_excess) * total
    has_odds = n_unseen * (1 - expected) > _LEAST_ODDS * expected * (total - n_unseen)
    # bdtrc(k - 1, n, p) is the chance that a binomial count is k or more.
    return has_excess and has_odds and bool(bdtrc(n_unseen - 1, total, expected) < by_chance)


def _respelling(
    levels: Levels, new_levels: list[LevelValues]
) -> tuple[LevelValues, LevelValues] | None:
    """Return a new value and its known spelling, if most of the new values have one.

    The spellings that are tried have another letter case, or no spaces at their ends.
    """
    dictionary = levels.members[0]
    if len(levels.members) > 1 or not is_text(dictionary.values.type):
        return None
    texts = [value for (value,) in new_levels if isinstance(value, str)]
    tries = [(text, spell(text)) for text in texts for spell in _SPELLINGS]
    codes = dictionary.find(pa.array([spelling for _, spelling in tries], pa.large_string()), "")
    known_spellings = {}
    for (text, spelling), code in zip(tries, codes, strict=True):
        if code < len(levels):
            known_spellings[text] = spelling
    if len(known_spellings) <= len(new_levels) / 2:
        return None
    text, spelling = next(iter(known_spellings.items()))
    return (text,), (spelling,)


def _first_level(levels: Levels) -> LevelValues:
    return tuple(column[0].as_py() for column in levels.columns())


def _shown(key: Key, values: LevelValues) -> str:
    """Write a level for the warning. A derived value, such as a bin, is shown by its label."""
    texts = []
    for member, value in zip(key.members, values, strict=True):
        if member.is_derived:
            texts.append(str(member.shown(pa.array([value]))[0]))
        else:
            texts.append(repr(value)[:_LONGEST_SHOWN])
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

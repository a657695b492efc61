"""Noticing a key with far more unseen rows than its training rows predict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc

from meanfold.alarms.fingerprints import draw_rows
from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.values import is_text
from meanfold.errors import UnseenWarning, advise, listed
from meanfold.keys import Coded, ItemEntries, Key, partitions_among
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import is_nested
from meanfold.state.fitted import Fitted
from meanfold.state.small_levels import holds_small_values, is_unseen_without_a_row

_BY_CHANCE = 1e-6
_LEAST_EXCESS = 0.2
_LEAST_ODDS = 4
"""Far above is both: that much more of the rows, and so many times the odds."""
_FEWEST_ROWS = 5
_MOST_ROWS = 4096
"""A sample of this size settles a share well enough."""
_FEWEST_NEW_VALUES = 5
"""One new group may bring a few values of its own, however many rows they fill."""
_EXAMPLES = 32
_SPELLINGS = (str.strip, str.lower, str.upper, str.title, str.capitalize)

Values = tuple[Any, ...]
"""A level, as the value of each member."""


def shares_in_new_groups(plan: Plan, frame: Frame, groups: Integers) -> dict[str, float]:
    """By key, at most what share of a new group's rows is unseen: that of levels in one group.

    New rows may all be of one group, so the group with most levels of its own counts too.
    """
    rows = draw_rows(frame.n_rows, 8 * _MOST_ROWS, seed=0)
    _, groups, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    shares = {}
    for key in partitions_among(plan.parts):
        levels, codes, _ = key.code(
            frame, lambda member: Dictionary.of(member.read(frame).take(rows))
        )
        elsewhere = np.bincount(codes, ~is_nested(codes, len(levels), groups))
        own = np.bincount(groups, elsewhere[codes] == 0)
        worst = np.max(own / (sizes + _FEWEST_ROWS))  # a tiny group says little
        shares[key.name] = float(max(worst, own.sum() / len(rows) + 1 / len(sizes)))
    return shares


@dataclass(frozen=True)
class _Finding:
    key: Key
    share: float
    expected: float
    new: Values
    known: Values
    is_respelt: bool
    unit: str


class UnseenWatch:
    """Looks at the levels of one ``transform``, from any thread, and then warns once."""

    def __init__(
        self,
        fitted: Fitted,
        frame: Frame,
        group_shares: Mapping[str, float] | None,
        expected: dict[str, float],
    ) -> None:
        """``expected`` keeps `_expected_share` by key from one call to the next."""
        self._fitted, self._frame, self._expected = fitted, frame, expected
        plan = EncoderPlan.of(fitted)
        apart = plan.optional or plan.scheme.columns
        self._group_shares = {} if apart and group_shares is None else group_shares
        self._findings: list[_Finding] = []

    def see(self, key: Key, coded: Coded) -> None:
        levels, codes, items = coded
        if self._frame.n_rows < _FEWEST_ROWS:
            return
        glance = codes[:: len(codes) // 1024 | 1]
        if np.count_nonzero(glance == len(levels)) <= _LEAST_EXCESS / 2 * len(glance):
            return
        if key.name not in self._expected:
            self._expected[key.name] = _expected_share(self._fitted, key)
        expected = self._expected[key.name]
        entries = draw_rows(len(codes), _MOST_ROWS, seed=0)
        if items is not None:
            entries = entries[items.is_item[entries]]
        unseen = entries[codes[entries] == len(levels)]
        if not _is_far_above(len(unseen), len(entries), expected):
            return
        new = self._values(key, unseen, items)
        pair = _respelt(levels, new[:_EXAMPLES])
        if pair is None and self._group_shares is not None:
            # Later rows and new groups bring new levels, which rows drawn one by one do not show.
            expected = max(expected, self._group_shares.get(key.name, 1))
            if len(new) < _FEWEST_NEW_VALUES:
                return
            if not _is_far_above(len(unseen), len(entries), expected):
                return
        example, known = pair or (new[0], _first_level(levels))
        share, is_respelt = len(unseen) / len(entries), pair is not None
        self._findings.append(
            _Finding(key, share, expected, example, known, is_respelt, coded.unit)
        )

    def warn(self) -> None:
        if not self._findings:
            return
        first, *rest = sorted(self._findings, key=lambda f: (len(f.key.members), f.key.name))
        key = first.key
        others = (
            f" The same holds for {listed(finding.key.name for finding in rest)}." if rest else ""
        )
        remedy = (
            "Spell the values as at fit, refit on recent rows, or drop a key whose values never "
            "come again."
        )
        takes_groups = EncoderPlan.of(self._fitted).scheme.has_splits
        if takes_groups and self._group_shares is None and not first.is_respelt:
            remedy += (
                " If these rows are of new groups, as under GroupKFold, give the fit `groups=` "
                "too, so that training rows meet as many new levels."
            )
        advise(
            "The key {key!r} was not seen at fit in {share:.0%} of these {entries}, where its "
            "training rows predict at most {expected}%. New: {new}; known: {known}.{others} An "
            "unseen level has no evidence.",
            remedy,
            category=UnseenWarning,
            key=key.name,
            share=first.share,
            entries=first.unit,
            expected=math.ceil(100 * first.expected),
            new=_shown(key, first.new),
            known=_shown(key, first.known),
            others=others,
        )

    def _values(self, key: Key, entries: Integers, items: ItemEntries | None) -> list[Values]:
        """The distinct values of some entries."""
        if items is None:
            columns = [member.read(self._frame).take(entries) for member in key.members]
        else:
            columns = [items.dictionary.values.take(items.codes[entries])]
        return list(dict.fromkeys(zip(*(column.to_pylist() for column in columns), strict=True)))


def _expected_share(fitted: Fitted, key: Key) -> float:
    """At most what share of new rows is unseen: that of rows alone in their level (Good-Turing).

    New rows may be like the training rows with or without their weights, so the larger counts.
    """
    evidence = fitted.tables[key.path].evidence
    rows = evidence.row_count
    is_alone, n_rows = (rows > 0) & is_unseen_without_a_row(fitted.plan, rows), float(rows.sum())
    is_alone |= holds_small_values(fitted.plan, key, fitted.tables[key.path])
    if not n_rows:
        return 1.0
    alone = int(rows[is_alone].sum())
    by_weight = float(evidence.weight[is_alone].sum() / evidence.weight.sum())
    return max((alone + 3 * math.sqrt(alone) + 3) / n_rows, by_weight)


def _is_far_above(unseen: int, total: int, expected: float) -> bool:
    return (
        unseen > (expected + _LEAST_EXCESS) * total
        and unseen * (1 - expected) > _LEAST_ODDS * expected * (total - unseen)
        and bool(bdtrc(unseen - 1, total, expected) < _BY_CHANCE)
    )


def _respelt(levels: Levels, new: list[Values]) -> tuple[Values, Values] | None:
    """A new value and a known one, if most new ones are known in another case or without spaces."""
    if len(levels.members) > 1 or not is_text(levels.members[0].values.type):
        return None
    texts = [value for (value,) in new if isinstance(value, str)]
    tried = [(text, spell(text)) for text in texts for spell in _SPELLINGS]
    codes = levels.members[0].find(pa.array([other for _, other in tried], pa.large_string()), "")
    found = dict(pair for pair, code in zip(tried, codes, strict=True) if code < len(levels))
    if 2 * len(found) <= len(new):
        return None
    text, known = next(iter(found.items()))
    return (text,), (known,)


def _first_level(levels: Levels) -> Values:
    return tuple(column[0].as_py() for column in levels.columns())


def _shown(key: Key, values: Values) -> str:
    parts = [
        str(member.shown(pa.array([value]))[0]) if member.is_derived else repr(value)[:80]
        for member, value in zip(key.members, values, strict=True)
    ]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

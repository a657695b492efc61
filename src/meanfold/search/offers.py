"""How the search changes a plan: the outputs that it adds or takes out, and the names of new keys.

A plan is frozen, so each change gives a new one, which the search may then keep or drop.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from meanfold.errors import ParameterError
from meanfold.keys import Key
from meanfold.plan.planning import EncoderPlan
from meanfold.statistics import KeyStats, Statistic

_LONGEST_NAME = 48
"""A wide cross whose members would make a longer name than this is named after the first few."""


class Offer(NamedTuple):
    """One statistic of one key, which a plan could have."""

    key: Key
    statistic: str


def stats_of(plan: EncoderPlan, key: Key) -> tuple[str | Statistic, ...]:
    """The statistics that a plan has of a key: none, if it lacks the key."""
    stats = plan.stats.get(key.name, ())
    return (stats,) if isinstance(stats, str | Statistic) else tuple(stats)


def with_offer(plan: EncoderPlan, key: Key, statistic: str = "mean") -> EncoderPlan | None:
    """The plan with one more statistic of a key, or None if it cannot have that.

    It cannot if the new output would have the name of a column, such as ``city_count``, or if its
    scheme refuses the key or the statistic.
    """
    if key.name not in plan.key:
        keys = (*plan.keys, key)
    elif plan.key[key.name] == key:
        keys = plan.keys
    else:
        return None
    stats: KeyStats = tuple(dict.fromkeys([*stats_of(plan, key), statistic]))
    # In a tuple, a statistic shows in the output's name, which a new key's lone mean can spare.
    if stats == ("mean",) and not key.replaces:
        stats = "mean"
    try:
        return replace(plan, keys=keys, stats={**plan.stats, key.name: stats})
    except ParameterError:
        return None


def with_offers(plan: EncoderPlan, offers: Iterable[Offer], most_columns: float) -> EncoderPlan:
    """The plan with each offer that is new to it, and that keeps it within ``most_columns``."""
    for key, statistic in offers:
        if statistic in stats_of(plan, key):
            continue
        wider = with_offer(plan, key, statistic)
        if wider is not None and len(wider.encoded) <= most_columns:
            plan = wider
    return plan


def without_means(plan: EncoderPlan, keys: Iterable[Key]) -> EncoderPlan:
    """The plan in which those of ``keys`` that have a mean and a count keep only the count."""
    stats = dict(plan.stats)
    for key in keys:
        if stats_of(plan, key) == ("mean", "count"):
            stats[key.name] = ("count",)
    return replace(plan, stats=stats)


def with_short_name(key: Key, taken: Collection[str]) -> Key:
    """Name a wide cross after its first one or two members, as in ``a_x_b_x_5_more``."""
    if len(key.name) <= _LONGEST_NAME or len(key.members) < 3:
        return key
    two_fit = len(Key(key.members[:2]).name) + len("_x_5_more") < _LONGEST_NAME
    n_named = 2 if two_fit else 1
    name = f"{Key(key.members[:n_named]).name}_x_{len(key.members) - n_named}_more"
    return replace(key, alias=unused_name(name, taken))


def unused_name(name: str, taken: Collection[str]) -> str:
    """A name for a key, numbered if need be, so that none of its outputs has one that is taken."""
    numbered = name
    number = 1
    while any(other == numbered or other.startswith(f"{numbered}_") for other in taken):
        number += 1
        numbered = f"{name}_{number}"
    return numbered

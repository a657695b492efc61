"""Changes to a plan: outputs that it gains or loses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias

from meanfold.keys import Key
from meanfold.plan.planning import EncoderPlan
from meanfold.statistics import Statistic

Offer: TypeAlias = tuple[Key, str]
"""A key, and one statistic of it."""


def stats_of(plan: EncoderPlan, key: Key) -> tuple[str | Statistic, ...]:
    stats = plan.stats.get(key.name, ())
    return (stats,) if isinstance(stats, str | Statistic) else tuple(stats)


def with_offer(plan: EncoderPlan, key: Key, statistic: str = "mean") -> EncoderPlan | None:
    """None where a new output would have the name of a column, such as ``city_count``."""
    if key.name in plan.key and plan.key[key.name] != key:
        return None
    own = tuple(dict.fromkeys([*stats_of(plan, key), statistic]))
    # In a tuple, a statistic shows in the output's name.
    stats = {**plan.stats, key.name: "mean" if own == ("mean",) and not key.replaces else own}
    try:
        keys = plan.keys if key.name in plan.key else (*plan.keys, key)
        return replace(plan, keys=keys, stats=stats)
    except ValueError:
        return None


def with_offers(plan: EncoderPlan, offers: Iterable[Offer], most_columns: float) -> EncoderPlan:
    """With each of them that is new, and still fits."""
    for key, statistic in offers:
        if statistic not in stats_of(plan, key):
            wider = with_offer(plan, key, statistic)
            plan = wider if wider and len(wider.encoded) <= most_columns else plan
    return plan


def without_means(plan: EncoderPlan, keys: Iterable[Key]) -> EncoderPlan:
    """Those of the keys that have a count are left with only that."""
    counted = (key for key in keys if stats_of(plan, key) == ("mean", "count"))
    return replace(plan, stats={**plan.stats, **{key.name: ("count",) for key in counted}})

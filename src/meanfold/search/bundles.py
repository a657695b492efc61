"""Outputs that are too weak to pay one by one, in bundles that may pay as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from meanfold.keys import Key, Plain, partitions_among
from meanfold.search.columns import FEW_VALUES
from meanfold.search.factors import Factor
from meanfold.search.offers import Offer
from meanfold.search.proposals import Proposals
from meanfold.search.sample import Sample
from meanfold.search.trials import HINT_Z, Trial

_MOST_PAIRS = 24


@dataclass(frozen=True)
class Bundle:
    name: str
    offers: list[Offer]
    least_z: float
    """Lower for what holds no label, or is known to say something."""
    needs: Sequence[Key] = ()
    """It is tried only if these are in the plan by then."""
    silenced: Sequence[Key] = ()
    """Keys whose own means give way to it."""


def weak_pairs(factors: Sequence[Factor], proposals: Proposals, most: int) -> list[Key]:
    """Of the strongest columns with many values. Chosen by gain, noise would look good."""
    many = [isinstance(f.member, Plain) and f.n_levels > FEW_VALUES for f in factors]
    pairs = ((a, b) for a, b in proposals.pairs() if many[a] and many[b])
    chosen = islice(pairs, min(most, _MOST_PAIRS))
    return [Key((factors[a].member, factors[b].member)) for a, b in chosen]


def bundles_of(
    sample: Sample, trials: Sequence[Trial], pairs: list[Key], joint: Key | None, *, counted: bool
) -> list[Bundle]:
    """``joint`` is a score that may stand in for the means of the given keys."""
    ranked = sorted(trials, key=lambda trial: -trial.gain.share)
    texts = [t.key for t in ranked if t.kind in ("tokens", "items") and t.gain.z >= HINT_Z]
    given = [key for key in partitions_among(sample.plan.keys) if key.replaces]
    given = [key for key in given if len(sample.levels(key.members)[0]) > FEW_VALUES]
    singles = [*given, *(trial.key for trial in ranked if trial.kind in ("exact", "items"))]
    bundles = [Bundle("weak texts", [(key, "mean") for key in texts], 1.0)]
    if not counted:
        return [*bundles, Bundle("weak pairs", [(key, "mean") for key in pairs], 2.0)]
    counts = [(key, "count") for key in singles]
    if joint and given:
        bundles.append(Bundle("counts for means", [(joint, "mean"), *counts], 2.0, silenced=given))
    return [
        *bundles,
        Bundle("counts", [*counts, *((key, "count") for key in pairs)], 1.0),
        Bundle("weak pairs", [(key, "mean") for key in pairs], 2.0, needs=pairs[:1]),
    ]

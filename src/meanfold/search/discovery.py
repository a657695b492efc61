"""The first half of a search: find the bins and crosses whose gain is more than chance."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.keys import Bins, Calendar, Exact, Key, partitions_among
from meanfold.search.factors import Combination, Factor, Proposals
from meanfold.search.gain import Gain, GainModel, screen
from meanfold.search.sample import Sample
from meanfold.search.trials import Progress, Trial, TrialKind, least_z

_KINDS: dict[type, TrialKind] = {Bins: "bins", Exact: "exact", Calendar: "calendar"}
_DEEPER_ROUNDS = 4
_MEASURED_A_ROUND = 30
_ACCEPTED_A_ROUND = 6
_AS_GOOD = 0.99
"""A cross of fewer factors wins if it reaches this share of another's score or gain."""
_CARRIED_OVER = 40
"""The best screened crosses that were not accepted, which get another chance in the next round."""
_PURSUED = 4
"""The best of those, which are trimmed and extended as if they had been."""


@dataclass(frozen=True)
class Candidate:
    """A key, encoded on the sample."""

    key: Key
    n_levels: int
    encodings: list[Floats]
    clusters: Integers | None
    statistic: str | None = None
    """What the encodings are. None if the key can serve only in the joint score."""

    @classmethod
    def of(cls, sample: Sample, key: Key) -> "Candidate":
        levels, codes = sample.levels(key.members)
        statistic, encodings = sample.encodings(levels, codes)
        return cls(key, len(levels), encodings, sample.clusters(levels, codes), statistic)

    def gain(self, model: GainModel) -> Gain:
        gains = (model.gain(encoding, self.clusters) for encoding in self.encodings)
        return max(gains, key=lambda gain: gain.share)

    def add_to(self, model: GainModel) -> None:
        for encoding in self.encodings:
            model.add(encoding)


class Discovery:
    """Forward selection. Every finding joins the model, so that later ones must add to it."""

    def __init__(
        self, sample: Sample, factors: Sequence[Factor], model: GainModel, progress: Progress
    ) -> None:
        self._sample, self._factors, self._model, self._progress = sample, factors, model, progress
        self.trials: dict[Key, Trial] = {}
        self.found: list[Candidate] = []
        self._seen: set[Combination] = set()
        self._scores: dict[Combination, float] = {}
        self._encoded: dict[Combination, Candidate] = {}  # many return in the next round
        self._given = {frozenset(key.members) for key in partitions_among(sample.plan.keys)}

    @property
    def n_screened(self) -> int:
        return len(self._seen)

    def find_singles(self) -> None:
        """Coarse bins come first, so finer ones and exact values have to add to them."""
        keys = [Key((factor.alone,)) for factor in self._factors if factor.alone]
        for key in keys:
            candidate = Candidate.of(self._sample, key)
            if self._measure(candidate).z >= least_z(len(keys), len(self.found)):
                self._accept(candidate)

    def find_crosses(self, proposals: Proposals, budget: int, rng: np.random.Generator) -> None:
        """Pairs get the first round to themselves, or one wide cross would blur them all."""
        self._start_round([])
        self._screen(proposals.pairs(), math.ceil(budget * 0.4))
        accepted = self._select(self._best(_MEASURED_A_ROUND))
        whole = list(proposals.whole_rows())
        for deeper in range(_DEEPER_ROUNDS):
            self._start_round(c for c in self._best(_CARRIED_OVER) if c not in accepted)
            parents = [*accepted, *self._best(_PURSUED)]
            near = chain(*map(proposals.smaller, accepted), proposals.larger(parents))
            self._screen(near, (budget - self.n_screened) // 3)
            shortlist = self._best(_MEASURED_A_ROUND)
            if not deeper:
                self._screen(whole, budget - self.n_screened)
                probes = proposals.probes(self._sample.n_rows, rng)
                self._screen(probes, (budget - self.n_screened) * 2 // 3)
                shortlist += [
                    self._trim(other, proposals, budget) for other in self._best(_PURSUED)
                ]
                shortlist += self._best(_MEASURED_A_ROUND // 3)
            # Repeats that disagree get a low score from the screen, so they are measured anyway.
            accepted = self._select([*shortlist, *(c for c in whole if c in self._seen)])
            if deeper and not accepted:
                break

    def _start_round(self, carried: Iterable[Combination]) -> None:
        self._residual = self._model.weighted_residual
        self._scores = {cross: self._score(cross) for cross in carried}

    def _screen(self, crosses: Iterable[Combination], most: int) -> None:
        for cross in islice((other for other in crosses if other not in self._seen), most):
            self._seen.add(cross)
            self._scores[cross] = self._score(cross)

    def _score(self, cross: Combination) -> float:
        self._progress.update(self.n_screened, len(self.found))
        levels, codes = self._sample.levels(self._key(cross).members)
        return screen(self._residual, codes, len(levels), self._sample.blocks)

    def _best(self, count: int) -> list[Combination]:
        return sorted(self._scores, key=lambda cross: (-self._scores[cross], len(cross)))[:count]

    def _trim(self, cross: Combination, proposals: Proposals, budget: int) -> Combination:
        """Drop one factor after another, for as long as the score holds."""
        while True:
            smaller = list(proposals.smaller(cross))
            self._screen(smaller, budget - self.n_screened)
            scored = [other for other in smaller if other in self._scores]
            best = max(scored, key=self._scores.__getitem__, default=None)
            if best is None or self._scores[best] < _AS_GOOD * self._scores[cross]:
                return cross
            cross = best

    def _select(self, crosses: Iterable[Combination]) -> list[Combination]:
        """Accept the best cross again and again. Gains mostly fall, so few are measured twice."""
        keys = {cross: self._key(cross) for cross in sorted(crosses, key=len)}
        self._encoded = candidates = {
            cross: self._encoded.get(cross) or Candidate.of(self._sample, key)
            for cross, key in keys.items()
            if frozenset(key.members) not in self._given
        }
        shares = {cross: self._share_if_real(candidate) for cross, candidate in candidates.items()}
        accepted: list[Combination] = []
        fresh = set(shares)
        while any(shares.values()) and len(accepted) < _ACCEPTED_A_ROUND:
            highest = max(shares.values())
            best = next(cross for cross, share in shares.items() if share >= _AS_GOOD * highest)
            if best in fresh:
                self._accept(candidates[best])
                accepted.append(best)
                del shares[best]
                fresh.clear()
            else:
                shares[best] = self._share_if_real(candidates[best])
                fresh.add(best)
        for cross in shares.keys() - fresh:  # so that the record is up to date
            self._measure(candidates[cross])
        return accepted

    def _share_if_real(self, candidate: Candidate) -> float:
        gain = self._measure(candidate)
        # Rows of a small level can truly disagree, as in data with exact repeats removed. In a
        # large one, disagreement only reflects that a fold is the total less the other folds.
        z = abs(gain.z) if self._sample.is_sparse(candidate.n_levels) else gain.z
        return gain.share if z >= least_z(self.n_screened, len(self.found)) else 0.0

    def _measure(self, candidate: Candidate) -> Gain:
        self._progress.update(self.n_screened, len(self.found))
        key, gain = candidate.key, candidate.gain(self._model)
        kind = _KINDS[type(key.members[0])] if len(key.members) == 1 else "cross"
        self.trials[key] = Trial(kind, key, candidate.n_levels, gain)
        return gain

    def _accept(self, candidate: Candidate) -> None:
        candidate.add_to(self._model)
        self.found.append(candidate)
        self._given.add(frozenset(candidate.key.members))

    def _key(self, cross: Combination) -> Key:
        return Key(tuple(self._factors[index].member for index in cross))

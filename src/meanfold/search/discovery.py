"""The first half of a search: find the bins and crosses whose gain is more than chance.

Each factor is first tried alone. Crosses are then searched in rounds. A round gives many
`Proposals` the cheap score of `screen`, measures the gain of the best few, and accepts those that
are beyond chance. The next round looks around what was accepted, or nearly so.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.keys import Bins, Calendar, Exact, Key, Spans, partitions_among
from meanfold.search.candidates import Factor
from meanfold.search.days import HeldOutDays, blocks_to_screen
from meanfold.search.gain import Gain, GainModel, screen
from meanfold.search.lasting import lasts
from meanfold.search.sample import Sample
from meanfold.search.trials import Progress, Trial, TrialKind, least_z

Combination: TypeAlias = tuple[int, ...]
"""A cross, as the sorted positions of its factors in the list of all factors."""

_KIND_OF_MEMBER: dict[type, TrialKind] = {
    Bins: "bins",
    Exact: "exact",
    Calendar: "calendar",
}

_BUDGET_FOR_PAIRS = 0.4
"""Pairs get this share of ``max_candidates``, which leaves room for deeper crosses."""

_DEEPER_ROUNDS = 4
"""After the pairs, each of this many rounds can widen a cross by one factor."""

_MEASURED_A_ROUND = 30
"""A gain costs several screens, so only this many of the best screened crosses are measured."""

_ACCEPTED_A_ROUND = 6
"""After this many findings the residual has changed, and the screen's scores are stale."""

_CARRIED_OVER = 40
"""This many of the best screened crosses get another chance in the next round."""

_PURSUED = 4
"""This many of the best screened crosses are widened or trimmed, though they were not accepted."""

_AS_GOOD = 0.99
"""A cross of fewer factors wins if it reaches this share of another's score or gain."""

_ROWS_PER_RANDOM_LEVEL = 4
"""A random cross grows only while its levels can have this many rows, and so show a signal."""

_PATIENCE = 100
"""After this many draws in a row that give nothing new, few random crosses are left to draw."""


class Proposals:
    """Which crosses to look at: lazy streams, the likeliest first, which a budget can cut anywhere.

    ``strengths`` holds the screen's score of each factor alone.
    """

    def __init__(
        self, factors: Sequence[Factor], strengths: Sequence[float], max_depth: int
    ) -> None:
        self._factors = factors
        self._max_depth = max_depth
        self._crossed = [index for index, factor in enumerate(factors) if factor.is_crossed]
        self._strongest_first = sorted(self._crossed, key=lambda index: -strengths[index])

    def pairs(self) -> Iterator[Combination]:
        """Every pair, in an order that covers the k strongest factors before it takes another."""
        ranked = self._strongest_first
        for place, weaker in enumerate(ranked):
            yield from self._allowed((stronger, weaker) for stronger in ranked[:place])

    def whole_rows(self) -> Iterator[Combination]:
        """All given keys at once, and then with all numbers too. These find repeated records."""
        given = [index for index in self._crossed if self._factors[index].alone is None]
        # Of the factors of one source, the last is the finest.
        finest = {
            self._factors[index].source: index for index in self._crossed if index not in given
        }
        return self._allowed([given, [*given, *finest.values()]])

    def random_crosses(self, n_rows: int, rng: np.random.Generator) -> Iterator[Combination]:
        """Random crosses of three factors or more: as many as the rows can fill.

        An interaction shows in every cross that contains it, even if no part of it shows alone.
        A cross of nine factors tries 84 triples and 126 quadruples at once.
        """
        drawn: set[Combination] = set()
        n_failures = 0
        while n_failures < _PATIENCE:
            cross = self._draw_cross(n_rows, rng)
            if len(cross) < 3 or cross in drawn:
                n_failures += 1
            else:
                drawn.add(cross)
                n_failures = 0
                yield cross

    def narrower(self, cross: Combination) -> Iterator[Combination]:
        """A cross without each of its factors in turn."""
        return self._allowed(cross[:place] + cross[place + 1 :] for place in range(len(cross)))

    def wider(self, crosses: Sequence[Combination]) -> Iterator[Combination]:
        """Each of some crosses with one more factor, the strongest factors first."""
        for index in self._strongest_first:
            yield from self._allowed((*cross, index) for cross in crosses)

    def _draw_cross(self, n_rows: int, rng: np.random.Generator) -> Combination:
        room = n_rows / _ROWS_PER_RANDOM_LEVEL  # The levels may still be multiplied by this much.
        by_source: dict[str, int] = {}
        for index in rng.permutation(self._crossed).tolist():
            factor = self._factors[index]
            if factor.n_levels <= room and factor.source not in by_source:
                by_source[factor.source] = index
                room /= factor.n_levels
            if room < 2 or len(by_source) == self._max_depth:
                break
        return tuple(sorted(by_source.values()))

    def _allowed(self, crosses: Iterable[Sequence[int]]) -> Iterator[Combination]:
        """Keep the crosses that have an allowed number of factors, and read no source twice."""
        for cross in crosses:
            sources = {self._factors[index].source for index in cross}
            if len(sources) == len(cross) and 2 <= len(cross) <= self._max_depth:
                yield tuple(sorted(cross))


@dataclass(frozen=True)
class EncodedKey:
    """A key with its encodings on the sample."""

    key: Key
    n_levels: int
    encodings: list[Floats]
    clusters: Integers | None
    """A number that rows share if their errors may go together."""
    statistic: str | None
    """The statistic that the key should have, or None if it can serve only in the joint score."""
    on_new_days: Mapping[HeldOutDays, "EncodedKey"] = field(default_factory=dict)
    """If the key is made from dates, its encodings with their days held out."""

    @classmethod
    def of(cls, sample: Sample, key: Key, held_out: Iterable[HeldOutDays]) -> "EncodedKey":
        codes, n_levels = sample.levels(key.members)
        statistic, encodings = sample.encode_levels(codes, n_levels)
        on_new_days = {}
        for days in held_out:
            by_day = sample.encode_levels(codes, n_levels, days.folds)[1] if days.folds else []
            on_new_days[days] = cls(key, n_levels, by_day, days.clusters(codes, n_levels), None)
        clusters = sample.holdout.clusters(codes, n_levels)
        return cls(key, n_levels, encodings, clusters, statistic, on_new_days)

    def gain(self, model: GainModel) -> Gain:
        """The gain of the encoding that explains most, as far as that holds on new days."""
        gains = (model.gain(encoding, self.clusters) for encoding in self.encodings)
        best = max(gains, key=lambda gain: gain.share, default=Gain())
        for days, encoded in self.on_new_days.items():
            best = days.verdict(best, encoded.gain(model))
        return best

    def add_to(self, model: GainModel) -> None:
        for encoding in self.encodings:
            model.add(encoding)


class Discovery:
    """Forward selection: every accepted key joins ``model``, so that later ones must add to it.

    At most ``budget`` crosses are screened. ``held_out`` are the days to hold out for a cross whose
    factors ask for none.
    """

    def __init__(
        self,
        sample: Sample,
        factors: Sequence[Factor],
        model: GainModel,
        budget: int,
        progress: Progress,
        held_out: list[HeldOutDays],
    ) -> None:
        self._sample = sample
        self._factors = factors
        self._model = model
        self._budget = budget
        self._progress = progress
        self._held_out = held_out
        self.trials: dict[Key, Trial] = {}
        """The latest measurement of every key that was measured."""
        self.accepted: list[EncodedKey] = []
        self._in_model = {frozenset(key.members) for key in partitions_among(sample.plan.keys)}
        """The members of each key that was given or accepted."""
        self._screened: set[Combination] = set()
        """The crosses that were screened in any round."""
        self._scores: dict[Combination, float] = {}
        """The screen's scores in this round, all against ``_residual``."""
        self._residual = model.weighted_residual
        self._residual_before_crosses = self._residual
        """Whether a cross lasts is judged on this, so that no earlier cross has a say in it."""
        self._encoded: dict[Combination, EncodedKey] = {}
        """The crosses that were measured in the last round, many of which return in the next."""

    @property
    def n_screened(self) -> int:
        return len(self._screened)

    def find_singles(self) -> None:
        """Try each factor alone. Coarse bins come first, so finer ones have to add to them."""
        keys = {Key((factor.alone,)): factor.held_out for factor in self._factors if factor.alone}
        for key, held_out in keys.items():
            if isinstance(key.members[0], Spans):
                # Trees cut the date themselves. So spans get no column, and crosses must beat them.
                EncodedKey.of(self._sample, key, ()).add_to(self._model)
                continue
            encoded = EncodedKey.of(self._sample, key, held_out)
            if self._measure(encoded).z >= least_z(len(keys), len(self.accepted)):
                self._accept(encoded)

    def find_crosses(self, proposals: Proposals, rng: np.random.Generator) -> None:
        """Search the pairs, and then deeper crosses until a round accepts none."""
        self._residual_before_crosses = self._model.weighted_residual
        # Pairs get the first round to themselves, or one wide cross would blur them all.
        self._start_round(carried=[])
        self._screen(proposals.pairs(), math.ceil(self._budget * _BUDGET_FOR_PAIRS))
        accepted = self._select(self._best(_MEASURED_A_ROUND))

        whole_rows = list(proposals.whole_rows())
        for number in range(_DEEPER_ROUNDS):
            is_first = number == 0
            shortlist = self._look_around(accepted, proposals)
            if is_first:
                shortlist += self._look_far(whole_rows, proposals, rng)
            # Repeats that disagree get a low score from the screen, so they are measured anyway.
            shortlist += [cross for cross in whole_rows if cross in self._screened]
            accepted = self._select(shortlist)
            if not accepted and not is_first:
                break

    def _look_around(self, accepted: list[Combination], proposals: Proposals) -> list[Combination]:
        """Start a round with the neighbours of the last round's best, and return a shortlist."""
        self._start_round([cross for cross in self._best(_CARRIED_OVER) if cross not in accepted])
        narrower = chain.from_iterable(proposals.narrower(cross) for cross in accepted)
        wider = proposals.wider([*accepted, *self._best(_PURSUED)])
        # A third of the budget that is left keeps some for every later round.
        self._screen(chain(narrower, wider), self._budget_left // 3)
        return self._best(_MEASURED_A_ROUND)

    def _look_far(
        self, whole_rows: list[Combination], proposals: Proposals, rng: np.random.Generator
    ) -> list[Combination]:
        """Screen wide crosses, of which no part need help alone, and return a shortlist."""
        self._screen(whole_rows, self._budget_left)
        random_crosses = proposals.random_crosses(self._sample.n_rows, rng)
        # The last third of the budget is for trimming these, and for later rounds.
        self._screen(random_crosses, self._budget_left * 2 // 3)
        trimmed = [self._trimmed(cross, proposals) for cross in self._best(_PURSUED)]
        return [*trimmed, *self._best(_MEASURED_A_ROUND // 3)]

    def _trimmed(self, cross: Combination, proposals: Proposals) -> Combination:
        """Drop one factor after another from a cross, for as long as its score holds."""
        while True:
            narrower = list(proposals.narrower(cross))
            self._screen(narrower, self._budget_left)
            scored = [other for other in narrower if other in self._scores]
            if not scored:
                return cross
            best = max(scored, key=lambda other: self._scores[other])
            if self._scores[best] < _AS_GOOD * self._scores[cross]:
                return cross
            cross = best

    @property
    def _budget_left(self) -> int:
        return self._budget - self.n_screened

    def _start_round(self, carried: list[Combination]) -> None:
        """Forget all scores, and score the ``carried`` crosses against the new residual."""
        self._residual = self._model.weighted_residual
        self._scores = {cross: self._score(cross) for cross in carried}

    def _screen(self, crosses: Iterable[Combination], most: int) -> None:
        """Score the first ``most`` of the crosses that were never screened."""
        new_crosses = (cross for cross in crosses if cross not in self._screened)
        for cross in islice(new_crosses, most):
            self._screened.add(cross)
            self._scores[cross] = self._score(cross)

    def _score(self, cross: Combination) -> float:
        self._progress.update(self.n_screened, len(self.accepted))
        codes, n_levels = self._sample.levels(self._key_of(cross).members)
        blocks = blocks_to_screen(self._sample, self._held_out_for(cross))
        return screen(self._residual, codes, n_levels, blocks)

    def _best(self, count: int) -> list[Combination]:
        """The crosses with the highest scores in this round. Of equals, the narrower is first."""
        return sorted(self._scores, key=lambda cross: (-self._scores[cross], len(cross)))[:count]

    def _select(self, shortlist: list[Combination]) -> list[Combination]:
        """Accept the best of some crosses again and again, and return those that were accepted.

        Each acceptance makes the other gains stale. They mostly fall, so only the cross that seems
        best is measured again, and it is accepted if it then still seems best.
        """
        encoded = self._encode(shortlist)
        shares = {cross: self._share_beyond_chance(key) for cross, key in encoded.items()}
        up_to_date = set(shares)
        accepted: list[Combination] = []
        while any(shares.values()) and len(accepted) < _ACCEPTED_A_ROUND:
            # The crosses are in order of width, so this is the narrowest that is about the best.
            good_enough = _AS_GOOD * max(shares.values())
            best = next(cross for cross, share in shares.items() if share >= good_enough)
            if best in up_to_date:
                self._accept(encoded[best])
                accepted.append(best)
                del shares[best]
                up_to_date.clear()
            else:
                shares[best] = self._share_beyond_chance(encoded[best])
                up_to_date.add(best)
        for cross in shares.keys() - up_to_date:  # The report must not show stale gains.
            self._measure(encoded[cross])
        return accepted

    def _encode(self, crosses: list[Combination]) -> dict[Combination, EncodedKey]:
        """Encode the crosses that are not in the model yet, the narrowest first."""
        encoded = {}
        for cross in sorted(dict.fromkeys(crosses), key=len):
            key = self._key_of(cross)
            if frozenset(key.members) in self._in_model:
                continue
            if cross in self._encoded:
                encoded[cross] = self._encoded[cross]
            else:
                encoded[cross] = EncodedKey.of(self._sample, key, self._held_out_for(cross))
        self._encoded = encoded
        return encoded

    def _share_beyond_chance(self, cross: EncodedKey) -> float:
        """The share that a cross gains, or 0 if chance could give that to one of so many."""
        gain = self._measure(cross)
        # Rows of a small level can truly disagree, as in data with exact repeats removed. In a
        # large one, disagreement only reflects that a fold is the total less the other folds.
        z = abs(gain.z) if self._sample.is_sparse(cross.n_levels) else gain.z
        return gain.share if z >= least_z(self.n_screened, len(self.accepted)) else 0.0

    def _measure(self, encoded: EncodedKey) -> Gain:
        """Measure a key's gain, and record it as a trial."""
        self._progress.update(self.n_screened, len(self.accepted))
        key = encoded.key
        gain = encoded.gain(self._model)
        if gain.share and not self._lasts(encoded):
            gain = Gain()
        kind = _KIND_OF_MEMBER[type(key.members[0])] if len(key.members) == 1 else "cross"
        self.trials[key] = Trial(kind, key, encoded.n_levels, gain)
        return gain

    def _lasts(self, encoded: EncodedKey) -> bool:
        """Whether the last span of a key, if it has spans, will be of use on later days."""
        spans = [member for member in encoded.key.members if isinstance(member, Spans)]
        return not encoded.on_new_days or all(
            lasts(self._sample, encoded.key, member, self._residual_before_crosses)
            for member in spans
        )

    def _accept(self, encoded: EncodedKey) -> None:
        encoded.add_to(self._model)
        self.accepted.append(encoded)
        self._in_model.add(frozenset(encoded.key.members))

    def _held_out_for(self, cross: Combination) -> list[HeldOutDays]:
        of_factors = (self._factors[index].held_out for index in cross)
        return list(dict.fromkeys(chain.from_iterable(of_factors))) or self._held_out

    def _key_of(self, cross: Combination) -> Key:
        return Key(tuple(self._factors[index].member for index in cross))

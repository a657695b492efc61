"""A whole search: what the given keys explain, what more is found, and what earns a column."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.data.values import Kind, kind_of
from meanfold.engines.memory import Training
from meanfold.keys import ItemsKey, JointKey, Key, Plain, TokensKey, partitions_among
from meanfold.keys.tokens import FEW_COLUMNS
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.copies import dependent_rows
from meanfold.search.bundles import Booster, Bundle, bundles_of, weak_pairs
from meanfold.search.clocks import counts_grow, labels_vary_with_time
from meanfold.search.columns import readings, separator_of
from meanfold.search.discovery import Candidate, Discovery
from meanfold.search.factors import Proposals, find_factors, unused_name, with_short_name
from meanfold.search.gain import Gain, GainModel, screen
from meanfold.search.limits import Limits
from meanfold.search.offers import stats_of, with_offer, with_offers, without_means
from meanfold.search.sample import Sample, fit_quietly
from meanfold.search.trials import HINT_Z, Progress, Trial, TrialKind, least_z
from meanfold.state.inspection import public_attributes

_SUMMARIES = ("mean", "min", "max")


class Search:
    """Once it has run, ``plan`` is the given plan with what was added, and ``trials`` says why."""

    def __init__(self, training: Training, limits: Limits, *, is_raw: bool) -> None:
        """``is_raw`` says that no key was named, so the given ones are the search's own choice."""
        self._is_raw = is_raw
        self._given = self.plan = training.plan
        self._limits, self._progress = limits, Progress(limits.progress, limits.max_candidates)
        self._most_columns = len(self._given.encoded) + limits.max_new_columns
        self._rng = np.random.default_rng([training.rows.seed, 0, 1])
        self._taken = {*training.rows.frame.names, *self._given.key, *self._given.order}
        self.readings = readings(training)
        self.sample = Sample(training, _copies_in(training), limits.max_rows)
        self._model = GainModel(self.sample.labels, self.sample.judged)
        self.trials: list[Trial] = []
        self.alphas: dict[str, Any] = {}
        """By key, those that the fit must not estimate again."""
        self.hides_time = labels_vary_with_time(self._given.scheme, self.sample)
        is_count_a_clock = self.hides_time and counts_grow(self._given.scheme)
        self._can_count = self.sample.can_count and not is_count_a_clock

    def run(self) -> Self:
        sample, limits = self.sample, self._limits
        factors = find_factors(sample, self.readings, limits.bins, self._taken)
        self._add_numbers()
        residual = self._model.weighted_residual
        coded = (sample.coded(factor.member) for factor in factors)
        strength = [
            screen(residual, codes, len(dictionary), sample.blocks) for dictionary, codes in coded
        ]
        alone = self._add_given_keys()
        self._offer_texts()

        discovery = Discovery(sample, factors, self._model.copy(), self._progress)
        discovery.find_singles()
        proposals = Proposals(factors, strength, limits.max_depth or len(factors))
        discovery.find_crosses(proposals, limits.max_candidates, self._rng)
        self.trials += discovery.trials.values()
        found = [(discovery.trials[candidate.key], candidate) for candidate in discovery.found]

        parts = [key for key, gain in alone.items() if gain.z >= HINT_Z]
        parts += [trial.key for trial, _ in found if trial.gain.z > 0]
        joint = self._joint_of(parts)
        self._offer_findings(found, reserve=joint)
        if joint:
            self._offer_joint(joint)
        added = [trial.key for trial, _ in found if trial.decision == "added"]
        useful = [key for key, gain in alone.items() if gain.z >= least_z(len(alone))]
        self._offer_counts([*alone, *added], lenient=useful)
        has_signal = useful or self.plan is not self._given
        if has_signal and limits.max_new_columns and sample.can_be_halved:
            pairs = weak_pairs(factors, proposals, limits.max_candidates)
            stand_in = joint if self._is_raw else None
            self._offer_bundles(
                bundles_of(sample, self.trials, pairs, stand_in, counted=self._can_count)
            )
        if sample.is_tamed:
            self._steady([*self.plan.keys[len(self._given.keys) :], *useful * self._is_raw])
        self._progress.finish(self._columns_added(self.plan))
        self.n_screened = discovery.n_screened
        return self

    def _add_numbers(self) -> None:
        """A model gets the numeric columns anyway, so their straight-line effect is no gain."""
        self._model.add(self.sample.prior())
        for values in self.sample.numbers():
            if (finite := np.isfinite(values)).any() and (top := np.abs(values[finite]).max()):
                values = values / top  # their squares must not overflow
                self._model.add(np.where(finite, values, np.median(values[finite]))[None])

    def _add_given_keys(self) -> dict[Key, Gain]:
        """Returns the gain of each by itself, of those that have one level a row."""
        before, alone = self._model.copy(), {}
        sample, keys = self.sample, self._given.keys
        for key, encodings in zip(keys, sample.encode(keys), strict=True):
            if key in key.partitions:
                clusters = sample.clusters(*sample.levels(key.members))
                alone[key] = Candidate(key, 0, encodings, clusters).gain(before)
            for encoding in encodings:
                self._model.add(encoding)
        return alone

    def _offer_texts(self) -> None:
        """What the parts of a text add to the text as a whole: its items, and then its tokens."""
        sample, wholes = self.sample, partitions_among(self._given.keys)
        texts = [key.replaces for key in wholes if key.replaces]
        texts = [name for name in texts if kind_of(sample.frame.column(name).type) == Kind.TEXT]
        offers: list[tuple[TrialKind, Key]] = []
        for name in texts:
            if self.readings[name] == "list" and (sep := separator_of(sample.frame.column(name))):
                own = (Plain(name),), name, None, None, f"{name}_items"
                offers.append(("items", ItemsKey(*own, sep=sep, reduce=_SUMMARIES)))
        has_few_classes = len(self._given.targets.owners) <= FEW_COLUMNS
        if self._limits.tokens and sample.can_refit and has_few_classes:
            worded = (name for name in texts if self.readings[name] in ("text", "list"))
            offers += [("tokens", TokensKey((Plain(name),))) for name in worded]
        for kind, key in offers:
            if with_offer(self.plan, key) is None:
                continue
            [encodings], model = sample.encode([key]), self._model.copy()
            trial = Trial(kind, key, None, model.add_all(encodings))
            self.trials.append(trial)
            if trial.gain.z >= least_z(len(offers)) and self._adopt(
                trial, with_offer(self.plan, key)
            ):
                self._model = model

    def _joint_of(self, keys: list[Key]) -> Key | None:
        terms = list(dict.fromkeys(key.members for key in keys if not key.reads_labels))
        if len(terms) < 2 or not (self._given.scheme.has_splits and self.sample.can_refit):
            return None
        return JointKey.of(terms, unused_name("joint", self._taken))

    def _offer_findings(self, found: list[tuple[Trial, Candidate]], reserve: Key | None) -> None:
        """The largest gains first. Room is left for the joint score, which carries all the rest."""
        width = self._width(with_offer(self.plan, reserve)) if reserve else 0
        spare = width if width < self._limits.max_new_columns else 0
        for trial, candidate in sorted(found, key=lambda offer: -offer[0].gain.share):
            trial.key = with_short_name(trial.key, {*self._taken, *self.plan.key})
            if candidate.statistic is None:
                trial.decision = "too small"
            elif self._adopt(
                trial, with_offer(self.plan, trial.key, candidate.statistic), spare=spare
            ):
                candidate.add_to(self._model)

    def _offer_joint(self, joint: Key) -> None:
        [[scores]] = self.sample.encode([joint])
        trial = Trial("joint", joint, None, self._model.gain(scores))
        if trial.gain.z >= HINT_Z and self._adopt(trial, with_offer(self.plan, joint)):
            self._model.add(scores)
            terms = {Key(part.members) for part in joint.parts}
            for other in self.trials:
                if other.decision != "added" and replace(other.key, alias=None) in terms:
                    other.decision = "in joint"
        self.trials.append(trial)

    def _offer_counts(self, keys: list[Key], lenient: list[Key]) -> None:
        """A count holds no label, so beside a mean that is known to help a hint is enough."""
        if not self._can_count:
            return
        counts = [self._count_of(key) for key in keys if "count" not in stats_of(self.plan, key)]
        for count in sorted(counts, key=lambda offer: -offer.gain(self._model).share):
            key, gain = count.key, count.gain(self._model)
            trial = Trial("count", key, count.n_levels, gain)
            self.trials.append(trial)
            if abs(gain.z) < (HINT_Z if key in lenient else least_z(len(keys))):
                continue
            plan = with_offer(self.plan, key, "count")
            if self._adopt(trial, plan, free=key in lenient):
                count.add_to(self._model)

    def _offer_bundles(self, bundles: list[Bundle]) -> None:
        """Outputs that pay only together, or only for trees, are put to a boosted model."""
        widest = with_offers(self.plan, (o for bundle in bundles for o in bundle.offers), math.inf)
        if widest is self.plan:
            return
        booster = Booster(self.sample, widest, self._rng)
        losses = booster.losses(self.plan)
        for bundle in bundles:
            plan = without_means(
                with_offers(self.plan, bundle.offers, self._most_columns), bundle.silenced
            )
            if plan.stats == self.plan.stats or not set(bundle.needs) <= set(self.plan.keys):
                continue
            gain = booster.gain(losses, own := booster.losses(plan))
            self.trials.append(trial := Trial("bundle", Key((), alias=bundle.name), None, gain))
            if gain.z >= bundle.least_z and gain.worth >= self._limits.column_cost:
                trial.decision, self.plan, losses = "added", plan, own
        for trial in self.trials:
            stats = stats_of(self.plan, trial.key)
            if (
                trial.decision != "added"
                and ("count" if trial.kind == "count" else "mean") in stats
            ):
                trial.decision = "in bundle"

    def _steady(self, keys: list[Key]) -> None:
        """On the real target a few huge amounts would flatten these keys, or drown their means.

        So they keep the alphas of the search and, unless most amounts are equal, get a median.
        """
        sample, names = self.sample, [key.name for key in keys]
        if keys and self._given.options.smooth == "auto":
            fitted, _ = fit_quietly(sample.plan_of(keys, dict.fromkeys(names, "mean")), sample.rows)
            self.alphas = public_attributes(fitted)["smooth_"]
        targets, values = sample.labels.targets.each, sample.labels.values
        if (
            len(targets) == 1
            and sample.can_refit
            and np.mean(values[0] == np.median(values[0])) < 0.25
        ):
            single = partitions_among(keys)
            medians = [(key, "median") for key in single if "mean" in stats_of(self.plan, key)]
            self.plan = with_offers(self.plan, medians, self._most_columns)

    def _count_of(self, key: Key) -> Candidate:
        """The best use of a count: as a size, as rarity, or as a reason to doubt the mean."""
        sample = self.sample
        levels, codes = sample.levels(key.members)
        statistic, encodings = sample.encodings(levels, codes)
        uses = []
        for counts, means in zip(sample.counts(levels, codes), encodings, strict=True):
            rows = np.maximum(counts, 0) / sample.labels.weights().mean()
            rarity = 1 / (1 + rows)
            uses += [np.log1p(rows), rarity]
            if statistic == "mean":
                uses.append((rarity - rarity.mean()) * (means - means.mean(axis=1, keepdims=True)))
        clusters = sample.clusters(levels, codes)
        best = max(uses, key=lambda use: abs(self._model.gain(use, clusters).z))
        return Candidate(key, len(levels), [best], clusters)

    def _adopt(
        self, trial: Trial, plan: EncoderPlan | None, *, spare: int = 0, free: bool = False
    ) -> bool:
        """Take the plan if the gain pays for its new columns, and they fit with some to spare."""
        if plan is None:
            trial.decision = "name taken"
        elif not free and trial.gain.worth < self._limits.column_cost * self._width(plan):
            trial.decision = "too small"
        elif self._columns_added(plan) + spare > self._limits.max_new_columns:
            trial.decision = "over budget"
        else:
            trial.decision, self.plan = "added", plan
        return trial.decision == "added"

    def _width(self, plan: EncoderPlan | None) -> int:
        return 0 if plan is None else len(plan.encoded) - len(self.plan.encoded)

    def _columns_added(self, plan: EncoderPlan) -> int:
        return len(plan.encoded) - len(self._given.encoded)


def _copies_in(training: Training) -> Integers | None:
    """Copies that nothing keeps together yet: no groups, no time and no column of folds."""
    rows = training.rows
    if rows.groups is not None or training.plan.scheme.columns:
        return None
    return dependent_rows(rows.frame, training.plan.columns, training.plan.sources, rows.labels)

"""A whole search: what the given keys explain, what more is found, and what earns a column.

A candidate has two bars to pass. Its gain must be beyond chance, given how many were tried, and
large enough to pay ``column_cost`` for each column that it adds. `Search.run` lists the steps.
"""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.engines.memory import Training
from meanfold.keys import Key, partitions_among
from meanfold.plan.planning import EncoderPlan
from meanfold.search.bundles import Booster, Bundle, bundles_of, weak_pairs
from meanfold.search.candidates import Candidates, Factor, Limits
from meanfold.search.columns import count_unread, dotted_columns, read_columns
from meanfold.search.days import blocks_to_screen
from meanfold.search.discovery import Discovery, EncodedKey, Proposals
from meanfold.search.gain import Gain, GainModel, screen
from meanfold.search.offers import (
    Offer,
    stats_of,
    with_offer,
    with_offers,
    with_short_name,
    without_means,
)
from meanfold.search.sample import Sample, fit_quietly
from meanfold.search.trials import HINT_Z, BundleTrial, Progress, Trial, least_z, report_of
from meanfold.state.inspection import public_attributes


class Search:
    """One search. Once it has run, ``plan`` is the given plan with all that was added to it.

    ``is_raw`` says that the user named no key, so that the given ones are the search's own choice.
    """

    def __init__(self, training: Training, limits: Limits, *, is_raw: bool) -> None:
        given = training.plan
        self._given = given
        self._limits = limits
        self._is_raw = is_raw
        self._progress = Progress(limits.progress, limits.max_candidates)
        self._rng = np.random.default_rng([training.rows.seed, 0, 1])
        self._most_columns = len(given.encoded) + limits.max_new_columns
        self._taken_names = {*training.rows.frame.names, *given.key, *given.order}
        self._readings = read_columns(training)
        self._n_unread = count_unread(training)
        self.dotted_columns = dotted_columns(training)
        """The columns with thousands such as 12.500."""
        self.sample = Sample(training, limits.max_rows)
        self._candidates = Candidates(
            self.sample, self._readings, given.scheme, limits, self._taken_names
        )
        self._model = GainModel(self.sample.labels, self.sample.holdout.judged)
        """The fit on the numeric columns and on all that ``plan`` has so far."""
        self._trials: list[Trial] = []
        self._bundle_trials: list[BundleTrial] = []

        self.plan = given
        self.alphas: dict[str, Any] = {}
        """The alphas that the final fit must not estimate again, in the form of ``smooth_``."""
        self.n_screened = 0
        """The number of crosses that were looked at."""

    @property
    def hides_time(self) -> bool:
        """Whether the time column of `Past` must stay out of the result."""
        return self._candidates.hides_time

    @property
    def keys_to_fix(self) -> list[str]:
        """The keys that the search gave only a count, which a refresh must leave as they are.

        More labels make a mean more exact, but only move a count out of the range that the model
        knows. Under `Past`, the model has seen the counts move.
        """
        if self.plan.past:
            return []
        counted = [key for key in self.plan.keys if stats_of(self.plan, key) == ("count",)]
        return [key.name for key in counted if stats_of(self._given, key) != ("count",)]

    def run(self) -> Self:
        # First the model takes in what the user's model will have in any case.
        self._add_numbers()
        factors = self._candidates.factors()
        proposals = self._proposals_of(factors)
        given_gains = self._add_given_keys()
        hinted = [key for key, gain in given_gains.items() if gain.z >= HINT_Z]
        useful = [key for key, gain in given_gains.items() if gain.z >= least_z(len(given_gains))]

        self._try_texts()
        findings = self._discover(factors, proposals)
        terms = [trial.key for trial, _ in findings if trial.gain.z > 0]
        joint = self._candidates.joint_of([*hinted, *terms])
        self._add_findings(findings, joint)
        if joint:
            self._try_joint(joint)
        if self._candidates.allows_counts:
            added = [trial.key for trial, _ in findings if trial.decision == "added"]
            self._try_counts([*given_gains, *added], useful)

        has_signal = bool(useful) or any(trial.decision == "added" for trial in self._trials)
        if has_signal and self._limits.max_new_columns and self.sample.holdout.can_be_halved:
            self._try_bundles(self._bundles(factors, proposals, joint))
        if self.sample.is_compressed:
            chosen = list(self.plan.keys[len(self._given.keys) :])
            if self._is_raw:
                chosen += useful
            self._guard_against_huge_amounts(chosen)
        self._progress.finish(len(self.plan.encoded) - len(self._given.encoded))
        return self

    def report(self, library: str) -> Any:
        """The frame that becomes ``report_``."""
        return report_of(self._all_trials, self._readings, self._n_unread, library)

    @property
    def _all_trials(self) -> list[Trial | BundleTrial]:
        return [*self._trials, *self._bundle_trials]

    def _add_numbers(self) -> None:
        """Add the prior and the numeric columns, so that their straight-line effect is no gain."""
        self._model.add(self.sample.prior())
        for values in self.sample.numbers():
            is_finite = np.isfinite(values)
            largest = np.abs(values[is_finite]).max(initial=0)
            if largest > 0:
                scaled = values / largest  # Their squares must not overflow.
                filled = np.where(is_finite, scaled, np.median(scaled[is_finite]))
                self._model.add(filled[None])

    def _proposals_of(self, factors: list[Factor]) -> Proposals:
        """Rank the factors by their strength alone, before the given keys explain it away."""
        residual = self._model.weighted_residual
        strengths = []
        for factor in factors:
            _, codes = self.sample.coded(factor.member)
            blocks = blocks_to_screen(self.sample, factor.held_out)
            strengths.append(screen(residual, codes, factor.n_levels, blocks))
        return Proposals(factors, strengths, self._limits.max_depth or len(factors))

    def _add_given_keys(self) -> dict[Key, Gain]:
        """Add the given keys, and return the gain of each alone, if a row has one level in it."""
        sample = self.sample
        keys = self._given.keys
        without_keys = self._model.copy()
        gains = {}
        for key, encodings in zip(keys, sample.encode_keys(keys), strict=True):
            if key in key.partitions:
                codes, n_levels = sample.levels(key.members)
                clusters = sample.holdout.clusters(codes, n_levels)
                encoded = EncodedKey(key, n_levels, encodings, clusters, "mean")
                gains[key] = encoded.gain(without_keys)
            for encoding in encodings:
                self._model.add(encoding)
        return gains

    def _try_texts(self) -> None:
        """Try what the items and the tokens of a text add to the text as a whole."""
        text_keys = self._candidates.text_keys()
        for kind, key in text_keys:
            plan = with_offer(self.plan, key)
            if plan is None:
                continue
            [encodings] = self.sample.encode_keys([key])
            model = self._model.copy()
            trial = Trial(kind, key, None, model.add_all(encodings))
            self._trials.append(trial)
            if trial.gain.z >= least_z(len(text_keys)) and self._adopt(trial, plan):
                self._model = model

    def _discover(
        self, factors: list[Factor], proposals: Proposals
    ) -> list[tuple[Trial, EncodedKey]]:
        """Find the bins and crosses that gain more than chance, and return each with its trial."""
        # It gets a copy of the model, since not all that it accepts will earn a column.
        discovery = Discovery(
            self.sample,
            factors,
            self._model.copy(),
            self._limits.max_candidates,
            self._progress,
            self._candidates.held_out_for_crosses(),
        )
        discovery.find_singles()
        discovery.find_crosses(proposals, self._rng)
        self.n_screened = discovery.n_screened
        self._trials += discovery.trials.values()
        return [(discovery.trials[encoded.key], encoded) for encoded in discovery.accepted]

    def _add_findings(self, findings: list[tuple[Trial, EncodedKey]], joint: Key | None) -> None:
        """Give columns to the findings that pay for them, the largest gains first."""
        reserved = self._room_for(joint)
        for trial, encoded in sorted(findings, key=lambda finding: -finding[0].gain.share):
            trial.key = with_short_name(trial.key, {*self._taken_names, *self.plan.key})
            if encoded.statistic is None:
                trial.decision = "too small"
                continue
            plan = with_offer(self.plan, trial.key, encoded.statistic)
            if self._adopt(trial, plan, reserved=reserved):
                encoded.add_to(self._model)

    def _room_for(self, joint: Key | None) -> int:
        """The columns to keep free for the joint score, which carries all findings without one."""
        plan = None if joint is None else with_offer(self.plan, joint)
        if plan is None:
            return 0
        width = self._new_columns_in(plan)
        return width if width < self._limits.max_new_columns else 0

    def _try_joint(self, joint: Key) -> None:
        [[scores]] = self.sample.encode_keys([joint])
        trial = Trial("joint", joint, None, self._model.gain(scores))
        if trial.gain.z >= HINT_Z and self._adopt(trial, with_offer(self.plan, joint)):
            self._model.add(scores)
            terms = {Key(part.members) for part in joint.parts}
            for earlier in self._trials:
                if earlier.decision != "added" and replace(earlier.key, alias=None) in terms:
                    earlier.decision = "in joint"
        self._trials.append(trial)

    def _try_counts(self, keys: list[Key], useful: list[Key]) -> None:
        """Try the count of each key, the largest gains first.

        A count holds no label, so for a key that is known to be ``useful`` a hint of gain is
        enough, and the column is free.
        """
        counts = [self._count_of(key) for key in keys if "count" not in stats_of(self.plan, key)]
        for count in sorted(counts, key=lambda count: -count.gain(self._model).share):
            trial = Trial("count", count.key, count.n_levels, count.gain(self._model))
            self._trials.append(trial)
            is_useful = count.key in useful
            bar = HINT_Z if is_useful else least_z(len(keys))
            if abs(trial.gain.z) < bar:
                continue
            if self._adopt(trial, with_offer(self.plan, count.key, "count"), is_free=is_useful):
                count.add_to(self._model)

    def _count_of(self, key: Key) -> EncodedKey:
        """A key's count, in the form in which a straight line makes the most of it.

        A tree may read a count as a size, as rarity, or as a reason to doubt the level's mean.
        """
        sample = self.sample
        codes, n_levels = sample.levels(key.members)
        statistic, encodings = sample.encode_levels(codes, n_levels)
        forms: list[Floats] = []
        for counts, means in zip(sample.count_levels(codes, n_levels), encodings, strict=True):
            n_rows = np.maximum(counts, 0) / sample.labels.weights().mean()
            rarity = 1 / (1 + n_rows)
            forms += [np.log1p(n_rows), rarity]
            if statistic == "mean":
                forms.append((rarity - rarity.mean()) * (means - means.mean(axis=1, keepdims=True)))
        clusters = sample.holdout.clusters(codes, n_levels)
        best = max(forms, key=lambda form: abs(self._model.gain(form, clusters).z))
        return EncodedKey(key, n_levels, [best], clusters, "count")

    def _bundles(
        self, factors: list[Factor], proposals: Proposals, joint: Key | None
    ) -> list[Bundle]:
        pairs = weak_pairs(factors, proposals, self._limits.max_candidates)
        stand_in = joint if self._is_raw else None  # Keys that the user named keep their means.
        candidates = self._candidates
        given = partitions_among(self._given.keys)
        return bundles_of(
            self.sample,
            self._trials,
            pairs,
            stand_in,
            allows_counts=candidates.allows_counts,
            has_rare_class=any(map(candidates.outnumbers_rare_class, given)),
        )

    def _try_bundles(self, bundles: list[Bundle]) -> None:
        """Put outputs that pay only together, or only for trees, to a boosted model."""
        every_offer = [offer for bundle in bundles for offer in bundle.offers]
        widest = with_offers(self.plan, every_offer, math.inf)
        if widest.stats == self.plan.stats:
            return
        booster = Booster(self.sample, widest, self._rng)
        losses = booster.losses(self.plan)
        for bundle in bundles:
            start = self._given if bundle.replaces_findings else self.plan
            plan = with_offers(start, bundle.offers, self._most_columns)
            plan = without_means(plan, bundle.replaces_means_of)
            if plan.stats == self.plan.stats or not set(bundle.needs) <= set(self.plan.keys):
                continue
            new_losses = booster.losses(plan)
            trial = BundleTrial(bundle.name, booster.gain(losses, new_losses))
            self._bundle_trials.append(trial)
            cost = 0 if bundle.replaces_findings else self._limits.column_cost
            if trial.gain.z >= bundle.least_z and trial.gain.worth >= cost:
                if bundle.replaces_findings:
                    self._note_as_replaced()
                trial.decision = "added"
                self.plan = plan
                losses = new_losses
        self._note_what_came_in_bundles()

    def _note_as_replaced(self) -> None:
        for trial in self._all_trials:
            if trial.decision == "added":
                trial.decision = "replaced"

    def _note_what_came_in_bundles(self) -> None:
        for trial in self._trials:
            statistic = "count" if trial.kind == "count" else "mean"
            if trial.decision != "added" and statistic in stats_of(self.plan, trial.key):
                trial.decision = "in bundle"

    def _guard_against_huge_amounts(self, keys: list[Key]) -> None:
        """Prepare keys that were chosen on compressed amounts for the real ones.

        A few huge amounts would flatten these keys, or drown their means. So the keys keep the
        alphas of the search, and get a median.
        """
        sample = self.sample
        if keys and self._given.options.smooth == "auto":
            plan = sample.plan_of(keys, {key.name: "mean" for key in keys})
            fitted, _ = fit_quietly(plan, sample.holdout.rows)
            self.alphas = public_attributes(fitted)["smooth_"]
        if self._candidates.allows_medians:
            medians = [
                Offer(key, "median")
                for key in partitions_among(keys)
                if "mean" in stats_of(self.plan, key)
            ]
            self.plan = with_offers(self.plan, medians, self._most_columns)

    def _adopt(
        self, trial: Trial, plan: EncoderPlan | None, *, reserved: int = 0, is_free: bool = False
    ) -> bool:
        """Take a wider plan if the trial's gain pays for it, and record the decision.

        ``plan`` is what `with_offer` gave. It must leave ``reserved`` columns of the budget.
        """
        if plan is None:
            trial.decision = "name taken"
            return False
        cost = self._limits.column_cost * self._new_columns_in(plan)
        if not is_free and trial.gain.worth < cost:
            trial.decision = "too small"
            return False
        if len(plan.encoded) + reserved > self._most_columns:
            trial.decision = "over budget"
            return False
        trial.decision = "added"
        self.plan = plan
        return True

    def _new_columns_in(self, plan: EncoderPlan) -> int:
        return len(plan.encoded) - len(self.plan.encoded)

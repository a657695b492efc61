"""The noise that ``Past(blur=...)`` adds to the values of training rows.

The mean of a large level moves so slowly that its last digits date a row. Where labels vary with
time, trees then learn which days were bad, and that is of no use on later ones. `blurs_of` sizes
the noise of each output, and an engine adds it with the methods of its `Blur`.
"""

import math
from dataclasses import dataclass

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Operand
from meanfold.keys import Key
from meanfold.plan.outputs import Measure, Output
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.folds import PRIME
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.state.base import State
from meanfold.statistics import MEAN, Context

USUAL_BLUR = 0.05
"""The noise of ``blur="auto"``, in standard deviations of a label within its level. That is as
uncertain as the mean of 400 labels, so smaller levels lose little."""

CYCLE = 65_521
"""The noise repeats after so many rows, so that it is worked out once however long a table is.
The number is a prime, so that no regular order of the rows keeps step with it."""

_MARGIN = 3
"""A rate within so many deviations of the noise from 0 or 1 stays exact, or it would drown."""

_STEPS_IN_A_DEVIATION = 1000
"""A statistic's slope is measured over a step that is so many times smaller than the noise."""


@dataclass(frozen=True)
class Blur:
    """The noise on one output."""

    deviation: float
    """The standard deviation of the noise."""
    is_rate: bool
    """Whether the output is kept within 0 and 1, and left exact near them."""
    unseen: float | None
    """The value that marks a row without evidence, and so must stay as it is."""
    seeds: tuple[int, int]
    """The factor and the shift with which `draws` scrambles the row numbers."""

    def draws(self, places: Operand) -> Operand:
        """Return whole numbers below `PRIME` that look random, for row numbers modulo `CYCLE`.

        They are arithmetic, so that a row gets the same noise in memory and on an engine.
        """
        factor, shift = self.seeds
        mixed = (places * factor + shift) % PRIME
        return mixed * mixed % PRIME

    def noise(self, draws: Operand, ops: Arithmetic) -> Operand:
        """Return the noise that some `draws` stand for."""
        return self.deviation * _normal(draws, ops)

    def apply(self, values: Operand, noise: Operand, ops: Arithmetic) -> Operand:
        """Return the values with their `noise`."""
        blurred = values + noise
        if self.is_rate:
            margin = _MARGIN * self.deviation
            is_near_edge = (values < margin) | (values > 1 - margin)
            blurred = ops.where(is_near_edge, values, ops.clip(blurred, 0.0, 1.0))
        if self.unseen is None:
            return blurred
        return ops.where(values == self.unseen, values, blurred)


def _normal(draws: Operand, ops: Arithmetic) -> Operand:
    """Turn uniform draws into nearly standard normal ones, by the formula of Polya (1949)."""
    uniform = (draws + 0.5) * (2 / (PRIME + 1)) - 1  # It is never exactly -1, 0 or 1.
    square = uniform * uniform
    # Dividing by the mean of log(1 - square) gives the result a variance of 1.
    mean_log = 2 * math.log(2) - 2
    return uniform * (ops.log(1 - square) / square * (1 / mean_log)) ** 0.5


def blurs_of(state: State) -> dict[str, Blur]:
    """Return the blur of each output that has one, by the output's name."""
    plan = EncoderPlan.of(state)
    blur = plan.scheme.blur
    if not blur:
        return {}
    within = [_least_within(state, column) for column in range(plan.width)]
    # Outputs are numbered by name, so that the order of the columns does not change the noise.
    numbers = {name: number for number, name in enumerate(sorted(plan.encoded, key=str.casefold))}
    blurs = {}
    for key in plan.keys:
        for output in plan.outputs[key.name]:
            measure = output.measure
            shrinkage = state.shrinkages[key.path][measure.column]
            if _is_constant(key, shrinkage):
                continue  # A constant cannot date a row.
            if isinstance(blur, str):
                is_rate = _is_rate(state, output)
                deviation = _usual_deviation(state, output, shrinkage, within[measure.column])
            elif measure.statistic == MEAN:
                is_rate = False
                deviation = blur * math.sqrt(_variance(state, measure.column))
            else:
                continue
            if deviation:
                seeds = _seeds(plan.options.seed, numbers[output.name])
                blurs[output.name] = Blur(deviation, is_rate, plan.options.unseen, seeds)
    return blurs


def _is_constant(key: Key, shrinkage: Shrinkage) -> bool:
    return key.parent is None and shrinkage.smoothing == NO_EFFECT


def _is_rate(state: State, output: Output) -> bool:
    is_mean = output.measure.statistic == MEAN and output.reduce != "sum"
    return is_mean and state.plan.is_rate(output.measure.column)


def _seeds(seed: int, number: int) -> tuple[int, int]:
    factor, shift = np.random.default_rng([seed, number + 1, 1]).integers(1, PRIME, size=2).tolist()
    return factor, shift


def _variance(state: State, column: int) -> float:
    overall = state.overall.column(column)
    return float(overall.scatter(ARRAYS)[0] / overall.weight[0])


def _least_within(state: State, column: int) -> float:
    """Return the smallest variance within the levels of any key, and at most that of all labels."""
    least = _variance(state, column)
    for key in state.plan.keys:
        within = state.shrinkages[key.path][column].within
        if within is not None:
            least = min(least, within)
    return least


def _usual_deviation(state: State, output: Output, shrinkage: Shrinkage, within: float) -> float:
    """Return the noise of ``blur="auto"``, which only a mean under an estimated alpha needs."""
    measure = output.measure
    if not shrinkage.centres or not measure.statistic.builds_on_mean:
        return 0.0
    past = state.plan.past
    if past and past.timing.stretches[measure.window].lag is not None:
        return 0.0  # A lag has other labels in each period, so it does not creep as a clock does.
    of_mean = USUAL_BLUR * math.sqrt(within)
    if _is_rate(state, output):
        return of_mean  # `Blur.apply` spares the rows that are near 0 or 1.
    centre = shrinkage.centres["mean"]
    if state.plan.is_rate(measure.column) and min(centre, 1 - centre) < _MARGIN * of_mean:
        return 0.0
    if measure.statistic == MEAN or not of_mean:
        return of_mean
    return _carried_over(state, measure, shrinkage, of_mean)


def _carried_over(state: State, measure: Measure, shrinkage: Shrinkage, of_mean: float) -> float:
    """Return how far a statistic moves if the mean moves by ``of_mean``, at the centre."""
    overall = state.overall.column(measure.column)
    offset = state.plan.offsets[measure.column]

    def value_at(distance: float) -> float:
        mean = overall.total / overall.weight + distance
        context = Context(ARRAYS, shrinkage, overall, offset=offset, mean=mean)
        _, values = measure.statistic.evaluate(overall, context)
        return float(values[0])

    step = of_mean / _STEPS_IN_A_DEVIATION
    return of_mean * abs(value_at(step) - value_at(-step)) / (2 * step)

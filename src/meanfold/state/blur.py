"""The noise that ``Past(blur=...)`` adds to the values of training rows.

The mean of a large level moves so slowly that its last digits date a row. Where labels vary with
time, trees then learn which days were bad, and that is of no use on later ones.
"""

import math
from dataclasses import dataclass

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Operand
from meanfold.plan.outputs import Measure, Output
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.fold_assignment import PRIME
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.state.base import State
from meanfold.statistics import MEAN, Context

USUAL_BLUR = 0.05
"""In deviations. It is as uncertain as the mean of 400 labels, so smaller levels lose little."""

_MARGIN = 3
"""A rate within so many deviations of the noise from 0 or 1 stays exact, or it would drown."""


@dataclass(frozen=True)
class Blur:
    """The noise on one output."""

    deviation: float
    is_rate: bool
    """Whether the output is kept within 0 and 1, and left exact near them."""
    unseen: float | None
    """The value that marks a row without evidence, and so must stay as it is."""
    seeds: tuple[int, int]

    def draws(self, places: Operand) -> Operand:
        """Whole numbers below `PRIME` that look random, for row numbers below it.

        They are arithmetic, so that a row gets the same noise in memory and on an engine.
        """
        mixed = (places * self.seeds[0] + self.seeds[1]) % PRIME
        return mixed * mixed % PRIME

    def apply(self, values: Operand, draws: Operand, ops: Arithmetic) -> Operand:
        """Return the values with the noise that their `draws` stand for."""
        blurred = values + self.deviation * _normal(draws, ops)
        if self.is_rate:
            margin = _MARGIN * self.deviation
            is_near_edge = (values < margin) | (values > 1 - margin)
            blurred = ops.where(is_near_edge, values, ops.clip(blurred, 0.0, 1.0))
        if self.unseen is None:
            return blurred
        return ops.where(values == self.unseen, values, blurred)


def _normal(draws: Operand, ops: Arithmetic) -> Operand:
    """Even draws as nearly standard normal ones, by the approximation of Polya (1949)."""
    even = (draws + 0.5) * (2 / (PRIME + 1)) - 1  # never exactly -1, 0 or 1
    square = even * even
    mean_log = 2 * math.log(2) - 2
    return even * (ops.log(1 - square) / square * (1 / mean_log)) ** 0.5


def blurs_of(state: State) -> dict[str, Blur]:
    """The blur of each output that has one, by the output's name."""
    plan, blurs = EncoderPlan.of(state), {}
    if not plan.scheme.blur:
        return {}
    within = [_least_within(state, column) for column in range(plan.width)]
    # Outputs are numbered by name, so that the order of the columns does not change the noise.
    numbers = {name: number for number, name in enumerate(sorted(plan.encoded, key=str.casefold))}
    for key in plan.keys:
        for output in plan.outputs[key.name]:
            measure = output.measure
            shrinkage = state.shrinkages[key.path][measure.column]
            if key.parent is None and shrinkage.smoothing == NO_EFFECT:
                continue  # a constant cannot date a row
            deviation, is_rate = 0.0, False
            if isinstance(plan.scheme.blur, str):
                if shrinkage.centres and measure.statistic.builds_on_mean:
                    of_mean = USUAL_BLUR * math.sqrt(within[measure.column])
                    is_rate = _is_rate(state, output)
                    deviation = (
                        of_mean if is_rate else _carried_over(state, measure, shrinkage, of_mean)
                    )
            elif measure.statistic == MEAN:
                deviation = plan.scheme.blur * math.sqrt(_variance(state, measure.column))
            if deviation:
                rng = np.random.default_rng([plan.options.seed, numbers[output.name] + 1, 1])
                factor, shift = rng.integers(1, PRIME, size=2).tolist()
                blurs[output.name] = Blur(deviation, is_rate, plan.options.unseen, (factor, shift))
    return blurs


def _variance(state: State, column: int) -> float:
    overall = state.overall.column(column)
    return float(overall.scatter(ARRAYS)[0] / overall.weight[0])


def _least_within(state: State, column: int) -> float:
    """The smallest variance within levels that any key has, and at most that of all labels."""
    by_key = (state.shrinkages[key.path][column].within for key in state.plan.keys)
    return min([_variance(state, column), *(each for each in by_key if each is not None)])


def _carried_over(state: State, measure: Measure, shrinkage: Shrinkage, of_mean: float) -> float:
    """How far a statistic moves if the mean moves by ``of_mean``, by its slope at the centre."""
    centre = shrinkage.centres["mean"]
    if state.plan.is_rate(measure.column) and min(centre, 1 - centre) < _MARGIN * of_mean:
        return 0.0
    if measure.statistic == MEAN or not of_mean:
        return of_mean
    overall = state.overall.column(measure.column)
    offset = state.plan.offsets[measure.column]

    def value_at(distance: float) -> float:
        mean = overall.total / overall.weight + distance
        context = Context(ARRAYS, shrinkage, overall, offset=offset, mean=mean)
        _, values = measure.statistic.evaluate(overall, context)
        return float(values[0])

    step = of_mean / 1000
    return of_mean * abs(value_at(step) - value_at(-step)) / (2 * step)


def _is_rate(state: State, output: Output) -> bool:
    is_mean = output.measure.statistic == MEAN and output.reduce != "sum"
    return is_mean and state.plan.is_rate(output.measure.column)

"""The encoded columns while they are being filled in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.threads import for_each
from meanfold.data.values import Kind, to_floats
from meanfold.keys import ItemEntries, Key
from meanfold.levels import blocks
from meanfold.plan.aggregates import read_amounts
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import VisibleCells
from meanfold.smoothing.blend import Shrinkage
from meanfold.state.blur import Blur
from meanfold.state.evaluation import evaluate_cells

_ROWS_IN_CACHE = 1 << 13


class Result:
    """One block of memory for all outputs. Each key writes its own rows of it."""

    def __init__(self, plan: Plan, frame: Frame) -> None:
        plan.require_size(frame.n_rows)
        self.plan, self.frame = plan, frame
        self.block = np.empty((len(plan.encoded), frame.n_rows), plan.options.dtype)
        for number in plan.number_keys:
            self.block[plan.encoded[number.name]] = to_floats(number.members[0].read(frame))

    def write(
        self,
        key: Key,
        measure: Measure,
        values: Floats,
        cells: Integers | None,
        items: ItemEntries | None = None,
    ) -> None:
        """Fill the outputs of a measure, where entry ``i`` has the value ``values[cells[i]]``."""
        into = {
            output.reduce or "": self.block[self.plan.encoded[output.name]]
            for output in self.plan.outputs_of(key, measure)
        }
        if items is not None:
            items.summarise(values, cells, into)
            return
        for column in into.values():
            if cells is None:
                column[:] = values
            elif len(cells) * 20 < len(values):  # a few rows must not pay for casting every level
                column[:] = values.take(cells, mode="wrap")
            else:
                _spread(values.astype(column.dtype, copy=False), cells, column)

    def write_visible(
        self,
        key: Key,
        shrinkages: Sequence[Shrinkage],
        windows: Sequence[VisibleCells],
        parents: Mapping[Measure, Floats],
        items: ItemEntries | None,
        count: VisibleCells | None = None,
    ) -> dict[Measure, Floats]:
        """Encode what entries see. ``parents``, and what is returned, are estimates by row."""
        plan = EncoderPlan.of(self)
        has_child, estimates = plan.has_child(key), {}
        jobs: dict[int, tuple[VisibleCells, list[Measure]]] = {}
        for measure in plan.measures[key.name]:
            visible = (
                count if count and not measure.statistic.uses_labels else windows[measure.window]
            )
            jobs.setdefault(id(visible), (visible, []))[1].append(measure)
        for visible, measures in jobs.values():
            wanted = [*measures, *plan.means_under(measures)] if parents else []
            priors = {
                measure: _by_cell(parents[measure], visible)
                for measure in wanted
                if measure in parents
            }
            kept, values = evaluate_cells(
                plan, shrinkages, visible, measures, priors, keep_estimates=has_child
            )
            for measure in measures:
                self.write(key, measure, values[measure], visible.cells, items)
            for measure, estimate in kept.items():
                estimates[measure] = estimate if visible.cells is None else estimate[visible.cells]
        return estimates

    def add_noise(self, key: Key, blurs: Mapping[str, Blur]) -> None:
        """Each output has a stream of its own, so threads cannot change the draws."""
        options = EncoderPlan.of(self).options
        for output in self.plan.outputs[key.name]:
            number = self.plan.encoded[output.name]
            values = self.block[number]
            if options.noise and output.measure.statistic.uses_labels:
                rng = np.random.default_rng([options.seed, number + 1])
                values *= rng.normal(1, options.noise, len(values))
            if blur := blurs.get(output.name):
                for rows in blocks(len(values), _ROWS_IN_CACHE):
                    draws = blur.draws(np.arange(rows.start, rows.stop))
                    values[rows] = blur.apply(values[rows], draws, ARRAYS)

    def to_native(self) -> Any:
        plan, present = self.plan, self.frame.position
        for name, (column, operation) in plan.relative_outputs.items():
            values = self.block[plan.encoded[name]]
            values[:] = operation(read_amounts(self.frame.column(column), column), values)
        order = [name for name in plan.order if name in plan.encoded or name in present]
        result = self.frame.with_columns(order, list(plan.encoded), self.block)
        if plan.options.remainder == "numbers":
            for place, name in enumerate(order):
                if name not in plan.encoded and self._holds_numbers_as_objects(name):
                    result.isetitem(place, to_floats(self.frame.column(name)))
        return result

    def _holds_numbers_as_objects(self, name: str) -> bool:
        """As pandas holds decimals, and booleans with gaps. Models refuse such a column."""
        return self.frame.holds_objects(name) and self.frame.kind(name) in (
            Kind.NUMBER,
            Kind.MISSING,
        )


def _spread(values: Floats, cells: Integers, column: Floats) -> None:
    """``take`` widens its indices, so it is given few at a time."""
    for_each(lambda at: values.take(cells[at], out=column[at], mode="wrap"), blocks(len(cells)))


def _by_cell(by_entry: Floats, visible: VisibleCells) -> Floats:
    """Entries of one cell have one level and see the same rows, so they share their parent's."""
    if visible.cells is None:
        return by_entry
    by_cell = np.zeros(visible.shape).ravel()
    by_cell[visible.cells] = by_entry
    return by_cell

"""The result of an encoding in memory, while its columns are being filled in."""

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
from meanfold.state.blur import CYCLE, Blur
from meanfold.state.evaluation import evaluate_cells

_LEVELS_PER_ROW = 20
"""With more levels for each row than this, the rows pick their values before any are cast."""


class Result:
    """One block of memory for all encoded columns. Threads fill it in, each for its own keys.

    Values are computed by cell: all entries that have one level and see the same rows share one.
    An entry is a row or, for a key with items, one item of a row.
    """

    def __init__(self, plan: Plan, frame: Frame) -> None:
        plan.require_size(frame.n_rows)
        self.plan = plan
        self.frame = frame
        self._block = np.empty((len(plan.encoded), frame.n_rows), plan.options.dtype)
        for key in plan.number_keys:
            self.column(key.name)[:] = to_floats(key.members[0].read(frame))

    def column(self, name: str) -> Floats:
        """Return the memory of an encoded column, to be written to."""
        column: Floats = self._block[self.plan.encoded[name]]
        return column

    def write(
        self,
        key: Key,
        measure: Measure,
        values: Floats,
        cells: Integers | None,
        items: ItemEntries | None = None,
    ) -> None:
        """Fill the outputs of a measure, where entry ``i`` has the value ``values[cells[i]]``.

        Without ``cells``, there is a value for each entry.
        """
        outputs = self.plan.outputs_of(key, measure)
        if items is not None:
            by_summary = {str(output.reduce): self.column(output.name) for output in outputs}
            items.summarise(values, cells, by_summary)
            return
        for output in outputs:
            _fill(self.column(output.name), values, cells)

    def write_visible(
        self,
        key: Key,
        shrinkages: Sequence[Shrinkage],
        windows: Sequence[VisibleCells],
        parents: Mapping[Measure, Floats],
        items: ItemEntries | None,
        count: VisibleCells | None = None,
    ) -> dict[Measure, Floats]:
        """Fill the outputs of an encoder's key from what its entries see in each window.

        ``parents`` has the estimates of the key above for each row, and those of this key are
        returned for its child. ``count`` is what statistics without labels see, if that is more.
        """
        plan = EncoderPlan.of(self)
        for_child = {}
        for visible, measures in _grouped_by_view(plan.measures[key.name], windows, count):
            wanted = {*measures, *plan.means_under(measures)}
            priors = {m: _by_cell(by_row, visible) for m, by_row in parents.items() if m in wanted}
            estimates, values = evaluate_cells(
                plan, shrinkages, visible, measures, priors, keep_estimates=plan.has_child(key)
            )
            for measure in measures:
                self.write(key, measure, values[measure], visible.cells, items)
            for measure, by_cell in estimates.items():
                for_child[measure] = by_cell if visible.cells is None else by_cell[visible.cells]
        return for_child

    def add_noise(self, key: Key, blurs: Mapping[str, Blur]) -> None:
        """Apply ``noise`` and the blurs to the training values of an encoder's key."""
        options = EncoderPlan.of(self).options
        for output in self.plan.outputs[key.name]:
            values = self.column(output.name)
            if options.noise and output.measure.statistic.uses_labels:
                # Each output has a stream of its own, so threads cannot change the draws.
                rng = np.random.default_rng([options.seed, self.plan.encoded[output.name] + 1])
                values *= rng.normal(1, options.noise, len(values))
            if blur := blurs.get(output.name):
                noise = blur.noise(blur.draws(np.arange(min(len(values), CYCLE))), ARRAYS)
                for rows in blocks(len(values), CYCLE):
                    values[rows] = blur.apply(values[rows], noise[: rows.stop - rows.start], ARRAYS)

    def to_native(self) -> Any:
        """Finish the result, as the user's kind of table with the columns that pass through."""
        plan, frame = self.plan, self.frame
        for name, (column, operation) in plan.relative_outputs.items():
            values = self.column(name)
            values[:] = operation(read_amounts(frame.column(column), column), values)
        order = [name for name in plan.order if name in plan.encoded or name in frame.position]
        names, block = list(plan.encoded), self._block
        if frame.as_written:
            columns = dict(zip(names, block, strict=True))
            columns |= {name: to_floats(frame.column(name)) for name in frame.as_written}
            names = [name for name in order if name in columns]
            block = np.array([columns[name] for name in names], block.dtype)
        table = frame.with_columns(order, names, block)
        if plan.options.remainder == "numbers":
            for position, name in enumerate(order):
                if name not in plan.encoded and _holds_numbers_as_objects(frame, name):
                    table.isetitem(position, to_floats(frame.column(name)))
        return table


def _holds_numbers_as_objects(frame: Frame, name: str) -> bool:
    """That is how pandas holds decimals, and booleans with gaps. Models refuse such a column."""
    return frame.holds_objects(name) and frame.kind(name) in (Kind.NUMBER, Kind.MISSING)


def _fill(column: Floats, values: Floats, cells: Integers | None) -> None:
    """Write ``values[cells]`` to a column. The mode "wrap" spares NumPy a check and a buffer."""
    if cells is None:
        column[:] = values
    elif len(cells) * _LEVELS_PER_ROW < len(values):
        column[:] = values.take(cells, mode="wrap")
    else:
        cast = values.astype(column.dtype, copy=False)
        # `take` widens its indices, so it is given few at a time.
        for_each(lambda at: cast.take(cells[at], out=column[at], mode="wrap"), blocks(len(cells)))


def _grouped_by_view(
    measures: Sequence[Measure], windows: Sequence[VisibleCells], count: VisibleCells | None
) -> list[tuple[VisibleCells, list[Measure]]]:
    """Group the measures by the cells that they see, so that each view is computed once."""
    by_window: list[list[Measure]] = [[] for _ in windows]
    counting = []
    for measure in measures:
        if count is not None and not measure.statistic.uses_labels:
            counting.append(measure)
        else:
            by_window[measure.window].append(measure)
    groups = [(view, group) for view, group in zip(windows, by_window, strict=True) if group]
    if count is not None and counting:
        groups.append((count, counting))
    return groups


def _by_cell(by_entry: Floats, visible: VisibleCells) -> Floats:
    """Return a parent's estimate for each cell. All entries of a cell have the same one."""
    if visible.cells is None:
        return by_entry
    by_cell = np.zeros(visible.shape).ravel()
    by_cell[visible.cells] = by_entry
    return by_cell

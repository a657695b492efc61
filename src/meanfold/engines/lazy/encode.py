"""From the evidence that rows see under a scheme to the lazy result."""

from collections.abc import Mapping, Sequence
from itertools import chain

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, Native, SizedFrame
from meanfold.engines.lazy.evidence_columns import SumColumns, VisibleSums, tally
from meanfold.engines.lazy.formulas import EXPRESSIONS, Steps, evaluate_hierarchy
from meanfold.engines.lazy.items import with_summaries
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes import LazyScheme
from meanfold.engines.lazy.schemes.folds import FOLD
from meanfold.keys import Key
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.fold_assignment import PRIME, fold_of_id
from meanfold.state.base import State
from meanfold.state.blur import Blur, blurs_of


def encode(state: State, members: Members, bound: LazyScheme, *, training: bool = False) -> Native:
    """Put beside the scheme's rows all that they see, and compute the outputs from it."""
    plan, engine = state.plan, members.engine
    blurs = blurs_of(state) if training else {}
    noise = training and EncoderPlan.of(state).options.noise
    frame = bound.rows
    if noise or blurs:  # rows are numbered before any join, which may change the order
        frame = engine.with_native(frame, {"place": engine.row_number()})
    encoding = _Encoding(state, members, bound)
    frame = encoding.by_cell(frame) if bound.has_cells else encoding.by_row(bound.begin(frame))
    frame = encoding.with_items(frame)
    if FOLD in bound.context:
        frame = encoding.failing_on_added_rows(frame)
    if noise:
        frame = _add_noise(engine, EncoderPlan.of(state), frame, encoding.outputs)
    if blurs:
        frame = _add_blur(engine, blurs, frame, encoding.outputs)
    return result(plan, members, frame, encoding.outputs)


class _Encoding:
    """Each method adds columns to the rows, and to ``outputs`` the expressions that read them."""

    def __init__(self, state: State, members: Members, bound: LazyScheme) -> None:
        self.outputs: dict[str, nw.Expr] = {}
        self._state, self._members, self._bound = state, members, bound
        self._plan, self._engine = state.plan, members.engine
        self._families = [
            keys for keys in self._plan.hierarchies if keys[0] not in members.list_keys
        ]

    def by_row(self, frame: Lazy) -> Lazy:
        """Rows look up evidence, and the statistics are computed for every row."""
        steps = Steps()
        for family in self._families:
            frame, values = self._values(family, frame, self._bound.rows, steps)
            self.outputs |= self._by_name(family, values)
        return self._engine.before_grouping(steps.added_to(self._engine.boundary(frame)))

    def by_cell(self, frame: Lazy) -> Lazy:
        """The statistics are computed now, once for each cell, and rows look them up."""
        tables = [self._table(family) for family in self._families]  # first: see `Engine.keep`
        for table, on, names in tables:
            frame = self._engine.look_up(frame, table, on, {name: name for name in names})
        return frame

    def with_items(self, frame: Lazy) -> Lazy:
        members, bound = self._members, self._bound
        for key in members.list_keys:
            on, steps = [members.list_of(key), *bound.context], Steps()
            entries = members.entries(key, tally(bound.rows, on, {}))
            items, [values] = self._values([key], bound.begin(entries), entries, steps)
            items = self._engine.before_grouping(steps.added_to(items))
            frame, summaries = with_summaries(
                self._engine, self._plan, key, frame, items=items, values=values, on=on
            )
            self.outputs |= summaries
        return frame

    def failing_on_added_rows(self, frame: Lazy) -> Lazy:
        """A row that the fit never read would get null, if no other row had its level and fold."""
        problem = (
            "meanfold: X has a row that it lacked during fit_transform. Store the result before "
            "the source changes, and give new rows to transform."
        )
        names = {output: f"encoded{self._plan.encoded[output]}" for output in self.outputs}
        values = {name: self.outputs[output] for output, name in names.items()}
        frame = frame.with_columns(**values, added_row=nw.lit(problem))
        self.outputs = {output: nw.col(name) for output, name in names.items()}
        checked = {name: self._engine.or_fail(name, "added_row") for name in values}
        return self._engine.with_native(frame, checked) if checked else frame

    def _table(self, family: Sequence[Key]) -> tuple[SizedFrame, list[str], list[str]]:
        """A family's outputs by cell, the columns to find a cell by, and those of the outputs."""
        bound, steps, columns = self._bound, Steps(), {}
        cells, on = bound.cells_of(family[-1]), [*self._members.on(family[-1]), *bound.context]
        frame, values = self._values(family, bound.begin(cells), cells, steps)
        for output, value in self._by_name(family, values).items():
            name = f"encoded{self._plan.encoded[output]}"
            columns[name], self.outputs[output] = value, nw.col(name)
        table = self._engine.keep(steps.added_to(frame).select(*on, SIZE, **columns))
        return table, on, list(columns)

    def _values(
        self, family: Sequence[Key], frame: Lazy, entries: Lazy, steps: Steps
    ) -> tuple[Lazy, list[dict[Measure, nw.Expr]]]:
        """Join what each key of a family sees. ``entries`` is as in `LazyScheme.join`."""
        bound, visible = self._bound, []
        for key in family:
            frame, cells = bound.join(frame, entries, key, f"key{self._plan.keys.index(key)}")
            visible.append(_only(cells, self._members.has_evidence(key)))
        return frame, evaluate_hierarchy(
            self._state, family, visible, steps, overall=bound.overall, scale=bound.scale
        )

    def _by_name(
        self, family: Sequence[Key], values: Sequence[Mapping[Measure, nw.Expr]]
    ) -> dict[str, nw.Expr]:
        outputs, pairs = self._plan.outputs, zip(family, values, strict=True)
        return {out.name: own[out.measure] for key, own in pairs for out in outputs[key.name]}


def _only(cells: VisibleSums, sees: nw.Expr | None) -> VisibleSums:
    if sees is None:
        return cells

    def seen(sums: SumColumns) -> SumColumns:
        return {name: nw.when(sees).then(value).otherwise(0.0) for name, value in sums.items()}

    return VisibleSums(list(map(seen, cells.windows)), cells.for_count and seen(cells.for_count))


def result(plan: Plan, members: Members, frame: Lazy, outputs: Mapping[str, nw.Expr]) -> Native:
    """The user's kind of frame, with the outputs among the columns that pass through."""
    dtype = nw.Float64 if plan.options.dtype == "float64" else nw.Float32
    numbers = {
        key.name: nw.col(members.of_member(key.member)).fill_null(np.nan)
        for key in plan.number_keys
    }
    source, outputs, columns = members.source, {**outputs, **numbers}, {}
    for name, (column, operation) in plan.relative_outputs.items():
        outputs[name] = operation(source.number(column), outputs[name]).fill_null(np.nan)
    for name in (*plan.order, *plan.label_columns):
        if name in outputs:
            columns[name] = outputs[name].cast(dtype)
        elif name in source.private:
            columns[name] = nw.col(source.private[name])
    return source.to_native(frame, columns)


def _add_noise(engine: Engine, plan: EncoderPlan, frame: Lazy, outputs: dict[str, nw.Expr]) -> Lazy:
    """Normal draws (Box and Muller, 1958) from the row's place, so a rerun repeats them."""
    uniform = {}
    for output in chain.from_iterable(plan.outputs.values()):
        if output.measure.statistic.uses_labels:
            number = plan.encoded[output.name]
            seeds = np.random.default_rng([plan.options.seed, number + 1]).integers(PRIME, size=2)
            names = [f"radius{number}", f"angle{number}"]
            for name, seed in zip(names, seeds.tolist(), strict=True):
                uniform[name] = fold_of_id(engine.col("place"), PRIME, seed)
            radius, angle = ((nw.col(name) + 0.5) / PRIME for name in names)
            radius, angle = (radius.log() * -2.0).sqrt(), angle * (2 * np.pi)
            outputs[output.name] *= 1 + plan.options.noise * (radius * angle.cos())
    return engine.with_native(frame, uniform) if uniform else frame


def _add_blur(
    engine: Engine, blurs: Mapping[str, Blur], frame: Lazy, outputs: dict[str, nw.Expr]
) -> Lazy:
    draws = {}
    for number, (name, blur) in enumerate(blurs.items()):
        draws[f"draw{number}"] = blur.draws(engine.col("place") % PRIME)
        outputs[name] = blur.apply(outputs[name], nw.col(f"draw{number}"), EXPRESSIONS)
    return engine.with_native(frame, draws)

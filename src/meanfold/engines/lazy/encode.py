"""From the evidence that rows see under a scheme to the lazy result.

Each step takes a frame, and returns an `_Encoded`: the frame with further columns, and the outputs
as expressions over it. `result` selects those expressions at the very end.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, Native, SizedFrame
from meanfold.engines.lazy.evidence_columns import SumColumns, VisibleSums, columns_under, tally
from meanfold.engines.lazy.folds import LazyFolds
from meanfold.engines.lazy.formulas import EXPRESSIONS, Steps, evaluate_hierarchy
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.scheme import LazyScheme
from meanfold.engines.lazy.table import LazyTable
from meanfold.keys import Key
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.folds import PRIME, fold_of_id
from meanfold.state.base import State
from meanfold.state.blur import CYCLE, Blur, blurs_of

Outputs: TypeAlias = dict[str, nw.Expr]
"""An expression for each output, by its name."""

_PLACE = "place"
"""The number of each training row, from which its random draws are made."""


class _Encoded(NamedTuple):
    frame: Lazy
    outputs: Outputs


def encode_new_rows(state: State, members: Members, scheme: LazyScheme) -> Native:
    """Encode the rows of a scheme with what they see."""
    frame, outputs = _Encoding(state, members, scheme).of(scheme.rows)
    return result(state.plan, members, frame, outputs)


def encode_training_rows(state: State, members: Members, scheme: LazyScheme) -> Native:
    """Encode the rows of a scheme with what they see, and add the noise and the blur."""
    plan, engine = EncoderPlan.of(state), members.engine
    blurs = blurs_of(state)
    rows = scheme.rows
    if plan.options.noise or blurs:  # Rows are numbered before any join can change their order.
        rows = engine.with_native(rows, {_PLACE: engine.row_number()})
    encoded = _Encoding(state, members, scheme).of(rows)
    if isinstance(scheme, LazyFolds):
        encoded = _failing_on_added_rows(engine, plan, encoded)
    if plan.options.noise:
        encoded = _with_noise(engine, plan, encoded)
    if blurs:
        encoded = _with_blur(engine, blurs, encoded)
    return result(plan, members, encoded.frame, encoded.outputs)


class _Encoding:
    """The steps that compute the outputs of every key under one scheme."""

    def __init__(self, state: State, members: Members, scheme: LazyScheme) -> None:
        self._state = state
        self._plan = state.plan
        self._members = members
        self._engine = members.engine
        self._scheme = scheme
        self._hierarchies = [
            keys for keys in state.plan.hierarchies if keys[0] not in members.list_keys
        ]

    def of(self, rows: Lazy) -> _Encoded:
        """Encode the scheme's rows, to which columns may have been added."""
        if isinstance(self._scheme, LazyFolds) and self._scheme.cells_see_alike:
            frame, outputs = self._by_cell(rows, self._scheme)
        else:
            frame, outputs = self._by_row(rows)
        for key in self._members.list_keys:
            frame, summaries = self._by_item(frame, key)
            outputs |= summaries
        return _Encoded(frame, outputs)

    def _by_row(self, rows: Lazy) -> _Encoded:
        """Let each row look up its evidence, and compute the statistics for every row."""
        frame = self._scheme.with_overall(rows)
        steps = Steps()
        outputs: Outputs = {}
        for keys in self._hierarchies:
            frame, visible = self._with_visible(frame, keys, entries=self._scheme.rows)
            outputs |= self._outputs(keys, visible, steps)
        frame = steps.added_to(self._engine.boundary(frame))
        return _Encoded(self._engine.before_grouping(frame), outputs)

    def _by_cell(self, rows: Lazy, folds: LazyFolds) -> _Encoded:
        """Compute the statistics at once for each level and fold, and let rows look them up."""
        columns: dict[str, str] = {}
        look_ups = []
        for keys in self._hierarchies:
            cells, visible = folds.visible_to_cells(keys)
            steps = Steps()
            outputs = self._outputs(keys, visible, steps)
            names = _private_names(self._plan, outputs)
            values = {names[output]: value for output, value in outputs.items()}
            on = [*self._members.on(keys[-1]), *folds.context]
            by_cell = steps.added_to(cells.frame).select(*on, SIZE, **values)
            table = self._engine.keep(by_cell, cells.length)
            look_ups.append((table, on, {name: name for name in values}))
            columns |= names
        # The look-ups begin only when all tables are made. `Engine.keep` says why.
        for table, on, into in look_ups:
            rows = self._engine.look_up(rows, table, on, into)
        return _Encoded(rows, columns_under(columns))

    def _by_item(self, frame: Lazy, key: Key) -> tuple[Lazy, Outputs]:
        """Compute the statistics of a list key for each item of each distinct list."""
        scheme = self._scheme
        on = [self._members.list_of(key), *scheme.context]
        entries = self._members.entries(key, tally(scheme.rows, on))
        items, visible = self._with_visible(scheme.with_overall(entries), [key], entries=entries)
        steps = Steps()
        [values] = self._values([key], visible, steps)
        items = self._engine.before_grouping(steps.added_to(items))
        return with_summaries(self._engine, self._plan, key, frame, items, values=values, on=on)

    def _with_visible(
        self, frame: Lazy, keys: Sequence[Key], *, entries: Lazy
    ) -> tuple[Lazy, list[VisibleSums]]:
        visible = []
        for key in keys:
            frame, sums = self._scheme.with_visible(frame, key, entries=entries)
            has_evidence = self._members.has_evidence(key)
            visible.append(sums if has_evidence is None else _only_where(has_evidence, sums))
        return frame, visible

    def _values(
        self, keys: Sequence[Key], visible: Sequence[VisibleSums], steps: Steps
    ) -> list[dict[Measure, nw.Expr]]:
        return evaluate_hierarchy(
            self._state,
            keys,
            visible,
            steps,
            overall=self._scheme.overall,
            scale=self._scheme.scale,
        )

    def _outputs(
        self, keys: Sequence[Key], visible: Sequence[VisibleSums], steps: Steps
    ) -> Outputs:
        outputs = {}
        for key, values in zip(keys, self._values(keys, visible, steps), strict=True):
            for output in self._plan.outputs[key.name]:
                outputs[output.name] = values[output.measure]
        return outputs


def _only_where(condition: nw.Expr, visible: VisibleSums) -> VisibleSums:
    """Let the rows that fail a condition see no evidence."""

    def masked(sums: SumColumns) -> SumColumns:
        return {name: nw.when(condition).then(value).otherwise(0.0) for name, value in sums.items()}

    for_count = None if visible.for_count is None else masked(visible.for_count)
    return VisibleSums([masked(sums) for sums in visible.windows], for_count)


def _private_names(plan: Plan, outputs: Outputs) -> dict[str, str]:
    """Name a column for each output, as the user's names may hold any character."""
    return {output: f"encoded{plan.encoded[output]}" for output in outputs}


# Summaries of items


def with_summaries(
    engine: Engine,
    plan: Plan,
    key: Key,
    rows: Lazy,
    items: Lazy,
    *,
    values: Mapping[Measure, nw.Expr],
    on: Sequence[str],
) -> tuple[Lazy, Outputs]:
    """Reduce the values of a list key's items, and join the summaries to the rows.

    Rows have no id by which their items could be put together again. So ``items`` has the items of
    each distinct value of the columns ``on``, among which is the whole list.
    """
    value_columns = {measure: f"value{index}" for index, measure in enumerate(values)}
    items = items.select(*on, SIZE, **{value_columns[m]: value for m, value in values.items()})
    names = {}
    summaries = {}
    for output in plan.outputs[key.name]:
        name = f"summary{plan.encoded[output.name]}"
        value = nw.col(value_columns[output.measure])
        names[output.name] = name
        summaries[name] = _summary(value, str(output.reduce), plan.options.unseen)
    table = SizedFrame(items.group_by(*on).agg(nw.col(SIZE).max(), **summaries))
    rows = engine.look_up(rows, table, on, {name: name for name in summaries})
    return rows, columns_under(names)


def _summary(value: nw.Expr, reduction: str, unseen: float | None) -> nw.Expr:
    """Reduce the values of a list's items. An unseen item's value may be infinite or NaN."""
    if unseen is None or np.isfinite(unseen) or reduction == "sum":
        return _reduced(value, reduction)
    if reduction == "mean":
        return value.mean()
    if np.isinf(unseen) and reduction != "std":
        return _reduced(value, reduction)
    # The result must be NaN if any item is not finite, but engines skip NaN, rank it highest or
    # refuse it. So only finite values are reduced, and 0 times the sum brings the NaN back.
    finite = nw.when(value.is_finite()).then(value).otherwise(0.0)
    return _reduced(finite, reduction) + value.sum() * 0.0


def _reduced(value: nw.Expr, reduction: str) -> nw.Expr:
    # The mean and the std are exact where all items agree, so a key without effect stays constant.
    varies = (value.max() > value.min()).cast(nw.Float64)
    if reduction == "mean":
        return value.min() + (value.mean() - value.min()) * varies
    if reduction == "std":
        return value.std(ddof=0) * varies
    reduced: nw.Expr = getattr(value, reduction)()
    return reduced


# What only training rows get


def _failing_on_added_rows(engine: Engine, plan: Plan, encoded: _Encoded) -> _Encoded:
    """Stop the query at a row that the fit never read, if no other had its level and fold.

    Such a row would otherwise get null.
    """
    problem = (
        "meanfold: X has a row that it lacked during fit_transform. Store the result before "
        "the source changes, and give new rows to transform."
    )
    names = _private_names(plan, encoded.outputs)
    values = {names[output]: value for output, value in encoded.outputs.items()}
    frame = encoded.frame.with_columns(**values, added_row=nw.lit(problem))
    if values:
        checked = {name: engine.or_fail(name, "added_row") for name in values}
        frame = engine.with_native(frame, checked)
    return _Encoded(frame, columns_under(names))


def _with_noise(engine: Engine, plan: EncoderPlan, encoded: _Encoded) -> _Encoded:
    """Multiply by normal noise (Box and Muller, 1958).

    The draws follow from each row's place, so running the query again repeats them.
    """
    frame, outputs = encoded.frame, dict(encoded.outputs)
    draws = {}
    for output in chain.from_iterable(plan.outputs.values()):
        if not output.measure.statistic.uses_labels:
            continue
        number = plan.encoded[output.name]
        seeds = np.random.default_rng([plan.options.seed, number + 1]).integers(PRIME, size=2)
        names = [f"radius{number}", f"angle{number}"]
        for name, seed in zip(names, seeds.tolist(), strict=True):
            draws[name] = fold_of_id(engine.col(_PLACE), PRIME, seed)
        first_uniform, second_uniform = ((nw.col(name) + 0.5) / PRIME for name in names)
        normal = (first_uniform.log() * -2.0).sqrt() * (second_uniform * (2 * np.pi)).cos()
        outputs[output.name] *= 1 + plan.options.noise * normal
    if draws:
        frame = engine.with_native(frame, draws)
    return _Encoded(frame, outputs)


def _with_blur(engine: Engine, blurs: Mapping[str, Blur], encoded: _Encoded) -> _Encoded:
    """Add the blur. Values and noise become columns first, as its formula reads each many times."""
    outputs = dict(encoded.outputs)
    draws: dict[str, Native] = {}
    columns: dict[str, nw.Expr] = {}
    for number, (name, blur) in enumerate(blurs.items()):
        exact, noise = f"exact{number}", f"blur{number}"
        draws[noise] = blur.draws(engine.col(_PLACE) % CYCLE)
        columns |= {exact: outputs[name], noise: blur.noise(nw.col(noise), EXPRESSIONS)}
        outputs[name] = blur.apply(nw.col(exact), nw.col(noise), EXPRESSIONS)
    return _Encoded(engine.with_native(encoded.frame, draws).with_columns(**columns), outputs)


# The result


def require_result_names(plan: Plan, source: LazyTable) -> None:
    """Refuse, before any work, a result whose names the engine could not tell apart."""
    labels = [name for name in dict.fromkeys(plan.label_columns) if name in source.names]
    source.require_distinct([*plan.order, *labels])


def result(plan: Plan, members: Members, frame: Lazy, outputs: Outputs) -> Native:
    """Select the outputs and the columns that pass through, as a frame of the user's library.

    The labels stay in the result, as a lazy frame has no row order to match them by afterwards.
    """
    source = members.source
    outputs = dict(outputs)
    for key in plan.number_keys:
        outputs[key.name] = nw.col(members.of_member(key.member)).fill_null(np.nan)
    for name, (column, operation) in plan.relative_outputs.items():
        outputs[name] = operation(source.number(column), outputs[name]).fill_null(np.nan)
    dtype = nw.Float64 if plan.options.dtype == "float64" else nw.Float32
    columns = {}
    for name in (*plan.order, *plan.label_columns):
        if name in outputs:
            columns[name] = outputs[name].cast(dtype)
        elif name in source.private:
            columns[name] = nw.col(source.private[name])
    return source.to_native(frame, columns)

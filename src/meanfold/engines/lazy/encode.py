"""From what rows see to the lazy result."""

from collections.abc import Sequence
from functools import partial

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.data.arithmetic import Operand
from meanfold.engines.lazy.backends import SIZE, Lazy, Native, Relation
from meanfold.engines.lazy.evidence_columns import Parts, column_evidence, tally
from meanfold.engines.lazy.formulas import Steps, expression
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes.scheme import BoundScheme, VisibleCells
from meanfold.keys import ItemsKey, Key
from meanfold.plan.outputs import Measure
from meanfold.schemes.fold_assignment import PRIME, fold_of_id
from meanfold.state.evaluation import evaluate
from meanfold.state.fitted import Fitted


class Result:
    """The rows with all that they see beside them, and an expression for each output."""

    def __init__(
        self,
        fitted: Fitted,
        members: Members,
        bound: BoundScheme,
        rows: Lazy,
        *,
        noise: float = 0.0,
    ) -> None:
        self.fitted, self.plan, self.members, self.bound = fitted, fitted.plan, members, bound
        self.engine, self.rows, self.noise = members.engine, rows, noise
        self.outputs: dict[str, nw.Expr] = {}
        self._steps = Steps()
        self._prefixes = {key.name: f"key{index}" for index, key in enumerate(self.plan.keys)}
        if noise:  # before any join, which may change the order
            rows = self.engine.add(rows, {"place": self.engine.row_number()})
        self.frame = bound.begin(rows)

    def encode(self, family: Sequence[Key]) -> None:
        if isinstance(family[0], ItemsKey):
            self._encode_items(family[0])
            return
        windows = []
        for key in family:
            self.frame, visible = self.bound.join(
                self.frame, self.rows, key, self._prefixes[key.name]
            )
            windows.append(visible)
        values = self._evaluate(family, windows, self._steps)
        for key in family:
            for output in self.plan.outputs[key.name]:
                self.outputs[output.name] = values[key.name, output.measure]

    def _evaluate(
        self, family: Sequence[Key], windows: Sequence[VisibleCells], steps: Steps
    ) -> dict[tuple[str, Measure], nw.Expr]:
        plan, values = self.plan, dict[tuple[str, Measure], nw.Expr]()
        above: dict[Measure, Operand] = {}
        steps.restart()
        for key, visible in zip(family, windows, strict=True):
            names, estimates = [s.name for s in plan.summarised(key)], dict[Measure, Operand]()
            for parts, scale, measures in steps.ops.side_by_side(self._jobs(key, visible)):
                own, found = evaluate(
                    plan,
                    self.fitted.shrinkages[key.path],
                    measures,
                    level=partial(column_evidence, steps.inputs(parts), summarised=names),
                    overall=partial(column_evidence, self.bound.overall, summarised=names),
                    scale=scale,
                    parents=above,
                    ops=steps.ops,
                )
                estimates |= own
                values |= {(key.name, each): expression(found[each]) for each in measures}
            if plan.has_child(key):
                above = {m: steps.named(estimates[m]) for m in steps.ops.side_by_side(estimates)}
        return values

    def _jobs(self, key: Key, visible: VisibleCells) -> list[tuple[Parts, Operand, list[Measure]]]:
        """A key's measures by the evidence that they see, and its scale."""
        measures, jobs = list(self.plan.measures[key.name]), []
        if visible.count is not None:
            jobs.append((visible.count, 1.0, [m for m in measures if not m.statistic.uses_labels]))
            measures = [each for each in measures if each.statistic.uses_labels]
        for window, parts in enumerate(visible.windows):
            jobs.append((parts, self.bound.scale, [m for m in measures if m.window == window]))
        return jobs

    def _encode_items(self, key: ItemsKey) -> None:
        """Rows have no id to be put together again by, so each distinct list is summarised once."""
        on, prefix = [self.members.list_of(key), *self.bound.context], self._prefixes[key.name]
        entries = self.members.entries(key, tally(self.rows, on, {}))
        seen, visible = self.bound.join(self.bound.begin(entries), entries, key, prefix)
        steps = Steps()
        values = self._evaluate([key], [visible], steps)
        names = {measure: f"value{index}" for index, (_, measure) in enumerate(values)}
        by_item = steps.added_to(seen).select(
            *on, SIZE, **{names[measure]: value for (_, measure), value in values.items()}
        )
        into, summaries = {}, {SIZE: nw.col(SIZE).max()}
        for index, output in enumerate(self.plan.outputs[key.name]):
            value, name = nw.col(names[output.measure]), f"{prefix}_{index}"
            summaries[name] = self._summary(value, str(output.reduce))
            into[name], self.outputs[output.name] = name, nw.col(name)
        table = Relation(by_item.group_by(*on).agg(**summaries))
        self.frame = self.engine.look_up(self.frame, table, on, into)

    def _summary(self, value: nw.Expr, how: str) -> nw.Expr:
        def summary(value: nw.Expr) -> nw.Expr:
            if how not in ("mean", "std"):
                return getattr(value, how)()  # type: ignore[no-any-return]
            # Exact where all items agree, so that a key without effect stays constant.
            varies = (value.max() > value.min()).cast(nw.Float64)
            if how == "std":
                return value.std(ddof=0) * varies
            return value.min() + (value.mean() - value.min()) * varies

        unseen = self.plan.options.unseen
        if unseen is None or np.isfinite(unseen) or how == "sum":
            return summary(value)
        if how == "mean":
            return value.mean()
        if how != "std" and not np.isnan(unseen):
            return summary(value)
        # Engines skip NaN, rank it highest or refuse it, but it is meant to spread.
        return summary(nw.when(value.is_finite()).then(value).otherwise(0.0)) + value.sum() * 0.0

    def to_native(self) -> Native:
        plan, source = self.plan, self.members.source
        frame = self._steps.added_to(self.engine.boundary(self.frame))
        if self.noise:
            frame = self._add_noise(frame)
        dtype = nw.Float64 if plan.options.dtype == "float64" else nw.Float32
        columns = {}
        for name in (*plan.order, *plan.label_columns):
            if name in self.outputs:
                columns[name] = self.outputs[name].cast(dtype)
            elif name in source.private:
                columns[name] = nw.col(source.private[name])
        return source.finish(frame, columns)

    def _add_noise(self, frame: Lazy) -> Lazy:
        """Normal draws (Box and Muller, 1958) from the row's place, so a rerun repeats them."""
        plan, uniform = self.plan, {}
        for output in (each for outputs in plan.outputs.values() for each in outputs):
            if output.measure.statistic.uses_labels:
                number = plan.encoded[output.name]
                seeds = np.random.default_rng([plan.options.seed, number + 1]).integers(
                    PRIME, size=2
                )
                names = [f"radius{number}", f"angle{number}"]
                for name, seed in zip(names, seeds.tolist(), strict=True):
                    uniform[name] = fold_of_id(self.engine.col("place"), PRIME, seed)
                radius, angle = ((nw.col(name) + 0.5) / PRIME for name in names)
                draw = (radius.log() * -2.0).sqrt() * (angle * (2 * np.pi)).cos()
                self.outputs[output.name] *= 1 + self.noise * draw
        return self.engine.add(frame, uniform) if uniform else frame

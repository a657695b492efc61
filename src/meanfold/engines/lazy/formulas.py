"""Running the formulas of statistics and smoothing on lazy expressions.

An expression is a tree that repeats whatever it uses twice, so nested formulas would grow
exponentially. `Steps` therefore turns each result that is used again into a column. A `_Term`
knows how deep the columns lie that it reads, so each new column goes into the earliest projection
that can compute it. All formulas share those projections, which keeps the query shallow.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, partialmethod
from typing import NamedTuple

import narwhals.stable.v2 as nw

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Operand
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.evidence_columns import SumColumns, VisibleSums, column_evidence
from meanfold.keys import Key
from meanfold.plan.outputs import Measure
from meanfold.state.base import State
from meanfold.state.evaluation import evaluate


def _expression(operand: Operand) -> nw.Expr:
    return operand if isinstance(operand, nw.Expr) else nw.lit(float(operand))


def _where(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    if not isinstance(condition, nw.Expr):
        return then if condition else otherwise
    return nw.when(condition).then(_expression(then)).otherwise(_expression(otherwise))


def _function(name: str, operand: Operand, *bounds: float) -> Operand:
    """Call the function that narwhals and NumPy both know by this name."""
    if isinstance(operand, nw.Expr):
        return getattr(operand, name)(*bounds)
    return float(getattr(ARRAYS, name)(operand, *bounds))


EXPRESSIONS = Arithmetic(
    where=_where,
    clip=partial(_function, "clip"),
    log=partial(_function, "log"),
    exp=partial(_function, "exp"),
)
"""The arithmetic of short formulas, which need no `Steps`. Plain numbers are computed at once."""


class _Term:
    """An expression that can be computed once ``depth`` projections of `Steps` have been added."""

    def __init__(self, expression: nw.Expr, depth: int) -> None:
        self.expression = expression
        self.depth = depth

    def _operate(self, method: str, *others: Operand) -> Operand:
        def call(expression: nw.Expr, *plain_others: Operand) -> Operand:
            return getattr(expression, method)(*plain_others)

        return _apply(call, self, *others)

    def __bool__(self) -> bool:
        return bool(self.expression)  # narwhals explains why an expression has no truth.

    __add__ = partialmethod(_operate, "__add__")
    __radd__ = partialmethod(_operate, "__radd__")
    __sub__ = partialmethod(_operate, "__sub__")
    __rsub__ = partialmethod(_operate, "__rsub__")
    __mul__ = partialmethod(_operate, "__mul__")
    __rmul__ = partialmethod(_operate, "__rmul__")
    __truediv__ = partialmethod(_operate, "__truediv__")
    __rtruediv__ = partialmethod(_operate, "__rtruediv__")
    __floordiv__ = partialmethod(_operate, "__floordiv__")
    __rfloordiv__ = partialmethod(_operate, "__rfloordiv__")
    __mod__ = partialmethod(_operate, "__mod__")
    __rmod__ = partialmethod(_operate, "__rmod__")
    __pow__ = partialmethod(_operate, "__pow__")
    __rpow__ = partialmethod(_operate, "__rpow__")
    __and__ = partialmethod(_operate, "__and__")
    __rand__ = partialmethod(_operate, "__rand__")
    __or__ = partialmethod(_operate, "__or__")
    __ror__ = partialmethod(_operate, "__ror__")
    __xor__ = partialmethod(_operate, "__xor__")
    __rxor__ = partialmethod(_operate, "__rxor__")
    __neg__ = partialmethod(_operate, "__neg__")
    __invert__ = partialmethod(_operate, "__invert__")
    __lt__ = partialmethod(_operate, "__lt__")
    __le__ = partialmethod(_operate, "__le__")
    __gt__ = partialmethod(_operate, "__gt__")
    __ge__ = partialmethod(_operate, "__ge__")
    __eq__ = partialmethod(_operate, "__eq__")
    __ne__ = partialmethod(_operate, "__ne__")


def _term(operand: Operand) -> Operand:
    """Wrap an expression that reads only the frame's own columns. A number stays a number."""
    return _Term(operand, depth=0) if isinstance(operand, nw.Expr) else operand


def _plain(operand: Operand) -> Operand:
    return operand.expression if isinstance(operand, _Term) else operand


def _depth(operand: Operand) -> int:
    return operand.depth if isinstance(operand, _Term) else 0


def _apply(function: Callable[..., Operand], *operands: Operand) -> Operand:
    """Apply a function of expressions to terms. The result lies as deep as the deepest of them."""
    result = function(*map(_plain, operands))
    if not isinstance(result, nw.Expr):
        return result
    return _Term(result, max(map(_depth, operands)))


class Steps:
    """The intermediate results of formulas, collected as the columns of a few projections."""

    def __init__(self) -> None:
        self._projections: dict[int, dict[str, nw.Expr]] = defaultdict(dict)
        self.ops = Arithmetic(
            where=partial(_apply, EXPRESSIONS.where),
            clip=partial(self._of_column, EXPRESSIONS.clip),
            log=partial(self._of_column, EXPRESSIONS.log),
            exp=partial(self._of_column, EXPRESSIONS.exp),
            named=self.column,
        )

    def column(self, operand: Operand) -> _Term:
        """Turn a term, an expression or a number into a column, and return a term that reads it."""
        depth = _depth(operand)
        projection = self._projections[depth]
        name = f"step{depth}_{len(projection)}"
        projection[name] = _expression(_plain(operand))
        return _Term(nw.col(name), depth + 1)

    def _of_column(
        self, function: Callable[..., Operand], operand: Operand, *bounds: float
    ) -> Operand:
        """Apply a function to a column, as narwhals may repeat the operand of a function."""
        if isinstance(operand, _Term):
            operand = self.column(operand)
        return _apply(function, operand, *bounds)

    def added_to(self, frame: Lazy) -> Lazy:
        """Add all columns to the frame that the formulas read."""
        for depth in sorted(self._projections):
            frame = frame.with_columns(**self._projections[depth])
        return frame


class _Batch(NamedTuple):
    """Measures of one key that see the same evidence, and so are evaluated together."""

    measures: list[Measure]
    sums: SumColumns
    scale: Operand


def evaluate_hierarchy(
    state: State,
    keys: Sequence[Key],
    visible: Sequence[VisibleSums],
    steps: Steps,
    *,
    overall: SumColumns,
    scale: Operand = 1.0,
) -> list[dict[Measure, nw.Expr]]:
    """Express the measures of each key of a hierarchy, from the top down, or of a single key.

    ``visible`` has an entry for each key. The expressions read the columns of ``steps``.
    """
    plan = state.plan
    overall_terms = {name: _term(value) for name, value in overall.items()}
    parents: Mapping[Measure, Operand] = {}
    values_by_key = []
    for key, sums in zip(keys, visible, strict=True):
        estimates: dict[Measure, Operand] = {}
        values: dict[Measure, Operand] = {}
        for batch in _batches(plan.measures[key.name], sums, scale):
            level = {name: steps.column(value) for name, value in batch.sums.items()}
            batch_estimates, batch_values = evaluate(
                plan,
                state.shrinkages[key.path],
                batch.measures,
                level=partial(column_evidence, level),
                overall=partial(column_evidence, overall_terms),
                scale=_term(batch.scale),
                parents=parents,
                ops=steps.ops,
            )
            estimates |= batch_estimates
            values |= batch_values
        values_by_key.append({measure: _expression(_plain(values[measure])) for measure in values})
        if plan.has_child(key):
            parents = {measure: steps.column(value) for measure, value in estimates.items()}
    return values_by_key


def _batches(measures: Sequence[Measure], visible: VisibleSums, scale: Operand) -> list[_Batch]:
    batches = []
    if visible.for_count is not None:
        counts = [measure for measure in measures if not measure.statistic.uses_labels]
        batches.append(_Batch(counts, visible.for_count, scale=1.0))
        measures = [measure for measure in measures if measure.statistic.uses_labels]
    for window, sums in enumerate(visible.windows):
        in_window = [measure for measure in measures if measure.window == window]
        batches.append(_Batch(in_window, sums, scale))
    return batches

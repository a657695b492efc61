"""The formulas of statistics and smoothing, as lazy expressions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import narwhals.stable.v2 as nw

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Operand
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.evidence_columns import SumColumns

T = TypeVar("T")


def expression(operand: Operand) -> nw.Expr:
    return operand if isinstance(operand, nw.Expr) else nw.lit(float(operand))


def arithmetic(named: Callable[[nw.Expr], nw.Expr] = lambda value: value) -> Arithmetic:
    """For expressions, among which plain numbers are computed at once."""

    def where(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
        if not isinstance(condition, nw.Expr):
            return then if condition else otherwise
        return nw.when(condition).then(expression(then)).otherwise(expression(otherwise))

    def function(name: str) -> Callable[..., Operand]:
        def apply(operand: Operand, *bounds: float) -> Operand:
            if isinstance(operand, nw.Expr):
                return getattr(named(operand), name)(*bounds)
            return float(getattr(ARRAYS, name)(operand, *bounds))

        return apply

    return Arithmetic(where, function("clip"), function("log"), function("exp"))


class Steps:
    """Intermediate results as columns.

    An expression is a tree that repeats whatever it uses twice, so nested formulas would grow
    exponentially. The n-th steps of all formulas share one projection, which keeps plans shallow.
    """

    def __init__(self) -> None:
        self._stages: dict[int, dict[str, nw.Expr]] = defaultdict(dict)
        self._depth = 0
        self.ops = replace(arithmetic(self.named), named=self.named, side_by_side=self._alongside)

    def inputs(self, sums: SumColumns) -> SumColumns:
        """Evidence as plain columns, whatever it took to arrive at it."""
        return {name: self._name(column, 0) for name, column in sums.items()}

    def restart(self) -> None:
        """Begin a formula that uses no earlier step but the inputs."""
        self._depth = 0

    def _alongside(self, items: Iterable[T]) -> Iterator[T]:
        start = deepest = self._depth
        for item in items:
            self._depth = start
            yield item
            deepest = max(deepest, self._depth)
        self._depth = deepest

    def named(self, value: nw.Expr) -> nw.Expr:
        self._depth += 1
        return self._name(value, self._depth)

    def _name(self, value: nw.Expr, depth: int) -> nw.Expr:
        stage = self._stages[depth]
        name = f"step{depth}_{len(stage)}"
        stage[name] = value
        return nw.col(name)

    def added_to(self, frame: Lazy) -> Lazy:
        for stage in self._stages.values():
            frame = frame.with_columns(**stage)
        return frame

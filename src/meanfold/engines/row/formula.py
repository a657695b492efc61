"""Turning formulas into one plain function of Python numbers.

The formulas of statistics run on any operand. Run on numbers, they would build their evidence and
contexts anew for each row, which takes many times as long as the arithmetic. So they are run once
on `Term`s, as a lazy engine runs them on its expressions. A term stands for a number, and each
operation on it becomes a line of the function that a `Recorder` then returns::

    recorder = Recorder()
    total, weight = recorder.argument(), recorder.argument()
    mean = recorder.function([(total + 0.5) / (weight + 1)])
    mean(1.5, 3)  # gives [0.5]

The function must give what the formula gives on NumPy's arrays, as that is what training saw. A
formula that needs real arrays raises an error while it is recorded, and never once there is a row.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.engines.row.listing import Listing


def _divide(amount: float, divisor: float) -> float:
    """Divide as NumPy does, where Python would raise an error."""
    return float(np.divide(amount, divisor))


def _power(base: float, exponent: float) -> float:
    if exponent == 0.5 and base >= 0:  # NumPy takes the root too.
        return math.sqrt(base)
    return float(np.asarray(base, float) ** exponent)


def _single(operand: Operand) -> Operand:
    """Return a term or a number as it is. Refuse all else, such as an array that holds terms."""
    if not isinstance(operand, Term | int | float | np.number | np.bool_):
        raise TypeError(f"A formula for one row cannot use {type(operand).__name__}.")
    return operand


def _is_boolean(operand: Operand) -> bool:
    return isinstance(operand, Condition | bool | np.bool_)


def _operator(pattern: str, *helpers: Callable[..., float]) -> Callable[..., "Term"]:
    """Return a method of terms. The fields are the term, any other operand, and the helpers."""

    def method(term: "Term", *others: Operand) -> "Term":
        return term.recorder.note(pattern, term, *map(_single, others), *helpers)

    return method


def _test(pattern: str) -> Callable[..., "Condition"]:
    """Return an `_operator` that gives true or false."""

    def method(term: "Term", *others: Operand) -> "Condition":
        return Condition(term.recorder, _operator(pattern)(term, *others).name)

    return method


class Term:
    """A value that is known only once there is a row."""

    __array_ufunc__ = None  # NumPy's numbers then leave their operators to this class.

    def __init__(self, recorder: "Recorder", name: str) -> None:
        self.recorder = recorder
        self.name = name

    __add__, __radd__ = _operator("{0} + {1}"), _operator("{1} + {0}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __mul__, __rmul__ = _operator("{0} * {1}"), _operator("{1} * {0}")
    __truediv__ = _operator("{0} / {1} if {1} else {2}({0}, {1})", _divide)
    __rtruediv__ = _operator("{1} / {0} if {0} else {2}({1}, {0})", _divide)
    __pow__, __rpow__ = _operator("{2}({0}, {1})", _power), _operator("{2}({1}, {0})", _power)
    __neg__ = _operator("-{0}")
    __lt__, __le__ = _test("{0} < {1}"), _test("{0} <= {1}")
    __gt__, __ge__ = _test("{0} > {1}"), _test("{0} >= {1}")
    __eq__, __ne__ = _test("{0} == {1}"), _test("{0} != {1}")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> NoReturn:
        raise TypeError("A term has no value yet.")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A term has no value yet.")


class Condition(Term):
    """A term that is true or false. As in NumPy, so are the sum and the product of two."""

    __and__, __or__, __invert__ = _test("{0} and {1}"), _test("{0} or {1}"), _test("not {0}")

    def __add__(self, other: Operand) -> Term:
        return self | other if _is_boolean(other) else super().__add__(other)

    def __mul__(self, other: Operand) -> Term:
        return self & other if _is_boolean(other) else super().__mul__(other)

    __radd__, __rmul__ = __add__, __mul__


class Recorder:
    """Notes operations on terms, and makes a function of them."""

    def __init__(self) -> None:
        self._listing = Listing()
        # NumPy's logarithm can differ from Python's in the last digit, so it is called here too.
        self.ops = Arithmetic(
            where=self._where,
            clip=self._clip,
            log=partial(self._applied, np.log),
            exp=partial(self._applied, np.exp),
        )

    def argument(self) -> Operand:
        """Return the next argument of the function."""
        return Term(self, self._listing.argument())

    def call(self, function: Callable[..., Any], *operands: Operand) -> Operand:
        """Return the result of a function that changes nothing. An operand may be a list."""
        return self.note("{}(" + _fields_for(operands) + ")", function, *operands)

    def item(self, sequence: Operand, index: Operand) -> Operand:
        """Return ``sequence[index]``."""
        return self.note("{}[{}]", sequence, index)

    def note(self, pattern: str, *operands: Operand) -> Term:
        """Return the result of an expression, whose pattern has a field for each operand."""
        return Term(self, self._listing.line(pattern, list(map(self._name_of, operands))))

    def function(self, results: Sequence[Operand]) -> Callable[..., list[float]]:
        """Return the function from the arguments to a list of these results."""
        floats = [self.call(float, _single(result)) for result in results]
        return self._listing.function([term.name for term in floats])

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, Term):
            return operand.name
        if type(operand) is list:
            return self.note("[" + _fields_for(operand) + "]", *operand).name
        return self._listing.constant(operand.item() if isinstance(operand, np.number) else operand)

    def _where(self, test: Operand, then: Operand, otherwise: Operand) -> Term:
        term = self.note("{} if {} else {}", *map(_single, (then, test, otherwise)))
        return Condition(self, term.name) if _is_boolean(then) and _is_boolean(otherwise) else term

    def _clip(self, value: Operand, low: Operand, high: Operand) -> Operand:
        """Either limit may be None, as in NumPy and on the lazy engines."""
        if low is not None:
            value = self._where(value < low, low, value)
        if high is not None:
            value = self._where(value > high, high, value)
        return value

    def _applied(self, function: np.ufunc, value: Operand) -> Operand:
        return self.call(float, self.call(function, _single(value)))


def _fields_for(operands: Sequence[Operand]) -> str:
    return ", ".join(["{}"] * len(operands))

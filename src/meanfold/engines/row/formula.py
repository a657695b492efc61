"""Turning formulas into one plain function of Python numbers.

The formulas of statistics run on any operand. Run on numbers, they would build their evidence and
contexts anew for each row, which takes many times as long as the arithmetic. So they are run once
on `Term`s, as a lazy engine runs them on its expressions, and a `Recorder` notes each operation::

    def recorded(v0, v1):
        v2 = v0 + 0.25
        v3 = v1 + 1.0
        v4 = v2 / v3 if v3 else c0(v2, v3)
        return [v4]

An operation is noted only once however often it is asked for, and left out if no result needs it.
The text holds nothing but operators, numbers and these names: any other constant is passed in.

The function must give what the formula gives on NumPy's arrays, as that is what training saw. A
formula that needs real arrays raises an error while it is recorded, and never once there is a row.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Operand

_VARIABLE = re.compile(r"v\d+")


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


def _operator(pattern: str, *constants: object) -> Callable[..., "Term"]:
    def method(term: "Term", other: Operand = 0) -> "Term":
        return term.recorder.note(pattern, term, _single(other), *constants)

    return method


def _test(pattern: str) -> Callable[..., "Condition"]:
    """Return an operator that gives true or false."""
    return lambda term, *other: Condition(term.recorder, _operator(pattern)(term, *other).name)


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
        self._arguments: list[str] = []
        self._variable_of: dict[str, str] = {}
        """The variable that holds each expression, in the order in which they were noted."""
        self._constants: dict[str, object] = {}
        self._name_of_constant: dict[int, str] = {}
        # NumPy's logarithm can differ from Python's in the last digit, so it is called here too.
        self.ops = Arithmetic(
            where=self._where,
            clip=self._clip,
            log=partial(self._applied, np.log),
            exp=partial(self._applied, np.exp),
        )

    def _where(self, test: Operand, then: Operand, otherwise: Operand) -> Term:
        term = self.note("{1} if {0} else {2}", *map(_single, (test, then, otherwise)))
        return Condition(self, term.name) if _is_boolean(then) and _is_boolean(otherwise) else term

    def _clip(self, value: Operand, low: Operand, high: Operand) -> Operand:
        """Either limit may be None, as in NumPy and on the lazy engines."""
        if low is not None:
            value = self._where(value < low, low, value)
        if high is not None:
            value = self._where(value > high, high, value)
        return value

    def _applied(self, function: np.ufunc, value: Operand) -> Term:
        return self.note("float({}({}))", function, _single(value))

    def argument(self) -> Operand:
        """Return the next argument of the function."""
        self._arguments.append(self._new_variable())
        return Term(self, self._arguments[-1])

    def call(self, function: Callable[..., Any], *operands: Operand) -> Operand:
        """Return the result of a function that changes nothing. An operand may be a list."""
        return self.note("{}(" + ", ".join(["{}"] * len(operands)) + ")", function, *operands)

    def item(self, sequence: Operand, index: Operand) -> Operand:
        """Return ``sequence[index]``."""
        return self.note("{}[{}]", sequence, index)

    def note(self, pattern: str, *operands: Operand) -> Term:
        """Return the result of an expression, whose pattern has a field for each operand."""
        expression = pattern.format(*map(self._spelled, operands))
        if expression not in self._variable_of:
            self._variable_of[expression] = self._new_variable()
        return Term(self, self._variable_of[expression])

    def function(self, results: Sequence[Operand]) -> Callable[..., list[float]]:
        """Return the function from the arguments to a list of these results."""
        floats = [self.note("float({})", _single(result)) for result in results]
        lines = [f"return {self._spelled(floats)}"]
        needed = set(_VARIABLE.findall(lines[0]))
        for expression, variable in reversed(self._variable_of.items()):
            if variable in needed:
                needed.update(_VARIABLE.findall(expression))
                lines.append(f"{variable} = {expression}")
        lines.append(f"def recorded({', '.join(self._arguments)}):")
        names: dict[str, Any] = dict(self._constants)
        exec("\n ".join(reversed(lines)), names)
        function: Callable[..., list[float]] = names.pop("recorded")
        return function

    def _new_variable(self) -> str:
        return f"v{len(self._arguments) + len(self._variable_of)}"

    def _spelled(self, operand: Operand) -> str:
        if isinstance(operand, Term):
            return operand.name
        if type(operand) is list:
            return f"[{', '.join(map(self._spelled, operand))}]"
        if isinstance(operand, np.number):
            operand = operand.item()
        if type(operand) is int or (type(operand) is float and math.isfinite(operand)):
            return repr(operand)
        if id(operand) not in self._name_of_constant:
            name = self._name_of_constant[id(operand)] = f"c{len(self._constants)}"
            self._constants[name] = operand
        return self._name_of_constant[id(operand)]

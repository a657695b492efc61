"""Writing a Python function line by line, for `meanfold.engines.row.formula`.

Each line gives a new name to one operation on earlier names::

    def listed(argument_0, argument_1):
        value_0 = argument_0 + constant_0
        value_1 = float(value_0)
        value_2 = value_1 * argument_1
        return [value_2]

The text holds only operators and such names. Every constant is passed in as an object, so nothing
that comes from a user or from a file is ever read as code. A loop over a list of operations would
need no ``exec``, but takes twice as long for an encoder's row.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple


class _Operation(NamedTuple):
    pattern: str
    """An expression with a field for each operand, such as ``"{} + {}"``."""
    operands: tuple[str, ...]


class Listing:
    """A function that is being written. Its methods take and return the names of values."""

    def __init__(self) -> None:
        self._arguments: list[str] = []
        self._constants: dict[str, object] = {}
        self._name_of_constant: dict[Hashable, str] = {}
        self._name_of_result: dict[_Operation, str] = {}

    def argument(self) -> str:
        """Add an argument."""
        self._arguments.append(f"argument_{len(self._arguments)}")
        return self._arguments[-1]

    def constant(self, value: object) -> str:
        """Name an object. The same one always gets the same name."""
        # Numbers are told apart by their spelling, since 1 equals 1.0, and 0.0 equals -0.0.
        identity = repr(value) if isinstance(value, int | float) else id(value)
        if identity not in self._name_of_constant:
            name = self._name_of_constant[identity] = f"constant_{len(self._constants)}"
            self._constants[name] = value
        return self._name_of_constant[identity]

    def line(self, pattern: str, operands: Sequence[str]) -> str:
        """Add an operation, unless an earlier line has it."""
        new_name = f"value_{len(self._name_of_result)}"
        return self._name_of_result.setdefault(_Operation(pattern, tuple(operands)), new_name)

    def function(self, results: Sequence[str]) -> Callable[..., list[Any]]:
        """Return the function from the arguments to a list of these results."""
        body = [*self._lines_for(results), f"return [{', '.join(results)}]"]
        text = "\n    ".join([f"def listed({', '.join(self._arguments)}):", *body])
        names: dict[str, Any] = dict(self._constants)
        exec(text, names)
        function: Callable[..., list[Any]] = names.pop("listed")
        return function

    def _lines_for(self, results: Sequence[str]) -> list[str]:
        """Return only the lines that the results need, which are found from the last one back."""
        needed, lines = set(results), []
        for (pattern, operands), name in reversed(self._name_of_result.items()):
            if name in needed:
                needed.update(operands)
                lines.append(f"{name} = {pattern.format(*operands)}")
        return lines[::-1]

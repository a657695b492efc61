"""An ONNX graph under construction, and Python's operators on the integers in one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from meanfold.keys.columns import Tensor

OPSET = 13
"""The version of the standard operators that the nodes need."""

ML_DOMAIN = "ai.onnx.ml"
"""The domain of ``LabelEncoder``, the one operator used here that is not a standard one."""

ML_OPSET = 2
"""skl2onnx refuses opset 4 of that domain, so ``LabelEncoder`` has no double keys or values."""

NODE_MARK = "meanfold_"
"""The name of every node holds this, which tells it from those of a pipeline's other steps."""

INT64 = np.dtype(np.int64)
FLOAT64 = np.dtype(np.float64)


class Graph:
    """A growing list of nodes and constants, in which values are passed by name.

    ``unique_name`` makes, from a hint, a name that nothing else in the model has.
    """

    def __init__(self, unique_name: Callable[[str], str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._unique_name = unique_name

    def add(self, operator: str, *inputs: ArrayLike, label: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input that is no name is a constant.

        ``label`` is added to the node's name, which a runtime quotes if the node fails.
        """
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = self._unique_name(f"{NODE_MARK}{operator}")
        domain = ML_DOMAIN if operator == "LabelEncoder" else None
        node_name = f"{output} {label}".strip()
        node = helper.make_node(operator, names, [output], node_name, domain=domain, **attributes)
        self.nodes.append(node)
        return output

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> str:
        """Return the name of ``tensor`` in another type."""
        if tensor.dtype == dtype:
            return tensor.name
        return self.add("Cast", tensor.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def column(self, matrix: str, index: int) -> str:
        """Return the name of one column of a matrix."""
        return self.add("Gather", matrix, np.array([index], np.int64), axis=1)

    def rename_last(self, output: str) -> None:
        """Give the output of the last node the name that the model declares for its result."""
        self.nodes[-1].output[0] = output

    def _constant(self, values: ArrayLike) -> str:
        name = self._unique_name(f"{NODE_MARK}constant")
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


@dataclass(frozen=True)
class Term:
    """A tensor on which Python's operators add nodes, so that the calendar's formulas run on it."""

    graph: Graph
    tensor: Tensor

    def __add__(self, other: "Term | int") -> "Term":
        return self._apply("Add", other)

    def __mul__(self, other: "Term | int") -> "Term":
        return self._apply("Mul", other)

    def __floordiv__(self, other: "Term | int") -> "Term":
        """ONNX rounds toward 0, so this is Python's ``//`` only for positive or exact quotients."""
        return self._apply("Div", other)

    def __mod__(self, other: "Term | int") -> "Term":
        return self._apply("Mod", other)

    def __truediv__(self, other: float) -> "Term":
        double = Tensor(self.graph.cast(self.tensor, FLOAT64), FLOAT64)
        return Term(self.graph, double)._apply("Div", other)

    def _apply(self, operator: str, other: "Term | float") -> "Term":
        dtype = self.tensor.dtype
        operand = other.tensor.name if isinstance(other, Term) else dtype.type(other)
        return Term(self.graph, Tensor(self.graph.add(operator, self.tensor.name, operand), dtype))

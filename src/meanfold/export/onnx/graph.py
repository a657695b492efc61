"""A list of ONNX nodes under construction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 13
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2
"""skl2onnx refuses opset 4 of this domain, so LabelEncoder has neither double keys nor values."""
NODE_MARK = "meanfold_"
"""In the name of every node, which tells it from those of a pipeline's other steps."""


@dataclass(frozen=True)
class Tensor:
    """A column of shape ``[n, 1]``."""

    name: str
    dtype: np.dtype
    """``object`` for text."""


class Graph:
    """Values go by name. ``unique`` makes from a hint a name that nothing else has."""

    def __init__(self, unique: Callable[[str], str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._unique = unique

    def add(self, operator: str, *inputs: ArrayLike, label: str = "", **attributes: Any) -> str:
        """Add a node and name its output. An input that is not a name becomes a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = self._unique(f"{NODE_MARK}{operator}")
        domain = ML_DOMAIN if operator == "LabelEncoder" else None
        name = f"{output} {label}".strip()
        self.nodes.append(
            helper.make_node(operator, names, [output], name, domain=domain, **attributes)
        )
        return output

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> str:
        if tensor.dtype == dtype:
            return tensor.name
        return self.add("Cast", tensor.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def column(self, matrix: str, index: int) -> str:
        return self.add("Gather", matrix, np.array([index], np.int64), axis=1)

    def _constant(self, values: ArrayLike) -> str:
        name = self._unique("meanfold_constant")
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


@dataclass(frozen=True)
class Whole:
    """Integers in a graph, under Python's operators."""

    graph: Graph
    tensor: Tensor

    def _apply(self, operator: str, other: "Whole | int") -> "Whole":
        dtype = self.tensor.dtype
        operand = other.tensor.name if isinstance(other, Whole) else dtype.type(other)
        return Whole(self.graph, Tensor(self.graph.add(operator, self.tensor.name, operand), dtype))

    __add__, __mul__ = partialmethod(_apply, "Add"), partialmethod(_apply, "Mul")
    __floordiv__, __mod__ = partialmethod(_apply, "Div"), partialmethod(_apply, "Mod")

    def __truediv__(self, other: int) -> "Whole":
        double = Tensor(self.graph.cast(self.tensor, np.float64), np.dtype(np.float64))
        return Whole(self.graph, double)._apply("Div", other)

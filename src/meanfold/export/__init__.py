"""A fitted encoder as SQL or ONNX. Exports hold the fitted values, and compute no statistic.

The subpackages `sql` and `onnx` import sqlglot and onnx, so they are only loaded on first use.
"""

from collections.abc import Callable
from typing import Any


class Skl2onnxHooks:
    """The methods by which ``skl2onnx.to_onnx`` finds its converter for an encoder.

    The estimators inherit them, so that users have nothing to register.
    """

    def onnx_parser(self) -> Callable[..., Any]:
        """Return the function with which skl2onnx declares the output."""
        from meanfold.export.onnx.converter import parse

        return parse

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Return the function with which skl2onnx settles the output's shape."""
        from meanfold.export.onnx.converter import calculate_shape

        return calculate_shape

    def onnx_converter(self) -> Callable[..., None]:
        """Return the function with which skl2onnx adds the nodes."""
        from meanfold.export.onnx.converter import convert

        return convert

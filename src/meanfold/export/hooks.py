"""The methods by which skl2onnx finds a converter, so that users have nothing to register."""

from collections.abc import Callable
from typing import Any


class Skl2onnxHooks:
    """Lets ``skl2onnx.to_onnx`` convert an encoder, alone or inside a pipeline."""

    def onnx_parser(self) -> Callable[..., Any]:
        """For skl2onnx: declares the output."""
        from meanfold.export.onnx.converter import parse

        return parse

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """For skl2onnx: settles the output's shape."""
        from meanfold.export.onnx.converter import calculate_shape

        return calculate_shape

    def onnx_converter(self) -> Callable[..., None]:
        """For skl2onnx: adds the nodes."""
        from meanfold.export.onnx.converter import convert

        return convert

"""A fitted encoder as an ONNX model."""

from meanfold.errors import InstallError

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise InstallError(
        'ONNX export needs the onnx extra. In a clone of meanfold: pip install ".[onnx]"'
    ) from error

from meanfold.export.onnx.inputs import MISSING_INTEGER, MISSING_TEXT, feed
from meanfold.export.onnx.model import to_onnx

__all__ = ["MISSING_INTEGER", "MISSING_TEXT", "feed", "to_onnx"]

"""A fitted encoder as an ONNX model.

`model` turns the encoder's recipes into nodes, and `codes` has the nodes that find a row's level.
`converter` puts the same nodes into a pipeline that skl2onnx converts. `inputs` says how columns
become tensors, and `graph` collects the nodes.
"""

from meanfold.errors import InstallError

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise InstallError("ONNX export needs the onnx package.", "Run: pip install onnx") from error

from meanfold.export.onnx.inputs import MISSING_INTEGER, MISSING_TEXT, feed
from meanfold.export.onnx.model import to_onnx

__all__ = ["MISSING_INTEGER", "MISSING_TEXT", "feed", "to_onnx"]

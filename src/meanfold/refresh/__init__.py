"""Adding evidence to a fitted state, and taking it out again. No state is ever changed."""

from meanfold.refresh.addition import add, merge
from meanfold.refresh.chunks import first_chunk, next_chunk, require_in_memory
from meanfold.refresh.forgetting import forget
from meanfold.refresh.matching import require_unchanged
from meanfold.refresh.origins import with_origin
from meanfold.refresh.subtraction import subtract
from meanfold.refresh.trimming import trim

__all__ = [
    "add",
    "first_chunk",
    "forget",
    "merge",
    "next_chunk",
    "require_in_memory",
    "require_unchanged",
    "subtract",
    "trim",
    "with_origin",
]

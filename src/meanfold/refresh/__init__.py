"""Changing a fitted state without a refit: adding evidence, and taking it out again.

Every function returns a new state and leaves its arguments as they were. New rows are first fitted
by themselves (`chunks`), and that state is then added to the old one or taken from it
(`combining`). All that concerns time is in `histories`. A long history keeps small chunks apart
for a while, in a `tail`.
"""

from meanfold.refresh.chunks import (
    chunk_alone,
    first_chunk,
    next_chunk,
    require_in_memory,
    require_same_classes,
)
from meanfold.refresh.combining import add, merge, subtract
from meanfold.refresh.histories import trim
from meanfold.refresh.levels import forget, holds_values_of
from meanfold.refresh.matching import require_unchanged, with_origin

__all__ = [
    "add",
    "chunk_alone",
    "first_chunk",
    "forget",
    "holds_values_of",
    "merge",
    "next_chunk",
    "require_in_memory",
    "require_same_classes",
    "require_unchanged",
    "subtract",
    "trim",
    "with_origin",
]

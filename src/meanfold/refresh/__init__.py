"""Adding evidence to a fitted state: ``partial_fit`` and ``merge``. No state is ever changed."""

from meanfold.refresh.addition import merge
from meanfold.refresh.chunks import add_chunk, first_chunk
from meanfold.refresh.matching import require_unchanged

__all__ = ["add_chunk", "first_chunk", "merge", "require_unchanged"]

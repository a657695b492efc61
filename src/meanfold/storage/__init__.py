"""A fitted encoder as one file of JSON and Arrow tables: see docs/reference/file-format.md."""

from meanfold.storage.pickles import from_state, to_state
from meanfold.storage.saved import Saved, read, write

__all__ = ["Saved", "from_state", "read", "to_state", "write"]

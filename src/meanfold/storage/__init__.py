"""A fitted encoder as one file of JSON and Arrow tables. The format is in docs/file-format.md."""

from meanfold.storage.pickles import from_state, to_state
from meanfold.storage.saved import Saved, read, write

__all__ = ["Saved", "from_state", "read", "to_state", "write"]

"""Saving a fitted estimator as one file of JSON and Arrow tables, and pickling it as that file.

`saved` says what a file holds, `tables` how the fitted state becomes Arrow tables, `parameters` how
objects become JSON, and `archive` how the file is put on disk. `migration` reads older versions.
docs/reference/file-format.md describes the format.
"""

from meanfold.storage.pickles import from_state, to_state
from meanfold.storage.saved import Saved, SavedFeatures, read, write

__all__ = ["Saved", "SavedFeatures", "from_state", "read", "to_state", "write"]

"""Finding keys worth having: by a search of their gain, or from a fitted tree model."""

from meanfold.search.auto import AutoTargetEncoder
from meanfold.search.suggest import suggest_keys

__all__ = ["AutoTargetEncoder", "suggest_keys"]

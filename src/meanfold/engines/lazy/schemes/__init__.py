"""The schemes on an engine. Importing a form registers it."""

from meanfold.engines.lazy.schemes.folds import BoundFolds
from meanfold.engines.lazy.schemes.leave_one_out import BoundLeaveOneOut
from meanfold.engines.lazy.schemes.past import BoundPast
from meanfold.engines.lazy.schemes.scheme import BoundScheme, VisibleCells

__all__ = ["BoundFolds", "BoundLeaveOneOut", "BoundPast", "BoundScheme", "VisibleCells"]

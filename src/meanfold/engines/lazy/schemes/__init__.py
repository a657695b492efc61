"""The schemes on an engine. Importing a form registers it."""

from meanfold.engines.lazy.evidence_columns import VisibleSums
from meanfold.engines.lazy.schemes.folds import LazyFolds
from meanfold.engines.lazy.schemes.leave_one_out import LazyLeaveOneOut
from meanfold.engines.lazy.schemes.past import LazyPast
from meanfold.engines.lazy.schemes.scheme import LazyScheme

__all__ = ["LazyFolds", "LazyLeaveOneOut", "LazyPast", "LazyScheme", "VisibleSums"]

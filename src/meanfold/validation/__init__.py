"""Evidence that an encoding can be trusted: an audit of its keys, and a fair comparison."""

from meanfold.validation.auditing.leak_tests import audit
from meanfold.validation.auditing.report import Audit
from meanfold.validation.comparison import compare
from meanfold.validation.scorecards import scorecard

__all__ = ["Audit", "audit", "compare", "scorecard"]

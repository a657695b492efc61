"""Evidence that an encoding can be trusted: an audit of its keys, and a fair comparison."""

from meanfold.validation.auditing import audit
from meanfold.validation.comparison import compare
from meanfold.validation.report import Audit

__all__ = ["Audit", "audit", "compare"]

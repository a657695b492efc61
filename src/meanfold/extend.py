"""The classes from which a new key or statistic is made. docs/contributing.md has an example."""

from meanfold.evidence.sums import Evidence
from meanfold.keys import Member
from meanfold.keys.columns import Tensor
from meanfold.statistics import Context, Statistic

__all__ = ["Context", "Evidence", "Member", "Statistic", "Tensor"]

"""Schemes: whose labels a training row may see."""

import numbers
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from meanfold.errors import MeanfoldError
from meanfold.schemes.expanding import Expanding
from meanfold.schemes.folds import Folds
from meanfold.schemes.leave_one_out import LeaveOneOut
from meanfold.schemes.past import Past
from meanfold.schemes.scheme import Scheme
from meanfold.schemes.splitter import Splitter

__all__ = ["Cv", "Expanding", "Folds", "LeaveOneOut", "Past", "Scheme", "Splitter", "scheme_of"]


class _Splits(Protocol):
    def split(self, *arguments: Any, **options: Any) -> Iterable[Any]: ...


Cv: TypeAlias = int | Scheme | _Splits | Iterable[tuple[ArrayLike, ArrayLike]]
"""The ``cv`` parameter."""


def scheme_of(cv: Cv) -> Scheme:
    """The scheme that the ``cv`` parameter stands for."""
    if isinstance(cv, Scheme):
        return cv
    if isinstance(cv, numbers.Integral):
        return Folds(int(cv))
    if not isinstance(cv, str | type) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
        return Splitter(cv)
    raise MeanfoldError(
        f"cv={cv!r} is not a scheme. Give a number of folds, Folds(...), LeaveOneOut(), "
        "Expanding(), Past(...), a scikit-learn splitter or a list of (train, test) rows."
    )

"""Schemes: whose labels a training row may see.

`scheme` has what all schemes share. Each that users can give as ``cv`` has its own module: `folds`,
`leave_one_out`, `expanding`, `splitter` and `past`. `tallies` gathers evidence by fold or split.
`copies` and `twins` find the rows that must share a fold. The rest is about time: `times` reads it,
`spacing` checks it at the first fit, `timing` says what a row sees, and `history` and `timeline`
hold evidence by time. Where `periods` cut times down, `newest` keeps the last exact ones.
"""

import numbers
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from meanfold.errors import ParameterError
from meanfold.schemes.expanding import Expanding
from meanfold.schemes.folds import Folds
from meanfold.schemes.leave_one_out import LeaveOneOut
from meanfold.schemes.past import Past
from meanfold.schemes.scheme import Scheme
from meanfold.schemes.splitter import Splitter

__all__ = ["Cv", "Expanding", "Folds", "LeaveOneOut", "Past", "Scheme", "Splitter", "scheme_of"]


class _Splits(Protocol):
    """A splitter of scikit-learn, or anything that behaves like one."""

    def split(self, *arguments: Any, **options: Any) -> Iterable[Any]: ...


Cv: TypeAlias = int | Scheme | _Splits | Iterable[tuple[ArrayLike, ArrayLike]]
"""The ``cv`` parameter."""


def scheme_of(cv: Cv) -> Scheme:
    """The scheme that the ``cv`` parameter stands for."""
    if isinstance(cv, Scheme):
        return cv
    if isinstance(cv, numbers.Integral):
        return Folds(int(cv))
    gives_splits = hasattr(cv, "split") or isinstance(cv, Iterable)
    if gives_splits and not isinstance(cv, str | type):  # Text and a class have ``split`` too.
        return Splitter(cv)
    raise ParameterError(
        "`cv={cv!r}` is not a scheme.",
        "Give a number of folds, Folds(...), LeaveOneOut(), Expanding(), Past(...), a "
        "scikit-learn splitter or a list of (train, test) rows.",
        parameter="cv",
        cv=cv,
    )

"""An estimator's parameters in one checked form, and the checks that any parameter can use."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args

import numpy as np

from meanfold.data.values import Kind
from meanfold.errors import ParameterError, listed
from meanfold.keys import Columns
from meanfold.schemes import Scheme, scheme_of
from meanfold.schemes.scheme import require_groups_apart
from meanfold.smoothing.blend import Sigmoid, Smoothing
from meanfold.targets.target import TargetKind, TargetType

T = TypeVar("T")

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Jobs: TypeAlias = int | str | None
Remainder: TypeAlias = Literal["passthrough", "drop", "numbers"]
WeightType: TypeAlias = Literal["auto", "frequency", "precision"]
FloatType: TypeAlias = Literal["float64", "float32"]
Smooth: TypeAlias = Smoothing | Literal["auto"] | dict[str, Any]

_SEEDS = 2**31 - 1
"""A seed that is drawn from a generator lies below this."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """How the result is given. Every engine and export honours these, for any estimator.

    An estimator that has no parameter for one of them leaves it at the default.
    """

    remainder: Remainder = "passthrough"
    keep: bool = False
    dtype: FloatType = "float64"
    unseen: float | None = None
    """The number that a level without evidence gets. None leaves that to the statistic."""
    refuse_unseen: bool = False
    min_count: int = 1

    def dropped_columns(
        self, table: Columns, names: Sequence[str], reserved: Sequence[str]
    ) -> tuple[str, ...]:
        """Return those of the named columns that ``remainder`` does not let through.

        The ``reserved`` ones hold times, folds or groups, so they do not count as numbers.
        """
        if self.remainder == "drop":
            return tuple(names)
        if self.remainder == "numbers":
            return tuple(n for n in names if n in reserved or not _holds_numbers(table, n))
        return ()


def _holds_numbers(table: Columns, name: str) -> bool:
    """A column without any value holds none, whatever its type. It may hold text later."""
    if table.kind(name) != Kind.NUMBER:
        return False
    example = table.example(name)
    return bool(example.null_count < len(example))


@dataclass(frozen=True)
class EncoderOptions(Options):
    """All parameters of a `TargetEncoder` but ``keys`` and ``stats``."""

    scheme: Scheme
    smooth: Smooth = 0.0
    """A dict has the form of ``smooth_``."""
    weight_type: WeightType = "auto"
    noise: float = 0.0
    target_type: TargetType = "auto"
    pos_label: Any = None
    drop_class: Literal["first", "last"] | None = None
    seed: int = 0

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Self:
        """Check the encoder's parameters."""
        unseen = params["unseen"]
        if not isinstance(unseen, numbers.Real):
            one_of("unseen", unseen, ("prior", "error"), besides="a number, NaN, ")
        target_types: tuple[TargetType, ...] = ("auto", *get_args(TargetKind))
        return cls(
            scheme=scheme_of(params["cv"]),
            smooth=_smooth(params["smooth"]),
            weight_type=one_of("weight_type", params["weight_type"], get_args(WeightType)),
            min_count=_min_count(params["min_count"], unseen),
            noise=amount("noise", params["noise"]),
            unseen=None if isinstance(unseen, str) else float(unseen),
            refuse_unseen=_is_word(unseen, "error"),
            target_type=one_of("target_type", params["target_type"], target_types),
            pos_label=params["pos_label"],
            drop_class=one_of("drop_class", params["drop_class"], (None, "first", "last")),
            keep=bool(one_of("keep", params["keep"], (False, True))),
            remainder=one_of("remainder", params["remainder"], get_args(Remainder)),
            dtype=_float_type(params["dtype"]),
            seed=seed_of(params["random_state"]),
        )

    def require_groups_allowed(self) -> None:
        """Refuse the argument ``groups`` under a scheme that cannot keep a group together."""
        require_groups_apart(not self.scheme.has_splits, self.scheme)


def one_of(parameter: str, value: object, allowed: tuple[T, ...], *, besides: str = "") -> T:
    """Return a value that is among the allowed. ``besides`` words what else the caller takes."""
    is_plain = value is None or np.isscalar(value)  # An array would compare element by element.
    if is_plain and value in allowed:
        return value
    if len(allowed) > 2:
        raise _refused(parameter, value, f"{besides}one of {listed(allowed)}")
    raise _refused(parameter, value, besides + " or ".join(map(repr, allowed)))


def whole_number(parameter: str, value: object, least: int) -> int:
    """Return a value that is a whole number of ``least`` or more."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise _refused(parameter, value, f"a whole number of {least} or more")
    return int(value)


def amount(parameter: str, value: object, allowed: str = "a number of 0 or more") -> float:
    """Return a value that is a finite number of 0 or more. ``allowed`` words the refusal."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise _refused(parameter, value, allowed)
    return float(value)


def seed_of(random_state: Seed) -> int:
    """Return the one integer from which every random choice of a fit is derived."""
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(_SEEDS))
    allowed = "a whole number of 0 or more, None or a NumPy generator"
    raise _refused("random_state", random_state, allowed)


def _smooth(smooth: object) -> Smooth:
    if isinstance(smooth, Mapping):
        return {str(name): _smooth(alpha) for name, alpha in smooth.items()}
    if isinstance(smooth, Sigmoid):
        return smooth
    if _is_word(smooth, "auto"):
        return "auto"
    allowed = "'auto', a number of 0 or more, `Sigmoid(...)`, or a dict of those by key"
    return amount("smooth", smooth, allowed)


def _min_count(min_count: object, unseen: object) -> int:
    count = whole_number("min_count", min_count, 1)
    if count > 1 and _is_word(unseen, "error"):
        raise ParameterError(
            "`min_count` cannot be used with `unseen={unseen!r}`. Small levels count as unseen, "
            "so even training rows would be refused.",
            "Leave out one of the two.",
            parameter="min_count",
            unseen=unseen,
        )
    return count


def _float_type(dtype: object) -> FloatType:
    if np.dtype("float64") == dtype:
        return "float64"
    if np.dtype("float32") == dtype:
        return "float32"
    raise _refused("dtype", dtype, "'float64' or 'float32'")


def _is_word(value: object, word: str) -> bool:
    """Compare safely: the value may be an array, whose ``==`` gives no single answer."""
    return isinstance(value, str) and value == word


def _refused(parameter: str, value: object, allowed: str) -> ParameterError:
    """``allowed`` becomes part of the template, so it must hold no text of the user's."""
    problem = "`{parameter}` must be " + allowed + ", not {value!r}."
    return ParameterError(problem, "Correct it.", parameter=parameter, value=value)

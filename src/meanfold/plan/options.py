"""The encoder's parameters in one form, and the checks that all parameters share."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from meanfold.errors import ParameterError, listed
from meanfold.schemes import Scheme, scheme_of
from meanfold.smoothing.blend import Sigmoid, Smoothing
from meanfold.targets.target import TargetType

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

_WEIGHT_TYPES = ("auto", "frequency", "precision")
REMAINDERS = ("passthrough", "drop", "numbers")


@dataclass(frozen=True)
class Options:
    """What the parameters other than ``keys`` and ``stats`` ask for. Each default does nothing."""

    scheme: Scheme
    smooth: Smoothing | Literal["auto"] | dict[str, Any] = 0.0
    """A dict has the form of ``smooth_``."""
    weight_type: str = "auto"
    min_count: int = 1
    noise: float = 0.0
    unseen: float | None = None
    """What stands for a level without evidence; None for the prior."""
    refuse_unseen: bool = False
    target_type: TargetType = "auto"
    pos_label: Any = None
    drop_class: str | None = None
    keep: bool = False
    remainder: str = "passthrough"
    dtype: str = "float64"
    seed: int = 0

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Options":
        unseen = params["unseen"]
        if not isinstance(unseen, numbers.Real):
            one_of("unseen", unseen, ("prior", "error"), "a number, NaN, ")
        kinds = ("auto", "binary", "multiclass", "continuous")
        return cls(
            scheme=scheme_of(params["cv"]),
            smooth=_smooth(params["smooth"]),
            weight_type=one_of("weight_type", params["weight_type"], _WEIGHT_TYPES),
            min_count=_min_count(params["min_count"], unseen),
            noise=amount("noise", params["noise"]),
            unseen=None if isinstance(unseen, str) else float(unseen),
            refuse_unseen=_is(unseen, "error"),
            target_type=one_of("target_type", params["target_type"], kinds),
            pos_label=params["pos_label"],
            drop_class=one_of("drop_class", params["drop_class"], (None, "first", "last")),
            keep=bool(one_of("keep", params["keep"], (False, True))),
            remainder=one_of("remainder", params["remainder"], REMAINDERS),
            dtype=_float_type(params["dtype"]),
            seed=seed_of(params["random_state"]),
        )


def _smooth(smooth: object) -> Smoothing | Literal["auto"] | dict[str, Any]:
    if isinstance(smooth, Mapping):
        return {str(name): _smooth(alpha) for name, alpha in smooth.items()}
    if isinstance(smooth, Sigmoid):
        return smooth
    allowed = "'auto', a number of 0 or more, `Sigmoid(...)`, or a dict of those by key"
    return "auto" if _is(smooth, "auto") else amount("smooth", smooth, allowed)


def _min_count(given: object, unseen: object) -> int:
    count = whole_number("min_count", given, 1)
    if count > 1 and _is(unseen, "error"):
        raise ParameterError(
            "`min_count` cannot be used with `unseen={unseen!r}`. Small levels count as unseen, "
            "so even training rows would be refused.",
            "Leave out one of the two.",
            parameter="min_count",
            unseen=unseen,
        )
    return count


def _is(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word


def one_of(name: str, value: Any, allowed: tuple[Any, ...], others: str = "") -> Any:
    if (not np.isscalar(value) and value is not None) or value not in allowed:
        two = " or ".join(map(repr, allowed))
        raise _refused(name, value, others + (f"one of {listed(allowed)}" if allowed[2:] else two))
    return value


def _refused(parameter: str, value: object, allowed: str) -> ParameterError:
    problem = "`{parameter}` must be " + allowed + ", not {value!r}."
    return ParameterError(problem, "Correct it.", parameter=parameter, value=value)


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise _refused(name, value, f"a whole number of {least} or more")
    return int(value)


def amount(name: str, value: object, allowed: str = "a number of 0 or more") -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise _refused(name, value, allowed)
    return float(value)


def _float_type(dtype: object) -> str:
    for name in ("float64", "float32"):
        if np.dtype(name) == dtype:
            return name
    raise _refused("dtype", dtype, "'float64' or 'float32'")


def seed_of(random_state: Seed) -> int:
    """One integer from which every random choice of a fit is derived."""
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    allowed = "a whole number of 0 or more, None or a NumPy generator"
    raise _refused("random_state", random_state, allowed)

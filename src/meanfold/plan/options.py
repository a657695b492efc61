"""The encoder's parameters, checked and put in one form."""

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
_REMAINDERS = ("passthrough", "drop", "numbers")


@dataclass(frozen=True)
class Options:
    """What the parameters other than ``keys`` and ``stats`` ask for."""

    scheme: Scheme
    smooth: Smoothing | Literal["auto"] | dict[str, Any]
    """A dict has the form of ``smooth_``."""
    weight_type: str
    min_count: int
    noise: float
    unseen: float | None
    """What stands for a level without evidence; None for the prior."""
    refuse_unseen: bool
    target_type: TargetType
    pos_label: Any
    drop_class: str | None
    keep: bool
    remainder: str
    dtype: str
    seed: int

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Options":
        unseen = params["unseen"]
        if not isinstance(unseen, numbers.Real):
            _one_of("unseen", unseen, ("prior", "error"), "a number, NaN, ")
        kinds = ("auto", "binary", "multiclass", "continuous")
        return cls(
            scheme=scheme_of(params["cv"]),
            smooth=_smooth(params["smooth"]),
            weight_type=_one_of("weight_type", params["weight_type"], _WEIGHT_TYPES),
            min_count=_min_count(params.get("min_count", 1), unseen),
            noise=_amount("noise", params["noise"], "a number of 0 or more"),
            unseen=None if isinstance(unseen, str) else float(unseen),
            refuse_unseen=_is(unseen, "error"),
            target_type=_one_of("target_type", params["target_type"], kinds),
            pos_label=params["pos_label"],
            drop_class=_one_of("drop_class", params["drop_class"], (None, "first", "last")),
            keep=bool(_one_of("keep", params["keep"], (False, True))),
            remainder=_one_of("remainder", params["remainder"], _REMAINDERS),
            dtype=_float_type(params["dtype"]),
            seed=seed_of(params["random_state"]),
        )


def _smooth(smooth: object) -> Smoothing | Literal["auto"] | dict[str, Any]:
    if isinstance(smooth, Mapping):
        return {str(name): _smooth(alpha) for name, alpha in smooth.items()}
    if isinstance(smooth, Sigmoid):
        return smooth
    allowed = "'auto', a number of 0 or more, `Sigmoid(...), or a dict of those by key`"
    return "auto" if _is(smooth, "auto") else _amount("smooth", smooth, allowed)


def _min_count(count: object, unseen: object) -> int:
    if not isinstance(count, numbers.Integral) or int(count) < 1:
        raise _refused("min_count", count, "a whole number of 1 or more")
    if int(count) > 1 and _is(unseen, "error"):
        raise ParameterError(
            "`min_count` cannot be used with `unseen={unseen!r}`. Small levels count as unseen, "
            "so even training rows would be refused.",
            "Leave out one of the two.",
            parameter="min_count",
            unseen=unseen,
        )
    return int(count)


def _is(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word


def _one_of(name: str, value: Any, allowed: tuple[Any, ...], others: str = "") -> Any:
    if (not np.isscalar(value) and value is not None) or value not in allowed:
        raise _refused(name, value, f"{others}one of {listed(allowed)}")
    return value


def _refused(parameter: str, value: object, allowed: str) -> ParameterError:
    problem = "`{parameter}` must be " + allowed + ", not {value!r}."
    return ParameterError(problem, "Correct it.", parameter=parameter, value=value)


def _amount(name: str, value: object, allowed: str) -> float:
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

"""From the options to the encoder's parameters, as far as that needs no file."""

from typing import Any

from meanfold import Expanding, LeaveOneOut, Past, Sigmoid
from meanfold.cli.options import Recipe, flag
from meanfold.cli.process.terminal import Refusal
from meanfold.plan.options import Options
from meanfold.schemes import Scheme
from meanfold.statistics import statistic_of


def encoder_parameters(recipe: Recipe) -> dict[str, Any]:
    """All parameters but ``keys`` and ``pos_label``. A mistake is refused before a file is read."""
    stats = _listed(recipe.stats) or ["mean"]
    for name in stats:
        statistic_of(name)
    params = {
        "stats": "mean" if stats == ["mean"] else stats,
        "cv": _scheme(recipe),
        "smooth": _smoothing(recipe.smooth or "auto"),
        "weight_type": recipe.weight_type,
        "noise": recipe.noise or 0.0,
        "unseen": _number_or_word(recipe.unseen or "prior"),
        "target_type": recipe.target_type,
        "drop_class": recipe.drop_class,
        "keep": recipe.keep,
        "random_state": recipe.seed,
    }
    Options.of({**params, "pos_label": None, "dtype": "float64"})
    return params


def needing_memory(recipe: Recipe) -> list[str]:
    """The given options that DuckDB lacks, or that would give other numbers there."""
    options = [flag(name) for name in ("auto", "joint", "noise") if getattr(recipe, name)]
    options += ["--cv expanding"] * (recipe.cv == "expanding")
    ordered = [name for name in _listed(recipe.stats) if statistic_of(name).combines != "subtracts"]
    return options + [f"--stats {name}" for name in ordered]


def _scheme(recipe: Recipe) -> Scheme | int:
    given = [name for name in ("time", "fold", "cv", "group") if getattr(recipe, name) is not None]
    if len(given) > 1 and not (given == ["cv", "group"] and recipe.folds):
        raise Refusal(
            f"{flag(given[0])} {getattr(recipe, given[0])} and {flag(given[1])} each say whose "
            "labels a row may see. Give one of them."
        )
    if recipe.time is not None:
        windows = [_number_or_word(text) for text in _listed(recipe.window)]
        return Past(
            recipe.time,
            window=windows if len(windows) > 1 else next(iter(windows), None),
            delay=_number_or_word(recipe.delay or "0"),
            half_life=_number_or_word(recipe.half_life) if recipe.half_life else None,
        )
    for name in ("window", "delay", "half_life"):
        if getattr(recipe, name):
            raise Refusal(f"{flag(name)} needs --time, the column that says when a row happened.")
    if recipe.folds:
        return int(recipe.cv or 5)
    if recipe.cv not in ("loo", "expanding"):
        raise Refusal(f"--cv takes a number of folds, loo or expanding, not {recipe.cv!r}.")
    return LeaveOneOut() if recipe.cv == "loo" else Expanding()


def _smoothing(text: str) -> Sigmoid | float | str:
    word, _, numbers = text.partition(":")
    try:
        if word == "sigmoid":
            midpoint, width = map(float, numbers.split(","))
            return Sigmoid(midpoint, width)
        return text if text == "auto" else float(text)
    except ValueError as error:
        raise Refusal(
            f"--smooth takes auto, a number, or sigmoid:MIDPOINT,WIDTH with a width above 0, "
            f"not {text!r}."
        ) from error


def _listed(given: list[str] | None) -> list[str]:
    """The values of an option that may be repeated and may hold commas."""
    return [part.strip() for text in given or [] for part in text.split(",")]


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text

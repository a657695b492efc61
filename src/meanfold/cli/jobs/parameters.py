"""From the options to the encoder's parameters, as far as that needs no file."""

import re
from collections.abc import Mapping
from typing import Any

import meanfold as mf
from meanfold.cli.options import Recipe, flag
from meanfold.cli.process.terminal import Refusal


def encoder_parameters(recipe: Recipe) -> dict[str, Any]:
    """All but ``keys``, ``cv`` and ``pos_label``. A mistake is refused before a file is read."""
    stats = listed_values(recipe.stats) or ["mean"]
    if repeated := [name for name in stats if stats.count(name) > 1]:
        raise Refusal(f"--stats names {repeated[0]!r} twice. Give each statistic once.")
    params: dict[str, Any] = {
        "stats": "mean" if stats == ["mean"] else stats,
        "smooth": _smoothing(recipe.smooth),
        "noise": recipe.noise,
        "unseen": _number_or_word(recipe.unseen),
    }
    for name in ("min_share", "max_bins", "special"):
        is_used = recipe.optimal_bins or (name == "special" and recipe.bins)
        if getattr(recipe, name) is not None and not is_used:
            raise Refusal(f"{flag(name)} needs --optimal-bins, the columns that it is for.")
    scheme(recipe, {name: name for name in ("time", "known", "fold")})
    mf.TargetEncoder(**params).fit([["a"], ["b"]], [0, 1])
    same = ("weight_type", "min_count", "target_type", "drop_class", "keep")
    return params | {name: getattr(recipe, name) for name in same} | {"random_state": recipe.seed}


def require_portable(recipe: Recipe, remedy: str) -> None:
    """Refuse the options that DuckDB lacks, or that would give other numbers there."""
    options = [
        flag(name) for name in ("auto", "joint", "optimal_bins", "noise") if getattr(recipe, name)
    ]
    options += ["--cv expanding"] * (recipe.cv == "expanding")
    ordered = filter(re.compile(r"median|min|max|q\d+").fullmatch, listed_values(recipe.stats))
    if options := options + [f"--stats {name}" for name in ordered]:
        raise Refusal(f"{' and '.join(options)} cannot run on DuckDB. {remedy}")


def scheme(recipe: Recipe, names: Mapping[str, str], by: str | None = None) -> Any:
    """``names`` has the column of each option as the file spells it. ``by`` is that of `Folds`."""
    given = [name for name in ("time", "fold", "cv", "group") if getattr(recipe, name) is not None]
    if len(given) > 1 and not (given == ["cv", "group"] and recipe.folds):
        raise Refusal(
            f"{flag(given[0])} {getattr(recipe, given[0])} and {flag(given[1])} each say whose "
            "labels a row may see. Give one of them."
        )
    if recipe.time is not None:
        windows = [_number_or_word(text) for text in listed_values(recipe.window)]
        return mf.Past(
            names["time"],
            window=windows if len(windows) > 1 else next(iter(windows), None),
            delay=_number_or_word(recipe.delay or "0"),
            known=None if recipe.known is None else names["known"],
            half_life=_number_or_word(recipe.half_life) if recipe.half_life else None,
            blur="auto" if recipe.blur is None else recipe.blur,
        )
    for name in ("window", "delay", "known", "half_life", "blur"):
        if getattr(recipe, name) is not None:
            raise Refusal(f"{flag(name)} needs --time, the column that says when a row happened.")
    if recipe.fold is not None:
        return mf.Folds(column=names["fold"])
    if recipe.folds:
        return mf.Folds(int(recipe.cv or 5), by=by)
    if recipe.cv not in ("loo", "expanding"):
        raise Refusal(f"--cv takes a number of folds, loo or expanding, not {recipe.cv!r}.")
    return mf.LeaveOneOut() if recipe.cv == "loo" else mf.Expanding()


def _smoothing(text: str) -> mf.Sigmoid | float | str:
    word, _, numbers = text.partition(":")
    try:
        if word == "sigmoid":
            midpoint, width = map(float, numbers.split(","))
            return mf.Sigmoid(midpoint, width)
        return text if text == "auto" else float(text)
    except ValueError as error:
        raise Refusal(
            f"--smooth takes auto, a number, or sigmoid:MIDPOINT,WIDTH with a width above 0, "
            f"not {text!r}."
        ) from error


def listed_values(given: list[str] | None) -> list[str]:
    """The values of an option that may be repeated and may hold commas."""
    return [part.strip() for text in given or [] for part in text.split(",")]


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text

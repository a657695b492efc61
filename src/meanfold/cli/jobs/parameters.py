"""Making the encoder's parameters of the options, as far as that needs no file.

This runs before a file is read, so that a mistyped option is refused at once.
"""

import math
from collections.abc import Mapping
from typing import Any, cast

import meanfold as mf
from meanfold.cli.options import FitOptions, flag
from meanfold.errors import ParameterError
from meanfold.plan.abilities import refusal
from meanfold.plan.options import EncoderOptions
from meanfold.schemes import Scheme
from meanfold.statistics import statistic_of

_SAME_IN_PYTHON = ("noise", "weight_type", "min_count", "target_type", "drop_class", "keep")
"""The options whose names and values are those of the encoder's parameters."""


def encoder_parameters(options: FitOptions) -> dict[str, Any]:
    """Return the encoder's parameters, checked, except ``keys``, ``cv`` and ``pos_label``."""
    parameters: dict[str, Any] = {
        **{name: getattr(options, name) for name in _SAME_IN_PYTHON},
        "stats": _statistics(options),
        "smooth": _smoothing(options.smooth),
        "unseen": _number_or_word(options.unseen),
        "random_state": options.seed,
    }
    _require_bins_for_their_options(options)
    if options.serve and not options.auto:
        raise ParameterError(
            "--serve limits the keys that --auto may choose.",
            "Give --auto, or leave --serve out.",
            parameter="serve",
        )
    # The file's spelling of the columns is not known yet, and any names do for a check.
    chosen_scheme(options, {role: role for role in ("time", "known", "fold")})
    EncoderOptions.of(mf.TargetEncoder(**parameters).get_params())
    return parameters


def options_that_need_memory(options: FitOptions) -> list[str]:
    """List the given options that DuckDB lacks, or that would give other numbers there."""
    names = ("auto", "joint", "optimal_bins", "noise")
    unfit = [flag(name) for name in names if getattr(options, name)]
    if options.cv == "expanding":
        unfit.append("--cv expanding")
    for name in comma_separated(options.stats):
        if refusal(statistic_of(name), "lazy fit"):
            unfit.append(f"--stats {name}")
    return unfit


def chosen_scheme(
    options: FitOptions, role_names: Mapping[str, str], folds_by: str | None = None
) -> Scheme:
    """Return the scheme that the options ask for.

    ``role_names`` has the columns of --time, --known and --fold as the file spells them. Numbered
    folds are derived from the column ``folds_by``, or else are drawn.
    """
    _require_one_scheme(options)
    if options.time is not None:
        return _past(options, role_names)
    for name in ("period", "zone", "lags", "window", "delay", "known", "half_life", "blur"):
        if getattr(options, name) is not None:
            raise ParameterError(
                "{option} needs --time, the column that says when a row happened.",
                "Give --time, or leave {option} out.",
                parameter=name,
                option=flag(name),
            )
    if options.fold is not None:
        return mf.Folds(column=role_names["fold"])
    if options.n_folds is not None:
        return mf.Folds(options.n_folds, by=folds_by)
    if options.cv == "loo":
        return mf.LeaveOneOut()
    if options.cv == "expanding":
        return mf.Expanding()
    raise ParameterError(
        "--cv takes a number of folds, loo or expanding, not {value!r}.",
        "Correct it.",
        parameter="cv",
        value=options.cv,
    )


def comma_separated(texts: list[str] | None) -> list[str]:
    """Return the values of an option that may be repeated, and may hold commas."""
    values = []
    for text in texts or []:
        values += [part.strip() for part in text.split(",")]
    return values


def _require_one_scheme(options: FitOptions) -> None:
    stated = [
        name for name in ("time", "fold", "cv", "group") if getattr(options, name) is not None
    ]
    is_folds_of_groups = stated == ["cv", "group"] and options.n_folds is not None
    if len(stated) > 1 and not is_folds_of_groups:
        raise ParameterError(
            "{first} {value} and {second} each say whose labels a row may see.",
            "Give one of them.",
            parameter="cv",
            first=flag(stated[0]),
            value=getattr(options, stated[0]),
            second=flag(stated[1]),
        )


def _past(options: FitOptions, role_names: Mapping[str, str]) -> mf.Past:
    windows = [_number_or_word(text) for text in comma_separated(options.window)]
    # Only a list of windows puts their lengths into the names of the outputs.
    only_window = windows[0] if windows else None
    lags: list[Any] = [_number_or_word(text) for text in comma_separated(options.lags)]
    return mf.Past(
        role_names["time"],
        period=cast(Any, options.period),  # `Past` checks it.
        zone=options.zone,
        lags=lags or None,
        window=windows if len(windows) > 1 else only_window,
        delay=_number_or_word(options.delay) if options.delay else 0,
        known=None if options.known is None else role_names["known"],
        half_life=_number_or_word(options.half_life) if options.half_life else None,
        blur="auto" if options.blur is None else options.blur,
    )


def _statistics(options: FitOptions) -> str | list[str]:
    """Return the parameter ``stats``. With the mean alone, an output keeps the name of its key."""
    names = comma_separated(options.stats)
    for name in names:
        statistic_of(name)  # This refuses an unknown name.
        if names.count(name) > 1:
            raise ParameterError(
                "--stats names {name!r} twice.",
                "Give each statistic once.",
                parameter="stats",
                name=name,
            )
    return "mean" if names in ([], ["mean"]) else names


def _smoothing(text: str) -> mf.Sigmoid | float | str:
    if text == "auto":
        return text
    word, _, numbers = text.partition(":")
    try:
        if word == "sigmoid":
            midpoint, width = map(float, numbers.split(","))
            return mf.Sigmoid(midpoint, width)
        alpha = float(text)
    except ValueError as error:
        raise _bad_smoothing(text) from error
    if not 0 <= alpha < math.inf:
        raise _bad_smoothing(text)
    return alpha


def _bad_smoothing(text: str) -> ParameterError:
    return ParameterError(
        "--smooth takes auto, a number of 0 or more, or sigmoid:MIDPOINT,WIDTH with a width above "
        "0, not {value!r}.",
        "Correct it.",
        parameter="smooth",
        value=text,
    )


def _require_bins_for_their_options(options: FitOptions) -> None:
    if options.optimal_bins:
        return
    unused = ["min_share", "max_bins"]
    if not options.bins:
        unused.append("special")
    for name in unused:
        if getattr(options, name) is not None:
            raise ParameterError(
                "{option} needs --optimal-bins, the columns that it is for.",
                "Name those, or leave {option} out.",
                parameter=name,
                option=flag(name),
            )


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text

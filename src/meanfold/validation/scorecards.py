"""A logistic regression on encoded keys, as points for each bin."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.utils.validation import check_is_fitted

from meanfold.data.display import MISSING, OTHER
from meanfold.data.frames import make_frame
from meanfold.errors import listed
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import LevelRows, is_binary
from meanfold.state.lookups import lookup_of
from meanfold.state.small_levels import served
from meanfold.validation.encoders import is_ours


def scorecard(pipeline: Any, points: float = 600, odds: float = 50, pdo: float = 20) -> Any:
    """Turn a logistic regression into points for each bin, which add up to a row's score.

    The score is ``points + pdo * log2(q / p / odds)``, where ``p`` is the model's probability of
    the positive class, the bad one, and ``q = 1 - p``. The intercept is shared among the keys.

    Parameters
    ----------
    pipeline : Pipeline
        A fitted pipeline of an encoder with ``remainder="drop"`` and a ``LogisticRegression``.
    points : float, default=600
        The score of a row whose odds of good to bad are ``odds`` to 1.
    odds : float, default=50
        The odds of good to bad at which the score is ``points``.
    pdo : float, default=20
        The points that double those odds.

    Returns
    -------
    frame
        A row for each bin, with its ``key``, ``bin``, ``count``, ``rate`` and unrounded ``points``.
        The last bin of each key, ``(other)``, is for any value that the rest do not hold.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> loans, bad = pd.DataFrame({"home": ["own", "rent"] * 20}), [0, 1] * 16 + [1, 0] * 4
    >>> model = make_pipeline(mf.TargetEncoder(stats="woe"), LogisticRegression()).fit(loans, bad)
    >>> mf.scorecard(model).round({"points": 0})
        key      bin  count  rate  points
    0  home      own     20   0.2   521.0
    1  home     rent     20   0.8   455.0
    2  home  (other)      0   NaN   488.0
    """
    if not (math.isfinite(points) and 0 < odds < math.inf and 0 < pdo < math.inf):
        raise ValueError("scorecard needs finite points, and odds and pdo above 0. Correct them.")
    fitted, model = _steps(pipeline)
    plan, [target] = fitted.plan, fitted.plan.targets.each
    is_reversed = model.classes_[0] == target.classes[target.positive]
    per_log_odds = pdo / math.log(2) * (1 if is_reversed else -1)
    base = points - pdo * math.log2(odds) + per_log_odds * np.ravel(model.intercept_)[0]
    slopes, cards = per_log_odds * model.coef_[0], []
    for key in plan.keys:
        rows, values = LevelRows(fitted, key), lookup_of(fitted, key).values
        own = base / len(plan.keys) + sum(
            slopes[plan.encoded[output.name]] * values[output.measure]
            for output in plan.outputs[key.name]
        )
        card = {"bin": rows.names().to_pylist(), "count": rows.count, "rate": rows.rate(0)}
        card["points"] = own[rows.order]
        levels, *crossed = fitted.tables[key.path].levels.columns()
        # Once a refresh has filled the bin of other values, only a missing value can be unseen.
        is_filled = not crossed and key.members[0].is_unlisted(levels).any()
        if not rows.has_pool and not (is_filled and levels.null_count):
            other = zip(
                card.items(), [MISSING if is_filled else OTHER, 0, np.nan, own[-1]], strict=True
            )
            card = {name: [*column, last] for (name, column), last in other}
        cards.append(pa.table({"key": [key.name] * len(card["bin"]), **card}))
    return make_frame(pa.concat_tables(cards), fitted.library)


def _steps(pipeline: Any) -> tuple[Fitted, Any]:
    """The encoder's state and the model, if their score is a sum of points."""
    steps = [step for _, step in getattr(pipeline, "steps", ())]
    models = LogisticRegression, LogisticRegressionCV
    if len(steps) != 2 or not is_ours(steps[0]) or not isinstance(steps[1], models):
        raise TypeError(
            "scorecard takes a pipeline of two steps. Give it a fitted "
            "make_pipeline(TargetEncoder(...), LogisticRegression())."
        )
    check_is_fitted(steps[1])
    fitted = served(steps[0].state_)
    plan = fitted.plan
    if not is_binary(fitted):
        raise ValueError("A scorecard is about the odds of two classes. Fit on a binary target.")
    if passed := [name for name in plan.order if name not in plan.encoded]:
        raise ValueError(
            f"The model also reads {listed(passed)}, which have no bins to give points to. Set "
            "remainder='drop' and keep=False, and list them in keys if they should count."
        )
    for key in plan.keys:
        if fitted.timeline or key.parent or not key.has_one_level_a_row:
            raise ValueError(
                f"The value of {key.name!r} is not that of one bin, so it has no points. Use "
                "columns, bins and crosses as keys, and a scheme other than Past."
            )
    return fitted, steps[1]

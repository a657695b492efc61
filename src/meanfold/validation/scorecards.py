"""A logistic regression on encoded keys, as points for each bin."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.utils.validation import check_is_fitted

from meanfold.data.arithmetic import Floats
from meanfold.data.display import MISSING, OTHER
from meanfold.data.frames import make_frame
from meanfold.errors import MeanfoldError, ParameterError, WrongTypeError, advise, listed
from meanfold.keys import Key
from meanfold.plan.planning import EncoderPlan
from meanfold.state.inspection import LevelRows, is_binary
from meanfold.state.served import Served
from meanfold.validation.encoders import is_ours


def scorecard(pipeline: Any, points: float = 600, odds: float = 50, pdo: float = 20) -> Any:
    """Turn a logistic regression into points for each bin, which add up to a row's score.

    The score is ``points + pdo * log2(q / p / odds)``, where ``p`` is the model's probability of
    the positive class, the bad one, and ``q = 1 - p``. The intercept is shared among the keys.
    A warning names the keys that give their riskier bins more points.

    Parameters
    ----------
    pipeline : Pipeline
        A fitted pipeline of an encoder with ``remainder="drop"`` and a ``LogisticRegression``.
        If the labels are text, the encoder's ``pos_label`` must name the bad one.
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
        ``coefficient`` is the key's weight in the log odds of the positive class, and NaN for a
        key with several statistics.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> loans, bad = pd.DataFrame({"home": ["own", "rent"] * 20}), [0, 1] * 16 + [1, 0] * 4
    >>> model = make_pipeline(mf.TargetEncoder(stats="woe"), LogisticRegression()).fit(loans, bad)
    >>> mf.scorecard(model).round({"points": 0, "coefficient": 1})
        key      bin  count  rate  points  coefficient
    0  home      own     20   0.2   521.0          0.9
    1  home     rent     20   0.8   455.0          0.9
    2  home  (other)      0   NaN   488.0          0.9
    """
    if not (math.isfinite(points) and 0 < odds < math.inf and 0 < pdo < math.inf):
        raise MeanfoldError(
            "scorecard needs finite points, and odds and pdo above 0. Correct them."
        )
    served, model = _steps(pipeline)
    plan = EncoderPlan.of(served)
    [target] = plan.targets.each
    # The regression gives the log odds of the last class in sort order, which may be the good one.
    sign = 1 if model.classes_[1] == target.classes[target.positive] else -1
    intercept, coefficients = sign * np.ravel(model.intercept_)[0], sign * model.coef_[0]
    per_log_odds = pdo / math.log(2)
    base = (points - pdo * math.log2(odds) - per_log_odds * intercept) / len(plan.keys)
    cards, backward = [], []
    for key in plan.keys:
        outputs, values = plan.outputs[key.name], served.lookup(key).values
        weights = coefficients[[plan.encoded[output.name] for output in outputs]]
        log_odds = weights @ np.array([values[output.measure] for output in outputs])
        rows = LevelRows(served, key)
        card = _bins(served, key, rows, base - per_log_odds * log_odds)
        coefficient = weights[0] if len(outputs) == 1 else np.nan
        cards.append(card.append_column("coefficient", pa.repeat(coefficient, len(card))))
        if _falls_with_risk(rows, log_odds[rows.order]):
            backward.append(key.name)
    if backward:
        advise(
            "The coefficients of {keys} have the wrong sign, so riskier bins get more points.",
            "Other keys probably say the same. Leave these out, or those, and fit again.",
            keys=listed(backward, most=len(backward)),
        )
    return make_frame(pa.concat_tables(cards), served.library)


def _bins(served: Served, key: Key, rows: LevelRows, points: Floats) -> pa.Table:
    """The lines of one key. ``points`` are those of each level and, last, of any other value."""
    card = {
        "bin": rows.names().to_pylist(),
        "count": list(rows.count),
        "rate": list(rows.rate(0)),
        "points": list(points[rows.order]),
    }
    levels, *crossed = served.tables[key.path].levels.columns()
    # Once a refresh has filled the bin of other values, only a missing value can be unseen.
    is_filled = not crossed and key.members[0].is_unlisted(levels).any()
    if not rows.has_pool and not (is_filled and levels.null_count):
        card["bin"].append(MISSING if is_filled else OTHER)
        card["count"].append(0)
        card["rate"].append(np.nan)
        card["points"].append(points[-1])
    return pa.table({"key": [key.name] * len(card["bin"]), **card})


def _falls_with_risk(rows: LevelRows, log_odds: Floats) -> bool:
    """Whether a key's part of the log odds runs against the rates of its bins, over all rows."""
    is_used = rows.count > 0
    count, rate, log_odds = rows.count[is_used], rows.rate(0)[is_used], log_odds[is_used]
    # Measured from the first bin, a key that is constant gives exactly 0.
    covariance = (count * (rate - np.average(rate, weights=count))) @ (log_odds - log_odds[0])
    return bool(covariance < 0)


def _steps(pipeline: Any) -> tuple[Served, Any]:
    """The encoder's state and the model, if their score is a sum of points."""
    steps = [step for _, step in getattr(pipeline, "steps", ())]
    models = LogisticRegression, LogisticRegressionCV
    if len(steps) != 2 or not is_ours(steps[0]) or not isinstance(steps[1], models):
        raise WrongTypeError(
            "scorecard takes a pipeline of two steps. Give it a fitted "
            "make_pipeline(TargetEncoder(...), LogisticRegression())."
        )
    check_is_fitted(steps[1])
    served = steps[0].state_.served
    plan = EncoderPlan.of(served)
    if not is_binary(served):
        raise MeanfoldError("A scorecard is about the odds of two classes. Fit on a binary target.")
    [target] = plan.targets.each
    if plan.options.pos_label is None and isinstance(target.classes[0], str):
        raise ParameterError(
            "The labels {classes} are text, so a scorecard cannot tell which is the bad one.",
            "Name it in the encoder's `pos_label`, and fit again.",
            parameter="pos_label",
            classes=listed(target.classes),
        )
    binned = {output.name for outputs in plan.outputs.values() for output in outputs}
    if unbinned := [name for name in plan.order if name not in binned]:
        raise MeanfoldError(
            f"The model also reads {listed(unbinned)}, which have no bins to give points to. Set "
            "remainder='drop' and keep=False, leave out any Days, and give keys such as Bins or "
            "Calendar for the columns that should count."
        )
    for key in plan.keys:
        if served.timeline or key.parent or key not in key.partitions:
            raise MeanfoldError(
                f"The value of {key.name!r} is not that of one bin, so it has no points. Use "
                "columns, bins and crosses as keys, and a scheme other than Past."
            )
    read = list(getattr(steps[1], "feature_names_in_", plan.order))
    if steps[1].n_features_in_ != len(plan.order) or (served.named and read != list(plan.order)):
        raise MeanfoldError(
            f"The model was not fitted on the encoder's columns, {listed(plan.order)}. Fit the "
            "pipeline again."
        )
    return served, steps[1]

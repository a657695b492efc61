"""`scorecard`: a logistic regression on encoded keys, as points for each bin.

The model's log odds are a sum with a term for each key, and that term depends only on the row's
bin. Points are those terms, rescaled and with the sign turned, so that more points mean less risk.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.utils.validation import check_is_fitted

from meanfold.data.arithmetic import Floats
from meanfold.data.display import MISSING, OTHER
from meanfold.data.frames import make_frame
from meanfold.errors import DataError, ParameterError, WrongTypeError, advise, listed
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
        raise ParameterError(
            "`scorecard` needs finite `points`, and `odds` and `pdo` above 0.", "Correct them."
        )
    served, model = _steps_of(pipeline)
    _require_bad_class(served)
    _require_only_bins(served)
    _require_same_columns(served, model)

    plan = EncoderPlan.of(served)
    [target] = plan.targets.each
    # The regression gives the log odds of the last class in sort order, which may be the good one.
    sign = 1 if model.classes_[1] == target.classes[target.positive] else -1
    intercept = sign * np.ravel(model.intercept_)[0]
    coefficients = sign * model.coef_[0]
    points_per_log_odds = pdo / math.log(2)
    points_of_intercept = points - pdo * math.log2(odds) - points_per_log_odds * intercept
    base_points = points_of_intercept / len(plan.keys)

    cards = []
    backward_keys = []
    for key in plan.keys:
        outputs = plan.outputs[key.name]
        values = served.lookup(key).values
        weights = coefficients[[plan.encoded[output.name] for output in outputs]]
        log_odds = weights @ np.array([values[output.measure] for output in outputs])
        bins = LevelRows(served, key)
        card = _card_of(served, key, bins, base_points - points_per_log_odds * log_odds)
        coefficient = weights[0] if len(outputs) == 1 else np.nan
        cards.append(card.append_column("coefficient", pa.repeat(coefficient, len(card))))
        if _falls_with_risk(bins, log_odds[bins.order]):
            backward_keys.append(key.name)
    if backward_keys:
        advise(
            "The coefficients of {keys} have the wrong sign, so riskier bins get more points.",
            "Other keys probably say the same. Leave these out, or those, and fit again.",
            keys=listed(backward_keys, most=len(backward_keys)),
        )
    return make_frame(pa.concat_tables(cards), served.library)


def _card_of(served: Served, key: Key, bins: LevelRows, points: Floats) -> pa.Table:
    """The lines of one key. ``points`` are those of each level and, last, of any other value."""
    card = {
        "bin": bins.names().to_pylist(),
        "count": list(bins.count),
        "rate": list(bins.rate(0)),
        "points": list(points[bins.order]),
    }
    unseen = _name_of_unseen(served, key, bins)
    if unseen is not None:
        card["bin"].append(unseen)
        card["count"].append(0)
        card["rate"].append(np.nan)
        card["points"].append(points[-1])
    return pa.table({"key": [key.name] * len(card["bin"]), **card})


def _name_of_unseen(served: Served, key: Key, bins: LevelRows) -> str | None:
    """The name of a last bin for the values that no other bin holds, or None if none are left."""
    if bins.has_pool:  # The pool of small levels takes them.
        return None
    levels, *other_members = served.tables[key.path].levels.columns()
    # Once a refresh has filled the bin of other values, only a missing value can be unseen.
    if not other_members and key.members[0].is_unlisted(levels).any():
        return None if levels.null_count else MISSING
    return OTHER


def _falls_with_risk(bins: LevelRows, log_odds: Floats) -> bool:
    """Whether a key's part of the log odds runs against the rates of its bins, over all rows."""
    is_used = bins.count > 0
    count = bins.count[is_used]
    rate = bins.rate(0)[is_used]
    log_odds = log_odds[is_used]
    # Measured from the first bin, a key that is constant gives exactly 0.
    covariance = (count * (rate - np.average(rate, weights=count))) @ (log_odds - log_odds[0])
    return bool(covariance < 0)


def _steps_of(pipeline: Any) -> tuple[Served, LogisticRegression]:
    """The state of a fitted pipeline's encoder, and its regression."""
    steps = [step for _, step in getattr(pipeline, "steps", ())]
    regressions = (LogisticRegression, LogisticRegressionCV)
    if len(steps) != 2 or not is_ours(steps[0]) or not isinstance(steps[1], regressions):
        raise WrongTypeError(
            "`scorecard` takes a pipeline of two steps.",
            "Give it a fitted make_pipeline(TargetEncoder(...), LogisticRegression()).",
            parameter="pipeline",
        )
    encoder, model = steps
    check_is_fitted(model)
    return encoder.state_.served, model


def _require_bad_class(served: Served) -> None:
    """Refuse a target that is not two classes, of which one is known to be the bad one."""
    if not is_binary(served):
        raise DataError("A scorecard is about the odds of two classes.", "Fit on a binary target.")
    plan = EncoderPlan.of(served)
    [target] = plan.targets.each
    if plan.options.pos_label is None and isinstance(target.classes[0], str):
        raise ParameterError(
            "The labels {classes} are text, so a scorecard cannot tell which is the bad one.",
            "Name it in the encoder's `pos_label`, and fit again.",
            parameter="pos_label",
            classes=listed(target.classes),
        )


def _require_only_bins(served: Served) -> None:
    """Refuse an encoder that returns any column whose value is not that of one bin."""
    plan = served.plan
    binned = {output.name for outputs in plan.outputs.values() for output in outputs}
    if unbinned := [name for name in plan.order if name not in binned]:
        raise ParameterError(
            "The model also reads {columns}, which have no bins to give points to.",
            "Set `remainder='drop'` and `keep=False`, leave out any `Days`, and give keys such as "
            "`Bins` or `Calendar` for the columns that should count.",
            parameter="remainder",
            columns=listed(unbinned),
        )
    for key in plan.keys:
        if served.plan.past or key.parent or key not in key.partitions:
            raise ParameterError(
                "The value of {key!r} is not that of one bin, so it has no points.",
                "Use columns, bins and crosses as keys, and a scheme other than `Past`.",
                parameter="keys",
                key=key.name,
            )


def _require_same_columns(served: Served, model: LogisticRegression) -> None:
    """Refuse a model that was fitted on other columns than the encoder gives."""
    columns = list(served.plan.order)
    names_differ = served.named and list(getattr(model, "feature_names_in_", columns)) != columns
    if model.n_features_in_ != len(columns) or names_differ:
        raise ParameterError(
            "The model was not fitted on the encoder's columns, {columns}.",
            "Fit the pipeline again.",
            parameter="pipeline",
            columns=listed(columns),
        )

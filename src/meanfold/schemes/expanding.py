"""Expanding: a row sees the rows before it in some order."""

from dataclasses import dataclass

import numpy as np

from meanfold.schemes.history import Moments
from meanfold.schemes.past import BoundPast, Past, Timeline
from meanfold.schemes.scheme import BoundScheme, Scheme, TrainingRows


@dataclass(frozen=True)
class Expanding(Scheme):
    """A training row sees the rows before it, as in CatBoost's ordered statistics.

    Early rows see little, so the values are noisier than those of `Folds`; `average_models` evens
    that out. The first row, which sees nothing, gets the training mean.

    Parameters
    ----------
    shuffle : bool, default=True
        Whether the order is random. Otherwise it is that of the rows.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": "Oslo", "sold": [1, 0, 1, 1]})
    >>> encoder = mf.TargetEncoder(cv=mf.Expanding(shuffle=False), smooth=0)
    >>> encoder.fit_transform(train, "sold")["city"].round(2).tolist()
    [0.75, 1.0, 0.5, 0.67]
    """

    shuffle: bool = True

    gives_totals = False

    @property
    def is_random(self) -> bool:
        return self.shuffle

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> str:
        return "Use cv=mf.Past('time'), with the column that orders the rows."

    def bind(self, rows: TrainingRows) -> BoundScheme:
        places = np.arange(len(rows.labels))
        order = np.random.default_rng(rows.seed).permutation(places) if self.shuffle else places
        moments = Moments(places, order, places)  # it is the past, with the place for a time
        past = Past("place", stale="literal")
        return BoundPast(Timeline.of(past, moments, rows.labels, "number"), moments, moments)

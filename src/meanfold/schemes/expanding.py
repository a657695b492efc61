"""`Expanding`: a training row sees the rows before it in some order.

The place of a row in that order serves as its time, so the work is that of `Past`. Nothing about
the order is kept: a new row sees all training rows.
"""

from dataclasses import dataclass

import numpy as np

from meanfold.data.values import Kind
from meanfold.schemes.history import Moments
from meanfold.schemes.past import BoundPast
from meanfold.schemes.scheme import BoundScheme, Scheme, TrainingRows
from meanfold.schemes.timing import Timing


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
        moments = Moments(times=places, order=order, ordered=places)
        all_earlier = Timing(column="place", label_column="place")
        return BoundPast(all_earlier, Kind.NUMBER, rows.labels, moments)

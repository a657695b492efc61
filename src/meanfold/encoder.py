"""`TargetEncoder`, with its parameters and the methods that fit and encode.

The engines do the work. The methods of a fitted encoder, such as ``table`` and ``save``, are in
`meanfold.estimator.base`. The lazy engine is imported only when a lazy frame comes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

from numpy.typing import DTypeLike
from sklearn.utils import Tags

from meanfold import refresh
from meanfold.alarms import Alarms
from meanfold.data.frames import is_lazy
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.engines import memory
from meanfold.engines.memory.apply import read_new_rows
from meanfold.estimator import Estimator, fitted_attribute, in_turn
from meanfold.keys import Column, Keys, column_name
from meanfold.plan.options import Seed
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Cv, scheme_of
from meanfold.smoothing.blend import Sigmoid
from meanfold.state.layout import without_columns
from meanfold.statistics import Stats
from meanfold.targets.target import TargetKind


class TargetEncoder(Estimator):
    """Replace categories by statistics of the target, without leaking it.

    Each *level* of a *key*, such as each city in a column of cities, becomes the mean target of its
    rows. Small levels are pulled toward the *prior*, the mean of all rows. Call `fit_transform` on
    the training rows, so that no row sees its own label, and `transform` on new ones.

    Parameters
    ----------
    keys : column, key, selector, list of those or "all", optional
        What to encode: columns, and keys such as `Cross` (or a tuple in the list), `Bins` and
        `Items`. The default is every text, categorical and list column or, if there is none, every
        column. A selector, such as ``make_column_selector(...)``, is called with X at fit.
    stats : str, list of str or dict, default="mean"
        What to compute for each level: any of ``mean``, ``woe`` (weight of evidence), ``woe100``,
        ``sum``, ``diff``, ``count``, ``var``, ``std``, ``median``, ``q1`` to ``q99``, ``min`` and
        ``max``. A dict chooses by the name of the key, and keys that it leaves out get the mean.
    cv : int, scheme, splitter or list of (train, test), default=5
        Whose labels a training row may see. Give a number of folds, a scheme (`Folds`, `Past`,
        `Expanding` or `LeaveOneOut`), or any scikit-learn splitter.
    smooth : "auto", float, Sigmoid or dict, default="auto"
        How strongly a level is pulled toward the prior. A number, *alpha*, counts the prior as so
        many more rows of the level. ``"auto"`` estimates it for each key, as a random-effects model
        would. A dict in the form of ``smooth_`` chooses by key, and the rest are estimated.
    weight_type : {"auto", "frequency", "precision"}, default="auto"
        Whether a row of weight 3 stands for three rows (``"frequency"``) or for one that counts
        more (``"precision"``). ``"auto"`` goes by the weights, and asks if they leave it in doubt.
    min_count : int, default=1
        Levels with fewer training rows are pooled into one, whose value unseen levels get too. No
        table or export lists them.
    noise : float, default=0.0
        Each training value that is made of labels is multiplied by a draw from N(1, noise).
    unseen : "prior", "error" or float, default="prior"
        What a row gets if it sees no label of its level, as when the level is new: the prior, or
        your number, which may be NaN. With ``"error"``, `transform` refuses new levels.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
        How the target is read. ``"auto"`` takes text, and integers with up to 20 values, for
        classes. So for the mean of ratings or counts, say ``"continuous"``.
    pos_label : str or number, optional
        The positive class of a binary target. By default it is the later one in sort order.
    drop_class : "first" or "last", optional
        A multiclass target gives one column for each class. This leaves out one of them.
    keep : bool, default=False
        Whether a column stays beside its encoding, instead of being replaced by it.
    remainder : {"passthrough", "drop", "numbers"}, default="passthrough"
        Which other columns come out: all, none, or the numeric ones without the time, fold and
        group columns.
    dtype : {"float64", "float32"}, default="float64"
        The type of the encoded columns.
    random_state : int, NumPy generator or None, default=0
        The seed of the folds, the order of `Expanding` and the noise. None draws anew each time.
    n_jobs : "auto", int or None, default="auto"
        The number of threads, which even one key shares, and which does not change the output.
        ``"auto"`` takes the usable cores within ``OMP_NUM_THREADS``, from 100,000 rows on or, in
        the first `transform_one`, from as many levels.

    Attributes
    ----------
    target_type_ : str
        How the target was read. With several targets, this and the next two are lists.
    classes_ : ndarray or None
        The classes of the target, or None if it is continuous.
    target_mean_ : float or ndarray
        The mean of the target or, for a multiclass one, the share of each class.
    smooth_ : dict
        The alpha of each key, by name. It is a dict by target if there are several, and by member
        for a `Joint` key.
    n_features_in_ : int
        The number of columns of X, without a target or weight that was given by name.
    feature_names_in_ : ndarray
        The names of those columns, if X had names.
    notes_ : dict
        Yours to set: plain JSON values that `save` keeps with the encoder.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": ["Oslo", "Rome"] * 10, "sold": [1, 0] * 8 + [0, 1] * 2})
    >>> encoder = mf.TargetEncoder(smooth=10)
    >>> train_x = encoder.fit_transform(train, "sold")  # train your model on these
    >>> encoder.transform(pd.DataFrame({"city": ["Oslo", "Rome", "Lima"]}))  # Lima is new
       city
    0  0.65
    1  0.35
    2  0.50
    """

    target_type_ = fitted_attribute("target_type_")
    classes_ = fitted_attribute("classes_")
    target_mean_ = fitted_attribute("target_mean_")
    smooth_ = fitted_attribute("smooth_")

    def __init__(
        self,
        keys: Keys = None,
        *,
        stats: Stats = "mean",
        cv: Cv = 5,
        smooth: str | float | Sigmoid | Mapping[str, Any] = "auto",
        weight_type: Literal["auto", "frequency", "precision"] = "auto",
        min_count: int = 1,
        noise: float = 0.0,
        unseen: str | float = "prior",
        target_type: TargetKind | Literal["auto"] = "auto",
        pos_label: str | float | None = None,
        drop_class: Literal["first", "last"] | None = None,
        keep: bool = False,
        remainder: Literal["passthrough", "drop", "numbers"] = "passthrough",
        dtype: DTypeLike = "float64",
        random_state: Seed = 0,
        n_jobs: str | int | None = "auto",
    ) -> None:
        self.keys = keys
        self.stats = stats
        self.cv = cv
        self.smooth = smooth
        self.weight_type = weight_type
        self.min_count = min_count
        self.noise = noise
        self.unseen = unseen
        self.target_type = target_type
        self.pos_label = pos_label
        self.drop_class = drop_class
        self.keep = keep
        self.remainder = remainder
        self.dtype = dtype
        self.random_state = random_state
        self.n_jobs = n_jobs

    @in_turn
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from all rows, for `transform`. To train a model on them, use `fit_transform`.

        It takes the same ``X``, ``y``, ``sample_weight`` and ``groups``, and returns the encoder.
        A fit that fails leaves the earlier one whole.
        """
        if is_lazy(X):
            from meanfold.engines import lazy

            fitted = lazy.fit(vars(self), X, y, sample_weight, groups)
            alarms = Alarms.of_lazy_fit(has_groups=groups is not None)
        else:
            training = memory.read_training(vars(self), X, y, sample_weight, groups)
            fitted = memory.fit(training, self.n_jobs)
            # fit(X).transform(X) is the usual leak, so even a few rows are remembered.
            alarms = Alarms.of(fitted, training.rows.frame, training.rows.groups, fewest=1)
        return self._set_fit(fitted, alarms)

    @in_turn
    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Fit, and return the training rows, each encoded from the labels that ``cv`` lets it see.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or PyArrow table, a NumPy array, or a lazy frame of
            polars, DuckDB or Spark. The same kind comes back, in memory with its index and order.
        y : vector, table, column name or list of names
            The target, or several. A target that is a column of X is left out of the result.
        sample_weight : vector or column name, optional
            The weight of each row. ``weight_type`` says what it means.
        groups : vector or column name, optional
            The group of each row, such as its customer. A group's rows do not see its labels.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": "Oslo", "user": ["ann", "bo"], "spend": [4.5, 7.5]})
        >>> mf.TargetEncoder("city", cv=2, smooth=0).fit_transform(train, "spend", groups="user")
           city user
        0   7.5  ann
        1   4.5   bo
        """
        if is_lazy(X):
            from meanfold.engines import lazy

            fitted, result = lazy.fit_transform(vars(self), X, y, sample_weight, groups)
            alarms = Alarms.of_lazy_fit(has_groups=groups is not None)
        else:
            training = memory.read_training(vars(self), X, y, sample_weight, groups)
            fitted, result = memory.fit_transform(training, self.n_jobs)
            alarms = Alarms.of(fitted, training.rows.frame, training.rows.groups)
        self._set_fit(fitted, alarms)
        return result

    def transform(self, X: Any) -> Any:
        """Encode the new rows ``X`` from all training rows, and return the same kind of table.

        Columns are matched by name and returned in the order of the fit; any others are left out.
        In memory, training rows give a `LeakageWarning`, and far more unseen levels or unreadable
        cells than expected an `UnseenWarning`.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "spend": [4.5, 7.5]})
        >>> encoder = mf.TargetEncoder(smooth=0).fit(train, "spend")
        >>> encoder.transform(pd.DataFrame({"city": ["Oslo", "Lima"]}))  # Lima gets the prior
           city
        0   4.5
        1   6.0
        """
        record = self._require_record()
        if is_lazy(X):
            from meanfold.engines import lazy

            return lazy.transform(record.applied().served, X)
        frame = read_new_rows(record.fitted, X)
        if program := record.server.program_for(frame):
            return record.alarms.transform(record.fitted, frame, partial(program.transform, frame))
        fitted = record.applied()
        encode = partial(memory.transform, fitted.served, frame, self.n_jobs)
        return record.alarms.transform(fitted, frame, encode)

    @in_turn
    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        classes: Any = None,
        *,
        reestimate: bool = False,
    ) -> Self:
        """Add more rows to the fit, and return the encoder. A refused chunk changes nothing.

        ``X``, ``y`` and ``sample_weight`` are as in `fit_transform`, but in memory.

        After `fit_transform`, or `fit` under `Past`, a model may rest on the outputs, so what
        ``smooth="auto"`` estimated is kept: the alphas and ``target_mean_``. So are quantiles,
        `Joint` and `Tokens`, which cannot take more rows. Otherwise those are refused, and chunks
        in any order equal one `fit` on them all.

        The first chunk settles the keys, the bin edges, the target's type and its classes. Under
        `Past`, rows may be late, and a row that came without its label is sent again once it has
        one.

        Parameters
        ----------
        classes : list, optional
            Every class, if the first chunk may lack one. For several targets, give a list of lists.
        reestimate : bool, default=False
            Estimate the alphas and ``target_mean_`` again in any case. Then retrain the model.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> monday = pd.DataFrame({"city": ["Oslo"], "spend": [4.5]})
        >>> encoder = mf.TargetEncoder(smooth=0).fit(monday, "spend")
        >>> encoder.partial_fit(monday.assign(spend=7.5), "spend").transform_one({"city": "Oslo"})
        {'city': 6.0}
        """
        params = self.get_params(deep=False)
        if self._record is None:
            fitted, frame = refresh.first_chunk(params, X, y, sample_weight, classes)
            # Adding gives the sample of rows the size that it has after any later chunk.
            return self._set_fit(fitted, Alarms() + Alarms.of(fitted, frame))
        record = self._record_for_refresh()
        if record.fitted.timeline and not reestimate:  # The chunk may stay apart from the history.
            fitted = record.for_next_chunk()
            chunk, frame = refresh.chunk_alone(fitted, params, X, y, sample_weight, classes)
            if chunk is not None:
                self._record = record.with_chunk(chunk, record.alarms.with_chunk(fitted, frame))
            return self
        fitted, frame = refresh.next_chunk(
            record.whole(), params, X, y, sample_weight, classes, reestimate=reestimate
        )
        self._record = record.refreshed(fitted, record.alarms.with_chunk(fitted, frame))
        return self

    @in_turn
    def retract(
        self, X: Any, y: Any, sample_weight: Any = None, *, reestimate: bool = False
    ) -> Self:
        """Take rows out again, as if they had never been added, and return the encoder.

        Give ``X``, ``y`` and ``sample_weight`` as they were given then; ``reestimate`` is as in
        `partial_fit`. A level without rows disappears. Rows that cannot have been added are
        refused, as are quantiles, ``min``, ``max``, `Joint` and `Tokens`; nothing changes then.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": "Oslo", "spend": [4.5, 7.5, 999.0]})
        >>> encoder = mf.TargetEncoder(smooth=0).fit(train, "spend")
        >>> encoder.retract(train.tail(1), "spend").transform_one({"city": "Oslo"})
        {'city': 6.0}
        """
        record = self._record_for_refresh()
        params = self.get_params(deep=False)
        fitted, frame = refresh.next_chunk(
            record.whole(), params, X, y, sample_weight, reestimate=reestimate, road="retract"
        )
        self._record = record.refreshed(fitted, record.alarms.without(fitted, frame))
        return self

    def merge(self, other: "TargetEncoder", *, reestimate: bool = False) -> Self:
        """Return a new encoder with the rows of this one and of ``other``. Neither is changed.

        They must agree in keys, bin edges, statistics, smoothing and the target's type and
        classes. The result has this one's parameters. It keeps this one's alphas and
        ``target_mean_`` where `partial_fit` would, unless ``reestimate`` is set.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> monday = mf.TargetEncoder(smooth=0).fit(pd.DataFrame({"city": ["Oslo"]}), [4.5])
        >>> tuesday = mf.TargetEncoder(smooth=0).fit(pd.DataFrame({"city": ["Oslo"]}), [7.5])
        >>> monday.merge(tuesday).transform_one({"city": "Oslo"})
        {'city': 6.0}
        """
        return self._merged_with(other, TargetEncoder, reestimate=reestimate)

    @in_turn
    def drop_columns(self, names: Column | Iterable[Column], *, cv: Cv | None = None) -> Self:
        """Stop expecting one column or several ``names``, such as a row id added for the folds.

        No key may read them, and no encoded value changes. If the scheme read one of them, give the
        ``cv`` that takes its place in a later fit. The encoder is changed in place, and returned.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"] * 5, "row": range(10)})
        >>> encoder = mf.TargetEncoder(cv=mf.Folds(5, by="row")).fit(train, [1, 0] * 5)
        >>> encoder.drop_columns(["row"], cv=5).feature_names_in_.tolist()
        ['city']
        """
        record = self._require_record()
        fitted = record.whole()
        if cv is None:
            cv = record.params["cv"]
        if isinstance(names, str) or not isinstance(names, Iterable):
            names = [names]
        columns = {column_name(list(fitted.plan.columns), name, "dropped") for name in names}
        narrower = without_columns(fitted, columns, scheme_of(cv))
        alarms = record.alarms.for_columns(fitted, narrower)
        self._record = record.refreshed(narrower, alarms, cv=cv)
        self.cv = cv
        return self

    @in_turn
    def set_params(self, **params: Any) -> Self:
        """Set ``params`` for the next fit. Only a change of ``stale`` in `Past` acts at once.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> sales = pd.DataFrame({"day": [1, 2], "user": "ann"})
        >>> encoder = mf.TargetEncoder(stats="count", cv=mf.Past("day", window=7))
        >>> encoder.fit(sales, [0, 1]).transform_one({"day": 30, "user": "ann"})
        {'user': 2.0}
        >>> literal = mf.Past("day", window=7, stale="literal")
        >>> encoder.set_params(cv=literal).transform_one({"day": 30, "user": "ann"})
        {'user': 0.0}
        """
        super().set_params(**params)
        record = self._record
        if record is not None and record.fitted.plan.past and "cv" in params:
            cv = params["cv"]
            if record.params["cv"].can_become(cv):
                self._record = record.refreshed(record.whole().with_stale_of(cv), cv=cv)
        return self

    @in_turn
    def _settle(self) -> None:
        """Take it that a model rests on the outputs, as after `fit_transform`."""
        record = self._require_record()
        if record.whole().settled_weight is None:
            self._record = replace(record, fitted=record.whole().settle())

    def _fix_keys(self, names: list[str]) -> None:
        """Leave these keys as they are in every refresh, until the next fit."""
        record = self._require_record()
        self._record = replace(record, fitted=replace(record.whole(), fixed_keys=tuple(names)))

    def _read_as_at_fit(self, numeric: list[str], text: TextAtFit) -> None:
        """Read new rows' ``numeric`` columns as numbers, and those of ``text`` as text."""
        record = self._require_record()
        fitted = record.whole()
        assert isinstance(fitted.plan, EncoderPlan)
        plan = replace(fitted.plan, numeric=tuple(numeric), text_at_fit=text)
        self._record = replace(record, fitted=replace(fitted, plan=plan))

    def _pass_as_written(self) -> None:
        """Let the same columns through as before, but whatever they hold in new rows."""
        record = self._require_record()
        fitted = record.whole()
        plan = replace(fitted.plan, options=replace(fitted.plan.options, remainder="passthrough"))
        self._record = record.refreshed(replace(fitted, plan=plan), remainder="passthrough")
        self.remainder = "passthrough"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

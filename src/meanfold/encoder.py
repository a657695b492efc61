"""The estimator: parameters and methods. The work is done by the engines."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, Self

from numpy.typing import DTypeLike
from sklearn.utils import Tags

from meanfold import refresh, storage
from meanfold.aggregator import Aggregator
from meanfold.alarms import Alarms
from meanfold.data.frames import is_lazy
from meanfold.engines import memory
from meanfold.estimator import Estimator
from meanfold.keys import Keys
from meanfold.plan.options import Seed
from meanfold.schemes import Cv, scheme_of
from meanfold.smoothing.blend import Sigmoid
from meanfold.state.layout import without_columns
from meanfold.statistics import Stats
from meanfold.targets.target import TargetKind


class TargetEncoder(Estimator):
    """Encode categories by statistics of the target, without leaking it.

    Call ``fit_transform`` on the training rows and ``transform`` on new ones. The first gives each
    row only the labels that the scheme lets it see; the second uses all training rows.

    Parameters
    ----------
    keys : column, key, selector, list of those or "all", optional
        What to encode: columns, `Cross` (or a tuple in the list), `Bins`, `Items`, `Hierarchy` or
        `Joint`. By default every text, categorical and list column or, if there is none, every
        column. A selector, such as ``make_column_selector``, is called with X at fit.
    stats : str, list of str or dict, default="mean"
        Any of ``mean``, ``woe``, ``woe100``, ``sum``, ``diff``, ``count``, ``var``, ``std``,
        ``median``, ``q1`` to ``q99``, ``min`` and ``max``. A dict chooses by the name of the key,
        and keys that it leaves out get ``"mean"``.
    cv : int, scheme, splitter or list of (train, test), default=5
        Whose labels a training row may see: `Folds`, `LeaveOneOut`, `Expanding`, `Past`, or any
        scikit-learn splitter.
    smooth : "auto", float, Sigmoid or dict, default="auto"
        How strongly a level is pulled toward the prior. A number is the prior's weight in rows.
        ``"auto"`` estimates it for each key, as a random-effects model would. A dict in the form
        of ``smooth_`` chooses by key, and keys that it leaves out are estimated.
    weight_type : {"auto", "frequency", "precision"}, default="auto"
        Whether a row of ``sample_weight`` w stands for w observations or for one. ``"auto"`` takes
        whole weights for repeated rows unless the data contradicts it.
    min_count : int, default=1
        Levels with fewer training rows are pooled into one, which unseen levels get too. No table
        or export lists them.
    noise : float, default=0.0
        Multiply each training value made of labels by a draw from N(1, noise).
    unseen : "prior", "error" or float, default="prior"
        What a row gets whose level has no evidence. NaN is allowed.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
    pos_label : optional
        The positive class of a binary target; by default the later one in sort order.
    drop_class : {"first", "last"}, optional
        Give k - 1 columns for k classes.
    keep : bool, default=False
        Keep the source columns too.
    remainder : {"passthrough", "drop", "numbers"}, default="passthrough"
        Which other columns come out: all, none, or the numeric ones without the time, fold and
        group columns.
    dtype : {"float64", "float32"}, default="float64"
    random_state : int, NumPy generator or None, default=0
        Decides the folds, the order of `Expanding` and the noise.
    n_jobs : "auto", int or None, default="auto"
        Threads. ``"auto"`` takes the usable cores for large input. The output is the same for any.

    Attributes
    ----------
    target_type_ : str
    classes_ : ndarray or None
    target_mean_ : float, or ndarray by class
        With several targets, these three are lists.
    smooth_ : dict
        The alpha of each key by name. With several targets it is a dict by target, and for a
        `Joint` key a dict by member.
    n_features_in_ : int
    feature_names_in_ : ndarray
        The columns of X, without a named target or weight.
    notes_ : dict
        Yours to set: plain JSON values that `save` keeps with the encoder.

    Examples
    --------
    >>> import pyarrow as pa, meanfold as mf
    >>> train = pa.table({"city": ["Tver", "Klin"] * 10, "sold": [1, 0] * 8 + [0, 1] * 2})
    >>> encoder = mf.TargetEncoder(smooth=10)
    >>> encoder.fit_transform(train, "sold").shape
    (20, 1)
    >>> encoder.transform(pa.table({"city": ["Tver", "Omsk"]})).to_pydict()
    {'city': [0.65, 0.5]}
    """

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from all rows, for ``transform``. The arguments are those of `fit_transform`.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.TargetEncoder().fit([["a"], ["b"]], ["no", "yes"]).target_type_
        'binary'
        """
        if is_lazy(X):
            from meanfold.engines import lazy

            fitted = lazy.fit(vars(self), X, y, sample_weight, groups)
            return self._adopt(fitted, Alarms.without_rows(grouped=groups is not None))
        training = memory.read_training(vars(self), X, y, sample_weight, groups)
        fitted = memory.fit(training, self.n_jobs)
        return self._adopt(
            fitted, Alarms.of(fitted.plan, training.rows.frame, training.rows.groups, fewest=1)
        )

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Fit, and encode each training row from the labels that the scheme lets it see.

        Parameters
        ----------
        X : pandas, polars or PyArrow table, NumPy array, or lazy frame
            The same kind comes back, with its index and row order.
        y : vector, table of several targets, or the name(s) of columns of X
        sample_weight : vector or column name, optional
            See ``weight_type``.
        groups : vector or column name, optional
            Rows of one group never see each other's labels.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(cv=2, smooth=0)
        >>> encoder.fit_transform([["a"]] * 4, [1, 1, 0, 0], groups=list("uuvv")).ravel()
        array([0., 0., 1., 1.])
        """
        if is_lazy(X):
            from meanfold.engines import lazy

            fitted, result = lazy.fit_transform(vars(self), X, y, sample_weight, groups)
            alarms = Alarms.without_rows(grouped=groups is not None)
        else:
            training = memory.read_training(vars(self), X, y, sample_weight, groups)
            fitted, result = memory.fit_transform(training, self.n_jobs)
            alarms = Alarms.of(fitted.plan, training.rows.frame, training.rows.groups)
        self._adopt(fitted, alarms)
        return result

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        classes: Any = None,
        *,
        reestimate: bool = False,
    ) -> Self:
        """Add rows to the fit.

        After ``fit_transform``, or ``fit`` under `Past`, a model may rest on the outputs, so the
        alphas and the centre are kept. Otherwise chunks in any order equal one ``fit`` on them all.

        The first chunk (or ``fit``) settles the keys, the bin edges, the target's type and its
        classes. Quantiles and `Joint` do not add. A refused chunk changes nothing.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit_transform`, but in memory. Under `Past`, rows may be late, and a row that
            came without its label is sent again once it has one.
        classes : list, optional
            Every class, if the first chunk may lack one. For several targets, a list of those.
        reestimate : bool, default=False
            Estimate the alphas and the centre again in any case. Retrain the model afterwards.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(smooth=0)
        >>> _ = encoder.partial_fit([["a"]], ["no"], classes=["no", "yes"])
        >>> encoder.partial_fit([["a"], ["b"]], ["yes", "yes"]).transform([["a"], ["b"]]).ravel()
        array([0.5, 1. ])
        """
        params, chunk = self.get_params(deep=False), (X, y, sample_weight, classes)
        if "state_" in vars(self):
            refresh.require_unchanged(self._fit_params, self._as_selected(params))
            fitted, frame = refresh.add_chunk(self.state_, params, *chunk, reestimate=reestimate)
            alarms, at_fit = self._alarms, self._fit_params
        else:
            fitted, frame = refresh.first_chunk(params, *chunk)
            alarms, at_fit = Alarms(), None
        return self._adopt(fitted, alarms + Alarms.of(fitted.plan, frame), at_fit)

    def retract(
        self, X: Any, y: Any, sample_weight: Any = None, *, reestimate: bool = False
    ) -> Self:
        """Take rows out again, as if they had never been added.

        A level that is left without rows disappears. As in `partial_fit`, settled alphas and the
        centre are kept unless ``reestimate`` is set. Rows that cannot have been added are refused,
        as are quantiles, ``min``, ``max`` and `Joint`. A refusal changes nothing.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(smooth=0).fit([["a"], ["a"], ["b"]], [1.5, 2.5, 9.5])
        >>> encoder.retract([["a"]], [2.5]).transform([["a"]])
        array([[1.5]])
        """
        state, params = self._whole(), self.get_params(deep=False)
        refresh.require_unchanged(self._fit_params, self._as_selected(params))
        fitted, frame = refresh.retract_chunk(
            state, params, X, y, sample_weight, reestimate=reestimate
        )
        alarms = replace(self._alarms, sample=self._alarms.sample.without(fitted.plan, frame))
        return self._adopt(fitted, alarms, self._fit_params)

    def merge(self, other: "TargetEncoder", *, reestimate: bool = False) -> Self:
        """A new encoder with the evidence of both. Neither is changed.

        They must agree in keys, bin edges, statistics, smoothing and the target's type and
        classes. The result has this one's parameters and, as in `partial_fit`, its alphas and
        centre if they are settled, unless ``reestimate`` is set.

        Examples
        --------
        >>> import meanfold as mf
        >>> monday = mf.TargetEncoder(smooth=0).fit([["a"], ["b"]], [1.5, 2.5])
        >>> tuesday = mf.TargetEncoder(smooth=0).fit([["a"], ["c"]], [4.5, 9.5])
        >>> monday.merge(tuesday).transform([["a"], ["b"], ["c"]]).ravel()
        array([3. , 2.5, 9.5])
        """
        if not isinstance(other, TargetEncoder):
            raise TypeError(f"merge takes a fitted TargetEncoder, not a {type(other).__name__}.")
        states = self._fitted(), other._fitted()
        merged = self._like_this()
        fitted = refresh.merge(*states, reestimate=reestimate)
        return merged._adopt(fitted, self._alarms + other._alarms, self._fit_params)

    def drop_columns(self, names: Iterable[str], *, cv: Cv | None = None) -> Self:
        """Stop expecting columns that no key reads, such as a row id that was added for the folds.

        If the scheme read one of them, ``cv`` takes its place for a later fit. No number changes.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> train = pa.table({"city": ["Tver", "Klin"] * 5, "row": range(10)})
        >>> encoder = mf.TargetEncoder(cv=mf.Folds(5, by="row")).fit(train, [1, 0] * 5)
        >>> encoder.drop_columns(["row"], cv=5).feature_names_in_.tolist()
        ['city']
        """
        fitted, cv = self._fitted(), self._fit_params["cv"] if cv is None else cv
        fitted = without_columns(fitted, set(names), scheme_of(cv))
        self.cv = cv
        return self._adopt(fitted, self._alarms, self._fit_params | {"cv": cv})

    def set_params(self, **params: Any) -> Self:
        """Set parameters for the next fit. Only a change of ``stale`` in `Past` acts at once.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> sales = pa.table({"day": [1, 2], "user": ["a", "a"]})
        >>> encoder = mf.TargetEncoder(stats="count", cv=mf.Past("day", window=7))
        >>> encoder.fit(sales, [0, 1]).transform_one({"day": 30, "user": "a"})
        {'user': 2.0}
        >>> _ = encoder.set_params(cv=mf.Past("day", window=7, stale="literal"))
        >>> encoder.transform_one({"day": 30, "user": "a"})
        {'user': 0.0}
        """
        super().set_params(**params)
        if "state_" in vars(self) and self.state_.timeline and "cv" in params:
            at_fit, cv = self._fit_params, params["cv"]
            if at_fit["cv"].can_become(cv):
                self._adopt(self.state_.with_stale_of(cv), self._alarms, at_fit | {"cv": cv})
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, categorical=True, string=True, allow_nan=True)
        tags.target_tags.required = True
        return tags


def load(path: str | PathLike[str]) -> Any:
    """Read the `TargetEncoder` or `Aggregator` that ``save`` wrote. No code in the file is run.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, not an encoder, or of a newer format. It says which.

    Examples
    --------
    >>> import tempfile, meanfold as mf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mf.TargetEncoder(smooth=2).fit([["a"], ["b"]], [0, 1]).save(f"{folder}/cities.meanfold")
    ...     mf.load(f"{folder}/cities.meanfold")
    TargetEncoder(smooth=2)
    """
    saved = storage.read(path)
    kind = Aggregator if saved.fitted.plan.estimator == Aggregator.__name__ else TargetEncoder
    encoder = kind(**saved.params)._adopt(saved.fitted, saved.alarms)
    encoder.notes_ = saved.notes
    return encoder

"""The estimator: parameters and methods. The work is done by the engines."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from meanfold.alarms import Alarms
from meanfold.data.frames import is_lazy
from meanfold.engines import memory
from meanfold.engines.memory.apply import read_new_rows
from meanfold.engines.row import Server
from meanfold.errors import listed
from meanfold.export.hooks import Skl2onnxHooks
from meanfold.schemes import Past
from meanfold.smoothing.blend import Sigmoid
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import level_table, public_attributes


class TargetEncoder(Skl2onnxHooks, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode categories by statistics of the target, without leaking it.

    Call ``fit_transform`` on the training rows and ``transform`` on new ones. The first gives each
    row only the labels that the scheme lets it see; the second uses all training rows.

    Parameters
    ----------
    keys : column, key, list of those or "all", optional
        What to encode: columns, `Cross` (or a tuple in the list), `Bins`, `Items`, `Hierarchy` or
        `Joint`. By default every text, categorical and list column or, if there is none, every
        column. Other columns pass through.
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

    state_: Fitted
    notes_: dict[str, Any]
    _fit_params: dict[str, Any]
    _server: Server
    _alarms: Alarms

    def __init__(
        self,
        keys: Any = None,
        *,
        stats: Any = "mean",
        cv: Any = 5,
        smooth: str | float | Sigmoid | Mapping[str, Any] = "auto",
        weight_type: str = "auto",
        noise: float = 0.0,
        unseen: str | float = "prior",
        target_type: str = "auto",
        pos_label: Any = None,
        drop_class: str | None = None,
        keep: bool = False,
        dtype: Any = "float64",
        random_state: Any = 0,
        n_jobs: str | int | None = "auto",
    ) -> None:
        self.keys = keys
        self.stats = stats
        self.cv = cv
        self.smooth = smooth
        self.weight_type = weight_type
        self.noise = noise
        self.unseen = unseen
        self.target_type = target_type
        self.pos_label = pos_label
        self.drop_class = drop_class
        self.keep = keep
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
        from meanfold import refresh

        params, chunk = self.get_params(deep=False), (X, y, sample_weight, classes)
        if "state_" in vars(self):
            refresh.require_unchanged(self._fit_params, params)
            fitted, frame = refresh.add_chunk(self.state_, params, *chunk, reestimate=reestimate)
            alarms, at_fit = self._alarms, self._fit_params
        else:
            fitted, frame = refresh.first_chunk(params, *chunk)
            alarms, at_fit = Alarms(), None
        return self._adopt(fitted, alarms + Alarms.of(fitted.plan, frame), at_fit)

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
        from meanfold import refresh

        if not isinstance(other, TargetEncoder):
            raise TypeError(f"merge takes a fitted TargetEncoder, not a {type(other).__name__}.")
        states = self._fitted(), other._fitted()
        refresh.require_unchanged(self._fit_params, self.get_params(deep=False))
        merged: Self = clone(self)
        if hasattr(self, "notes_"):
            merged.notes_ = deepcopy(self.notes_)
        fitted = refresh.merge(*states, reestimate=reestimate)
        return merged._adopt(fitted, self._alarms + other._alarms, self._fit_params)

    def transform(self, X: Any) -> Any:
        """Encode new rows from all training rows.

        Columns are matched by name and returned in the order of the fit; any others are left out.
        In memory, training rows give a `LeakageWarning`, and far more unseen levels than expected
        an `UnseenWarning`.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.TargetEncoder(smooth=0).fit([["a"], ["b"]], [4.5, 7.5]).transform([["a"], ["new"]])
        array([[4.5],
               [6. ]])
        """
        fitted = self._fitted()
        if is_lazy(X):
            from meanfold.engines import lazy

            return lazy.transform(fitted, X)
        return self._alarms.transform(fitted, read_new_rows(fitted, X), self.n_jobs)

    def transform_one(self, row: Mapping[Any, Any]) -> dict[str, float]:
        """The encoded values of one row, as ``transform`` gives them, in microseconds.

        ``row`` needs the columns of the keys, and the time under `Past`; others are ignored. The
        first call builds look-up tables. Any number of threads may call it, even during a
        ``partial_fit``.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> train = pa.table({"city": ["Tver", "Klin", "Tver"]})
        >>> mf.TargetEncoder(smooth=0).fit(train, [1, 0, 0]).transform_one({"city": "Tver"})
        {'city': 0.5}
        """
        self._fitted()
        return self._server.encode(row)

    def table(self, key: Any = None) -> Any:
        """A key's levels as a frame: its column(s), ``count``, then what ``transform`` gives them.

        ``key`` is its name or the key itself, and may be left out if there is only one. `Items`
        shows each item, `Joint` the effects, and `Past` the values at the end of history.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> train = pa.table({"city": ["Tver", "Klin", "Tver"]})
        >>> mf.TargetEncoder(smooth=0).fit(train, [1, 0, 0]).table("city").to_pydict()
        {'city': ['Klin', 'Tver'], 'count': [1, 2], 'city_mean': [0.0, 0.5]}
        """
        return level_table(self._fitted(), key)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted encoder to one file, which `load` reads.

        The file holds JSON and Arrow tables, and no code. It replaces an older one only once it
        is wholly on disk. The parameters saved are those of the fit. If you set ``notes_`` to a
        dict of plain JSON values, it is saved too.

        Examples
        --------
        >>> import tempfile, meanfold as mf
        >>> folder = tempfile.TemporaryDirectory()
        >>> path = f"{folder.name}/cities.meanfold"
        >>> mf.TargetEncoder(smooth=0).fit([["a"], ["b"]], [4.5, 7.5]).save(path)
        >>> mf.load(path).transform([["b"]])
        array([[7.5]])
        >>> folder.cleanup()
        """
        from meanfold import storage

        fitted, notes = self._fitted(), getattr(self, "notes_", {})
        storage.write(path, storage.Saved(fitted, self._fit_params, self._alarms, notes))

    def to_sql(
        self, source: str, dialect: str = "duckdb", *, lookup_prefix: str | None = None
    ) -> str:
        """A ``SELECT`` from the table or view ``source`` that equals ``transform``.

        ``dialect`` is "duckdb", "postgres", "sqlite" or "spark". The levels stand in the query or,
        with ``lookup_prefix``, in the tables that `lookup_sql` or `lookup_tables` give for it.

        Examples
        --------
        >>> import duckdb, pyarrow as pa, meanfold as mf
        >>> encoder = mf.TargetEncoder(smooth=0).fit([["Tver"], ["Klin"]], [4.5, 7.5])
        >>> events = pa.table({"x0": ["Tver", "Omsk"]})
        >>> sorted(duckdb.sql(encoder.to_sql("events")).fetchall())
        [(4.5,), (6.0,)]
        """
        from meanfold.export.sql import to_sql

        return to_sql(self._fitted(), source, dialect, lookup_prefix=lookup_prefix)

    def lookup_sql(self, lookup_prefix: str, dialect: str = "duckdb") -> list[str]:
        """The statements that create and fill the tables which `to_sql` joins.

        They replace nothing, so give each export a prefix of its own.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.TargetEncoder().fit([["Tver"], ["Klin"]], [0, 1]).lookup_sql("v1_")
        ['CREATE TABLE "v1_1" ...', 'INSERT INTO "v1_1" VALUES ...']
        """
        from meanfold.export.sql import lookup_sql

        return lookup_sql(self._fitted(), lookup_prefix, dialect)

    def lookup_tables(self, lookup_prefix: str, dialect: str = "duckdb") -> dict[str, Any]:
        """The tables which `to_sql` joins, as Arrow tables by name, for a bulk loader.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(smooth=0).fit([["Tver"], ["Klin"]], [4.5, 7.5])
        >>> encoder.lookup_tables("v1_")["v1_1"].to_pydict()
        {'level_1': ['Tver', 'Klin'], 'value_1': [4.5, 7.5]}
        """
        from meanfold.export.sql import lookup_tables

        return lookup_tables(self._fitted(), lookup_prefix, dialect)

    def to_onnx(self) -> Any:
        """An ONNX model of the encoded columns, with an ``[n, 1]`` input for each source column.

        It needs the ``onnx`` extra. For a whole pipeline, call ``skl2onnx.to_onnx``.

        Examples
        --------
        >>> import pyarrow as pa, meanfold as mf
        >>> model = mf.TargetEncoder().fit(pa.table({"city": ["Tver", "Klin"]}), [0, 1]).to_onnx()
        >>> [each.name for each in (*model.graph.input, *model.graph.output)]
        ['city', 'encoded']
        """
        from meanfold.export.onnx import to_onnx

        return to_onnx(self._fitted())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the result's columns.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(stats=["mean", "count"]).fit([["a"], ["b"]], [0, 1])
        >>> encoder.get_feature_names_out(["city"]).tolist()
        ['city_mean', 'city_count']
        """
        fitted = self._fitted()
        plan = fitted.plan
        if input_features is not None:
            names = [str(name) for name in input_features]
            given = [name for name in names if name not in plan.label_columns]
            if len(given) != len(plan.columns):
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({len(plan.columns)}), got {len(given)}."
                )
            if fitted.named and tuple(given) != plan.columns:
                raise ValueError(
                    f"input_features is not equal to feature_names_in_: {listed(plan.columns)}."
                )
            plan = plan.renamed(given)
        return np.array(plan.order, object)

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
        before = self._fit_params["cv"] if "state_" in vars(self) else None
        now = self.cv if isinstance(self.cv, Past) else None
        if isinstance(before, Past) and now and before != now == replace(before, stale=now.stale):
            self._adopt(
                self.state_.with_stale(now.stale), self._alarms, self._fit_params | {"cv": now}
            )
        return self

    def _fitted(self) -> Fitted:
        if "state_" not in vars(self):
            check_is_fitted(self, "state_")
        return self.state_

    def _adopt(
        self, fitted: Fitted, alarms: Alarms | None = None, params: dict[str, Any] | None = None
    ) -> Self:
        """Take a new state in one step, so that a failed fit leaves the old one whole."""
        state = public_attributes(fitted) | {
            "state_": fitted,
            "_server": Server(fitted),
            "_alarms": alarms or Alarms(),
            "_fit_params": params or _snapshot(self.get_params(deep=False)),
        }
        if not fitted.named:
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(state)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, categorical=True, string=True, allow_nan=True)
        tags.target_tags.required = True
        return tags


def load(path: str | PathLike[str]) -> TargetEncoder:
    """Read an encoder that `TargetEncoder.save` wrote. No code in the file is run.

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
    from meanfold import storage

    saved = storage.read(path)
    encoder = TargetEncoder(**saved.params)._adopt(saved.fitted, saved.alarms)
    encoder.notes_ = saved.notes
    return encoder


def _snapshot(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, safe from a later ``encoder.keys.append(...)``."""
    return {k: copy(v) if isinstance(v, list | dict) else v for k, v in params.items()}

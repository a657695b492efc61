"""`AutoTargetEncoder`, the estimator that chooses its own keys.

A fit runs the search, turns its choice into the parameters of a plain `TargetEncoder`, and fits
that as ``encoder_``. Every other method forwards to ``encoder_``.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import Tags, get_tags

from meanfold import storage
from meanfold.data.frames import is_lazy
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.encoder import TargetEncoder
from meanfold.engines import memory
from meanfold.errors import ParameterError, WrongTypeError
from meanfold.estimator import NotFittedError, Selection, Transformer, in_turn
from meanfold.keys import BaseKey, Column, Days, Keys, Number
from meanfold.keys.choose import KeyEntry, as_written
from meanfold.plan.options import Seed, seed_of
from meanfold.plan.outputs import Plan
from meanfold.refresh import require_same_classes
from meanfold.schemes import Cv
from meanfold.search.candidates import Limits
from meanfold.search.columns import (
    all_but_numbers,
    as_raw_table,
    readers_and_remainder,
    spellings_of,
)
from meanfold.search.selection import Search
from meanfold.search.serving import require_servable
from meanfold.smoothing.blend import Sigmoid
from meanfold.state.blur import USUAL_BLUR
from meanfold.state.fitted import Fitted
from meanfold.state.layout import Layout
from meanfold.statistics import Stats
from meanfold.targets.target import TargetKind

if TYPE_CHECKING:
    import onnx
    from matplotlib.figure import Figure


def _attribute_of_encoder(name: str) -> Any:
    """Make a read-only property that gives the attribute ``name`` of ``encoder_``."""
    return property(lambda auto: getattr(auto._require_encoder(), name))


class AutoTargetEncoder(Transformer):
    """Take a raw table, find the keys that are worth having, and encode them.

    Text and categories are encoded. Dates, durations and amounts such as ``$5,125.73`` become
    numbers. It then tries repeated numbers as keys, the items and tokens of text, parts and spans
    of dates, bins, crosses, counts and a joint score. A candidate is added if it explains more of
    the target than what is already there, by more than chance would among so many tries. Weak ones
    are tried together on a small boosted model.

    ``cv``, ``smooth``, ``weight_type``, ``min_count``, ``noise``, ``target_type``, ``pos_label``,
    ``drop_class``, ``keep``, ``remainder``, ``dtype``, ``random_state`` and ``n_jobs`` are as in
    `TargetEncoder`. So are the methods, such as `transform`, `table`, `save` and the exports, but
    `merge`, `retract` and `drop_columns` are found only on ``encoder_``.

    Parameters
    ----------
    keys : column, key, selector, list of those or "all", optional
        What to start from. Keys that you name are always encoded, and other text and dates then
        pass through. By default, or if you list only `Days` and `Number` to say how their columns
        are read, the search takes every column.
    max_new_columns : int, default=40
        The most output columns to add to those of the given keys. A key takes one for each class
        of a multiclass target.
    max_candidates : int, default=4000
        The most crosses to look at. The time of a search grows with it.
    max_depth : int, optional
        The most members of a cross; 1 for no crosses. By default there is no limit.
    max_rows : int, default=100_000
        The search uses a sample of at most this many rows: under `Past`, the latest. The chosen
        encoder is then fitted on all of them.
    bins : int or list of int, default=(8, 64)
        The numbers of quantile bins to try for a numeric column; ``()`` for none.
    column_cost : float, default=50.0
        What a key must gain for each column it adds, in rows times the relative fall in squared
        error. Spare columns make trees overfit; for a linear model, 0 is usually better.
    tokens : bool, default=True
        Whether to try `Tokens` for text. They cannot go to SQL, ONNX or a lazy frame.
    serve : list of "sql", "onnx" and "lazy", optional
        Where the result must run: in `to_sql`, in `to_onnx`, or in `transform` of a lazy frame.
        Only keys that can are tried, and a column that cannot be read there is refused at once.
    progress : "auto" or bool, default="auto"
        Whether to report on standard error. ``"auto"`` does once a search has taken ten seconds.
    stats : str, list of str or dict, default="mean"
        The statistics of the given keys. The search chooses those of the keys that it adds.
    unseen : "prior" or float, default="prior"
        As in `TargetEncoder`, but never ``"error"``: new rows often combine values in a new way.

    Attributes
    ----------
    encoder_ : TargetEncoder
        The plain encoder that it chose, fitted. Read its ``keys`` and ``stats``, or edit them and
        fit it again without another search. It is what `save` writes.
    report_ : frame
        A row for each candidate that was measured, with its ``key``, ``kind``, ``levels``, ``gain``
        (in percent of the target's variance), ``z`` and ``decision``. Then one for each column.
    n_candidates_ : int
        The number of crosses that it looked at. Only the most promising were measured.
    n_rows_searched_ : int
        The number of rows in the sample that it searched.

    Notes
    -----
    ``target_type_``, ``classes_``, ``target_mean_``, ``smooth_``, ``n_features_in_`` and
    ``feature_names_in_`` are those of ``encoder_``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, meanfold as mf
    >>> values = np.random.default_rng(0).choice(["no", "yes"], (500, 3))
    >>> users = pd.DataFrame(values, columns=["paid", "phone", "abroad"])
    >>> auto = mf.AutoTargetEncoder()
    >>> train_x = auto.fit_transform(users, users["paid"] != users["phone"])  # neither helps alone
    >>> auto.encoder_
    TargetEncoder(keys=['paid', 'phone', 'abroad', Cross('paid', 'phone')])
    """

    encoder_: TargetEncoder

    target_type_ = _attribute_of_encoder("target_type_")
    classes_ = _attribute_of_encoder("classes_")
    target_mean_ = _attribute_of_encoder("target_mean_")
    smooth_ = _attribute_of_encoder("smooth_")
    n_features_in_ = _attribute_of_encoder("n_features_in_")
    feature_names_in_ = _attribute_of_encoder("feature_names_in_")
    state_ = _attribute_of_encoder("state_")

    def __init__(
        self,
        keys: Keys = None,
        *,
        max_new_columns: int = 40,
        max_candidates: int = 4000,
        max_depth: int | None = None,
        max_rows: int = 100_000,
        bins: int | Sequence[int] = (8, 64),
        column_cost: float = 50.0,
        tokens: bool = True,
        serve: str | Sequence[str] | None = None,
        progress: bool | Literal["auto"] = "auto",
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
        self.max_new_columns = max_new_columns
        self.max_candidates = max_candidates
        self.max_depth = max_depth
        self.max_rows = max_rows
        self.bins = bins
        self.column_cost = column_cost
        self.tokens = tokens
        self.serve = serve
        self.progress = progress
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
        """Search, and fit the choice on all rows. To train a model on them, use ``fit_transform``.

        It takes the same ``X``, ``y``, ``sample_weight`` and ``groups``, and returns the encoder.
        """
        return self._fit(X, y, sample_weight, groups)

    @in_turn
    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Search, and return the training rows, each encoded from the labels that it may see.

        ``X``, ``y``, ``sample_weight`` and ``groups`` are as in `TargetEncoder.fit_transform`, but
        the rows must be in memory.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> train = pd.DataFrame({"city": ["Oslo", "Rome"] * 5, "date": "2024-03-30"})
        >>> mf.AutoTargetEncoder().fit_transform(train, [1, 0] * 5).columns.tolist()
        ['city', 'date_days']
        """
        encoder, search = self._search(X, y, sample_weight, groups)
        result = encoder.fit_transform(X, y, sample_weight, groups)
        self._keep(encoder, search)
        return result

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
        """Add more rows to the chosen keys, and return the encoder. Only the first are searched.

        ``X``, ``y``, ``sample_weight``, ``classes`` and ``reestimate`` are as in
        `TargetEncoder.partial_fit`, but the first rows must hold every class. A joint score,
        tokens, medians and the keys that the search gave only a count stay as they were fitted,
        even after a plain `fit`.

        Examples
        --------
        >>> import pandas as pd, meanfold as mf
        >>> monday = pd.DataFrame({"city": ["Oslo"] * 5, "spend": 4.5})
        >>> auto = mf.AutoTargetEncoder(smooth=0).fit(monday, "spend")
        >>> auto.partial_fit(monday.assign(spend=7.5), "spend").transform_one({"city": "Oslo"})
        {'city': 6.0}
        """
        if self.__sklearn_is_fitted__():
            self.encoder_.partial_fit(X, y, sample_weight, classes, reestimate=reestimate)
            return self
        return self._fit(X, y, sample_weight, classes=classes)

    def transform(self, X: Any) -> Any:
        """Encode the new rows ``X``, as `TargetEncoder.transform` does."""
        return self._require_encoder().transform(X)

    def transform_one(self, row: Mapping[Any, Any]) -> dict[str, float]:
        """Encode one ``row``, as `TargetEncoder.transform_one` does."""
        return self._require_encoder().transform_one(row)

    def table(self, key: KeyEntry | None = None, detail: bool = False, *, at: Any = None) -> Any:
        """Return the levels of a ``key``. ``detail`` and ``at`` are as in `TargetEncoder.table`."""
        return self._require_encoder().table(key, detail, at=at)

    def summary(self) -> Any:
        """Return a frame with a row for each key, as `TargetEncoder.summary` does."""
        return self._require_encoder().summary()

    def plot(self, key: KeyEntry | None = None) -> "Figure":
        """Return a figure of the levels of a ``key``, as `TargetEncoder.plot` does."""
        return self._require_encoder().plot(key)

    def drift(self, X: Any) -> Any:
        """Compare the rows ``X`` with the training rows, as `TargetEncoder.drift` does."""
        return self._require_encoder().drift(X)

    def forget(self, column: Column, values: Any) -> Self:
        """Remove some ``values`` of a ``column`` in place, as `TargetEncoder.forget` does."""
        self._require_encoder()._forget(column, values, getattr(self, "notes_", {}))
        return self

    def trim(self, before: Any) -> Self:
        """Shrink the history ``before`` a time in place, as `TargetEncoder.trim` does."""
        self._require_encoder().trim(before)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write ``encoder_`` to ``path``, with the ``notes_`` that were set on this estimator."""
        self._require_encoder()._save(path, getattr(self, "notes_", {}))

    def to_sql(
        self,
        source: str,
        dialect: str = "duckdb",
        *,
        lookup_prefix: str | None = None,
        at: Any = None,
    ) -> str:
        """Return `TargetEncoder.to_sql` of ``source``, ``dialect``, ``lookup_prefix``, ``at``."""
        return self._require_encoder().to_sql(source, dialect, lookup_prefix=lookup_prefix, at=at)

    def lookup_sql(
        self, lookup_prefix: str, dialect: str = "duckdb", *, at: Any = None
    ) -> list[str]:
        """Return `TargetEncoder.lookup_sql` for a ``lookup_prefix``, ``dialect`` and ``at``."""
        return self._require_encoder().lookup_sql(lookup_prefix, dialect, at=at)

    def lookup_tables(
        self, lookup_prefix: str, dialect: str = "duckdb", *, at: Any = None
    ) -> dict[str, pa.Table]:
        """Return `TargetEncoder.lookup_tables` for a ``lookup_prefix``, ``dialect`` and ``at``."""
        return self._require_encoder().lookup_tables(lookup_prefix, dialect, at=at)

    def to_onnx(self, *, at: Any = None) -> "onnx.ModelProto":
        """Return an ONNX model of the encoded columns. ``at`` is as in `TargetEncoder.to_onnx`."""
        return self._require_encoder().to_onnx(at=at)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the result's columns. ``input_features`` names those of X."""
        return self._require_encoder().get_feature_names_out(input_features)

    def layout(self) -> Layout:
        """Return the columns that new rows need, as `TargetEncoder.layout` does."""
        return self._require_encoder().layout()

    @in_turn
    def set_params(self, **params: Any) -> Self:
        """Set ``params`` for the next fit. Only a change of ``n_jobs`` acts at once."""
        super().set_params(**params)
        if "n_jobs" in params and self.__sklearn_is_fitted__():
            self.encoder_.set_params(n_jobs=self.n_jobs)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoder_")

    def __sklearn_tags__(self) -> Tags:
        return get_tags(TargetEncoder())

    def __getstate__(self) -> dict[str, Any]:
        attributes = vars(self).copy()
        selection = attributes.pop("_selection", Selection())
        return storage.to_state(selection.applied_to(attributes), None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, _ = storage.from_state(state)
        self.serve = None  # Older pickles lack it.
        for name, value in attributes.items():
            # Older pickles also hold the attributes that are properties of encoder_.
            if not isinstance(getattr(type(self), name, None), property):
                setattr(self, name, value)

    def __copy__(self) -> Self:
        other = super().__copy__()
        if other.__sklearn_is_fitted__():  # forget and trim on one must not change the other.
            other.encoder_ = copy(other.encoder_)
        return other

    def _require_encoder(self) -> TargetEncoder:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError.of(self)
        return self.encoder_

    def _applied_state(self) -> Fitted:
        """Return the state that skl2onnx converts."""
        return self._require_encoder()._applied_state()

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, classes: Any = None
    ) -> Self:
        encoder, search = self._search(X, y, sample_weight, groups)
        if classes is not None:
            require_same_classes(search.plan.targets, classes, "Search on rows of every class.")
        encoder.fit(X, y, sample_weight, groups)
        if search.plan.needs_refit:  # The user did not ask for such keys, so they bar no refresh.
            encoder._settle()
        self._keep(encoder, search)
        return self

    def _search(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[TargetEncoder, Search]:
        """Run the search, and return the unfitted encoder that it chose, and the search itself."""
        limits = Limits(vars(self))
        self._require_searchable(X)
        params = self._starting_params()
        is_raw = _names_no_levels(self.keys)
        if is_raw:
            params["keys"] = [*_as_list(self.keys), all_but_numbers]
        training = memory.read_training(params, X, y, sample_weight, groups)
        if is_raw:
            training = as_raw_table(training, limits.roads)
        require_servable(training, limits.roads)
        search = Search(training, limits, is_raw=is_raw).run()
        chosen = _chosen_params(params, training, search, is_raw=is_raw)
        return TargetEncoder(**params | chosen), search

    def _starting_params(self) -> dict[str, Any]:
        """Return the parameters of the `TargetEncoder` that the search starts from."""
        params = {name: getattr(self, name) for name in TargetEncoder().get_params()}
        # The search and the final fit both read these. They must get the same seed, and an iterator
        # would be empty the second time.
        params["random_state"] = seed_of(self.random_state)
        for name in ("keys", "cv"):
            if isinstance(params[name], Iterator):
                params[name] = list(params[name])
        return params

    def _require_searchable(self, X: Any) -> None:
        if is_lazy(X):
            raise WrongTypeError(
                "`AutoTargetEncoder` searches in memory, but `X` is a lazy frame.",
                "Fit it on a collected sample with `serve='lazy'`, then fit `TargetEncoder` with "
                "the keys of its `encoder_`, but for `Joint`, on the lazy frame.",
                parameter="X",
            )
        if isinstance(self.unseen, str) and self.unseen == "error":
            raise ParameterError(
                "`AutoTargetEncoder` cannot take `unseen='error'`: new rows often combine known "
                "values in a new way, which a cross would refuse.",
                "Use `unseen='prior'`, a number or NaN.",
                parameter="unseen",
            )

    def _keep(self, encoder: TargetEncoder, search: Search) -> None:
        """Set the results in one step, so that another thread sees all of them or none."""
        is_raw = _names_no_levels(self.keys)
        if is_raw:
            numeric = search.sample.numeric_columns if encoder.remainder == "passthrough" else []
            spellings = tuple(spellings_of(encoder.state_).items())
            encoder._read_as_at_fit(numeric, TextAtFit(spellings, tuple(search.dotted_columns)))
        encoder._fix_keys(search.keys_to_fix)
        chosen = None if is_raw else search.plan.selected
        results = {
            "encoder_": encoder,
            "report_": search.report(encoder.state_.library),
            "n_candidates_": search.n_screened,
            "n_rows_searched_": search.sample.n_rows,
            "_selection": Selection(self.keys, chosen),
        }
        # Freeing an old result can run code, and so let another thread in. The copy delays that.
        earlier = vars(self).copy()
        self.__dict__.update(results)
        del earlier


def _names_no_levels(keys: Keys) -> bool:
    """Whether the table is raw: ``keys`` says at most how to read some columns as numbers."""
    readers = _as_list(keys)
    return keys is None or (
        bool(readers) and all(isinstance(key, Days | Number) for key in readers)
    )


def _as_list(keys: Keys) -> list[Any]:
    if keys is None:
        return []
    return keys if isinstance(keys, list) else [keys]


def _chosen_params(
    params: Mapping[str, Any], training: memory.Training, search: Search, *, is_raw: bool
) -> dict[str, Any]:
    """Return the parameters that the search settles. ``training`` is what it started from."""
    start = training.plan
    chosen: dict[str, Any] = {"stats": _stats_parameter(search.plan)}
    added: list[BaseKey] = list(search.plan.keys[len(start.keys) :])
    if is_raw:
        readers, chosen["remainder"] = readers_and_remainder(training, hides_time=search.hides_time)
        added = [*readers, *added]
    chosen["keys"] = [*_starting_keys(params["keys"], start), *map(as_written, added)]
    if search.alphas:
        chosen["smooth"] = search.alphas
        if start.scheme.blur == "auto":  # Once the alphas are given, "auto" would blur nothing.
            chosen["cv"] = replace(params["cv"], blur=USUAL_BLUR)
    return chosen


def _starting_keys(keys: Keys, plan: Plan) -> list[Any]:
    """Return the ``keys`` parameter as a list, with a selector or ``"all"`` spelled out."""
    if plan.selected is not None:
        return plan.selected
    if isinstance(keys, str) and keys == "all":
        return [key.columns[0] for key in plan.keys]
    if isinstance(keys, Iterable) and not isinstance(keys, str):
        return list(keys)
    return [keys]


def _stats_parameter(plan: Plan) -> Stats:
    """Return the shortest ``stats`` that gives the statistics of ``plan``."""
    by_key = {}
    for name, stats in plan.stats.items():
        if stats != "mean":
            by_key[name] = list(stats) if isinstance(stats, tuple) else stats
    return by_key if by_key else "mean"

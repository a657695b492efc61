"""Which outputs belong to which key: read from our encoders, found by experiment in others."""

from collections import defaultdict

import numpy as np

from meanfold.aggregator import Aggregator
from meanfold.data.arithmetic import Floats, Mask
from meanfold.data.values import Kind
from meanfold.errors import MeanfoldError
from meanfold.keys import Items, Key, Plain
from meanfold.state.aggregates import plan_of
from meanfold.validation.encoded_rows import EncodedRows, centred
from meanfold.validation.encoders import is_ours
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows

MAX_OUTPUTS = 32
"""Of a wider key (many classes, one-hot), the outputs that vary most are examined."""
_TRACED_ROWS = 2_000


def trace_keys(
    fitted: FittedCopy, shuffled: FittedCopy, data: LabelledRows
) -> dict[Key, list[str]]:
    """The outputs by key of an encoder that was fitted on ``data``, and on shuffled labels."""
    if isinstance(fitted.encoder, Aggregator):
        plan = plan_of(fitted.encoder.state_)
        # The levels are those of the user's key, without a column whose values are counted.
        found = {
            Key(key.group.members, alias=key.name): [out.name for out in plan.outputs[key.name]]
            for key in plan.keys
        }
    elif is_ours(fitted.encoder):
        keys, outputs = fitted.encoder.state_.plan.keys, fitted.encoder.layout().outputs
        found = {key: list(outputs[key.name]) for key in keys}
    else:
        found = _by_experiment(fitted, shuffled.training, data)
    if not found:
        raise MeanfoldError(
            f"{type(fitted.encoder).__name__} returned no numeric column, so there is nothing to "
            "audit. Check that it is set to encode a column of X."
        )
    return {key: _widest(fitted.training, names) for key, names in found.items()}


def _by_experiment(
    fitted: FittedCopy, shuffled: EncodedRows, data: LabelledRows
) -> dict[Key, list[str]]:
    """Names say little after a pipeline, so move one column at a time and see what follows."""
    training = fitted.training
    names = [name for name in training.names if training.is_numeric(name)]
    rng = np.random.default_rng(0)
    some = data.take(np.sort(rng.permutation(len(data))[:_TRACED_ROWS]))
    before = fitted.transform(some).numbers(names)
    steady = ~differ(before, fitted.transform(some).numbers(names))
    sources: dict[str, list[str]] = {name: [] for name in names}
    columns = [name for name in data.feature_names if name != data.time_column]
    for column in columns:
        moved = fitted.transform(some.with_values_of(rng.permutation(len(some)), [column]))
        for index in np.flatnonzero(differ(before, moved.numbers(names)) & steady):
            sources[names[index]].append(column)
    learned: dict[Key, list[str]] = defaultdict(list)
    others: dict[Key, list[str]] = defaultdict(list)
    for name in names:
        members = sources[name] or _by_name(name if training.named else None, columns)
        textual = any(
            data.frame.kind(member) in (Kind.TEXT, Kind.CATEGORICAL) for member in members
        )
        encodes = textual or differ(training.numbers([name]), shuffled.numbers([name]))[0]
        (learned if encodes else others)[_key(members, name, data)].append(name)
    return learned or others


def differ(one: Floats, other: Floats) -> Mask:
    """For each output, whether any row differs by more than rounding."""
    return np.asarray(~np.isclose(one, other, rtol=1e-13, atol=0, equal_nan=True).all(axis=1))


def _by_name(name: str | None, columns: list[str]) -> list[str]:
    """The source of an output that is constant or random, so that no experiment shows it."""
    if name is None:
        return columns if len(columns) == 1 else []
    matches = [column for column in columns if f"_{column}_" in f"_{name}_"]
    return [max(matches, key=len)] if matches else []


def _key(members: list[str], output: str, data: LabelledRows) -> Key:
    lists = [name for name in members if data.frame.kind(name) == Kind.LIST]
    if lists and len(members) == 1:
        return Items(lists[0]).resolve(str)[0]
    if not members or lists:
        return Key(tuple(Plain(name) for name in members if name not in lists), alias=output)
    return Key(tuple(map(Plain, members)))


def _widest(training: EncodedRows, names: list[str]) -> list[str]:
    if len(names) <= MAX_OUTPUTS:
        return names
    spread = np.array([centred(training.numbers([name])).std() for name in names])
    return [names[index] for index in np.sort(np.argsort(-spread, kind="stable")[:MAX_OUTPUTS])]

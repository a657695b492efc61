"""Writing and reading a saved estimator: its parameters, plan, state, alarms and notes.

Each of the five is one entry of the file's JSON description. The state is the large one, and
`meanfold.storage.tables` turns it into Arrow tables. The file of a `Features` has such a
description for each part.
"""

import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.alarms import Alarms
from meanfold.alarms.training_rows import KnownRows, TrainingSample
from meanfold.alarms.unread import Unread
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.data.versions import __version__
from meanfold.errors import FileError
from meanfold.plan.aggregates import AggregateOptions, AggregatePlan
from meanfold.plan.options import EncoderOptions
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan, split_off_number_keys
from meanfold.state.fitted import Fitted
from meanfold.storage.archive import (
    Archive,
    InconsistencyError,
    open_archive,
    replacing,
    write_archive,
)
from meanfold.storage.migration import as_current, completed_version_1
from meanfold.storage.parameters import cv_to_json, from_json, to_json
from meanfold.storage.tables import TableReader, TableWriter
from meanfold.targets.target import Target, Targets

_WHOLE_SAMPLE = "training_sample.arrow"
"""The member of the archive that holds the fingerprints of `KnownRows.whole`."""
_KEY_SAMPLE = "training_keys.arrow"
"""The member of the archive that holds the fingerprints of `KnownRows.by_keys`."""

_Contents: TypeAlias = tuple[dict[str, Any], dict[str, pa.Table]]
"""A description, and the tables that it names."""


@dataclass(frozen=True)
class Saved:
    """All that the file of an encoder or an aggregator holds."""

    fitted: Fitted
    """The plan, and the levels with their evidence."""
    params: dict[str, Any]
    """The estimator's parameters as they were at the fit."""
    alarms: Alarms
    """What ``transform`` needs in order to warn."""
    notes: dict[str, Any]
    """The user's ``notes_``."""


@dataclass(frozen=True)
class SavedFeatures:
    """All that the file of a `Features` holds."""

    parts: list[Saved]
    """Each part, as its own file would hold it."""
    passed: dict[str, Any]
    """The parameter ``remainder``, and the lists of columns that the fit made of it."""
    notes: dict[str, Any]
    """The user's ``notes_``."""


def write(path: str | PathLike[str], saved: Saved | SavedFeatures) -> None:
    """Write a file at ``path``. If that fails, an older file there stays as it was."""
    _require_plain_json(saved.notes)
    with replacing(Path(path)) as file:
        write_to(file, saved)


def read(path: str | PathLike[str]) -> Saved | SavedFeatures:
    """Read the file at ``path``, which may be of any version up to the current one."""
    with Path(path).open("rb") as file, open_archive(file, repr(str(path))) as archive:
        return _read_features(archive) if "parts" in archive.description else _read_one(archive)


def write_to(file: IO[bytes], saved: Saved | SavedFeatures) -> None:
    """Write to an open binary ``file``."""
    description, tables = _of_one(saved) if isinstance(saved, Saved) else _of_features(saved)
    write_archive(file, {"written_by": f"meanfold {__version__}", **description}, tables)


def read_from(file: IO[bytes], shown_as: str) -> Saved:
    """Read one estimator from an open binary ``file``, which messages call ``shown_as``."""
    with open_archive(file, shown_as) as archive:
        return _read_one(archive)


def _of_one(saved: Saved) -> _Contents:
    writer = TableWriter(saved.fitted)
    description = {
        "parameters": _parameters_to_json(saved.params, saved.fitted.plan),
        "plan": _plan_to_json(saved.fitted.plan),
        "state": writer.write(),
        "alarms": _alarms_to_json(saved.alarms),
        "notes": saved.notes,
    }
    known_rows = saved.alarms.known_rows
    samples = {
        _WHOLE_SAMPLE: pa.table({"fingerprint": known_rows.whole.prints}),
        _KEY_SAMPLE: pa.table({"fingerprint": known_rows.by_keys.prints}),
    }
    return description, writer.tables | samples


def _of_features(saved: SavedFeatures) -> _Contents:
    parts = []
    tables: dict[str, pa.Table] = {}
    for number, part in enumerate(saved.parts):
        folder = f"part{number}/"
        description, own_tables = _of_one(part)
        parts.append({"folder": folder, **description})
        tables |= {folder + name: table for name, table in own_tables.items()}
    return {"parts": parts, "passed": saved.passed, "notes": saved.notes}, tables


def _read_one(opened: Archive) -> Saved:
    archive = as_current(opened)
    description = archive.description
    params = {name: from_json(value) for name, value in description["parameters"].items()}
    plan = _plan_from_json(description["plan"], params)
    fitted = TableReader(archive, plan).read(description["state"])
    if description["version"] == 1:
        fitted = completed_version_1(fitted)
    alarms = _read_alarms(archive, description["alarms"])
    return Saved(fitted, params, alarms, dict(description["notes"]))


def _read_features(archive: Archive) -> SavedFeatures:
    description = archive.description
    version = {"version": description["version"]}
    parts = [
        _read_one(Archive(archive.members, entry | version, entry["folder"]))
        for entry in description["parts"]
    ]
    entry = description["passed"]
    lists = {name: tuple(entry[name]) for name in ("columns", "numbers", "optional")}
    if not set(parts[0].fitted.plan.columns) >= set(lists["columns"]) >= set(lists["numbers"]):
        raise InconsistencyError("a column that passes through is unknown")
    passed = {"remainder": entry["remainder"], **lists}
    return SavedFeatures(parts, passed, dict(description["notes"]))


def _parameters_to_json(params: dict[str, Any], plan: Plan) -> dict[str, Any]:
    entries = {}
    for name in sorted(params):
        value = params[name]
        is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
        if name == "cv":
            entries[name] = cv_to_json(value)
        elif is_generator and isinstance(plan, EncoderPlan):
            entries[name] = plan.options.seed  # This is the seed that the fit drew from it.
        else:
            entries[name] = to_json(value)
    return entries


def _plan_to_json(plan: Plan) -> dict[str, Any]:
    entries: dict[str, Any] = {
        "estimator": plan.estimator,
        "columns": plan.columns,
        "dropped_columns": plan.dropped,
        "label_columns": plan.label_columns,
        "keys": [to_json(key) for key in (*plan.keys, *plan.number_keys)],
        "stats": [to_json(plan.stats[key.name]) for key in plan.keys],
    }
    if isinstance(plan, EncoderPlan):
        entries |= {
            "cv": cv_to_json(plan.scheme),
            "seed": plan.options.seed,
            "optional_columns": plan.optional,
            "numeric_columns": plan.numeric,
            **plan.text_at_fit.to_json(),
            "targets": [asdict(target) for target in plan.targets.each],
            "windows_from": plan.windows_from,
        }
    else:
        entries["past"] = to_json(plan.past)
    return entries


def _plan_from_json(entries: dict[str, Any], params: dict[str, Any]) -> Plan:
    """Make the plan from the ``params`` of the fit, and the ``entries`` that the fit settled."""
    keys, number_keys = split_off_number_keys(from_json(entries["keys"]))
    key_names = [key.name for key in keys]
    common: dict[str, Any] = {
        "columns": tuple(entries["columns"]),
        "dropped": tuple(entries["dropped_columns"]),
        "label_columns": tuple(entries["label_columns"]),
        "keys": keys,
        "number_keys": number_keys,
        "stats": dict(zip(key_names, from_json(entries["stats"]), strict=True)),
    }
    if entries["estimator"] == AggregatePlan.estimator:
        past = from_json(entries["past"])
        return AggregatePlan(options=AggregateOptions.of(params, past), **common)
    if entries["estimator"] == EncoderPlan.estimator:
        cv = from_json(entries["cv"])
        return EncoderPlan(
            options=EncoderOptions.of(params | {"cv": cv, "random_state": entries["seed"]}),
            optional=tuple(entries["optional_columns"]),
            numeric=tuple(entries["numeric_columns"]),
            text_at_fit=TextAtFit.from_json(entries),
            targets=Targets(tuple(_target_from_json(target) for target in entries["targets"])),
            windows_from=entries["windows_from"],
            **common,
        )
    raise InconsistencyError("the estimator is unknown")


def _target_from_json(entry: dict[str, Any]) -> Target:
    tuples: dict[str, Any] = {"classes": tuple(entry["classes"]), "labels": tuple(entry["labels"])}
    return Target(**entry | tuples)


def _alarms_to_json(alarms: Alarms) -> dict[str, Any]:
    return _sample_to_json(alarms.known_rows.whole) | {
        "by_keys": _sample_to_json(alarms.known_rows.by_keys),
        "group_shares": alarms.group_shares,
        "unread": alarms.unread,
    }


def _sample_to_json(sample: TrainingSample) -> dict[str, Any]:
    return {"rows": sample.n_rows, "copies": sample.checksums}


def _read_alarms(archive: Archive, entry: dict[str, Any] | None) -> Alarms:
    if entry is None:
        return Alarms()
    whole = _read_sample(archive, _WHOLE_SAMPLE, entry)
    if "by_keys" in entry:
        by_keys = _read_sample(archive, _KEY_SAMPLE, entry["by_keys"])
    else:
        by_keys = TrainingSample()  # Version 2 has none, and it cannot be made without the rows.
    unread = {name: Unread(*map(int, pair)) for name, pair in entry.get("unread", {}).items()}
    return Alarms(KnownRows(whole, by_keys), entry["group_shares"], unread)


def _read_sample(archive: Archive, member: str, entry: dict[str, Any]) -> TrainingSample:
    prints = archive.table(member)["fingerprint"].to_numpy()
    checksums = tuple((n_rows, checksum) for n_rows, checksum in entry["copies"])
    return TrainingSample(int(entry["rows"]), prints, checksums)


def _require_plain_json(notes: object) -> None:
    problem = "`notes_` must be a dict of plain JSON values (text, finite numbers, lists, dicts)"
    if not isinstance(notes, dict):
        raise FileError(problem + ", not {kind}.", "Put it in a dict.", kind=type(notes).__name__)
    try:
        json.dumps(notes, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise FileError(
            problem + ": {cause}.", "Convert that value, or take it out.", cause=str(error)
        ) from None

"""What a file holds, and writing and reading it."""

import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from meanfold.alarms import Alarms
from meanfold.alarms.training_rows import KnownRows, TrainingSample
from meanfold.data.versions import __version__
from meanfold.errors import FileError
from meanfold.plan.aggregates import AggregateOptions, AggregatePlan
from meanfold.plan.options import EncoderOptions
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan, split_off_number_keys
from meanfold.schemes import Folds, Past
from meanfold.state.fitted import Fitted
from meanfold.storage.archive import Archive, open_archive, replacing, write_archive
from meanfold.storage.migration import as_current, completed_version_1
from meanfold.storage.parameters import cv_to_json, from_json, to_json
from meanfold.storage.tables import TableReader, TableWriter
from meanfold.targets.target import Target, Targets

_SAMPLE, _KEY_SAMPLE = "training_sample.arrow", "training_keys.arrow"


@dataclass(frozen=True)
class Saved:
    fitted: Fitted
    params: dict[str, Any]
    """The encoder's parameters as they were at the fit."""
    alarms: Alarms
    notes: dict[str, Any]


def write(path: str | PathLike[str], saved: Saved) -> None:
    _require_plain(saved.notes)
    with replacing(Path(path)) as file:
        write_to(file, saved)


def read(path: str | PathLike[str]) -> Saved:
    with Path(path).open("rb") as file:
        return read_from(file, repr(str(path)))


def write_to(file: IO[bytes], saved: Saved) -> None:
    writer, sample = TableWriter(saved.fitted), saved.alarms.known_rows
    description = {
        "written_by": f"meanfold {__version__}",
        "parameters": _parameters_to_json(saved),
        "plan": _plan_to_json(saved.fitted.plan),
        "state": writer.state,
        "alarms": {
            "rows": sample.whole.n_rows,
            "copies": sample.whole.copies,
            "by_keys": {"rows": sample.by_keys.n_rows, "copies": sample.by_keys.copies},
            "group_shares": saved.alarms.group_shares,
        },
        "notes": saved.notes,
    }
    prints = [
        (_SAMPLE, pa.table({"fingerprint": sample.whole.prints})),
        (_KEY_SAMPLE, pa.table({"fingerprint": sample.by_keys.prints})),
    ]
    write_archive(file, description, writer.tables | dict(prints))


def read_from(file: IO[bytes], shown: str) -> Saved:
    with open_archive(file, shown) as opened:
        archive = as_current(opened)
        description = archive.description
        params = {name: from_json(value) for name, value in description["parameters"].items()}
        plan = _plan_from_json(description["plan"], params)
        fitted = TableReader(archive, plan).read(description["state"])
        return Saved(
            completed_version_1(fitted) if description["version"] == 1 else fitted,
            params,
            _read_alarms(archive, description["alarms"]),
            dict(description["notes"]),
        )


def _plan_to_json(plan: Plan) -> dict[str, Any]:
    """The format asks every plan for an encoder's entries. Of an aggregator's, only a `Past`
    under ``cv`` is read again, and the rest are constants.
    """
    entries = {
        "estimator": plan.estimator,
        "cv": cv_to_json(plan.past or Folds(5)),
        "seed": 0,
        "columns": plan.columns,
        "optional_columns": (),
        "dropped_columns": plan.dropped,
        "label_columns": plan.label_columns,
        "keys": [to_json(key) for key in (*plan.keys, *plan.number_keys)],
        "stats": [to_json(plan.stats[key.name]) for key in plan.keys],
        "targets": [asdict(Target("value", "continuous"))],
        "windows_from": "centre",
    }
    if isinstance(plan, EncoderPlan):
        entries |= {
            "cv": cv_to_json(plan.scheme),
            "seed": plan.options.seed,
            "optional_columns": plan.optional,
            "targets": [asdict(target) for target in plan.targets.each],
            "windows_from": plan.windows_from,
        }
    return entries


def _plan_from_json(plan: dict[str, Any], params: dict[str, Any]) -> Plan:
    """``params`` are those of the fit; the plan adds what the fit settled."""
    keys, number_keys = split_off_number_keys(from_json(plan["keys"]))
    stats = zip(keys, from_json(plan["stats"]), strict=True)
    cv = from_json(plan["cv"])
    shared: dict[str, Any] = {
        "columns": tuple(plan["columns"]),
        "dropped": tuple(plan["dropped_columns"]),
        "label_columns": tuple(plan["label_columns"]),
        "keys": keys,
        "number_keys": number_keys,
        "stats": {key.name: asked for key, asked in stats},
    }
    if plan["estimator"] == AggregatePlan.estimator:
        past = cv if isinstance(cv, Past) else None
        return AggregatePlan(options=AggregateOptions.of(params, past), **shared)
    if plan["estimator"] != EncoderPlan.estimator:
        raise FileError("the estimator is unknown")
    targets = (
        Target(**target | {name: tuple(target[name]) for name in ("classes", "labels")})
        for target in plan["targets"]
    )
    return EncoderPlan(
        options=EncoderOptions.of(params | {"cv": cv, "random_state": plan["seed"]}),
        optional=tuple(plan["optional_columns"]),
        targets=Targets(tuple(targets)),
        windows_from=plan["windows_from"],
        **shared,
    )


def _read_alarms(archive: Archive, alarms: dict[str, Any] | None) -> Alarms:
    if alarms is None:
        return Alarms()
    whole, by_keys = _read_sample(archive, _SAMPLE, alarms), TrainingSample()
    if "by_keys" in alarms:  # Version 2 has none, and it cannot be made without the rows.
        by_keys = _read_sample(archive, _KEY_SAMPLE, alarms["by_keys"])
    return Alarms(KnownRows(whole, by_keys), alarms["group_shares"])


def _read_sample(archive: Archive, member: str, sample: dict[str, Any]) -> TrainingSample:
    prints = archive.table(member)["fingerprint"].to_numpy()
    copies = tuple((rows, checksum) for rows, checksum in sample["copies"])
    return TrainingSample(int(sample["rows"]), prints, copies)


def _parameters_to_json(saved: Saved) -> dict[str, Any]:
    params = dict(saved.params)
    if isinstance(params.get("random_state"), np.random.Generator | np.random.RandomState):
        params["random_state"] = EncoderPlan.of(
            saved.fitted
        ).options.seed  # what the fit drew from it
    return {
        name: (cv_to_json if name == "cv" else to_json)(params[name]) for name in sorted(params)
    }


def _require_plain(notes: object) -> None:
    remedy = "notes_ must be a dict of plain JSON values (text, finite numbers, lists, dicts)"
    if not isinstance(notes, dict):
        raise FileError(f"{remedy}, not a {type(notes).__name__}.")
    try:
        json.dumps(notes, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise FileError(f"{remedy}: {error}.") from None

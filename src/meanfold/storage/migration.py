"""Reading files of older versions of the format.

`as_current` rewrites an old file's description, one version at a time, until it is that of a
current file. So one reader and one set of formulas serve all versions. The fields that are added
get the values under which the encoder gives the numbers that it gave when it was saved.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.registry import CUSTOM
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.data.values import MIXED
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import levels_with_weight, typical_spread
from meanfold.storage.archive import Archive
from meanfold.targets.target import class_text

_UUID_OF_VERSION_1 = "^<([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})>$"
"""Version 1 wrote a UUID as an object of its own type, in angle brackets. Later it is text."""

_CLASSES_SINCE_VERSION_3 = ("Number", "OfNumber")
"""In an earlier file, a class of one of these names is the user's."""


def as_current(archive: Archive) -> Archive:
    """Return ``archive`` as one of the current version. Its description is changed in place."""
    version = archive.description["version"]
    if version == 1:
        _from_version_1(archive.description)
        archive = _Version1Tables(archive.members, archive.description)
    if version <= 2:
        _from_version_2(archive.description)
    return archive


def completed_version_1(fitted: Fitted) -> Fitted:
    """Add what a file of version 1 lacks and its evidence tells, and settle its alphas.

    Under ``smooth="auto"``, statistics of spread need what is typical within levels.
    """
    plan = EncoderPlan.of(fitted)
    if plan.options.smooth != "auto":
        return fitted.settle()
    shrinkages = dict(fitted.shrinkages)
    for part in plan.parts:
        levels = partial(levels_with_weight, plan, fitted.tables, part)
        shrinkages[part.path] = tuple(
            replace(shrinkage, spread=typical_spread(plan, part, column, fitted.totals, levels))
            for column, shrinkage in enumerate(shrinkages[part.path])
        )
    return replace(fitted, shrinkages=shrinkages).settle()


def with_user_classes_marked(value: Any) -> Any:
    """Return JSON of version 2, with the prefix on each user's class whose name is now ours."""
    if isinstance(value, list):
        return [with_user_classes_marked(item) for item in value]
    if not isinstance(value, dict):
        return value
    marked = {name: with_user_classes_marked(field) for name, field in value.items()}
    if marked.get("type") in _CLASSES_SINCE_VERSION_3:
        marked["type"] = CUSTOM + marked["type"]
    return marked


def _from_version_2(description: dict[str, Any]) -> None:
    """Make a description of version 2 into one of version 3."""
    for part in ("parameters", "plan"):
        description[part] = with_user_classes_marked(description[part])
    description["plan"] |= {"windows_from": "prior", "numeric_columns": [], **TextAtFit().to_json()}
    for table in description["state"]["tables"]:
        for shrinkage in table["shrinkages"]:
            shrinkage["within"] = None
    is_aggregator = description["plan"]["estimator"] == "Aggregator"
    description["state"] |= {"origins": [], "fixed_keys": [], "holds_earlier_rows": is_aggregator}
    if is_aggregator:
        _aggregator_from_version_2(description)


def _aggregator_from_version_2(description: dict[str, Any]) -> None:
    """Version 2 wrote an aggregator as an encoder, with constants for what it lacks."""
    description["parameters"]["new_rows"] = "events"
    cv = description["plan"]["cv"]
    description["plan"]["past"] = cv if cv["type"] == "Past" else None
    for table in description["state"]["tables"]:
        table["shrinkages"] = []


def _from_version_1(description: dict[str, Any]) -> None:
    """Make a description of version 1 into one of version 2."""
    description["alarms"] = None
    parameters = description["parameters"]
    parameters |= {"weight_type": "auto", "min_count": 1, "remainder": "passthrough"}
    _plan_from_version_1(description["plan"])
    _state_from_version_1(description["state"], description["plan"], parameters["smooth"])


def _plan_from_version_1(plan: dict[str, Any]) -> None:
    plan |= {"estimator": "TargetEncoder", "dropped_columns": []}
    for target in plan["targets"]:
        classes = target["classes"] if target["kind"] == "multiclass" else []
        target["labels"] = [class_text(value) for value in classes]
        target["offset"] = target.pop("center")
    plan["stats"] = [_as_tuple(key["stats"]) for key in plan["keys"]]
    plan["keys"] = [_key_from_version_1(key) for key in plan["keys"]]


def _state_from_version_1(state: dict[str, Any], plan: dict[str, Any], smooth: object) -> None:
    state["tables"] = []
    for key in state["keys"].values():
        state["tables"] += key.get("parts", [key])  # Only a Joint key has parts.
    for table in state["tables"]:
        # Version 1 has an alpha for each target if it was estimated. It becomes a fixed one, for
        # each column of that target: a multiclass target has a column for each label.
        smoothings = table["alphas"] or [smooth] * len(plan["targets"])
        table["shrinkages"] = []
        for smoothing, target in zip(smoothings, plan["targets"], strict=True):
            for _ in range(max(len(target["labels"]), 1)):
                table["shrinkages"].append({"smoothing": smoothing, "centres": {}, "spread": None})
    state["weights"] = "repeats" if state["whole_weights"] else "precisions"
    state |= {"squared": None, "settled_weight": None, "trimmed": None}


def _key_from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one type of key, with ``items`` and ``parts`` as fields."""
    key = {
        "type": "Key",
        "members": _members_from_version_1(old),
        "replaces": old["replaces"],
        "parent": old["parent"],
        "alias": old["alias"],
    }
    if old["items"]:
        key |= {"type": "ItemsKey", "sep": old["items"]["sep"], "reduce": old["items"]["reduce"]}
    if old["parts"]:
        terms = [_as_tuple(_members_from_version_1(part)) for part in old["parts"]]
        key |= {"type": "JointKey", "terms": _as_tuple(terms)}
    return key


def _members_from_version_1(key: dict[str, Any]) -> list[dict[str, Any]]:
    """Version 1 wrote a plain column as its bare name."""
    return [
        {"type": "Plain", "column": member} if isinstance(member, str) else member
        for member in key["members"]
    ]


def _as_tuple(value: object) -> object:
    """Mark a JSON list so that it is read as a tuple. Any other value stays as it is."""
    return {"type": "tuple", "value": value} if isinstance(value, list) else value


class _Version1Tables(Archive):
    """An archive of version 1, whose tables are converted as they are read."""

    def table(self, name: str) -> pa.Table:
        table = super().table(name)
        if table.schema.types == [MIXED]:
            values = pc.replace_substring_regex(table["value"], _UUID_OF_VERSION_1, r'"\1"')
            return pa.table({"value": values})
        # The part of a Joint key had effects but no sums. Nothing reads those, so zeros will do.
        effects = [column for column in table.column_names if column.startswith("effect.")]
        for effect in effects:
            for sums in ("total", "squares"):
                table = table.append_column(effect.replace("effect", sums), [np.zeros(len(table))])
        return table

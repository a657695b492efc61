"""Older files as the current version, so that one reader and one set of formulas serve all."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.values import MIXED
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import levels_with_weight, typical_spread
from meanfold.storage.archive import Archive
from meanfold.targets.target import class_text

_UUID = "^<([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})>$"


def as_current(archive: Archive) -> Archive:
    """Take a file through each later version in turn."""
    version = archive.description["version"]
    if version == 1:
        archive = FromVersion1(archive)
    if version <= 2:
        _from_version_2(archive.description)
    return archive


def _from_version_2(description: dict[str, Any]) -> None:
    """Add what version 3 saves, with the values that keep an older encoder's numbers."""
    description["plan"]["windows_from"] = "prior"
    for table in description["state"]["tables"]:
        for shrinkage in table["shrinkages"]:
            shrinkage["within"] = None
    is_aggregator = description["plan"]["estimator"] == "Aggregator"
    description["state"] |= {"origins": [], "holds_earlier_rows": is_aggregator}
    if is_aggregator:
        description["parameters"]["new_rows"] = "events"


class FromVersion1(Archive):
    """A file of version 1, read as one of version 2."""

    def __init__(self, old: Archive) -> None:
        super().__init__(old.members, old.description)
        parameters, plan, state = (self.description[n] for n in ("parameters", "plan", "state"))
        self.description["alarms"], parameters["weight_type"] = None, "auto"
        parameters["min_count"], plan["estimator"] = 1, "TargetEncoder"
        parameters["remainder"], plan["dropped_columns"] = "passthrough", []
        for target in plan["targets"]:
            classes = target["classes"] if target["kind"] == "multiclass" else []
            target |= {"labels": list(map(class_text, classes)), "offset": target.pop("center")}
        plan["stats"] = [_as_tuple(key["stats"]) for key in plan["keys"]]
        plan["keys"] = list(map(_key, plan["keys"]))
        state["tables"] = [
            part for key in state["keys"].values() for part in key.get("parts", [key])
        ]
        for table in state["tables"]:  # alphas that were estimated become fixed ones
            smoothings = table["alphas"] or [parameters["smooth"]] * len(plan["targets"])
            table["shrinkages"] = [
                {"smoothing": smoothing, "centres": {}, "spread": None}
                for smoothing, target in zip(smoothings, plan["targets"], strict=True)
                for _ in target["labels"] or [None]
            ]
        state["weights"] = "repeats" if state["whole_weights"] else "precisions"
        state |= {"squared": None, "settled_weight": None, "trimmed": None}

    def table(self, name: str) -> pa.Table:
        table = super().table(name)
        if table.schema.types == [MIXED]:  # a UUID was an object of its own type, and is text now
            return pa.table({"value": pc.replace_substring_regex(table["value"], _UUID, r'"\1"')})
        # The part of a Joint key had no sums, and nothing that is done with it reads them.
        for effect in (name for name in table.column_names if name.startswith("effect.")):
            for sums in ("total", "squares"):
                table = table.append_column(effect.replace("effect", sums), [np.zeros(len(table))])
        return table


def _as_tuple(value: object) -> object:
    return {"type": "tuple", "value": value} if isinstance(value, list) else value


def _key(old: dict[str, Any]) -> dict[str, Any]:
    def members(key: dict[str, Any]) -> list[Any]:
        return [{"type": "Plain", "column": m} if isinstance(m, str) else m for m in key["members"]]

    key: dict[str, object] = {"type": "Key", "members": members(old)}
    key |= {name: old[name] for name in ("replaces", "parent", "alias")}
    if items := old["items"]:
        key |= {"type": "ItemsKey", "sep": items["sep"], "reduce": items["reduce"]}
    if old["parts"]:
        terms = [_as_tuple(members(part)) for part in old["parts"]]
        key |= {"type": "JointKey", "terms": _as_tuple(terms)}
    return key


def completed(fitted: Fitted) -> Fitted:
    """Version 1 did not hold what is typical within levels, but its evidence tells."""
    plan, shrinkages = EncoderPlan.of(fitted), dict(fitted.shrinkages)
    for part in plan.parts if plan.options.smooth == "auto" else ():
        levels = partial(levels_with_weight, plan, fitted.tables, part)
        shrinkages[part.path] = tuple(
            replace(own, spread=typical_spread(plan, part, column, fitted.totals, levels))
            for column, own in enumerate(shrinkages[part.path])
        )
    return replace(fitted, shrinkages=shrinkages).settle()

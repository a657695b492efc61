"""Files of version 1 as version 2, so that one reader and one set of formulas serve both."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.values import MIXED
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import typical_spread
from meanfold.storage.archive import Archive
from meanfold.targets.target import class_text

_UUID = "^<([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})>$"


class FromVersion1(Archive):
    def __init__(self, old: Archive) -> None:
        super().__init__(old.members, _upgraded(old.description))

    def table(self, name: str) -> pa.Table:
        """A UUID was an object of its own type, and is text now."""
        table = super().table(name)
        if table.schema.types != [MIXED]:
            return table
        return pa.table({"value": pc.replace_substring_regex(table["value"], _UUID, r'"\1"')})


def _upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """Alphas that were estimated become fixed ones."""
    description = deepcopy(description)
    parameters, state = description["parameters"], description["state"]
    targets = description["plan"]["targets"]
    description["alarms"] = None
    parameters["weight_type"] = "auto"
    state |= {"repeats": state.pop("whole_weights"), "squared": None, "settled": True}
    for target in targets:
        classes = target["classes"] if target["kind"] == "multiclass" else []
        target["labels"] = [class_text(each) for each in classes]

    def smoothings(entry: dict[str, Any]) -> list[Any]:
        estimated = parameters["smooth"] == "auto"
        return entry["alphas"] if estimated else [parameters["smooth"]] * len(targets)

    for entry in state["keys"].values():
        for part in entry.get("parts", ()):
            part["smoothings"] = smoothings(part)
        if "parts" not in entry:
            entry["shrinkages"] = [
                {"smoothing": smoothing, "centres": {}, "spread": None}
                for smoothing, target in zip(smoothings(entry), targets, strict=True)
                for _ in target["labels"] or [None]
            ]
    return description


def with_spread(fitted: Fitted) -> Fitted:
    """Version 1 did not hold what is typical within levels, but its evidence tells."""
    plan, tables, shrinkages = fitted.plan, fitted.tables, dict(fitted.shrinkages)
    for name in shrinkages if plan.options.smooth == "auto" else ():
        levels = partial(tables[name].with_weight, None)
        shrinkages[name] = tuple(
            replace(own, spread=typical_spread(plan, plan.key[name], i, fitted.totals, levels))
            for i, own in enumerate(shrinkages[name])
        )
    return replace(fitted, shrinkages=shrinkages)

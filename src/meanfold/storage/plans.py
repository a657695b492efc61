"""A plan as JSON."""

from dataclasses import asdict
from typing import Any

from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import keys_and_numbers
from meanfold.storage.parameters import cv_to_json, from_json, to_json
from meanfold.targets.target import Target, Targets

_PLANS: dict[str, type[Plan]] = {kind.estimator: kind for kind in (Plan, AggregatePlan)}


def plan_to_json(plan: Plan) -> dict[str, Any]:
    return {
        "estimator": plan.estimator,
        "cv": cv_to_json(plan.options.scheme),
        "seed": plan.options.seed,
        "columns": plan.columns,
        "optional_columns": plan.optional,
        "dropped_columns": plan.dropped,
        "label_columns": plan.label_columns,
        "keys": [to_json(key) for key in (*plan.keys, *plan.numbers)],
        "stats": [to_json(plan.stats[key.name]) for key in plan.keys],
        "targets": [asdict(target) for target in plan.targets.each],
    }


def plan_from_json(plan: dict[str, Any], params: dict[str, Any]) -> Plan:
    """``params`` are those of the fit; the plan adds what the fit settled."""
    (keys, numbers), stats = keys_and_numbers(from_json(plan["keys"])), from_json(plan["stats"])
    kind = _PLANS[plan.get("estimator", Plan.estimator)]
    return kind(
        kind.options_of(params | {"cv": from_json(plan["cv"]), "random_state": plan["seed"]}),
        columns=tuple(plan["columns"]),
        optional=tuple(plan["optional_columns"]),
        dropped=tuple(plan["dropped_columns"]),
        label_columns=tuple(plan["label_columns"]),
        keys=keys,
        numbers=numbers,
        stats={key.name: own for key, own in zip(keys, stats, strict=True)},
        targets=Targets(tuple(map(_target_from_json, plan["targets"]))),
    )


def _target_from_json(target: dict[str, Any]) -> Target:
    fields: dict[str, Any] = {name: tuple(target[name]) for name in ("classes", "labels")}
    return Target(**target | fields)

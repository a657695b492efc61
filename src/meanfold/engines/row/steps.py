"""For each family of keys, a function that writes one row's outputs from the fitted values."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.engines.row.finders import Finder, Row, item_finder, level_finder
from meanfold.errors import refuse_unseen
from meanfold.keys import ItemEntries, Items, Key
from meanfold.levels import Levels
from meanfold.state.fitted import Fitted

Step: TypeAlias = Callable[[Row, dict[str, float]], None]


def step_for(fitted: Fitted, family: Sequence[Key]) -> Step:
    key = family[0]
    if key.joint:
        return _joint_step(fitted, key)
    if key.items is not None:
        return _items_step(fitted, key, key.items)
    return _hierarchy_step(fitted, family) if len(family) > 1 else _plain_step(fitted, key)


def _floats(values: Floats) -> Any:
    """A view whose items are Python floats: no copy, and faster to index than an array."""
    return memoryview(np.ascontiguousarray(values, float).data)


def _finder(fitted: Fitted, key: Key, levels: Levels) -> Finder:
    find, unseen = level_finder(key, levels), len(levels)

    def find_seen(row: Row) -> int:
        if (code := find(row)) == unseen:
            refuse_unseen(key.name, 1, [row[name] for name in key.columns])
        return code

    return find_seen if fitted.plan.options.refuse_unseen else find


def _plain_step(fitted: Fitted, key: Key) -> Step:
    find, values = _finder(fitted, key, fitted.tables[key.name].levels), fitted.values(key)
    outputs = [(each.name, _floats(values[each.measure])) for each in fitted.plan.outputs[key.name]]

    def step(row: Row, encoded: dict[str, float]) -> None:
        code = find(row)
        for name, by_level in outputs:
            encoded[name] = by_level[code]

    return step


def _hierarchy_step(fitted: Fitted, family: Sequence[Key]) -> Step:
    levels = [fitted.tables[key.name].levels for key in family]
    finders = [_finder(fitted, key, own) for key, own in zip(family, levels, strict=True)]
    sizes = [len(own) for own in levels]
    outputs = []
    for depth, key in enumerate(family):
        for output in fitted.plan.outputs[key.name]:
            top = 0 if fitted.inherits(key, output.measure) else depth
            sources = range(depth, top - 1, -1)
            chain = [(at, _floats(fitted.values(family[at])[output.measure])) for at in sources]
            outputs.append((output.name, chain))

    def step(row: Row, encoded: dict[str, float]) -> None:
        codes = [find(row) for find in finders]
        for name, chain in outputs:
            for at, by_level in chain:  # up to the first level that was seen
                encoded[name] = by_level[codes[at]]
                if codes[at] != sizes[at]:
                    break

    return step


def _items_step(fitted: Fitted, key: Key, items: Items) -> Step:
    plan, dictionary = fitted.plan, fitted.tables[key.name].levels.members[0]
    find, unseen = item_finder(items, dictionary), len(dictionary)
    measures = [(values, plan.outputs_of(key, m)) for m, values in fitted.values(key).items()]

    def step(row: Row, encoded: dict[str, float]) -> None:
        found = find(row)
        if plan.options.refuse_unseen and unseen in found.values():
            new = [item for item, code in found.items() if code == unseen]
            refuse_unseen(key.name, len(new), new[:1])
        entries = ItemEntries(dictionary, np.array([*found.values()]), np.array([len(found)]))
        for values, outputs in measures:
            summaries: dict[str, Floats] = {each.reduce or "": np.empty(1) for each in outputs}
            entries.summarise(values, entries.codes, summaries)
            for output, summary in zip(outputs, summaries.values(), strict=True):
                encoded[output.name] = summary.item()

    return step


def _joint_step(fitted: Fitted, key: Key) -> Step:
    """`Model.score` for one row; on arrays of one it would take ten times as long."""
    parts, unseen = fitted.joints[key.name], fitted.plan.options.unseen
    finders = [_finder(fitted, k, part.levels) for k, part in zip(key.parts, parts, strict=True)]
    weights = [_floats(np.append(part.weight, 0)) for part in parts]
    outputs = [
        (
            output.name,
            float(fitted.means[output.measure.column]),
            [_floats(np.append(part.effects[output.measure.column], 0)) for part in parts],
        )
        for output in fitted.plan.outputs[key.name]
    ]

    def step(row: Row, encoded: dict[str, float]) -> None:
        codes = [find(row) for find in finders]
        known = unseen is None or any(w[code] for w, code in zip(weights, codes, strict=True))
        for name, score, effects in outputs:
            for by_level, code in zip(effects, codes, strict=True):
                score += by_level[code]
            encoded[name] = score if known or unseen is None else unseen

    return step

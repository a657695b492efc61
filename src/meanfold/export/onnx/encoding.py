"""Nodes that turn source columns into encoded ones."""

from collections.abc import Mapping

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.export.onnx.codes import level_codes, member_codes
from meanfold.export.onnx.graph import Graph, Tensor
from meanfold.keys import Key, Member, column_of
from meanfold.plan.outputs import Measure
from meanfold.state.fitted import Fitted
from meanfold.state.lookups import HAS_EVIDENCE, Lookup, lookups_of, require_no_history

MAX_BYTES = 2**31 - 2**24
"""An ONNX file is one protocol buffer, which ends at 2 GiB."""


def exportable_lookups(fitted: Fitted) -> dict[str, list[Lookup]]:
    """By key. Refuses what a graph cannot express."""
    require_no_history(fitted, "ONNX")
    for key in fitted.plan.keys:
        if key.items:
            raise ValueError(
                f"The Items key {key.name!r} cannot be exported to ONNX, whose tensors cannot hold "
                "a list in each row. Use transform_one or to_sql."
            )
    lookups = {key.name: lookups_of(fitted, key) for key in fitted.plan.keys}
    if (size := sum(_most_bytes(each) for own in lookups.values() for each in own)) > MAX_BYTES:
        raise ValueError(
            f"The ONNX model would take about {size / 2**30:.1f} GiB, and the format's limit is 2. "
            "Use fewer keys, statistics or classes, or to_sql with look-up tables."
        )
    return lookups


def _most_bytes(lookup: Lookup) -> int:
    members = lookup.levels.members
    by_level = 8 * len(lookup.values) + 16 * (len(members) - 1)
    return len(lookup.levels) * by_level + sum(m.values.nbytes + 24 * len(m) for m in members)


class Encoding:
    """Each lookup is a code for every row, then one ``Gather`` for each of its values."""

    def __init__(self, graph: Graph, fitted: Fitted, sources: Mapping[str, Tensor]) -> None:
        self.graph, self.fitted, self.plan, self.sources = graph, fitted, fitted.plan, sources
        self._found: dict[tuple[int, Member], str] = {}
        self._by_row: dict[tuple[str, Measure], str] = {}
        self._lookups = {
            key: [(each, self._codes(each)) for each in own]
            for key, own in exportable_lookups(fitted).items()
        }

    def outputs(self) -> dict[str, Tensor]:
        """By name, in the encoder's ``dtype``."""
        found, dtype = {}, np.dtype(self.plan.options.dtype)
        for key in self.plan.keys:
            value = self._score if key.joint else self._value
            for output in self.plan.outputs[key.name]:
                double = Tensor(value(key, output.measure), np.dtype(np.float64))
                found[output.name] = Tensor(self.graph.cast(double, dtype), dtype)
        return found

    def _codes(self, lookup: Lookup) -> str:
        members = []
        for member, dictionary in zip(lookup.key.members, lookup.levels.members, strict=True):
            shared = id(dictionary), member
            if shared not in self._found:
                source = self.sources[column_of(member)]
                self._found[shared] = member_codes(self.graph, member, dictionary, source)
            members.append(self._found[shared])
        return level_codes(self.graph, lookup.levels, members)

    def _gather(self, lookup: Lookup, values: Floats, codes: str) -> str:
        if not self.plan.options.refuse_unseen:
            return self.graph.add("Gather", values, codes)
        # ONNX cannot raise, but an index out of range is an error, which quotes the node's name.
        label = f"(the key {lookup.key.name} has a value not seen at fit, and unseen is error)"
        return self.graph.add("Gather", values[:-1], codes, label=label)

    def _value(self, key: Key, measure: Measure) -> str:
        if (key.name, measure) not in self._by_row:
            ((lookup, codes),) = self._lookups[key.name]
            value = self._gather(lookup, lookup.values[measure], codes)
            if self.fitted.inherits(key, measure):
                above = self._value(self.plan.key[str(key.parent)], measure)
                is_seen = self.graph.add("Less", codes, np.int64(len(lookup.levels)))
                value = self.graph.add("Where", is_seen, value, above)
            self._by_row[key.name, measure] = value
        return self._by_row[key.name, measure]

    def _score(self, key: Key, measure: Measure) -> str:
        def total(start: float, what: Measure | str) -> str:
            so_far: str | np.float64 = np.float64(start)
            for lookup, codes in self._lookups[key.name]:
                own = self._gather(lookup, lookup.values[what], codes)
                so_far = self.graph.add("Add", so_far, own)
            return str(so_far)

        score, unseen = total(self.fitted.means[measure.column], measure), self.plan.options.unseen
        if unseen is None:
            return score
        is_known = self.graph.add("Less", np.float64(0), total(0, HAS_EVIDENCE))
        return self.graph.add("Where", is_known, score, np.float64(unseen))

"""Nodes that turn source columns into encoded ones."""

import operator
from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from meanfold.errors import MeanfoldError
from meanfold.export.onnx.codes import as_float, level_codes, member_codes, member_values
from meanfold.export.onnx.graph import Graph, Tensor
from meanfold.keys import Key, Member, Path
from meanfold.plan.outputs import Output
from meanfold.state.served import Lookup, Served, Slot, build

MAX_BYTES = 2**31 - 2**24
"""An ONNX file is one protocol buffer, which ends at 2 GiB."""
_OPERATORS: dict[object, str] = {operator.sub: "Sub", operator.truediv: "Div"}


def exportable_lookups(served: Served) -> list[Lookup]:
    """Refuses what a graph cannot express."""
    served.plan.require("ONNX")
    lookups = [served.lookup(part) for part in served.plan.parts]
    if (size := sum(map(_most_bytes, lookups))) > MAX_BYTES:
        raise MeanfoldError(
            f"The ONNX model would take about {size / 2**30:.1f} GiB, and the format's limit is 2. "
            "Use fewer keys, statistics or classes, or to_sql with look-up tables."
        )
    return lookups


def _most_bytes(lookup: Lookup) -> int:
    members = lookup.levels.members
    by_level = 8 * len(lookup.values) + 16 * (len(members) - 1)
    return len(lookup.levels) * by_level + sum(m.values.nbytes + 24 * len(m) for m in members)


class Encoding:
    """The `meanfold.state.served.Builder` for a graph: codes for the rows, and then ``Gather``."""

    def __init__(self, graph: Graph, served: Served, sources: Mapping[str, Tensor]) -> None:
        self.graph, self.served, self.plan, self.sources = graph, served, served.plan, sources
        self._found: dict[tuple[int, Member], str] = {}
        self._gathered: dict[tuple[Path, Slot], str] = {}
        self._codes = {own.key.path: self._code(own) for own in exportable_lookups(served)}

    def outputs(self) -> dict[str, Tensor]:
        """By name, in the encoder's ``dtype``."""
        dtype, double = np.dtype(self.plan.options.dtype), np.dtype(np.float64)
        found = {
            key.name: member_values(self.graph, key.members[0], self.sources[key.columns[0]]).name
            for key in self.plan.number_keys
        }
        for key in self.plan.keys:
            found |= build(self.served, key, self)
        for name, (column, operation) in self.plan.relative_outputs.items():
            amount = as_float(self.graph, self.sources[column], double)
            found[name] = self.graph.add(_OPERATORS[operation], amount, found[name])
        return {
            name: Tensor(self.graph.cast(Tensor(value, double), dtype), dtype)
            for name, value in found.items()
        }

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> str:
        lookup, codes = self.served.lookup(parts[0]), self._codes[parts[0].path]
        if (parts[0].path, slot) not in self._gathered:
            self._gathered[parts[0].path, slot] = self._gather(lookup, slot, codes)
        own = self._gathered[parts[0].path, slot]
        if len(parts) == 1:
            return own
        is_seen = self.graph.add("Less", codes, np.int64(len(lookup.levels)))
        return self.graph.add("Where", is_seen, own, self.first_seen(parts[1:], slot))

    def total(self, start: float, terms: Sequence[str]) -> str:
        total = self.graph.add("Add", np.float64(start), terms[0])
        for term in terms[1:]:
            total = self.graph.add("Add", total, term)
        return total

    def if_positive(self, test: str, then: str, otherwise: float) -> str:
        is_positive = self.graph.add("Less", np.float64(0), test)
        return self.graph.add("Where", is_positive, then, np.float64(otherwise))

    def summaries(self, key: Key, outputs: Sequence[Output]) -> NoReturn:
        raise NotImplementedError

    def _code(self, lookup: Lookup) -> str:
        members = []
        for member, dictionary in zip(lookup.key.members, lookup.levels.members, strict=True):
            shared = id(dictionary), member
            if shared not in self._found:
                source = self.sources[str(member.column)]
                self._found[shared] = member_codes(self.graph, member, dictionary, source)
            members.append(self._found[shared])
        return level_codes(self.graph, lookup.levels, members)

    def _gather(self, lookup: Lookup, slot: Slot, codes: str) -> str:
        if not self.plan.options.refuse_unseen:
            return self.graph.add("Gather", lookup.values[slot], codes)
        # ONNX cannot raise, but an index out of range is an error, which quotes the node's name.
        label = f"(the key {lookup.key.name} has a value not seen at fit, and unseen is error)"
        return self.graph.add("Gather", lookup.values[slot][:-1], codes, label=label)

"""The ONNX nodes that turn source columns into encoded ones, and a model of those alone.

`Encoding` implements the recipes of `meanfold.state.served`: it finds the code of each row's level,
and gathers the fitted values by it. `to_onnx` declares the inputs and the output around that.
"""

import json
import operator
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NoReturn

import numpy as np
import onnx
import pyarrow as pa
from onnx import helper

from meanfold.data.values import Kind, is_text, kind_of
from meanfold.data.versions import __version__
from meanfold.errors import DataError, ParameterError
from meanfold.export.onnx.codes import as_float, level_codes, member_codes, member_values
from meanfold.export.onnx.graph import FLOAT64, ML_DOMAIN, ML_OPSET, OPSET, Graph
from meanfold.export.onnx.inputs import dtype_for
from meanfold.keys import Key, Member, Path
from meanfold.keys.columns import Tensor
from meanfold.keys.member import TYPES, Reads
from meanfold.levels import Dictionary
from meanfold.plan.outputs import Output
from meanfold.plan.planning import EncoderPlan
from meanfold.state.served import Lookup, Served, Slot, build

MAX_BYTES = 2**31 - 2**24
"""An ONNX file is one protocol buffer, which ends at 2 GiB. This leaves room for the nodes."""

_OPERATORS: dict[object, str] = {operator.sub: "Sub", operator.truediv: "Div"}
"""The ONNX operator for each way in which an output relates a row's number to its level's."""


def to_onnx(served: Served) -> onnx.ModelProto:
    """A model with an ``[n, 1]`` input for each column that a key reads, named after it.

    Its one output holds the encoded columns of ``transform``, in that order. Their names are a JSON
    list in the model's metadata, under ``"columns"``.
    """
    plan = served.plan
    sources = _sources(served)
    if not plan.encoded:
        raise ParameterError(
            "The encoder has no keys, so a model would have no output.",
            "Name a key.",
            parameter="keys",
        )
    numbers = count(1)

    def unique_name(hint: str) -> str:
        candidates = (f"{hint}_{number}" for number in numbers)
        return next(name for name in candidates if name not in sources)

    graph = Graph(unique_name)
    outputs = Encoding(graph, served, sources).outputs()
    graph.add("Concat", *(outputs[name].name for name in plan.encoded), axis=1)
    result = unique_name("encoded") if "encoded" in sources else "encoded"
    graph.rename_last(result)

    declared_inputs = [_declared(name, tensor.dtype, width=1) for name, tensor in sources.items()]
    declared_output = _declared(result, np.dtype(plan.options.dtype), width=len(outputs))
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes, plan.estimator, declared_inputs, [declared_output], graph.constants
        ),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),  # Runtimes lag behind the newest.
        producer_name="meanfold",
        producer_version=__version__,
    )
    properties = {"columns": json.dumps(list(plan.encoded))}
    if zoned := _zoned_inputs(served):
        properties["zoned"] = json.dumps(zoned)
    if readings := served.plan.text_readings:
        properties["read"] = json.dumps(readings)
    if isinstance(plan, EncoderPlan) and plan.text_at_fit.columns:
        properties["text"] = json.dumps(plan.text_at_fit.to_json())
    helper.set_model_props(model, properties)
    return model


def _declared(name: str, dtype: np.dtype, *, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["n", width])


def _members_with_types(served: Served) -> Iterator[tuple[Member, pa.DataType]]:
    """Each member that has levels, with the type of its values."""
    for lookup in _exportable_lookups(served):
        for member, known in zip(lookup.key.members, lookup.levels.members, strict=True):
            yield member, known.values.type


def _sources(served: Served) -> dict[str, Tensor]:
    """The model's inputs. Each has the type of its column's levels, or else what a member reads."""
    plan = served.plan
    if "" in plan.sources:
        raise DataError(
            "A column with an empty name cannot be an ONNX input.", "Rename it.", column=""
        )
    reads: dict[str, Reads] = {}
    for relative in plan.relative_outputs.values():
        reads[relative.column] = "number"
    for number in plan.number_keys:
        reads[number.column] = number.reads
    level_types: dict[str, pa.DataType] = {}
    for member, level_type in _members_with_types(served):
        name = str(member.column)
        if member.is_derived:
            reads.setdefault(name, member.reads or "number")
        elif pa.types.is_null(level_types.get(name, pa.null())):
            level_types[name] = level_type
    sources = {}
    for name in plan.columns:
        if name in reads or name in level_types:
            column_type = _input_type(name, level_types.get(name, pa.null()), reads.get(name))
            sources[name] = Tensor(name, dtype_for(name, column_type))
    return sources


def _input_type(name: str, level_type: pa.DataType, reads: Reads | None) -> pa.DataType:
    """The type of a column's input. ``level_type`` is null if no key has its values as levels."""
    if reads is not None and pa.types.is_null(level_type):
        return TYPES[reads]
    if reads == "datetime" and is_text(level_type):
        raise DataError(
            "Column {column!r} cannot be exported to ONNX: one key reads it as text and another as "
            "dates, but it can be only one input.",
            "Convert it to dates, or give one of the keys a copy of it, and fit again.",
            column=name,
        )
    return level_type


def _zoned_inputs(served: Served) -> dict[str, bool]:
    """Whether each column of dates had a zone. A tensor cannot tell, so `feed` checks it."""
    zoned = {}
    for member, level_type in _members_with_types(served):
        kind = kind_of(level_type)
        if kind.is_datetime and not member.is_derived:
            zoned[str(member.column)] = kind == Kind.ZONED_DATETIME
    for key in (*served.plan.keys, *served.plan.number_keys):
        for member in key.members:
            needs_zone = member.needs_zone()
            if needs_zone is not None:
                zoned[str(member.column)] = needs_zone
    return zoned


def _exportable_lookups(served: Served) -> list[Lookup]:
    """The look-up of each part of each key. An encoder that no graph can hold is refused."""
    served.require_export("ONNX")
    lookups = [served.lookup(part) for part in served.plan.parts]
    size = sum(map(_most_bytes, lookups))
    if size > MAX_BYTES:
        raise DataError(
            "The ONNX model would take about {size:.1f} GiB, and the format's limit is 2.",
            "Use fewer keys, statistics or classes, or to_sql with look-up tables.",
            size=size / 2**30,
        )
    return lookups


def _most_bytes(lookup: Lookup) -> int:
    """A generous estimate of what a look-up takes in the file."""
    members = lookup.levels.members
    # A level has a double for each value, and a key and a code for each member after the first.
    bytes_per_level = 8 * len(lookup.values) + 16 * (len(members) - 1)
    # A member's value has its own bytes, and up to 24 for its code and the framing of both.
    of_members = sum(int(known.values.nbytes) + 24 * len(known) for known in members)
    return len(lookup.levels) * bytes_per_level + of_members


class Encoding:
    """The `meanfold.state.served.Builder` for a graph. Its values are the names of doubles."""

    def __init__(self, graph: Graph, served: Served, sources: Mapping[str, Tensor]) -> None:
        self._graph = graph
        self._served = served
        self._plan = served.plan
        self._sources = sources
        # Nodes that several keys or outputs need are added once, which keeps the model small.
        self._member_codes: dict[tuple[Member, Dictionary], str] = {}
        self._gathered: dict[tuple[Path, Slot], str] = {}
        self._level_codes = {
            lookup.key.path: self._find_levels(lookup) for lookup in _exportable_lookups(served)
        }

    def outputs(self) -> dict[str, Tensor]:
        """Each encoded column by its name, in the encoder's ``dtype``."""
        graph = self._graph
        doubles = {}
        for number in self._plan.number_keys:
            source = self._sources[number.column]
            doubles[number.name] = member_values(graph, number.member, source).name
        for key in self._plan.keys:
            doubles |= build(self._served, key, self)
        for name, (amounts, operation) in self._plan.relative_outputs.items():
            amount = as_float(graph, self._sources[amounts], FLOAT64)
            doubles[name] = graph.add(_OPERATORS[operation], amount, doubles[name])
        dtype = np.dtype(self._plan.options.dtype)
        return {
            name: Tensor(graph.cast(Tensor(double, FLOAT64), dtype), dtype)
            for name, double in doubles.items()
        }

    def _find_levels(self, lookup: Lookup) -> str:
        by_member = []
        for member, known in zip(lookup.key.members, lookup.levels.members, strict=True):
            if (member, known) not in self._member_codes:
                source = self._sources[str(member.column)]
                self._member_codes[member, known] = member_codes(self._graph, member, known, source)
            by_member.append(self._member_codes[member, known])
        return level_codes(self._graph, lookup.levels, by_member)

    def _gather(self, part: Key, slot: Slot) -> str:
        """The value of each row's level in one part."""
        if (part.path, slot) not in self._gathered:
            values = self._served.lookup(part).values[slot]
            label = ""
            if self._plan.options.refuse_unseen:
                # ONNX cannot raise an error. But without a value for the unseen level, its code is
                # out of range, and the runtime's error quotes the name of the node.
                values = values[:-1]
                label = f"(the key {part.name} has a value not seen at fit, and unseen is error)"
            codes = self._level_codes[part.path]
            self._gathered[part.path, slot] = self._graph.add("Gather", values, codes, label=label)
        return self._gathered[part.path, slot]

    # The methods below are the steps of the recipes.

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> str:
        first, *fallbacks = parts
        value = self._gather(first, slot)
        if not fallbacks:
            return value
        n_levels = len(self._served.lookup(first).levels)
        is_seen = self._graph.add("Less", self._level_codes[first.path], np.int64(n_levels))
        return self._graph.add("Where", is_seen, value, self.first_seen(fallbacks, slot))

    def total(self, start: float, terms: Sequence[str]) -> str:
        total = self._graph.add("Add", np.float64(start), terms[0])
        for term in terms[1:]:
            total = self._graph.add("Add", total, term)
        return total

    def if_positive(self, test: str, then: str, otherwise: float) -> str:
        is_positive = self._graph.add("Less", np.float64(0), test)
        return self._graph.add("Where", is_positive, then, np.float64(otherwise))

    def summaries(self, key: Key, outputs: Sequence[Output]) -> NoReturn:
        raise AssertionError("The plan refuses to export a key with this recipe.")

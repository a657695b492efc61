"""Nodes that find the number of each row's level. An unseen level gets the one past the last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import conform, describe, to_floats
from meanfold.errors import MeanfoldError
from meanfold.export.onnx.graph import Graph, Tensor, Whole
from meanfold.export.onnx.inputs import MISSING_INTEGER, MISSING_TEXT, as_numbers, dtype_for, filled
from meanfold.keys import Member, Plain
from meanfold.keys.member import WORDS
from meanfold.levels import Dictionary, Levels


@dataclass(frozen=True)
class OnnxColumn:
    """An input of a graph, as `Member.onnx` gets it."""

    value: Tensor
    graph: Graph

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> Tensor:
        """The number of edges below the value, unless it is special."""
        graph, number = self.graph, self.graph.cast(self.value, np.float64)
        missing = _is_missing(graph, self.value, number)
        below = _count_below(graph, number, np.array(edges))
        for value, bin in special.items():
            is_special = graph.add("Equal", number, np.float64(value))
            below = graph.add("Where", is_special, np.int64(bin), below)
        index = graph.add("Where", missing, np.int64(MISSING_INTEGER), below)
        return Tensor(index, np.dtype(np.int64))

    def group(self, name: str, values: pa.Array, groups: Integers) -> Tensor:
        """The group of each of some values. The last entry of ``groups`` is for any other."""
        known = Dictionary(pa.concat_arrays([values, pa.nulls(1, values.type)]))
        codes = member_codes(self.graph, Plain(name), known, self.value)
        by_code = np.insert(groups.astype(np.int64), len(values), MISSING_INTEGER)
        return Tensor(self.graph.add("Gather", by_code, codes), np.dtype(np.int64))

    def of_seconds(self, formula: Callable[[Whole], Whole]) -> Tensor:
        """A formula of the whole seconds since 1970, of an input in microseconds."""
        graph, wide = self.graph, np.dtype(np.int64)
        micros = Whole(graph, Tensor(graph.cast(self.value, wide), wide))
        found = formula((micros + micros % 10**6 * -1) // 10**6).tensor
        missing = _is_missing(graph, self.value, graph.cast(self.value, np.float64))
        stand_in = np.float64(np.nan) if found.dtype.kind == "f" else np.int64(MISSING_INTEGER)
        return Tensor(graph.add("Where", missing, stand_in, found.name), found.dtype)


def as_float(graph: Graph, tensor: Tensor, dtype: DTypeLike) -> str:
    """Numbers to compute with, in which the stand-in for a missing integer is NaN."""
    number = graph.cast(tensor, dtype)
    if tensor.dtype not in (np.int64, np.uint64):
        return number
    return graph.add("Where", _is_missing(graph, tensor, number), np.array(np.nan, dtype), number)


def member_values(graph: Graph, member: Member, tensor: Tensor) -> Tensor:
    if member.reads and (member.reads == "text") != (tensor.dtype.kind == "O"):
        remedy = "type int64, in microseconds" if member.reads == "datetime" else "that type"
        raise _wrong_input(str(member.column), WORDS[member.reads], tensor, remedy)
    return member.onnx(OnnxColumn(tensor, graph))


def member_codes(graph: Graph, member: Member, dictionary: Dictionary, tensor: Tensor) -> str:
    """The code of each row in the dictionary of one member."""
    name, values, size = str(member.column), dictionary.values, len(dictionary)
    tensor = member_values(graph, member, tensor)
    is_text = tensor.dtype.kind == "O"
    if values.null_count == size:
        values = pa.nulls(size, pa.large_string() if is_text else pa.int64())
    if is_text != (dtype_for(name, values.type).kind == "O"):
        raise _wrong_input(name, describe(values.type), tensor)
    if is_text:
        keys = filled(name, values, tensor.dtype).tolist() or [MISSING_TEXT]
        return _map(graph, tensor.name, keys, range(len(keys)), size)
    values = as_numbers(name, values)
    if tensor.dtype.kind == "f":
        return _float_codes(graph, name, Dictionary(values), tensor)
    wide = np.dtype(np.uint64 if tensor.dtype == np.uint64 else np.int64)
    whole, inexact = conform(values, pa.from_numpy_dtype(wide))
    codes = np.arange(size) if inexact is None else np.flatnonzero(~inexact)
    if not len(codes):  # LabelEncoder needs a key
        return _map(graph, graph.cast(tensor, np.int64), [MISSING_INTEGER], [size], size)
    keys = filled(name, whole.take(codes), wide).view(np.int64).tolist()
    return _map(graph, graph.cast(tensor, np.int64), keys, codes.tolist(), size)


def level_codes(graph: Graph, levels: Levels, members: Sequence[str]) -> str:
    """Members are added one at a time and the pairs renumbered, so that no product overflows."""
    found = members[0]
    if not levels.codes:
        return found
    known: Integers = levels.codes[0].astype(np.int64)
    for index in range(1, len(members)):
        width = np.int64(len(levels.members[index]) + 1)
        pairs = known * width + levels.codes[index]
        if index < len(members) - 1:
            pairs, known = np.unique(pairs, return_inverse=True)
        own = graph.add("Add", graph.add("Mul", found, width), members[index])
        found = _map(graph, own, pairs.tolist() or [-1], range(len(pairs) or 1), len(pairs))
    return found


def _wrong_input(name: str, held: str, tensor: Tensor, remedy: str = "that type") -> MeanfoldError:
    given = "string" if tensor.dtype.kind == "O" else tensor.dtype
    return MeanfoldError(
        f"Column {name!r} held {held} at fit, which its ONNX input of type {given} cannot hold. "
        f"Give the column an input of its own, of {remedy}."
    )


def _map(
    graph: Graph, source: str, keys: list[str] | list[int], codes: Sequence[int], unseen: int
) -> str:
    given = {"keys_strings" if isinstance(keys[0], str) else "keys_int64s": keys}
    return graph.add(
        "LabelEncoder", source, label="", values_int64s=list(codes), default_int64=unseen, **given
    )


def _float_codes(graph: Graph, name: str, dictionary: Dictionary, tensor: Tensor) -> str:
    size, present = len(dictionary), dictionary.values.drop_null()
    _, inexact = conform(present, pa.from_numpy_dtype(tensor.dtype))
    if inexact is not None and inexact.any():
        held = f"values such as {present[int(inexact.argmax())].as_py()!r}"
        raise _wrong_input(name, held, tensor, "type int64 or double, as it was at fit")
    twins, owners = dictionary.twins
    numbers, codes = np.append(to_floats(present), twins), np.append(range(len(present)), owners)
    value = graph.cast(tensor, np.float64)
    order = np.argsort(numbers)
    place = _count_below(graph, value, numbers[order])
    is_level = graph.add(
        "Equal", graph.add("Gather", np.append(numbers[order], np.nan), place), value
    )
    code = graph.add("Gather", np.append(codes[order], size).astype(np.int64), place)
    code = graph.add("Where", is_level, code, np.int64(size))
    return graph.add("Where", _is_missing(graph, tensor, value), np.int64(len(present)), code)


def _is_missing(graph: Graph, tensor: Tensor, as_double: str) -> str:
    if tensor.dtype.kind == "f":
        return graph.add("Not", graph.add("Equal", as_double, as_double))
    return graph.add("Equal", graph.cast(tensor, np.int64), np.int64(MISSING_INTEGER))


def _count_below(graph: Graph, value: str, ordered: Floats) -> str:
    """``np.searchsorted``, by halving: comparing with every entry would take rows times entries."""
    steps = max(len(ordered).bit_length(), 1)
    padded = np.append(ordered, np.full(2**steps - len(ordered), np.inf))
    count: str | None = None
    for step in (2**power for power in reversed(range(steps))):
        # The entries that this step may compare with, by the outcome of the steps before it.
        probes = padded[step - 1 :: 2 * step]
        probe = probes[0] if count is None else graph.add("Gather", probes, count)
        bit = graph.cast(Tensor(graph.add("Less", probe, value), np.dtype(bool)), np.int64)
        count = bit if count is None else graph.add("Add", graph.add("Add", count, count), bit)
    return str(count)

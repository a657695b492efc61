"""The ONNX nodes that find each row's level, as its *code*: its place among the fitted levels.

An unseen level gets the code after the last. Text and integers are found by a ``LabelEncoder``.
That operator takes no doubles, so floats and bins are found by a binary search.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.dates import ISO_READER, DateReader
from meanfold.data.spelled.numbers import DecimalMark
from meanfold.data.values import conform, describe, to_floats
from meanfold.errors import DataError
from meanfold.export.onnx.graph import FLOAT64, INT64, Graph, Term
from meanfold.export.onnx.inputs import (
    MICROSECONDS_IN_SECOND,
    MISSING_INTEGER,
    MISSING_TEXT,
    as_numbers,
    dtype_for,
    holds_text,
    with_stand_ins,
)
from meanfold.keys import Member
from meanfold.keys.columns import Tensor
from meanfold.keys.member import WORDS
from meanfold.levels import Dictionary, Levels


@dataclass(frozen=True)
class InputColumn:
    """The `meanfold.keys.columns.OnnxColumn` that `Member.onnx` receives."""

    name: str
    value: Tensor
    graph: Graph

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> Tensor:
        graph = self.graph
        double = graph.cast(self.value, FLOAT64)
        is_missing = _is_missing(graph, self.value, double)
        bins = _count_below(graph, double, np.array(edges))
        for value, number in special.items():
            is_special = graph.add("Equal", double, np.float64(value))
            bins = graph.add("Where", is_special, np.int64(number), bins)
        return Tensor(graph.add("Where", is_missing, np.int64(MISSING_INTEGER), bins), INT64)

    def group(self, values: pa.Array, groups: Integers) -> Tensor:
        # A missing value gets the code after the listed ones, and any other value the next.
        known = pa.concat_arrays([values, pa.nulls(1, values.type)])
        codes = _value_codes(self.graph, self.name, known, self.value)
        group_by_code = np.insert(groups.astype(np.int64), len(values), MISSING_INTEGER)
        return Tensor(self.graph.add("Gather", group_by_code, codes), INT64)

    def as_numbers(self, decimal: DecimalMark | None, unit: str | None) -> Self:
        """The input holds numbers already, as `feed` reads any text."""
        return replace(self, value=Tensor(as_float(self.graph, self.value, FLOAT64), FLOAT64))

    def of_seconds(
        self,
        formula: Callable[[Term], Term],
        *,
        zoned: bool | None = None,
        reader: DateReader = ISO_READER,
    ) -> Tensor:
        """The input is in microseconds. It is `feed` that reads text, and checks ``zoned``."""
        graph = self.graph
        micros = Term(graph, Tensor(graph.cast(self.value, INT64), INT64))
        # Div rounds toward 0, which is wrong before 1970, so the fraction is taken off first.
        fraction = micros % MICROSECONDS_IN_SECOND
        seconds = (micros + fraction * -1) // MICROSECONDS_IN_SECOND
        result = formula(seconds).tensor
        is_missing = _is_missing(graph, self.value, graph.cast(self.value, FLOAT64))
        stand_in = np.float64(np.nan) if result.dtype.kind == "f" else np.int64(MISSING_INTEGER)
        return Tensor(graph.add("Where", is_missing, stand_in, result.name), result.dtype)


def as_float(graph: Graph, tensor: Tensor, dtype: DTypeLike) -> str:
    """Numbers to compute with, in which the stand-in for a missing integer is NaN."""
    number = graph.cast(tensor, dtype)
    if tensor.dtype not in (np.int64, np.uint64):
        return number
    return graph.add("Where", _is_missing(graph, tensor, number), np.array(np.nan, dtype), number)


def member_values(graph: Graph, member: Member, source: Tensor) -> Tensor:
    """What a member makes of the input ``source``, which is refused if it has the wrong type."""
    name = str(member.column)
    if member.reads and holds_text(source.dtype) != (member.reads == "text"):
        wanted = "type int64, in microseconds" if member.reads == "datetime" else "that type"
        raise _wrong_input(name, WORDS[member.reads], source, wanted)
    return member.onnx(InputColumn(name, source, graph))


def member_codes(graph: Graph, member: Member, known: Dictionary, source: Tensor) -> str:
    """The code of each row among the ``known`` values of one member."""
    values = member_values(graph, member, source)
    return _value_codes(graph, str(member.column), known.values, values)


def level_codes(graph: Graph, levels: Levels, by_member: Sequence[str]) -> str:
    """The code of each row among the ``levels`` of a key, from its code in each member.

    Members are added one at a time, and the pairs are numbered anew, so that no product overflows.
    """
    if not levels.codes:
        return by_member[0]
    row_codes = by_member[0]
    known_codes: Integers = levels.codes[0].astype(np.int64)
    last = len(by_member) - 1
    for index in range(1, last + 1):
        width = np.int64(len(levels.members[index]) + 1)  # One more stands for an unseen value.
        known_pairs = known_codes * width + levels.codes[index]
        if index < last:  # With the last member the pairs are the levels, which keep their order.
            known_pairs, known_codes = np.unique(known_pairs, return_inverse=True)
        row_pairs = graph.add("Add", graph.add("Mul", row_codes, width), by_member[index])
        size = len(known_pairs)
        row_codes = _map_integers(graph, row_pairs, known_pairs.tolist(), range(size), size)
    return row_codes


def _value_codes(graph: Graph, name: str, known: pa.Array, tensor: Tensor) -> str:
    """The code of each value of a tensor among the ``known`` values of the column ``name``."""
    is_text = holds_text(tensor.dtype)
    if known.null_count == len(known):  # The column was empty at fit, so any input will do.
        known = pa.nulls(len(known), pa.large_string() if is_text else pa.int64())
    if is_text != holds_text(dtype_for(name, known.type)):
        raise _wrong_input(name, describe(known.type), tensor, "that type")
    if is_text:
        return _text_codes(graph, name, known, tensor)
    if tensor.dtype.kind == "f":
        return _float_codes(graph, name, as_numbers(name, known), tensor)
    return _integer_codes(graph, name, as_numbers(name, known), tensor)


def _text_codes(graph: Graph, name: str, known: pa.Array, tensor: Tensor) -> str:
    texts = with_stand_ins(name, known, tensor.dtype).tolist()
    if not texts:  # LabelEncoder needs a key. This one maps to 0, which is the unseen code here.
        texts = [MISSING_TEXT]
    return graph.add(
        "LabelEncoder",
        tensor.name,
        keys_strings=texts,
        values_int64s=list(range(len(texts))),
        default_int64=len(known),
    )


def _integer_codes(graph: Graph, name: str, known: pa.Array, tensor: Tensor) -> str:
    widest = tensor.dtype if tensor.dtype == np.uint64 else INT64
    integers, is_inexact = conform(known, pa.from_numpy_dtype(widest))
    # A level that is no such integer, as 2.5 is not, can never be met, and is left out.
    codes = np.arange(len(known)) if is_inexact is None else np.flatnonzero(~is_inexact)
    # LabelEncoder takes only signed integers, so unsigned ones are compared by their bits.
    keys = with_stand_ins(name, integers.take(codes), widest).view(np.int64).tolist()
    return _map_integers(graph, graph.cast(tensor, INT64), keys, codes.tolist(), len(known))


def _map_integers(
    graph: Graph, integers: str, keys: list[int], codes: Sequence[int], unseen: int
) -> str:
    if not keys:  # LabelEncoder needs a key.
        keys = [MISSING_INTEGER]
        codes = [unseen]
    return graph.add(
        "LabelEncoder", integers, keys_int64s=keys, values_int64s=list(codes), default_int64=unseen
    )


def _float_codes(graph: Graph, name: str, known: pa.Array, tensor: Tensor) -> str:
    present = known.drop_null()
    _, is_inexact = conform(present, pa.from_numpy_dtype(tensor.dtype))
    if is_inexact is not None and is_inexact.any():
        held = f"values such as {present[int(is_inexact.argmax())].as_py()!r}"
        raise _wrong_input(name, held, tensor, "type int64 or double, as it was at fit")
    # A level is also found by its twin, the form that a 32-bit column gives it.
    twins, twin_codes = Dictionary(known).twins
    numbers = np.append(to_floats(present), twins)
    codes = np.append(range(len(present)), twin_codes)
    order = np.argsort(numbers)
    unseen = len(known)
    missing = len(present)  # The missing level is last. If there is none, this is the unseen code.

    double = graph.cast(tensor, FLOAT64)
    place = _count_below(graph, double, numbers[order])
    # Both tables have one more entry, for a value above all levels.
    candidate = graph.add("Gather", np.append(numbers[order], np.nan), place)
    is_level = graph.add("Equal", candidate, double)
    code = graph.add("Gather", np.append(codes[order], unseen).astype(np.int64), place)
    code = graph.add("Where", is_level, code, np.int64(unseen))
    return graph.add("Where", _is_missing(graph, tensor, double), np.int64(missing), code)


def _is_missing(graph: Graph, tensor: Tensor, floats: str) -> str:
    """Which numbers of a tensor are missing. ``floats`` names the same tensor, cast to a float."""
    if tensor.dtype.kind == "f":
        return graph.add("Not", graph.add("Equal", floats, floats))
    return graph.add("Equal", graph.cast(tensor, INT64), np.int64(MISSING_INTEGER))


def _count_below(graph: Graph, value: str, ordered: Floats) -> str:
    """The number of the ``ordered`` entries below each value, as ``np.searchsorted`` gives it.

    Comparing with every entry would take rows times entries. So the count is found bit by bit, from
    the highest, and each bit takes one comparison.
    """
    n_bits = max(len(ordered).bit_length(), 1)
    padded = np.append(ordered, np.full(2**n_bits - len(ordered), np.inf))

    def is_above(entry: str | float) -> str:
        return graph.cast(Tensor(graph.add("Less", entry, value), np.dtype(bool)), INT64)

    count = is_above(padded[len(padded) // 2 - 1])
    for power in reversed(range(n_bits - 1)):
        step = 2**power
        # The bits found so far choose which of these entries is compared next.
        candidates = padded[step - 1 :: 2 * step]
        bit = is_above(graph.add("Gather", candidates, count))
        count = graph.add("Add", graph.add("Add", count, count), bit)
    return count


def _wrong_input(name: str, held: str, tensor: Tensor, wanted: str) -> DataError:
    return DataError(
        "Column {column!r} held {held} at fit, which its ONNX input of type {dtype} cannot hold.",
        "Give the column an input of its own, of {wanted}.",
        column=name,
        held=held,
        dtype="string" if holds_text(tensor.dtype) else str(tensor.dtype),
        wanted=wanted,
    )

"""The point from which a set's `Evidence.anchored` and ``squares`` are measured, and moving it."""

from dataclasses import replace

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.evidence.sums import Evidence


def anchor_of(sets: Evidence, ops: Arithmetic) -> Operand:
    """It is only as exact as the set's sums, so take it from the smallest sets at hand."""
    return ops.ratio(sets.total - sets.anchored_total, sets.weight)


def anchored_at(sets: Evidence, anchor: Operand, ops: Arithmetic) -> Evidence:
    shift = anchor_of(sets, ops) - anchor
    anchored = sets.anchored_total + shift * sets.weight
    squares = sets.squares + shift * (anchored + sets.anchored_total)
    return replace(sets, anchored=anchored, squares=squares)

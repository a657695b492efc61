"""Keeping small chunks apart from a long history, in a *tail*, as adding them would copy it all.

The long state is the *base*. The tail is a state of its own, which holds the sum of the chunks:

1. ``partial_fit`` asks for a `grown_tail`. If there is none, it adds the chunk to the whole.
2. Single rows and small tables read base and tail side by side (`meanfold.engines.row.layers`).
3. Any other reader gets the two `joined`.

The last step must not fail, nor change what rows got before it. So a chunk is kept apart only if
adding it could neither be refused nor change more than sums and levels.
"""

from collections.abc import Sequence
from dataclasses import replace

from meanfold.data.values import MIXED, is_text
from meanfold.levels import Dictionary
from meanfold.plan.planning import EncoderPlan
from meanfold.refresh.combining import summed, totals_of_both
from meanfold.refresh.matching import with_origin
from meanfold.refresh.offsets import joint_plan, on_offsets_of
from meanfold.state.fitted import Fitted

_TIMES_SHORTER = 64
"""A tail is joined once it is no longer so many times shorter than the history."""


def takes_tail(fitted: Fitted) -> bool:
    """Whether a state has a long history, of which a refresh estimates nothing."""
    if not fitted.has_long_history:
        return False
    if not isinstance(fitted.plan, EncoderPlan) or fitted.settled_weight is not None:
        return True
    return not fitted.plan.estimates_smoothing and not isinstance(fitted.plan.options.smooth, dict)


def grown_tail(base: Fitted, tail: Fitted | None, chunks: Sequence[Fitted]) -> Fitted | None:
    """The tail with more chunks, or None if they must be added to the whole."""
    size = sum(state.size for state in (tail, *chunks) if state)
    if size * _TIMES_SHORTER > base.size:
        return None
    for chunk in chunks:
        if not _keeps_offsets(base, tail, chunk) or not _has_same_types(base, chunk):
            return None
        tail = on_offsets_of(base.plan, chunk) if tail is None else summed(tail, chunk, base.plan)
    assert tail
    return None if _may_be_refused(base, tail) else tail


def with_totals(base: Fitted, tail: Fitted | None) -> Fitted:
    """The long state with the totals of both, for those who read only its plan and its totals."""
    return base if tail is None else replace(base, totals=totals_of_both(base, tail))


def joined(base: Fitted, tail: Fitted) -> Fitted:
    """The state that adding each chunk of the tail would have given."""
    return with_origin(summed(base, tail, base.plan), base)


def _keeps_offsets(base: Fitted, tail: Fitted | None, chunk: Fitted) -> bool:
    """Whether the offsets of the base, on which the tail is summed too, suit one more chunk."""
    return joint_plan(with_totals(base, tail), chunk).offsets == base.plan.offsets


def _may_be_refused(base: Fitted, tail: Fitted) -> bool:
    """Whether the sum might have a few labels long after all others, which only it can show."""
    assert base.timeline
    assert tail.timeline
    return base.timeline.may_stray_with(tail.timeline)


def _has_same_types(base: Fitted, chunk: Fitted) -> bool:
    """Whether times and levels are found in each state by itself as they would be in the sum."""
    assert base.timeline
    assert chunk.timeline
    if base.timeline.kind != chunk.timeline.kind:
        return False
    if base.timeline.history.times.dtype != chunk.timeline.history.times.dtype:
        return False
    for path, table in base.tables.items():
        pairs = zip(table.levels.members, chunk.tables[path].levels.members, strict=True)
        if not all(_match_exactly(old, new) for old, new in pairs):
            return False
    return True


def _match_exactly(old: Dictionary, new: Dictionary) -> bool:
    # Mixed objects are matched by their spelling, and fractions in their float32 form too.
    if any(side.values.type == MIXED or len(side.twins[0]) for side in (old, new)):
        return False
    one, other = old.values, new.values
    are_text = is_text(one.type) and is_text(other.type)
    return bool(one.type == other.type or are_text or other.null_count == len(other))

"""The times at which labels became known, and their checks on every engine."""

import numpy as np

from meanfold.data.arithmetic import Mask
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, decoded, kind_of, to_mask
from meanfold.errors import DataError
from meanfold.schemes.times import parsed_times, read_times


def read_label_times(frame: Frame, time: str, known: str, labelled: Mask) -> np.ndarray:
    """When each row's label became known. A row without one gets its own time."""
    if known not in frame.position:
        raise DataError(
            "X lacks the column {column!r}, which says when each label became known.",
            "Give it with all labelled rows.",
            column=known,
        )
    own = parsed_times(frame.column(time), time)
    column = parsed_times(decoded(frame.column(known)).filter(labelled), known)
    valid = to_mask(column.is_valid())
    if kind_of(column.type) == Kind.NUMBER:
        valid = np.isfinite(column.to_numpy(zero_copy_only=False).astype(float))
    require_label_times(known, int((~valid).sum()))
    require_same_family(time, known, kind_of(own.type), kind_of(column.type))
    times, given = read_times(own, time), read_times(column, known)
    require_labels_follow_rows(time, known, int((given < times[labelled]).sum()))
    times = times.astype(np.result_type(times, given))
    times[labelled] = given
    return times


def require_label_times(known: str, n_missing: int) -> None:
    if n_missing:
        raise DataError(
            "The column {column!r} is missing or infinite in {count:,} row(s) that have a label.",
            "Fill in when those labels became known, or make them missing too.",
            column=known,
            count=n_missing,
        )


def require_same_family(time: str, known: str, of_time: str, of_known: str) -> None:
    if of_time != of_known:
        raise DataError(
            "The column {column!r} holds {found} values, but {time!r} holds {wanted} values.",
            "Convert it, so that the two can be compared.",
            column=known,
            time=time,
            found=of_known,
            wanted=of_time,
        )


def require_labels_follow_rows(time: str, known: str, n_early: int) -> None:
    if n_early:
        raise DataError(
            "In {count:,} row(s), {column!r} is before {time!r}, so a row would see its own label.",
            "Correct those times. If they are dates, give the day after.",
            column=known,
            time=time,
            count=n_early,
        )

"""Durations and times of day, typed or as text, in seconds."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.spelled.shapes import Alike, plain
from meanfold.data.values import to_floats

_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_AMOUNT = r"\d+(?:\.\d+)?"
_SPELLINGS = [
    # 14:05, 2:05 PM, 100:30:15.5, and "-1 days +23:00:00" as pandas and Python write it.
    r"(?:(?P<days>\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>\d\d)"
    r"(?::(?P<seconds>\d\d(?:\.\d+)?))?(?: ?(?P<half>[ap])m)?",
    # 1h 30m, and "2 days 4 hours".
    rf"(?=\d)(?:(?P<days>{_AMOUNT}) ?d(?:ays?)?,? ?)?"
    rf"(?:(?P<hours>{_AMOUNT}) ?h(?:(?:ou)?rs?)?,? ?)?"
    rf"(?:(?P<minutes>{_AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?"
    rf"(?:(?P<seconds>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?",
    # PT1H30M, of ISO 8601.
    rf"P(?=T?\d)(?:(?P<days>{_AMOUNT})D)?(?:T(?:(?P<hours>{_AMOUNT})H)?"
    rf"(?:(?P<minutes>{_AMOUNT})M)?(?:(?P<seconds>{_AMOUNT})S)?)?",
]
_PATTERNS = [re.compile(rf" *(?P<minus>-)?{text} *", re.ASCII | re.I) for text in _SPELLINGS]


def match_duration(text: str) -> re.Match[str] | None:
    """Return the parts of a duration or a time of day, or None if the text is neither."""
    for pattern in _PATTERNS:
        if match := pattern.fullmatch(plain(text)):
            return match
    return None


def read_duration(cells: Alike) -> Any:
    """Return the seconds that cells spell, or None. A time of day counts from midnight."""
    match = match_duration(cells.text)
    if match is None:
        return None
    parts = {name: cells.number(*match.span(name)) for name in _SECONDS if match[name]}
    is_clock = match.re is _PATTERNS[0]
    if is_clock and match["half"]:
        parts["hours"] = parts["hours"] % 12 + (12 if match["half"] in "pP" else 0)
    sign = -1 if match["minus"] else 1
    if is_clock and "days" in parts:  # The sign then belongs to the days alone.
        parts["days"], sign = sign * parts["days"], 1
    return sign * sum(amount * _SECONDS[name] for name, amount in parts.items())


def typed_seconds(column: pa.Array) -> Floats:
    """Return a column of Arrow's durations or times of day in seconds."""
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return np.asarray(to_floats(ticks) / TICKS_PER_SECOND[column.type.unit])

"""Encoding one row of Python values in microseconds, without building a frame.

`server` holds a fitted state for ``transform_one``, and `program` has its look-ups as plain
functions. `events` adds what an aggregator observes, once `event_values` has checked it.
"""

from meanfold.engines.row.server import Server

__all__ = ["Server"]

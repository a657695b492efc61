"""Encoding one row of Python values in microseconds, without building a frame.

`server` holds a fitted state for ``transform_one``, and `program` has its look-ups as plain
functions. `events` adds what an aggregator observes, once `event_values` has checked it, and
`held` says which rows of a table count as events too.

A row that goes by its own time is served by `past` for an encoder, and by `aggregates` for an
aggregator. Both ask `windows` what it sees of the `layers` of a state, and have `formula` record
that, with the statistics, as one function, which `listing` writes out. `level_events`, `blocks` and
`distinct` answer for runs that running sums cannot: those of events, extremes and distinct values.
"""

from meanfold.engines.row.server import Server

__all__ = ["Server"]

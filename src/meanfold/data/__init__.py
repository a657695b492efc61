"""Users' tables as Arrow values, and the helpers for arrays and threads that all layers use.

`frames` wraps a table in memory, `vectors` and `objects` convert its columns, and `values` says
what form they then have and when two values are the same.
"""

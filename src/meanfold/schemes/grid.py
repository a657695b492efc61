"""Grouping rows by level and moment without sorting them.

Whole periods are few, so a grid with a place for each level and moment is often no larger than the
rows themselves. Marking the places that have a row then numbers the cells in the order of their
stamps, and the labels are added up where they stand.
"""

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.evidence.sums import Evidence
from meanfold.levels.grids import grid_cells
from meanfold.schemes.history import PLACES_PER_CELL, Moments, stamp, tally_in_order
from meanfold.schemes.scheme import Entries


def tally_cells(entries: Entries, moments: Moments) -> tuple[Integers, Integers, Evidence]:
    """The stamp of each cell in order, the cell of each entry, and the evidence of each cell."""
    shape = entries.n_levels, len(moments.times)
    if shape[0] * shape[1] > PLACES_PER_CELL * len(entries.codes):
        cells = moments.spread(entries.rows).cells(entries.codes)
        return cells.stamps, cells.of_row, tally_in_order(entries.labels, cells.rows, cells.ordered)
    places = grid_cells(entries.codes, entries.spread(moments.rank), shape)
    has_row = np.zeros(shape[0] * shape[1], bool)
    has_row[places] = True
    filled = np.flatnonzero(has_row)
    if len(filled) == len(has_row):
        of_entry = places
    else:
        cell_at = np.empty(len(has_row), np.int32)
        cell_at[filled] = np.arange(len(filled), dtype=np.int32)
        of_entry = cell_at.take(places)
    levels = filled // shape[1]
    stamps = stamp(levels, filled - levels * shape[1])
    return stamps, of_entry, entries.labels.tally(of_entry, len(stamps))

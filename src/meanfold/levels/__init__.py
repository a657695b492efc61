"""Levels: from a key's values to small integer codes, and back.

A `Dictionary` numbers the distinct values of one column, and `Levels` numbers the combinations of
several. Both rest on hash tables written in NumPy: `hashing` writes values as words and numbers
them at fit, and `index` finds new values among known ones.
"""

from meanfold.levels.combinations import Levels, number_combinations
from meanfold.levels.dictionary import Dictionary
from meanfold.levels.grids import add_pairs, count_pairs, grid_cells
from meanfold.levels.hashing import BLOCK, blocks

__all__ = [
    "BLOCK",
    "Dictionary",
    "Levels",
    "add_pairs",
    "blocks",
    "count_pairs",
    "grid_cells",
    "number_combinations",
]

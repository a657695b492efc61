"""Levels: from a key's values to small integer codes, and back."""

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

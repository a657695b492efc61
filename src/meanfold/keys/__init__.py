"""Keys: which rows are alike. They never look at the target."""

from meanfold.keys.bins import Bins
from meanfold.keys.choose import Columns, choose_keys, column_name
from meanfold.keys.cross import Cross
from meanfold.keys.hierarchy import Hierarchy
from meanfold.keys.items import ItemEntries, Items
from meanfold.keys.joint import Joint
from meanfold.keys.key import Column, Key, KeySpec, Member, column_of, member_name

__all__ = [
    "Bins",
    "Column",
    "Columns",
    "Cross",
    "Hierarchy",
    "ItemEntries",
    "Items",
    "Joint",
    "Key",
    "KeySpec",
    "Member",
    "choose_keys",
    "column_name",
    "column_of",
    "member_name",
]

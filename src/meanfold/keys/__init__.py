"""Keys: which rows are alike. They never look at the target."""

from meanfold.keys.bins import Bins
from meanfold.keys.choose import Keys, choose_keys, column_name
from meanfold.keys.cross import Cross
from meanfold.keys.hierarchy import Hierarchy
from meanfold.keys.items import ItemEntries, Items, ItemsKey
from meanfold.keys.joint import Joint, JointKey
from meanfold.keys.key import Coded, Column, Columns, Key, KeySpec, Path
from meanfold.keys.member import Member, Plain

__all__ = [
    "Bins",
    "Coded",
    "Column",
    "Columns",
    "Cross",
    "Hierarchy",
    "ItemEntries",
    "Items",
    "ItemsKey",
    "Joint",
    "JointKey",
    "Key",
    "KeySpec",
    "Keys",
    "Member",
    "Path",
    "Plain",
    "choose_keys",
    "column_name",
]

"""Keys: which rows are alike. Only `OptimalBins` looks at the target."""

from meanfold.keys.bins import Bins
from meanfold.keys.calendar import Calendar, Days, NumberKey
from meanfold.keys.choose import Keys, choose_keys, column_name
from meanfold.keys.cross import Cross
from meanfold.keys.hierarchy import Hierarchy
from meanfold.keys.items import ItemEntries, Items, ItemsKey
from meanfold.keys.joint import Joint, JointKey, ScoreKey
from meanfold.keys.key import Coded, Column, Columns, Key, KeySpec, Path, partitions_among
from meanfold.keys.member import Exact, Member, Plain
from meanfold.keys.optimal import OptimalBins
from meanfold.keys.tokens import Tokens, TokensKey, Vocabulary

__all__ = [
    "Bins",
    "Calendar",
    "Coded",
    "Column",
    "Columns",
    "Cross",
    "Days",
    "Exact",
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
    "NumberKey",
    "OptimalBins",
    "Path",
    "Plain",
    "ScoreKey",
    "Tokens",
    "TokensKey",
    "Vocabulary",
    "choose_keys",
    "column_name",
    "partitions_among",
]

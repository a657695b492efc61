"""Keys say which rows are alike. Of all kinds, only `OptimalBins` looks at the target.

Users list *specs* in the ``keys`` parameter, such as `Bins` or `Cross`. `choose_keys` resolves them
against the training table into `Key` objects, which the engines work with. A key is made of
`Member` objects, each of which reads one column.

Read `member`, `key` and `choose` first. `columns` says what a member receives on each engine,
`entries` is what a key makes of rows in memory, and the other modules hold the kinds of key.
"""

from meanfold.keys.bins import Bins, MergedLevels
from meanfold.keys.calendar import Calendar, Days, OfDate
from meanfold.keys.choose import Keys, choose_keys, column_name, selected_keys
from meanfold.keys.columns import Column, Columns, Naming
from meanfold.keys.combined import Cross, Hierarchy, Joint, JointKey
from meanfold.keys.entries import Coded, ItemEntries
from meanfold.keys.guess import Guess, guess_key
from meanfold.keys.items import Items, ItemsKey
from meanfold.keys.key import (
    EFFECT,
    AggregatedKey,
    BaseKey,
    Key,
    NumberKey,
    Path,
    ScoreKey,
    keys_of,
    partitions_among,
    summed_by,
)
from meanfold.keys.member import Exact, KeySpec, Member, Plain
from meanfold.keys.number import Number
from meanfold.keys.optimal import OptimalBins
from meanfold.keys.spans import Spans
from meanfold.keys.tokens import Tokens, TokensKey, Vocabulary

__all__ = [
    "EFFECT",
    "AggregatedKey",
    "BaseKey",
    "Bins",
    "Calendar",
    "Coded",
    "Column",
    "Columns",
    "Cross",
    "Days",
    "Exact",
    "Guess",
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
    "MergedLevels",
    "Naming",
    "Number",
    "NumberKey",
    "OfDate",
    "OptimalBins",
    "Path",
    "Plain",
    "ScoreKey",
    "Spans",
    "Tokens",
    "TokensKey",
    "Vocabulary",
    "choose_keys",
    "column_name",
    "guess_key",
    "keys_of",
    "partitions_among",
    "selected_keys",
    "summed_by",
]

"""`Hierarchy`: nested columns, which resolve to one key for each depth."""

from meanfold.keys.columns import Naming
from meanfold.keys.cross import Combination
from meanfold.keys.key import Key


class Hierarchy(Combination):
    """Nested columns, in which each level is pulled toward its parent instead of the prior.

    A level is its whole path, so two towns of one name in two states differ. An unseen level gets
    its parent's value. Each column is replaced by its own encoding.

    Parameters
    ----------
    *members : columns or keys
        Two or more columns, `Bins` or `Calendar` parts, from the coarsest to the finest.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"state": ["OR", "OR", "MA"], "town": ["Salem", "Bend", "Salem"]})
    >>> encoder = mf.TargetEncoder(mf.Hierarchy("state", "town"), smooth=0)
    >>> encoder.fit(train, [10.5, 20.5, 90.5]).transform_one({"state": "OR", "town": "Eugene"})
    {'state': 15.5, 'town': 15.5}
    """

    def resolve(self, name_of: Naming) -> list[Key]:
        members = self.named(name_of)
        keys = []
        parent = None
        for depth, member in enumerate(members, 1):
            # Bins and parts of dates leave their column in place, as they do outside a hierarchy.
            replaces = None if member.is_derived else member.label
            keys.append(Key(members[:depth], replaces=replaces, parent=parent))
            parent = member.label
        return keys
